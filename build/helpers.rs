//! Compiles `bitcode/` against the server's headers: into the library, and into bitcode.

use jit_program::Helper;
use strum::IntoEnumIterator;

use crate::Result;
use crate::clang::{Clang, source};

/// Gives the bitcode, which is also in `embedded.bc`. `helpers.rs` lists the addresses.
pub fn generate(clang: &Clang) -> Result<Vec<u8>> {
    let mut library = clang.library();
    let mut modules = Vec::new();
    for path in clang.shell.read_dir(source("bitcode")?)? {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let Some(stem) = name.strip_suffix(".c") else { continue };
        library.file(&path);
        if !stem.ends_with("_called") {
            let module = format!("{stem}.bc");
            clang.compile(&path, &module).arg("-emit-llvm").run()?;
            modules.push(module);
        }
    }
    library.try_compile("helpers")?;
    clang.shell.cmd(clang.tool("llvm-link")).args(modules).args(["-o", "embedded.bc"]).run()?;

    let addresses =
        Helper::iter().map(|helper| format!("({0:?}, address!({0}).word()),", helper.symbol()));
    clang.shell.write_file("helpers.rs", format!("vec![{}]", addresses.collect::<String>()))?;
    Ok(clang.shell.read_binary_file("embedded.bc")?)
}
