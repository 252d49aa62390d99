//! Hands on which LLVM is linked in, so that helpers are compiled by a clang whose bitcode it reads.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // llvm-sys reports a missing LLVM itself, when it is compiled.
    let config = std::env::var("DEP_LLVM_19_CONFIG_PATH").unwrap_or_default();
    println!("cargo::metadata=config={config}");
}
