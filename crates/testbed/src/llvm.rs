//! Which LLVM the library is built with.

use std::ops::RangeInclusive;
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use llvm_bitcode::Bitcode;
use llvm_bitcode::bitcode::{BitcodeElement, Payload};

use crate::process::CommandExt;
use crate::{Installation, debian, progress};

/// The major versions that can be linked in.
pub const SUPPORTED: RangeInclusive<u32> = 19..=22;

/// Names a major version, or the directory in which one is installed.
const CHOICE: &str = "LLVM";

/// Tells llvm-sys that directory. The number is that of the bindings, whichever LLVM is there.
pub const PREFIX: &str = "LLVM_SYS_191_PREFIX";

/// Where the LLVM to build for `server` is, which is installed first if need be. Unless the user
/// has chosen, it is the oldest at hand that reads the server's bitcode.
pub fn prefix_for(server: &Installation) -> Result<PathBuf> {
    let choice = [CHOICE, PREFIX].into_iter().flat_map(env::var).find(|value| !value.is_empty());
    let prefix = match choice {
        Some(choice) => choice.parse().map_or_else(|_| Ok(path::absolute(choice)?), provide)?,
        None => provide(pick(bitcode_version(server), is_at_hand, can_be_installed))?,
    };
    let major = major_in(&prefix).with_context(|| {
        format!("there is no LLVM in {}; name its directory with {CHOICE}=", prefix.display())
    })?;
    check(major).map(|()| prefix)
}

fn check(major: u32) -> Result<()> {
    let (first, last) = (SUPPORTED.start(), SUPPORTED.end());
    ensure!(
        SUPPORTED.contains(&major),
        "LLVM {major} is not supported; choose one of {first} to {last} with {CHOICE}="
    );
    Ok(())
}

/// Where no LLVM reads the bitcode, the library's build says so, and all but inlining works.
fn pick(bitcode: Option<u32>, is_at_hand: fn(u32) -> bool, can_be_had: fn(u32) -> bool) -> u32 {
    let first = |least: u32| {
        let readers = || SUPPORTED.filter(move |&major| major >= least);
        readers().find(|&major| is_at_hand(major)).or_else(|| readers().find(|&m| can_be_had(m)))
    };
    bitcode.and_then(first).or_else(|| first(0)).unwrap_or(*SUPPORTED.start())
}

/// Debian's directory for a version, unless it is another `llvm-config` that is on PATH.
fn location(major: u32) -> PathBuf {
    let on_path = which::which("llvm-config").ok().and_then(|path| path.canonicalize().ok());
    let on_path = on_path.and_then(|path| Some(path.parent()?.parent()?.to_owned()));
    on_path
        .filter(|prefix| major_in(prefix).is_ok_and(|found| found == major))
        .unwrap_or_else(|| format!("/usr/lib/llvm-{major}").into())
}

fn is_at_hand(major: u32) -> bool {
    ask(&location(major), "--libdir")
        .is_ok_and(|dir| Path::new(&dir).join("libLLVMCore.a").exists())
}

fn can_be_installed(major: u32) -> bool {
    debian::offers(&format!("llvm-{major}-dev")).unwrap_or(false)
}

fn provide(major: u32) -> Result<PathBuf> {
    check(major)?;
    let prefix = location(major);
    if prefix.starts_with("/usr/lib") {
        let packages = ["llvm-N-dev", "clang-N", "libclang-N-dev", "libpolly-N-dev"]
            .map(|name| name.replace('N', &major.to_string()));
        debian::require(&packages.each_ref().map(String::as_str)).with_context(|| {
            format!("could not install LLVM {major}; choose another with {CHOICE}=")
        })?;
    } else {
        progress(format_args!("Using the LLVM {major} in {}", prefix.display()));
    }
    Ok(prefix)
}

/// What the `llvm-config` there says.
pub fn ask(prefix: &Path, option: &str) -> Result<String> {
    Ok(Command::new(prefix.join("bin/llvm-config")).arg(option).read("")?.trim_end().into())
}

fn major_in(prefix: &Path) -> Result<u32> {
    Ok(ask(prefix, "--version")?.split('.').next().unwrap_or_default().parse()?)
}

/// A module begins with the name of its producer, such as `LLVM14.0.6`.
fn bitcode_version(server: &Installation) -> Option<u32> {
    let module = fs::read(server.bitcode_dir().join("postgres/utils/adt/int.bc")).ok()?;
    let BitcodeElement::Block(block) = Bitcode::new(&module).ok()?.elements.into_iter().next()?
    else {
        return None;
    };
    let mut record = block.elements.first()?.as_record()?.clone();
    let Payload::Char6String(producer) = record.take_payload()? else { return None };
    producer.strip_prefix("LLVM")?.split('.').next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_llvm_that_reads_the_bitcode_is_picked_and_one_at_hand_first() {
        let (only_19, debian) = (|major| major == 19, |major| [19, 22].contains(&major));
        assert_eq!(pick(None, only_19, debian), 19);
        assert_eq!(pick(Some(14), |major| major == 21, debian), 21);
        assert_eq!(pick(Some(20), only_19, debian), 22);
        assert_eq!(pick(Some(20), only_19, |_| false), 19);
        assert_eq!(pick(Some(23), only_19, debian), 19);
    }
}
