//! Makes what the library embeds: the server's layouts, the helpers of `bitcode/`, and the stencils.

mod abi;
mod clang;
mod helpers;
mod stencils;

use self::clang::Clang;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> Result<()> {
    // LLVM registers destructors for its globals, which would run at exit under a busy compiler
    // thread. See `src/worker.rs`.
    println!("cargo::rustc-link-arg-cdylib=-Wl,--wrap=__cxa_atexit");

    let clang = Clang::new()?;
    let abi = abi::generate(&clang)?;
    let bitcode = helpers::generate(&clang)?;
    stencils::generate(&clang.shell, &abi, &bitcode)
}
