//! Compiles `bitcode/` against the server's headers: into the library, and into embedded bitcode.

use std::env;
use std::error::Error;
use std::path::PathBuf;

use jit_program::Helper;
use strum::IntoEnumIterator;
use xshell::{Shell, cmd};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=bitcode");
    // LLVM registers destructors for its globals, which would run at exit under a busy compiler
    // thread. See `src/worker.rs`.
    println!("cargo::rustc-link-arg-cdylib=-Wl,--wrap=__cxa_atexit");

    let shell = Shell::new()?;
    let pg_config = setting("PGRX_PG_CONFIG_PATH").unwrap_or_else(|| "pg_config".into());
    let llvm = setting("LLVM_SYS_191_PREFIX").unwrap_or_else(|| "/usr/lib/llvm-19".into());
    let (clang, linker) = (llvm.join("bin/clang"), llvm.join("bin/llvm-link"));
    let headers = cmd!(shell, "{pg_config} --includedir-server").read()?;
    println!("cargo::rerun-if-changed={headers}/pg_config.h");

    // The first three are the dialect in which PostgreSQL is written.
    let flags =
        ["-fwrapv", "-fno-strict-aliasing", "-ffp-contract=off", "-O2", "-isystem", &headers];
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let mut library = cc::Build::new();
    library.compiler(&clang).flags(flags).flag("-fvisibility=hidden").warnings_into_errors(true);
    let mut modules = Vec::new();
    for source in shell.read_dir("bitcode")? {
        let name = source.file_name().unwrap_or_default().to_string_lossy();
        if name.ends_with(".c") {
            library.file(&source);
        }
        if name.ends_with(".c") && !name.ends_with("_called.c") {
            let module = out.join(&*name).with_extension("bc");
            cmd!(shell, "{clang} {flags...} -fPIC -emit-llvm -c {source} -o {module}").run()?;
            modules.push(module);
        }
    }
    let addresses =
        Helper::iter().map(|helper| format!("({0:?}, address!({0})),", helper.symbol()));
    shell.write_file(out.join("helpers.rs"), format!("vec![{}]", addresses.collect::<String>()))?;
    cmd!(shell, "{linker} {modules...} -o {out}/embedded.bc").run()?;
    Ok(library.try_compile("helpers")?)
}

fn setting(name: &str) -> Option<PathBuf> {
    println!("cargo::rerun-if-env-changed={name}");
    env::var_os(name).map(PathBuf::from)
}
