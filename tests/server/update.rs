//! The catalog objects of earlier versions under this library, and their update.

use anyhow::Result;
use postgres::Client;
use testbed::sql;

use crate::support::{Mode, QUERY, TABLE, same_as_interpreter};

const USERS_OBJECTS: &str = "
    CREATE VIEW hit_rate AS SELECT hits, misses, active FROM jit_provider.stats, jit_provider.status();
    GRANT SELECT ON hit_rate TO watcher; GRANT EXECUTE ON FUNCTION jit_provider.reset() TO watcher;
    REVOKE SELECT ON jit_provider.cache FROM PUBLIC";

fn objects(client: &mut Client) -> Result<String> {
    sql::value(
        client,
        "SELECT string_agg(line, E'\\n' ORDER BY line) FROM (
             SELECT concat(pg_get_functiondef(oid), proacl) FROM pg_proc WHERE pronamespace = 'jit_provider'::regnamespace
             UNION ALL SELECT concat(relname, pg_get_viewdef(oid), relacl) FROM pg_class
                        WHERE relnamespace = 'jit_provider'::regnamespace OR relname = 'hit_rate'
             UNION ALL SELECT concat(extversion, pg_describe_object(classid, objid, 0)) FROM pg_extension e
                         JOIN pg_depend ON refobjid = e.oid AND deptype = 'e' WHERE extname = 'jit_provider') all_objects(line)",
    )
}

fn watch(client: &mut Client) -> Result<()> {
    same_as_interpreter(client, QUERY)?.unwrap();
    client.batch_execute("SET ROLE watcher; SELECT jit_provider.reset(); SELECT * FROM jit_provider.explain('SELECT 1')")?;
    assert_eq!(sql::value(client, "SELECT active FROM hit_rate")?, "t");
    assert!(sql::outcome(client, "TABLE jit_provider.cache")?.is_err());
    Ok(client.batch_execute("RESET ROLE; TABLE jit_provider.cache")?)
}

#[test]
fn the_first_version_works_and_updates_to_a_fresh_install() -> Result<()> {
    let mut cluster = Mode::Baseline.cluster().start()?;
    cluster.create_database("fresh")?;
    let (mut old, mut fresh) = (cluster.connect()?, cluster.connect_to("fresh")?);
    old.batch_execute(&format!("CREATE ROLE watcher; CREATE EXTENSION jit_provider VERSION '0.1.0'; {USERS_OBJECTS}; {TABLE}"))?;
    fresh.batch_execute(&format!("CREATE EXTENSION jit_provider; {USERS_OBJECTS}"))?;
    watch(&mut old)?;
    assert_ne!(objects(&mut old)?, objects(&mut fresh)?);

    old.batch_execute("ALTER EXTENSION jit_provider UPDATE")?;
    assert_eq!(objects(&mut old)?, objects(&mut fresh)?);
    watch(&mut old)?;
    assert_eq!(sql::value(&mut old, "SELECT same_rows FROM jit_provider.compare('TABLE t')")?, "t");
    cluster.stop()
}
