//! Has LLVM compile the stencils, and writes them out as Rust.

use std::env;

use jit_program::Abi;
use jit_stencil::Extracted;

use crate::Result;
use crate::clang::Clang;

/// `stencils.rs` is a `Library`, which is empty for an architecture without stencils.
/// `stencils.o` is there to be disassembled.
pub fn generate(clang: &Clang, abi: &Abi, helpers: &[u8]) -> Result<()> {
    let shell = &clang.shell;
    let mut extracted = Extracted::default();
    if jit_stencil::supports(&env::var("CARGO_CFG_TARGET_ARCH")?) {
        let object = jit_llvm::stencils(abi, Some(helpers), Some(&env::var("TARGET")?))?;
        shell.write_file("stencils.o", &object)?;
        extracted = Extracted::new(&object)?;
    }
    let Extracted { templates, index, code, patches, data, symbols } = extracted;
    shell.write_file("stencils.bin", code)?;
    let symbols = addresses(clang, &symbols)?;
    let library = format!(
        "Library {{ templates: &{templates:?}, index: &{index:?}, code: include_bytes!(\"stencils.bin\"), \
         patches: &{patches:?}, data: &{data:?}, symbols: {symbols} }}"
    );
    Ok(shell.write_file("stencils.rs", library)?)
}

/// An expression for the symbols' addresses. They are taken in C, because some are variables that
/// pgrx declares too, and of two unlike declarations rustc may rename one to a symbol that is nowhere.
fn addresses(clang: &Clang, symbols: &[String]) -> Result<String> {
    let declarations: String =
        symbols.iter().map(|name| format!("extern char {name}[];\n")).collect();
    let table = format!("void *const jit_stencil_symbols[] = {{{}}};\n", symbols.join(", "));
    clang.shell.write_file("symbols.c", declarations + &table)?;
    let file = clang.shell.current_dir().join("symbols.c");
    clang.library().flag("-fno-builtin").file(file).try_compile("stencil_symbols")?;
    let declaration = format!("safe static jit_stencil_symbols: [usize; {}];", symbols.len());
    Ok(format!("{{ unsafe extern \"C\" {{ {declaration} }} &jit_stencil_symbols }}"))
}
