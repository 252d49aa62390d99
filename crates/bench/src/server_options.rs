//! The variables that `make bench` and `make serve` share: how servers are loaded and configured.

use std::fmt;

use anyhow::{Context, Result, ensure};
use clap::ArgAction;
use clap::builder::BoolishValueParser;
use testbed::collation::Collation;
use testbed::dataset::Variant;
use testbed::settings::Settings;

const WORKERS: &str = "max_parallel_workers_per_gather";

const METHOD: Settings = &[
    ("shared_buffers", "3GB"),
    ("work_mem", "256MB"),
    (WORKERS, "0"),
    ("autovacuum", "off"),
    // Or a large table's scan starts where the last one stopped, and rows come in another order.
    ("synchronize_seqscans", "off"),
];

/// What initdb gives.
const STOCK: Settings = &[("shared_buffers", "128MB"), ("work_mem", "4MB"), (WORKERS, "2")];

#[derive(clap::Args)]
pub struct ServerOptions {
    /// `on` gives every server initdb's shared_buffers, work_mem and parallel workers
    #[arg(long, env = "STOCK", default_value = "off")]
    #[arg(action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    stock: bool,

    /// Parallel workers per gather [default: 0, but 2 with STOCK and for the slow- cases]
    #[arg(long, env = "WORKERS")]
    workers: Option<u32>,

    /// The work_mem of every server
    #[arg(long, env = "WORK_MEM")]
    work_mem: Option<String>,

    /// Further settings for every server, each as name=value
    #[arg(long, env = "SET_ALL", value_delimiter = ' ', value_parser = parse_setting)]
    set_all: Vec<(String, String)>,

    /// Further settings for our server, each as name=value
    #[arg(long, env = "SET", value_delimiter = ' ', value_parser = parse_setting)]
    set: Vec<(String, String)>,

    /// Multiplies the number of rows, except in the suites short and slow
    #[arg(long, env = "SCALE", default_value = "1", value_parser = parse_scale)]
    pub scale: f64,

    /// `off` leaves the tables never vacuumed
    #[arg(long, env = "VACUUM", default_value = "on")]
    #[arg(action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    vacuum: bool,

    /// The databases' collation [default: c, but libc for app]
    #[arg(long, env = "COLLATION", ignore_case = true)]
    collation: Option<Collation>,
}

impl ServerOptions {
    pub fn variant(&self) -> Variant {
        Variant { scale: self.scale, vacuum: self.vacuum, collation: self.collation }
    }

    /// The settings of every server of a suite that has `own`. The last for a name wins.
    pub fn common_settings(&self, own: Settings<'static>) -> Vec<(&str, String)> {
        let presets = [METHOD, own, if self.stock { STOCK } else { &[] }].concat();
        let presets = presets.into_iter().map(|(name, value)| (name, value.into()));
        presets.chain(self.chosen_for_all()).collect()
    }

    fn chosen_for_all(&self) -> impl Iterator<Item = (&str, String)> {
        let workers = self.workers.map(|workers| (WORKERS, workers.to_string()));
        let work_mem = self.work_mem.clone().map(|size| ("work_mem", size));
        let others = self.set_all.iter().map(|(name, value)| (name.as_str(), value.clone()));
        workers.into_iter().chain(work_mem).chain(others)
    }

    /// The further settings of our server.
    pub fn our_settings(&self) -> Vec<(&str, &str)> {
        self.set.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect()
    }
}

fn parse_setting(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once('=').context("expected name=value")?;
    let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '.');
    ensure!(is_name && !name.is_empty(), "that is not the name of a setting");
    Ok((name.into(), value.into()))
}

fn parse_scale(text: &str) -> Result<f64> {
    let scale: f64 = text.parse()?;
    ensure!(scale.is_finite() && scale > 0.0, "expected a positive number");
    Ok(scale)
}

impl fmt::Display for ServerOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "scale {}", self.scale)?;
        if self.stock {
            write!(f, ", stock settings")?;
        }
        if !self.vacuum {
            write!(f, ", never vacuumed")?;
        }
        if let Some(collation) = self.collation {
            write!(f, ", {collation}")?;
        }
        self.chosen_for_all().try_for_each(|(name, value)| write!(f, ", {name} = {value}"))?;
        self.set.iter().try_for_each(|(name, value)| write!(f, ", ours with {name} = {value}"))
    }
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches};

    use super::*;

    #[test]
    fn a_variable_beats_stock_which_beats_the_suite() -> Result<()> {
        let work_mem = |arguments: &[&str]| -> Result<String> {
            let command = ServerOptions::augment_args(Command::new("bench").no_binary_name(true));
            let command = command.mut_args(|argument| argument.env(None));
            let options =
                ServerOptions::from_arg_matches(&command.try_get_matches_from(arguments)?)?;
            let settings = options.common_settings(&[("work_mem", "16MB")]);
            Ok(settings.into_iter().rfind(|(name, _)| *name == "work_mem").context("unset")?.1)
        };
        assert_eq!(work_mem(&[])?, "16MB");
        assert_eq!(work_mem(&["--stock=on"])?, "4MB");
        assert_eq!(work_mem(&["--stock=on", "--work-mem=1MB"])?, "1MB");
        Ok(())
    }
}
