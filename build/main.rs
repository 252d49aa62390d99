//! Makes what the library embeds: the server's layouts, the helpers of `bitcode/`, and the stencils.

mod abi;
mod clang;
mod helpers;
mod server;
mod stencils;

use self::clang::Clang;
use self::server::Server;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> Result<()> {
    // See `src/heap.rs`.
    println!("cargo::rustc-link-arg-cdylib=-Wl,--wrap=__cxa_atexit");

    let server = Server::find()?;
    server.warn_of_newer_bitcode()?;
    let clang = Clang::new(&server.headers()?)?;
    let abi = abi::generate(&clang)?;
    let bitcode = helpers::generate(&clang)?;
    stencils::generate(&clang, &abi, &bitcode)
}
