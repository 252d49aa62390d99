//! Shards behind `postgres_fdw`, and the types and indexes of PostGIS and pgvector.

use anyhow::{Result, ensure};
use testbed::{Extension, Stage, conda, sql};

use crate::scans::same;
use crate::support::{Mode, connect, installation, same_as_interpreter, start_with_table, stat};

#[test]
fn shards_and_their_coordinator_all_run_pipelines() -> Result<()> {
    let mut coordinator =
        Mode::Baseline.cluster().set("enable_partitionwise_aggregate", "on").start()?;
    let mut client = connect(&coordinator)?;
    client.batch_execute("CREATE EXTENSION postgres_fdw; CREATE TABLE sharded (a int, b int) PARTITION BY LIST ((b))")?;
    let mut shards = Vec::new();
    for (number, values) in ["0, 1, 2", "3, 4, 5, 6"].into_iter().enumerate() {
        let (shard, mut remote) = start_with_table(Mode::Baseline.cluster())?;
        remote.batch_execute(&format!("DELETE FROM t WHERE b NOT IN ({values})"))?;
        let host = sql::literal(&shard.socket_dir().to_string_lossy());
        client.batch_execute(&format!(
            "CREATE SERVER s{number} FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host {host}, dbname 'postgres', async_capable '{}');
             CREATE USER MAPPING FOR postgres SERVER s{number} OPTIONS (user 'postgres');
             CREATE FOREIGN TABLE t{number} PARTITION OF sharded FOR VALUES IN ({values}) SERVER s{number} OPTIONS (table_name 't');
             ANALYZE t{number}",
            number == 1
        ))?;
        shards.push((shard, remote));
    }
    let pushed = "SELECT sum(total * b) FROM (SELECT b, sum(a) AS total FROM sharded WHERE a % 3 = 0 GROUP BY b) s";
    let plan = format!("{:?}", sql::outcome(&mut client, &format!("EXPLAIN {pushed}"))?);
    ensure!(plan.contains("Aggregate on"), "{plan}");
    shards
        .iter_mut()
        .try_for_each(|(_, remote)| remote.batch_execute("SELECT jit_provider.reset()"))?;
    assert_eq!(same(&mut client, pushed)?.unwrap()[0][0].as_deref(), Some("200010009"));
    for (shard, remote) in &mut shards {
        remote.batch_execute("SET jit = off")?;
        ensure!(stat(remote, "compiled_scans")? > 0, "a shard has run no pipeline");
        shard.check_no_crash()?;
    }
    same(
        &mut client,
        "SELECT a % 5, count(*) FROM sharded WHERE random() < 2 GROUP BY 1 ORDER BY 1",
    )?
    .unwrap();
    coordinator.stop()
}

/// conda-forge has both for the newest version only.
#[test]
fn geometries_and_vectors_pass_through_pipelines() -> Result<()> {
    if installation().release.major < 18 || !conda::is_available() {
        return Ok(());
    }
    let server = conda::postgresql_with(installation().release, &["postgis", "pgvector"])?;
    let stage = Stage::with_extension(&server, &Extension::installed_in(installation()))?;
    let mut cluster = Mode::SwitchAfter(100).cluster_of(&stage).start()?;
    let mut client = connect(&cluster)?;
    client.batch_execute(
        "SET jit = off; CREATE EXTENSION postgis; CREATE EXTENSION vector;
         CREATE TABLE places AS SELECT g AS id, ST_Point(g % 50, g % 37) AS spot, ARRAY[g % 11, g % 7, sin(g)]::vector(3) AS taste
           FROM generate_series(1, 4000) g;
         CREATE INDEX ON places USING gist (spot); CREATE INDEX ON places USING hnsw (taste vector_l2_ops); ANALYZE places; RESET jit",
    )?;
    for query in [
        "SELECT id % 9, ST_Extent(spot), avg(taste), sum(ST_X(spot)) FROM places WHERE ST_DWithin(spot, 'POINT(9 9)', 30) GROUP BY 1",
        "SELECT spot, count(*) FROM places GROUP BY 1",
        "SELECT id FROM places ORDER BY taste, spot",
        "SELECT id FROM places WHERE id > 9 ORDER BY taste <#> '[1,2,3]' LIMIT 20",
        "SELECT count(*) FROM places a JOIN places b ON ST_DWithin(a.spot, b.spot, 1) AND a.taste <-> b.taste < 3 WHERE a.id < 400",
    ] {
        same(&mut client, query)?.unwrap();
    }
    for nearest in ["spot <-> a.spot", "taste <-> a.taste"] {
        let query = format!(
            "SELECT id, (SELECT id + 1 FROM places ORDER BY {nearest} LIMIT 1) FROM places a WHERE id < 500"
        );
        same_as_interpreter(&mut client, &query)?.unwrap();
    }
    cluster.stop()
}
