//! What each suite runs on: its tables, and the settings that go with them.

use std::path::Path;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use itertools::Itertools;
use testbed::dataset::Dataset;
use testbed::settings::Settings;
use testbed::user_setup::UserSetup;

/// As is usual on SSDs. It makes the planner choose index scans.
const CHEAP_SEEKS: (&str, &str) = ("random_page_cost", "1.1");

/// Tables, and the settings that every server on them has.
#[derive(Clone)]
pub struct Data {
    pub dataset: Dataset,
    pub settings: Settings<'static>,
}

/// The data that comes with the project.
#[derive(Clone, Copy, ValueEnum)]
pub enum Named {
    Tpch,
    #[value(aliases = ["text", "strings", "short"])]
    Scans,
    #[value(aliases = ["groups", "sorts"])]
    Joins,
    Lookups,
    App,
    Pgbench,
    Pool,
    SlowCases,
}

impl Named {
    pub fn data(self) -> Data {
        let (dataset, settings): (_, Settings) = match self {
            Self::Tpch => (Dataset::Tpch, &[]),
            Self::Scans => (Dataset::Scans, &[]),
            Self::Joins => (Dataset::TpchAndScans, &[]),
            Self::Lookups => (Dataset::TpchAndScans, &[CHEAP_SEEKS]),
            Self::App => (Dataset::App, &[("work_mem", "16MB"), CHEAP_SEEKS]),
            Self::Pgbench => (Dataset::Pgbench, &[]),
            Self::Pool => (Dataset::Pool, &[("max_connections", "200")]),
            // One of the cases is about parallel workers.
            Self::SlowCases => (Dataset::SlowCases, &[("max_parallel_workers_per_gather", "2")]),
        };
        Data { dataset, settings }
    }
}

impl Data {
    /// What the `setup.sql` in a folder of the user's creates.
    pub fn in_folder(folder: &Path) -> Result<Self> {
        Ok(Self { dataset: Dataset::User(UserSetup::read(folder)?), settings: &[] })
    }

    /// The data that `text` names, or else that of the folder that it names.
    pub fn named_or_in_folder(text: &str) -> Result<Self> {
        if let Ok(named) = Named::from_str(text, false) {
            return Ok(named.data());
        }
        let values = Named::value_variants().iter().filter_map(Named::to_possible_value);
        let names = values.map(|value| value.get_name_and_aliases().join(", ")).join(", ");
        ensure!(Path::new(text).is_dir(), "{text} is neither a folder nor one of {names}");
        Self::in_folder(Path::new(text))
    }
}
