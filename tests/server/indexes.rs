//! Index look-ups find what PostgreSQL's own do, also while the tree changes under them.

use std::thread;

use anyhow::{Result, ensure};
use postgres::Client;
use testbed::{Cluster, sql};

use crate::scans::{EXPLAINED, same_on_path};
use crate::sorts::digest;
use crate::support::{Mode, connect, eventually, taking_rows};

/// Wide entries make a tree of three levels out of few rows.
const TABLES: &str = "
    SET jit = off;
    CREATE TABLE keys AS SELECT g AS n, nullif(hashint4(g) % 21000, 7) AS k FROM generate_series(1, 3000) g;
    CREATE TABLE items WITH (fillfactor = 70) AS
    SELECT g * 2 AS id, nullif(g / 4, 9)::int2 AS parent, nullif(g % 4, 3)::int8 AS line, g % 10 AS common,
           date '2000-01-01' + g AS day, md5((g * 2)::text)::uuid AS token, repeat(md5(g::text), 4) AS note, 0 AS version
      FROM generate_series(1, 10000) g;
    CREATE UNIQUE INDEX by_id ON items (id) INCLUDE (note) WITH (fillfactor = 15);
    CREATE INDEX ON items (parent, line); CREATE INDEX ON items (common);
    CREATE INDEX ON items (day); CREATE INDEX ON items (token);
    RESET jit";

const JOIN: &str = "SELECT n, version, note FROM keys JOIN items ON id = k";

fn cluster() -> testbed::cluster::Builder {
    ["enable_hashjoin", "enable_mergejoin", "enable_bitmapscan", "enable_memoize", "autovacuum"]
        .iter()
        .fold(Mode::Baseline.cluster(), |builder, name| builder.set(name, "off"))
        .set("max_parallel_workers_per_gather", "0")
        .set("random_page_cost", "1")
}

fn start() -> Result<(Cluster, Client)> {
    let cluster = cluster().start()?;
    let mut client = connect(&cluster)?;
    client.batch_execute(&format!("{TABLES}; {EXPLAINED}"))?;
    client.batch_execute("VACUUM ANALYZE")?;
    Ok((cluster, client))
}

#[test]
fn rows_and_counts_match() -> Result<()> {
    let (mut cluster, mut client) = start()?;
    for _ in ["all visible", "with dead rows and HOT chains"] {
        for condition in [
            "id = k",
            "id = k::int8 * 300000",
            "parent = k / 8",
            "parent = k / 8 AND line = n % 4",
            "day = date '2000-01-01' + k",
            "token = md5(k::text)::uuid",
        ] {
            for columns in ["version", "id", "parent"] {
                let inner = format!("SELECT {columns} FROM items WHERE {condition} OFFSET 0");
                let query = format!("SELECT * FROM keys, LATERAL ({inner}) i");
                same_on_path(&mut client, "index_search", &digest(&query))?;
            }
        }
        for query in [
            "SELECT n, (SELECT sum(version + id) FROM items WHERE common = n % 11) FROM keys WHERE n < 60",
            "SELECT n, (SELECT note FROM items WHERE id >= k ORDER BY id LIMIT 1) FROM keys",
            "SELECT n FROM keys WHERE EXISTS (SELECT FROM items WHERE id = ANY (ARRAY[k, n]))",
            "SELECT id, version FROM items WHERE day > '2001-01-01' ORDER BY day",
            "SELECT * FROM (SELECT n % 20 * 2 AS k FROM keys) k FULL JOIN items ON parent = k",
        ] {
            client.batch_execute("SET enable_seqscan = off")?;
            same_on_path(&mut client, "index_entry", &digest(query))?;
            client.batch_execute("RESET enable_seqscan")?;
        }
        client.batch_execute(
            "UPDATE items SET version = version + 1 WHERE id % 6 = 0; DELETE FROM items WHERE id % 14 = 0",
        )?;
        // The first scans would prune pages, and the later ones count fewer fetches.
        client.batch_execute("VACUUM (INDEX_CLEANUP off) items")?;
    }
    cluster.stop()
}

/// The statistics of the first run show the dead entries, and those of the second that they were killed.
#[test]
fn counters_killed_entries_and_predicate_locks_match() -> Result<()> {
    let observe = |jit: bool| -> Result<Vec<String>> {
        let (mut cluster, mut client) = start()?;
        client.batch_execute("DELETE FROM items WHERE id % 6 = 0")?;
        client.batch_execute("BEGIN ISOLATION LEVEL SERIALIZABLE")?;
        let mut seen = Vec::new();
        for _ in 0..2 {
            let run = |client: &mut Client| {
                sql::with_jit(client, jit, |c| {
                    sql::value(c, &digest(&format!("{JOIN} WHERE n < 200")))
                })
            };
            seen.push(if jit {
                taking_rows(&mut client, "index_search", run)?
            } else {
                run(&mut client)?
            });
            seen.push(sql::value(
                &mut client,
                "SELECT (pg_stat_get_xact_numscans(i), pg_stat_get_xact_tuples_returned(i), pg_stat_get_xact_tuples_fetched(i),
                         ARRAY(SELECT (relation::regclass, page, tuple) FROM pg_locks
                                WHERE mode = 'SIReadLock' AND relation IN (i, 'items'::regclass) ORDER BY 1))
                   FROM CAST('by_id' AS regclass) i",
            )?);
        }
        cluster.stop()?;
        Ok(seen)
    };
    assert_eq!(observe(true)?, observe(false)?);
    Ok(())
}

/// Splits leaves, and has others deleted and used again elsewhere. The even keys stay.
fn churn(client: &mut Client) -> Result<()> {
    for round in 0..8 {
        let first = round * 7000 % 18000 + 1;
        client.batch_execute(&format!(
            "SET jit = off;
             INSERT INTO items (id, note) SELECT g, repeat(md5(g::text), 60) FROM generate_series({first}, {first} + 3000, 2) g;
             UPDATE items SET version = version + 1 WHERE id % 50 = {round} * 2;
             INSERT INTO items (id, note) SELECT g, md5(g::text) FROM generate_series(30000, 36000) g"
        ))?;
        client.batch_execute("DELETE FROM items WHERE id % 2 = 1 OR id >= 30000")?;
        client.batch_execute("VACUUM items")?;
    }
    Ok(())
}

/// Looks up the keys that stay, again and again in one scan, until the tree has stopped changing.
fn look_up_during_churn(reader: &mut Client, mut writer: Client) -> Result<()> {
    let query = "SELECT count(*), sum(hashtext(note)) FROM keys, generate_series(1, 10) g,
        LATERAL (SELECT note FROM items WHERE id = abs(k) / 2 * 2 + g * 2 OFFSET 0) i";
    let expected = sql::with_jit(reader, false, |client| sql::outcome(client, query))?;
    let churning = thread::spawn(move || churn(&mut writer));
    let mut rounds = 0;
    while !churning.is_finished() || rounds < 3 {
        ensure!(sql::outcome(reader, query)? == expected, "in round {rounds}");
        rounds += 1;
    }
    churning.join().expect("it does not panic")
}

#[test]
fn look_ups_survive_splits_and_recycled_pages() -> Result<()> {
    let (mut cluster, mut client) = start()?;
    taking_rows(&mut client, "index_search", |client| {
        look_up_during_churn(client, cluster.connect()?)
    })?;
    cluster.stop()
}

/// Its copies of inner pages are by then those of another tree.
#[test]
fn a_cursor_goes_on_after_the_tree_has_changed() -> Result<()> {
    let (mut cluster, mut client) = start()?;
    let expected = sql::with_jit(&mut client, false, |client| {
        sql::outcome(client, &format!("{JOIN} OFFSET 500"))
    })?;
    let actual = taking_rows(&mut client, "index_search", |client| {
        client.batch_execute(&format!(
            "BEGIN; DECLARE c NO SCROLL CURSOR FOR {JOIN}; MOVE 500 IN c"
        ))?;
        cluster.connect()?.batch_execute(
            "INSERT INTO items (id, note) SELECT g, repeat(md5(g::text), 60) FROM generate_series(1, 20000, 2) g",
        )?;
        let rest = sql::outcome(client, "FETCH ALL c")?;
        client.batch_execute("COMMIT")?;
        Ok(rest)
    })?;
    assert_eq!(actual, expected);
    cluster.stop()
}

#[test]
fn a_standby_looks_up_while_it_replays() -> Result<()> {
    let (mut original, _) = start()?;
    original.stop()?;
    let copy = || cluster().copy_of(&original.data_dir());
    let mut primary = copy().start()?;
    std::fs::write(original.data_dir().join("standby.signal"), "")?;
    let upstream = format!("host={} user=postgres", primary.socket_dir().display());
    let mut standby = copy()
        .set("primary_conninfo", &upstream)
        .set("max_standby_streaming_delay", "-1")
        .start()?;
    eventually("the standby streams", || {
        Ok(sql::value(&mut primary.connect()?, "SELECT count(*) FROM pg_stat_replication")? == "1")
    })?;
    let mut client = standby.connect()?;
    look_up_during_churn(&mut client, primary.connect()?)?;
    ensure!(sql::stat(&mut client, "compiled_scans")? > 0, "no pipeline ran on the standby");
    standby.stop()?;
    primary.stop()
}
