//! Only what has earned it is compiled, once, and then reused.

use anyhow::Result;
use postgres::Client;
use testbed::Cluster;
use testbed::sql;

use crate::support::{Mode, PARALLEL, check_no_fallbacks, compiled, connect, eventually};
use crate::support::{counting, counting_rows, same_as_interpreter, stat};

/// With each query's qual as its only Program, the counts are exact.
fn start(builder: testbed::cluster::Builder) -> Result<(Cluster, Client)> {
    let cluster = builder
        .set("max_parallel_workers_per_gather", "0")
        .set("jit_provider.compile_scans", "off")
        .start()?;
    let mut client = connect(&cluster)?;
    client.batch_execute(
        "SET jit = off;
         CREATE TABLE big AS SELECT g AS a, g % 7 AS b FROM generate_series(1, 300000) g;
         CREATE TABLE small AS SELECT * FROM big LIMIT 200;
         ANALYZE; RESET jit",
    )?;
    Ok((cluster, client))
}

/// Runs a query until it has earned LLVM's code, and that is there.
fn until_compiled(client: &mut Client, query: &str) -> Result<()> {
    eventually("something is compiled", || {
        client.batch_execute(query)?;
        Ok(stat(client, "compilations")? > 0)
    })
}

#[test]
fn a_cold_expression_is_not_even_decoded() -> Result<()> {
    let (mut cluster, mut client) = start(Mode::Adaptive.cluster())?;
    assert_eq!(sql::value(&mut client, "SELECT count(*) FROM small WHERE a % 2 = 0")?, "100");
    for counter in ["misses", "hits", "compilations", "tier_changes"] {
        assert_eq!(stat(&mut client, counter)?, 0, "{counter}");
    }
    cluster.stop()
}

#[test]
fn a_running_query_switches_to_its_code() -> Result<()> {
    let (mut cluster, mut client) = start(Mode::Adaptive.cluster())?;
    // The pauses give the compiler time however busy the machine is.
    let query = "SELECT sum(a::int8 * b) FROM big WHERE a % 30000 <> 0 OR pg_sleep(0.5) IS NULL";
    same_as_interpreter(&mut client, query)?.unwrap();
    cluster.stop()
}

#[test]
fn steps_that_no_row_reaches_earn_nothing() -> Result<()> {
    let (mut cluster, mut client) = start(Mode::Adaptive.cluster())?;
    client.batch_execute("RESET ALL; SET jit_provider.compile_scans = on; CREATE TABLE some_rows AS TABLE big LIMIT 3000; ANALYZE some_rows")?;
    client.batch_execute("SELECT jit_provider.reset()")?;
    let arms = (0..1000).map(|n| format!("(a = {n} AND b = {n})")).collect::<Vec<_>>().join(" OR ");
    for _ in 0..20 {
        client
            .batch_execute(&format!("SELECT count(*) FROM some_rows WHERE b < 0 AND ({arms})"))?;
    }
    assert_eq!(stat(&mut client, "misses")?, 0);
    cluster.stop()
}

/// Nothing is timed here but by the library. Only the row counts show its verdicts.
#[test]
fn code_that_wins_keeps_nearly_all_rows() -> Result<()> {
    let (mut cluster, mut client) = start(Mode::Adaptive.cluster())?;
    client.batch_execute("SET jit_provider.compile_scans = on")?;
    eventually("one run is undisturbed", || {
        let (rows, (scans, _)) = counting_rows(&mut client, "sequential_pages", |client| {
            counting(client, "compiled_scans", |client| {
                sql::value(client, "SELECT sum(a) FROM big WHERE b < 3")
            })
        })?;
        Ok(scans == 1 && rows > 290_000)
    })?;
    cluster.stop()
}

#[test]
fn a_scan_that_returns_every_row_has_only_its_projection_compiled() -> Result<()> {
    let (mut cluster, mut client) = start(Mode::Adaptive.cluster())?;
    client.batch_execute("SET jit_provider.compile_scans = on")?;
    same_as_interpreter(&mut client, "SELECT a * 2 + b FROM big OFFSET 299990")?.unwrap();
    assert_eq!(stat(&mut client, "compiled_scans")?, 0);
    cluster.stop()
}

#[test]
fn code_is_given_up_if_postgres_takes_nearly_all_calls() -> Result<()> {
    let (mut cluster, mut client) = start(Mode::Baseline.cluster())?;
    client.batch_execute("SET jit_provider.compile_scans = on; SET enable_mergejoin = off")?;
    for (partners, taken) in [(2, 4990..=5000), (25, 100..=500)] {
        let query = format!(
            "SELECT g, a FROM generate_series(1, 5000) g JOIN (SELECT a FROM small LIMIT 199) s
               ON g % 3 + 1 = a / {partners} OFFSET {}",
            4990 * partners
        );
        let (rows, outcome) =
            counting_rows(&mut client, "probe", |client| same_as_interpreter(client, &query))?;
        outcome.unwrap();
        assert!(taken.contains(&rows), "{rows} rows with {partners} partners each");
    }

    // The first pair is returned, and PostgreSQL finishes its row.
    let absorbed =
        "SELECT sum(a) FROM generate_series(1, 50) g LEFT JOIN (TABLE big LIMIT 9000) s ON true";
    let (rows, outcome) =
        counting_rows(&mut client, "nested_loop", |client| same_as_interpreter(client, absorbed))?;
    outcome.unwrap();
    assert!(rows >= 49 * 9000);
    cluster.stop()
}

/// With twenty partitions, which have not been analysed.
fn start_partitioned() -> Result<(Cluster, Client)> {
    let (cluster, mut client) = start(Mode::Adaptive.cluster().set("autovacuum", "off"))?;
    client.batch_execute(
        "SET jit = off;
         CREATE TABLE parted (LIKE big) PARTITION BY HASH (a);
         DO $$ BEGIN FOR p IN 0..19 LOOP
           EXECUTE format('CREATE TABLE p%s PARTITION OF parted FOR VALUES WITH (MODULUS 20, REMAINDER %1$s)', p);
         END LOOP; END $$;
         INSERT INTO parted TABLE big; RESET jit",
    )?;
    client.batch_execute("SET jit_provider.compile_scans = on")?;
    Ok((cluster, client))
}

#[test]
fn what_one_partition_saves_buys_the_code_of_the_next() -> Result<()> {
    let (mut cluster, mut client) = start_partitioned()?;
    eventually("three runs in a row are undisturbed", || {
        let query = "SELECT FROM parted WHERE a + b = 5;".repeat(3);
        Ok(counting(&mut client, "compiled_scans", |client| Ok(client.batch_execute(&query)?))?.0
            == 60)
    })?;
    cluster.stop()
}

#[test]
fn partitions_add_up_and_share_one_function() -> Result<()> {
    let (mut cluster, mut client) = start_partitioned()?;
    // A scan that knows its rows gets code before its qual can earn any of its own.
    client.batch_execute("ANALYZE parted")?;
    until_compiled(&mut client, "SELECT * FROM parted WHERE a + b = 5")?;
    let query = "SELECT * FROM parted WHERE a + b = 77";
    let (changes, _) =
        counting(&mut client, "tier_changes", |client| same_as_interpreter(client, query))?;
    assert!(changes > 1);
    assert_eq!(stat(&mut client, "compilations")?, 1);
    cluster.stop()
}

#[test]
fn code_that_outlives_its_query_serves_other_backends_with_other_literals() -> Result<()> {
    let (mut cluster, mut client) = start(Mode::Adaptive.cluster())?;
    until_compiled(&mut cluster.connect()?, "SELECT * FROM big WHERE a * 2 = 240000 LIMIT 1")?;
    let query = "SELECT * FROM big WHERE a * 3 = 300";
    assert_eq!(same_as_interpreter(&mut client, query)?.unwrap().len(), 1);
    assert!(stat(&mut client, "hits")? > 0);
    let plan = sql::value(&mut client, &format!("EXPLAIN (ANALYZE, FORMAT JSON) {query}"))?;
    assert!(
        plan.contains("\"Functions\": 1") && plan.contains("\"Optimization\": 0.000"),
        "{plan}"
    );

    client.batch_execute(PARALLEL)?;
    client.batch_execute("SET parallel_leader_participation = off")?;
    same_as_interpreter(&mut client, query)?.unwrap();
    assert_eq!(stat(&mut client, "compilations")?, 1);
    cluster.stop()
}

#[test]
fn without_preloading_each_backend_has_its_own_cache() -> Result<()> {
    let (mut cluster, _) = start(Mode::Eager.cluster().set("shared_preload_libraries", ""))?;
    for _ in 0..2 {
        let mut client = cluster.connect()?;
        same_as_interpreter(&mut client, "SELECT * FROM small WHERE a = 1")?.unwrap();
        same_as_interpreter(&mut client, "SELECT * FROM small WHERE a = 2")?.unwrap();
        assert_eq!((stat(&mut client, "misses")?, stat(&mut client, "hits")?), (1, 1));
    }
    cluster.stop()
}

#[test]
fn code_in_use_survives_eviction_and_reset() -> Result<()> {
    for size in ["0", "64kB"] {
        let (mut cluster, mut client) =
            start(Mode::Eager.cluster().set("jit_provider.cache_size", size))?;
        client.batch_execute("BEGIN; DECLARE open CURSOR FOR SELECT a * 2 FROM small")?;
        assert_eq!(compiled(&mut client, |c| sql::value(c, "FETCH open"))?, "2");
        for terms in 1..150 {
            let sum = sql::value(
                &mut client,
                &format!("SELECT a{} FROM small LIMIT 1", " + a".repeat(terms)),
            )?;
            assert_eq!(sum, (terms + 1).to_string());
        }
        let bounded = "SELECT coalesce(sum(size), 0) <= pg_size_bytes(current_setting('jit_provider.cache_size')) FROM jit_provider.cache";
        assert_eq!(sql::value(&mut client, bounded)?, "t");
        assert_eq!(stat(&mut client, "evictions")? > 0, size != "0");
        check_no_fallbacks(&mut client)?;
        client.batch_execute("SELECT jit_provider.reset()")?;
        assert_eq!(sql::value(&mut client, "FETCH open")?, "4");
        cluster.stop()?;
    }
    Ok(())
}
