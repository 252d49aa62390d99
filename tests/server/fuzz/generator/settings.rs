//! The settings that steer a query to one plan or another.

use super::Generator;

const SMALL_WORK_MEM: &str = "work_mem = 64";

/// Each with the percentage that have it of simple queries, of composite ones, and of large ones.
const SETTINGS: [(&str, [u8; 3]); 14] = [
    ("jit_provider.compile_scans = off", [25, 10, 10]),
    ("jit_tuple_deforming = off", [5, 5, 5]),
    ("enable_seqscan = off", [0, 35, 20]),
    ("enable_indexscan = off", [30, 25, 25]),
    ("enable_bitmapscan = off", [30, 25, 25]),
    ("enable_nestloop = off", [0, 30, 100]),
    ("enable_hashjoin = off", [40, 25, 20]),
    ("enable_mergejoin = off", [40, 40, 0]),
    ("enable_material = off", [0, 15, 15]),
    ("enable_hashagg = off", [15, 35, 25]),
    ("enable_sort = off", [50, 15, 45]),
    (SMALL_WORK_MEM, [15, 15, 60]),
    ("hash_mem_multiplier = 1", [0, 50, 80]),
    ("timezone = 'America/New_York'", [50, 50, 50]),
];

/// The planner sorts rather than let a hash table spill, unless it has no choice.
const ONLY_HASHING: [&str; 3] =
    ["enable_sort = off", "enable_hashagg = on", "enable_hashjoin = on"];

/// Has the planner use two workers however small the table.
const TWO_WORKERS: [&str; 4] = [
    "max_parallel_workers_per_gather = 2",
    "parallel_setup_cost = 0",
    "parallel_tuple_cost = 0",
    "min_parallel_table_scan_size = 0",
];

impl Generator<'_> {
    pub(super) fn settings(&mut self, is_simple: bool) -> Vec<String> {
        let kind = if self.is_large { 2 } else { usize::from(!is_simple) };
        let mut settings = Vec::<String>::new();
        for (setting, percentages) in SETTINGS {
            if self.chance(percentages[kind]) {
                settings.push(setting.into());
            }
        }
        if self.is_large && self.chance(35) {
            self.want_hashing_within(SMALL_WORK_MEM);
        }
        // With every way to join switched off, the planner may take a nested loop after all.
        if self.is_large && settings.iter().any(|each| each == "enable_hashjoin = off") {
            settings.retain(|each| each != "enable_sort = off");
        }
        let calls = self.pick(if self.is_large { &[1, 9, 700] } else { &[1, 1, 2, 3, 9] });
        settings.push(format!("jit_provider.switch_after = {calls}"));
        if self.is_parallel {
            // A nested loop would start new workers for each outer row.
            settings.retain(|each| each != "enable_material = off");
            settings.extend(TWO_WORKERS.map(String::from));
            settings.push("min_parallel_index_scan_size = 0".into());
            // Otherwise the leader is often done before its workers have started.
            if self.chance(60) {
                settings.push("parallel_leader_participation = off".into());
            }
        }
        settings
    }

    pub(super) fn want_hashing_within(&mut self, work_mem: &'static str) {
        self.wanted_settings.extend([work_mem, "hash_mem_multiplier = 1"]);
        self.wanted_settings.extend(ONLY_HASHING);
    }
}
