//! Minor releases, and which of them one build of the library serves.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result};

use crate::files;

/// The list that the library embeds.
pub const LIST: &str = "src/pg/releases.txt";

/// Such as 15.4.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Release {
    /// The 15.
    pub major: u32,
    /// The 4.
    pub minor: u32,
}

impl Release {
    /// Those with the same layouts, itself included, from the oldest on.
    pub fn alike(self) -> Result<Vec<Self>> {
        Ok(listed()?.into_iter().find(|line| line.contains(&self)).unwrap_or(vec![self]))
    }
}

/// The lines of [`LIST`].
pub fn listed() -> Result<Vec<Vec<Release>>> {
    let list = files::read(files::repository().join(LIST))?;
    let lines = list.lines().filter(|line| !line.starts_with('#'));
    lines.map(|line| line.split(' ').map(str::parse).collect()).collect()
}

impl FromStr for Release {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let (major, minor) = text.split_once('.')?;
            Some(Self { major: major.parse().ok()?, minor: minor.parse().ok()? })
        };
        parse().with_context(|| format!("{text} is not a release"))
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}
