//! Has LLVM compile the stencils, and writes them out as Rust.

use std::env;

use jit_program::Abi;
use jit_stencil::Extracted;
use xshell::Shell;

use crate::Result;

/// `stencils.rs` is a `Library`, which is empty for an architecture without stencils.
/// `stencils.o` is there to be disassembled.
pub fn generate(shell: &Shell, abi: &Abi, helpers: &[u8]) -> Result<()> {
    let mut extracted = Extracted::default();
    if jit_stencil::supports(&env::var("CARGO_CFG_TARGET_ARCH")?) {
        let object = jit_llvm::stencils(abi, Some(helpers))?;
        shell.write_file("stencils.o", &object)?;
        extracted = Extracted::new(&object)?;
    }
    let Extracted { templates, index, code, patches, data, symbols } = extracted;
    shell.write_file("stencils.bin", code)?;
    let symbols: String = symbols.iter().map(|name| format!("address!({name}),")).collect();
    let library = format!(
        "Library {{ templates: &{templates:?}, index: &{index:?}, code: include_bytes!(\"stencils.bin\"), \
         patches: &{patches:?}, data: &{data:?}, symbols: &[{symbols}] }}"
    );
    Ok(shell.write_file("stencils.rs", library)?)
}
