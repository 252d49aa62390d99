//! The build's one compilation: every stencil.

use inkwell::module::{FlagBehavior, Module};
use inkwell::passes::PassBuilderOptions;
use inkwell::targets::FileType;
use jit_program::Abi;
use jit_program::stencil::{NEXT, Stencil, TAKEN};

use crate::compiler::{OPTIMIZE, generate};
use crate::context::quiet_context;
use crate::{Error, emit, inline, target};

/// An object with a function per stencil, which runs on any processor of the `triple`, or else
/// of our own architecture.
/// Without the bitcode of the `helpers`, they are called.
pub fn stencils(abi: &Abi, helpers: Option<&[u8]>, triple: Option<&str>) -> Result<Vec<u8>, Error> {
    let machine = target::for_stencils(triple)?;
    let context = quiet_context();
    let module = target::module(&context, &machine);
    emit::declare_holes(&context, &module);
    Stencil::all().into_iter().for_each(|stencil| emit::stencil(&context, &module, abi, stencil));
    helpers.map_or(Ok(()), |helpers| inline::import_helpers(&module, helpers))?;
    module.verify().map_err(Error::refused)?;
    module.run_passes(OPTIMIZE, &machine, PassBuilderOptions::create()).map_err(Error::refused)?;
    call_through_table(&module);
    generate(&module, &machine, FileType::Object)
}

/// Stitched code can then lie at any distance from what it calls.
fn call_through_table(module: &Module<'_>) {
    let patched = [NEXT, TAKEN].map(|name| module.get_function(name));
    for function in module.get_functions() {
        if function.count_basic_blocks() == 0
            && function.get_intrinsic_id() == 0
            && !patched.contains(&Some(function))
        {
            emit::set_attribute(function, "nonlazybind");
        }
    }
    let on = module.get_context().i32_type().const_int(1, false);
    module.add_basic_value_flag("RtLibUseGOT", FlagBehavior::Warning, on);
}
