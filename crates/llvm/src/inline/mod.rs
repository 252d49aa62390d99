//! Brings function bodies into a module, from installed bitcode and from our own.

mod digest;
mod exports;
mod index;
mod installed;
mod reach;
mod source;

use std::collections::HashMap;

use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::module::{Linkage, Module};
use inkwell::values::FunctionValue;
use jit_program::{Helper, Symbol};
use strum::IntoEnumIterator;

use self::exports::Exports;
pub(crate) use self::installed::Installed;
pub use self::installed::Unusable;
use self::reach::Reach;
use self::source::Source;
use crate::Error;
use crate::emit::set_attribute;

/// The copies that stand in for calls.
pub(crate) type Inlined<'ctx> = HashMap<Symbol, FunctionValue<'ctx>>;

/// Gives a body to each helper that the module calls and that is worth inlining.
pub(crate) fn import_helpers(module: &Module<'_>, bitcode: &[u8]) -> Result<(), Error> {
    let wanted: Vec<(String, String)> = Helper::iter()
        .filter(|helper| helper.is_inlined() && module.get_function(helper.symbol()).is_some())
        .map(|helper| (helper.symbol().into(), helper.symbol().into()))
        .collect();
    if wanted.is_empty() {
        return Ok(());
    }
    let unreadable = || Error::refused("the embedded bitcode cannot be linked");
    let source = Source::open(module.get_context(), bitcode).ok_or_else(unreadable)?;
    source.link_into(module, &wanted).then_some(()).ok_or_else(unreadable)?;
    wanted.iter().filter_map(|(name, _)| module.get_function(name)).for_each(adopt);
    Ok(())
}

/// Copies one function, under the name `copy`. Gives the exported functions that it calls, or
/// `None` if it cannot be copied.
fn import(
    module: &Module<'_>,
    bitcode: &[u8],
    exports: &Exports,
    name: &str,
    copy: &str,
    budget: usize,
) -> Result<Option<Vec<String>>, Error> {
    let Some(source) = Source::open(module.get_context(), bitcode) else { return Ok(None) };
    let root = source.function(name).filter(|root| root.is_defined());
    let Some(reach) = root.and_then(|root| Reach::of(&source, exports, root, budget)) else {
        return Ok(None);
    };
    let Reach { shared, callees, .. } = { reach };
    shared.into_iter().for_each(|global| source.redeclare(global));
    if source.link_into(module, &[(name.into(), copy.into())]) {
        Ok(Some(callees))
    } else {
        // The module may now be half linked.
        Err(Error::refused(format!("the bitcode of {name} cannot be linked")))
    }
}

/// Makes a copy private to the module, and has it inlined wherever it is called.
fn adopt(function: FunctionValue<'_>) {
    function.set_linkage(Linkage::Internal);
    for name in ["noinline", "optnone"] {
        function
            .remove_enum_attribute(AttributeLoc::Function, Attribute::get_named_enum_kind_id(name));
    }
    set_attribute(function, "alwaysinline");
}
