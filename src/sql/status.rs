//! `jit_provider.status()`.

use jit_llvm::Unusable;
use pgrx::prelude::*;

use super::await_outcome;
use crate::code::compiler::{Job, Product, service};
use crate::pg::{server, session};
use crate::stats::Fallback;
use crate::{release, remedy, store};

#[pg_extern(sql = false)]
#[expect(clippy::type_complexity, reason = "pgrx reads the columns from the signature")]
fn status() -> TableIterator<
    'static,
    (
        name!(active, bool),
        name!(remedy, Option<String>),
        name!(preloaded, bool),
        name!(version, &'static str),
        name!(built_for, String),
        name!(server_version, String),
        name!(llvm_version, String),
        name!(bitcode_usable, bool),
        name!(bitcode_problem, Option<String>),
    ),
> {
    let obstacle = remedy::obstacle().or_else(remedy::switched_off);
    let lacks_service = store::is_shared() && service::connect().is_err();
    let (mut bitcode_problem, mut process_problem) = (None, None);
    match await_outcome(&Job::check_bitcode()) {
        Ok(Product::BitcodeProblem(problem)) => bitcode_problem.clone_from(problem),
        Ok(Product::Object(_)) => {}
        Err((Fallback::NoCompiler, detail)) => process_problem = Some(detail.clone()),
        Err(_) => bitcode_problem = Some(Unusable::Damaged("one of its files".into())),
    }
    if !session::reads_all_settings() {
        bitcode_problem = bitcode_problem.map(Unusable::without_path);
    }
    TableIterator::once((
        obstacle.is_none(),
        (obstacle.or_else(|| remedy::without_compiler(lacks_service, process_problem.as_deref())))
            .or_else(|| remedy::advice(bitcode_problem.as_ref())),
        store::is_shared(),
        env!("CARGO_PKG_VERSION"),
        release::name(server::BUILT_FOR),
        release::name(server::release()),
        jit_llvm::version(),
        bitcode_problem.is_none() && process_problem.is_none(),
        bitcode_problem.map(|problem| problem.to_string()),
    ))
}
