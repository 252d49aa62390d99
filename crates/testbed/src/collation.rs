//! The collations that a dataset can be loaded under.

use std::fmt;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::Installation;
use crate::cluster::Builder;
use crate::process::CommandExt;

const EN_US: &str = "en_US.UTF-8";

/// The default collation of a cluster's databases.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq, clap::ValueEnum)]
pub enum Collation {
    /// C.UTF-8, which orders by code point.
    C,
    /// The C library's en_US.UTF-8.
    Libc,
    /// ICU's en-US.
    Icu,
}

impl Collation {
    /// Fails, with the remedy, if `server` cannot use this collation on this machine.
    pub fn check_available(self, server: &Installation) -> Result<()> {
        match self {
            Self::C => {}
            Self::Libc => {
                // For a locale that is missing, this prints warnings and the name of ASCII.
                let charmap =
                    Command::new("locale").arg("charmap").env("LC_ALL", EN_US).read("")?;
                ensure!(
                    charmap.trim() == "UTF-8",
                    "the locale {EN_US} is not installed. Run `sudo apt-get install locales-all` \
                     (on Fedora, `sudo dnf install glibc-langpack-en`), or use COLLATION=icu"
                );
            }
            Self::Icu => ensure!(
                server.configure.contains("--with-icu")
                    || server.release.major >= 16 && !server.configure.contains("--without-icu"),
                "{server} was built without ICU; name another with PG_CONFIG=, or use COLLATION=libc"
            ),
        }
        Ok(())
    }

    pub(crate) fn apply_to(self, builder: Builder) -> Builder {
        match self {
            Self::C => builder,
            Self::Libc => builder.locale(EN_US),
            Self::Icu => builder.icu_locale("en-US"),
        }
    }
}

impl fmt::Display for Collation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::C => "C.UTF-8",
            Self::Libc => EN_US,
            Self::Icu => "ICU's en-US",
        })
    }
}
