//! A Program with all else that its code depends on, and the names that perf and gdb show for it.

use std::sync::Arc;

use jit_cache::Key;
use jit_llvm::Options;
use jit_program::Program;
use pgrx::pg_sys::NodeTag;

use crate::cache;

#[derive(Clone)]
pub struct Subject {
    pub program: Arc<Program>,
    pub options: Options,
    /// Code is shared between plans, so a node's kind is all that its name can tell.
    node: NodeTag,
    pub key: Key,
}

impl Subject {
    /// `None` if there is no memory for the cache, which has the secret of the keys.
    pub fn new(program: Program, options: Options, node: NodeTag) -> Option<Self> {
        let key = cache::region()?.key((&program, options, node as u32));
        Some(Self { program: Arc::new(program), options, node, key })
    }

    /// Such as `HashJoin` or `SeqScan loop`.
    pub fn title(node: NodeTag, is_loop: bool) -> String {
        format!(
            "{}{}",
            format!("{node:?}").trim_start_matches("T_"),
            if is_loop { " loop" } else { "" }
        )
    }

    /// Its symbol in the object with this id, or else that of its stencils.
    pub fn symbol(&self, object: Option<u64>) -> String {
        let title = Self::title(self.node, self.program.page.is_some()).replace(' ', "_");
        match object {
            Some(id) => format!("{title}_{}_{}_{id:016x}", tier(self.options.optimize), self.key),
            None => format!("{title}_baseline_{}", self.key),
        }
    }
}

/// What code of LLVM's is called.
pub fn tier(is_optimized: bool) -> &'static str {
    if is_optimized { "optimized" } else { "unoptimized" }
}
