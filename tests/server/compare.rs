//! `jit_provider.compare()`.

use anyhow::Result;
use postgres::Client;
use postgres::error::SqlState;
use testbed::sql::{self, literal};

use crate::support::{Mode, PARALLEL, QUERY, compiled, memory_kb, start_with_table, taking_rows};

fn verdict(client: &mut Client, query: &str) -> Result<String> {
    let columns =
        "concat_ws(' ', same_rows, row_count, time_on > 0 AND speedup = time_off / time_on)";
    sql::value(client, &format!("SELECT {columns} FROM jit_provider.compare({})", literal(query)))
}

fn error_of(client: &mut Client, query: &str) -> Option<SqlState> {
    let call = format!("SELECT FROM jit_provider.compare({})", literal(query));
    client.batch_execute(&call).err()?.code().cloned()
}

#[test]
fn it_runs_both_ways_and_leaves_the_session_as_it_was() -> Result<()> {
    let (mut cluster, mut client) = start_with_table(Mode::Baseline.cluster())?;
    client.batch_execute("PREPARE some_rows(int8) AS SELECT a FROM t WHERE a <= $1; SET jit = off; SET jit_above_cost = 99; BEGIN")?;
    assert_eq!(compiled(&mut client, |client| verdict(client, QUERY))?, "t 1 t");
    for (query, expected) in [
        ("EXECUTE some_rows(2 + 3)", "t 5 t"),
        ("SELECT set_config('work_mem', '77kB', false), NULL FROM t WHERE a < 3", "t 2 t"),
        ("EXECUTE some_rows(extract(days FROM make_interval(days => 4)))", "t 4 t"),
        (
            r#"EXECUTE some_rows(jsonb_path_query_first('[3]', '$[0]')::int + ('a' COLLATE "C" < 'B')::int)"#,
            "t 3 t",
        ),
        ("SELECT a FROM t WHERE false", "t 0 t"),
        ("SELECT current_setting('jit')", "f 1 t"),
        (
            "SELECT a FROM t ORDER BY CASE current_setting('jit') WHEN 'on' THEN a ELSE -a END",
            "f 20000 t",
        ),
    ] {
        assert_eq!(verdict(&mut client, query)?, expected, "{query}");
    }
    client.batch_execute("CREATE FUNCTION inside() RETURNS void LANGUAGE plpgsql AS $$ BEGIN PERFORM sum(a) FROM t; END $$")?;
    taking_rows(&mut client, "aggregate", |client| verdict(client, "SELECT inside()"))?;
    let settings = "SELECT string_agg(current_setting(name), ' ')
                      FROM unnest('{jit, jit_above_cost, work_mem, transaction_read_only}'::text[]) name";
    assert_eq!(sql::value(&mut client, settings)?, "off 99 4MB off");

    let before = memory_kb(&mut client, "VmHWM")?;
    assert_eq!(verdict(&mut client, "SELECT repeat('x', 5000) || a FROM t")?, "t 20000 t");
    assert!(memory_kb(&mut client, "VmHWM")? - before < 20_000);

    client.batch_execute(PARALLEL)?;
    assert_eq!(verdict(&mut client, "SELECT a FROM t WHERE b > 0")?, "t 17143 t");
    cluster.stop()
}

#[test]
fn it_refuses_writes_keeps_to_privileges_and_can_be_cancelled() -> Result<()> {
    let (mut cluster, mut client) = start_with_table(Mode::Adaptive.cluster())?;
    client.batch_execute(
        "CREATE SEQUENCE s; CREATE TEMP TABLE mine (a int); CREATE ROLE guest;
         CREATE FUNCTION writes() RETURNS int LANGUAGE sql AS 'DELETE FROM t RETURNING 1'",
    )?;
    for query in [
        "DELETE FROM t",
        "INSERT INTO mine VALUES (1)",
        "WITH gone AS (DELETE FROM t RETURNING a) SELECT * FROM gone",
        "SELECT * FROM t FOR UPDATE",
        "SELECT * INTO other FROM t",
        "SELECT 1 INTO other UNION SELECT 2",
        "DROP TABLE t",
        "SELECT nextval('s')",
        "SELECT writes()",
    ] {
        assert_eq!(
            error_of(&mut client, query),
            Some(SqlState::READ_ONLY_SQL_TRANSACTION),
            "{query}"
        );
    }
    for query in ["", "SELECT 1; COMMIT", "COMMIT"] {
        assert_eq!(
            error_of(&mut client, query),
            Some(SqlState::INVALID_PARAMETER_VALUE),
            "{query}"
        );
    }
    client.batch_execute(
        "DO $$ BEGIN
             BEGIN PERFORM jit_provider.compare('SELECT 1 / (a - 9000) FROM t');
             EXCEPTION WHEN division_by_zero THEN INSERT INTO mine VALUES (1); END;
         END $$; SET ROLE guest",
    )?;
    assert_eq!(error_of(&mut client, QUERY), Some(SqlState::INSUFFICIENT_PRIVILEGE));
    client.batch_execute("RESET ROLE; SET statement_timeout = 50")?;
    assert_eq!(
        error_of(&mut client, "SELECT count(*) FROM t, t u, t v"),
        Some(SqlState::QUERY_CANCELED)
    );
    client.batch_execute("RESET statement_timeout")?;
    assert_eq!(sql::value(&mut client, "SELECT count(*) FROM t, mine")?, "20000");
    cluster.stop()
}
