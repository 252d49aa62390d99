//! A backend's memory levels off, however many different queries it compiles and rows it reads.

use std::ops::Range;

use anyhow::{Result, bail, ensure};
use itertools::iproduct;
use postgres::Client;
use postgres::error::SqlState;
use testbed::{cases, sql};

use crate::support::{Mode, check_no_fallbacks, compiled, connect, installation};
use crate::support::{counting, memory_kb, same_as_interpreter, stat};

/// Small enough to be full long before memory is first measured.
const CACHE_SIZE: &str = "1MB";

#[test]
fn is_flat_with_a_full_shared_cache() -> Result<()> {
    // Optimising the scans' loops would take long, and the next test has them.
    let builder = Mode::EagerOptimized.cluster().set("jit_provider.compile_scans", "off");
    let mut cluster = builder.set("jit_provider.cache_size", CACHE_SIZE).start()?;
    let mut client = connect(&cluster)?;
    check_flat(&mut client)?;
    if installation().has_bitcode() {
        ensure!(stat(&mut client, "inlined_calls")? >= 4000, "not every query was inlined");
    }
    cluster.stop()
}

#[test]
fn is_flat_without_preloading() -> Result<()> {
    let builder = Mode::Eager.cluster().set("shared_preload_libraries", "");
    let mut cluster = builder.set("jit_provider.cache_size", CACHE_SIZE).start()?;
    check_flat(&mut connect(&cluster)?)?;
    cluster.stop()
}

fn check_flat(client: &mut Client) -> Result<()> {
    const ALLOWED_GROWTH_KB: i64 = 5 * 1024;

    client.batch_execute(
        "CREATE TABLE sample AS SELECT n, n::money AS price FROM generate_series(1, 50) AS n",
    )?;

    run_distinct_queries(client, 0..2000)?;
    ensure!(stat(client, "evictions")? > 0, "the cache is not full yet");
    let before = private_memory_kb(client)?;
    run_distinct_queries(client, 2000..4000)?;
    let growth = private_memory_kb(client)? - before;
    ensure!(growth < ALLOWED_GROWTH_KB, "memory grew by {growth} kB from {before} kB");

    for counter in ["compilations", "tier_changes"] {
        let count = stat(client, counter)?;
        ensure!(count >= 4000, "only {count} {counter}: not every query ran code of its own");
    }
    check_no_fallbacks(client)
}

/// Runs a query of a different shape for each number. Every tenth fails at its 25th row.
fn run_distinct_queries(client: &mut Client, numbers: Range<u32>) -> Result<()> {
    for number in numbers {
        // New literals would hit the cache, so the number's bits choose the operators.
        let terms: String =
            (0..12).map(|bit| if number >> bit & 1 == 1 { " + n" } else { " - n" }).collect();
        let fails = number % 10 == 0;
        let pole = if fails { 25 } else { 0 };
        // Comparing money is not lowered natively, and so is there to be inlined.
        let query = format!("SELECT (n{terms}) / (n - {pole}), price < '20' FROM sample");
        match sql::outcome(client, &query)? {
            Ok(rows) if !fails && rows.len() == 50 => {}
            Err(error) if fails && error.code == SqlState::DIVISION_BY_ZERO => {}
            unexpected => bail!("{query} gave {unexpected:?}"),
        }
    }
    Ok(())
}

#[test]
fn levels_off_in_the_leak_cases() -> Result<()> {
    const REPEATS: usize = 4;
    const ALLOWED_GROWTH_KB: i64 = 2 * 1024;

    // Optimising takes most of the time, and a test above has it.
    let builder = Mode::SwitchAfter(1).cluster().set("jit_optimize_above_cost", "-1");
    let mut cluster = builder.set("jit_provider.cache_size", CACHE_SIZE).start()?;
    let mut observer = connect(&cluster)?;
    for case in cases::named("leak-")? {
        cluster.create_database(&case.name)?;
        let mut client = cluster.connect_to(&case.name)?;
        client.batch_execute(&case.setup)?;

        let mut memory_after_repeats = |_: &mut Client| {
            (0..REPEATS).try_for_each(|_| client.batch_execute(&case.query))?;
            private_memory_kb(&mut client)
        };
        let mut sizes = vec![compiled(&mut observer, &mut memory_after_repeats)?];
        // A leak shows in every stretch, and a single step up in only one.
        while !sizes.windows(2).any(|pair| pair[1] - pair[0] < ALLOWED_GROWTH_KB) {
            ensure!(sizes.len() < 3, "{} keeps growing: {sizes:?} kB", case.name);
            sizes.push(compiled(&mut observer, &mut memory_after_repeats)?);
        }
    }
    check_no_fallbacks(&mut observer)?;
    cluster.stop()
}

/// Appending to an array allocates only in a context of its own, below that of the row.
#[test]
fn a_compiled_scan_frees_what_each_row_has_allocated() -> Result<()> {
    const ALLOWED_GROWTH_KB: i64 = 40 * 1024;

    let builder = Mode::Adaptive.cluster().set("max_parallel_workers_per_gather", "0");
    let mut cluster = builder.start()?;
    let mut observer = connect(&cluster)?;
    observer.batch_execute(
        "CREATE TABLE t AS SELECT g AS n, ARRAY[1] AS a FROM generate_series(1, 100000) g; ANALYZE t",
    )?;
    let queries = ["cardinality(a || n)", "length(repeat('x', 1000 + n % 2))"].map(|size| {
        [
            format!("SELECT n FROM t WHERE {size} = n"),
            format!("SELECT count(*) FROM (SELECT * FROM t WHERE {size} <> n OFFSET 0) s"),
            format!("SELECT count(x) FROM (SELECT {size} AS x FROM t OFFSET 0) s"),
            format!("SELECT sum({size}) FROM t GROUP BY n % 2 ORDER BY 1"),
            format!("SELECT sum({size}) FROM t"),
        ]
    });
    for (query, mode) in iproduct!(queries.as_flattened(), [Mode::Baseline, Mode::EagerOptimized]) {
        let mut client = cluster.connect()?;
        client.batch_execute(&mode.statements())?;
        let before = peak_memory_kb(&mut client)?;
        let (scans, _) =
            counting(&mut observer, "compiled_scans", |_| same_as_interpreter(&mut client, query))?;
        let growth = peak_memory_kb(&mut client)? - before;
        ensure!(
            scans > 0 && growth < ALLOWED_GROWTH_KB,
            "{scans} scans, {growth} kB, {mode:?}: {query}"
        );
    }
    cluster.stop()
}

/// The backend's resident memory, without shared buffers and mapped libraries.
fn private_memory_kb(client: &mut Client) -> Result<i64> {
    memory_kb(client, "RssAnon")
}

/// The most that has been resident, without mapped libraries: compiling brings in 30 MB of LLVM.
fn peak_memory_kb(client: &mut Client) -> Result<i64> {
    Ok(memory_kb(client, "VmHWM")? - memory_kb(client, "RssFile")?)
}
