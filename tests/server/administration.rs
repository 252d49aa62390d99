//! Setting the provider up, wrongly too, and taking it away again.

use anyhow::Result;
use testbed::cluster::POSTGRES;
use testbed::process::CommandExt;
use testbed::{Cluster, Extension, Stage, sql};

use crate::provider::not_preloaded;
use crate::support::{Mode, QUERY, connect, installation, same_as_interpreter, start_with_table};

#[test]
fn under_another_provider_the_log_and_status_name_the_setting() -> Result<()> {
    const REMEDY: &str = "Set jit_provider = 'jit_provider'";
    for preloaded in ["", "jit_provider"] {
        let mut cluster =
            Cluster::builder(installation()).set("shared_preload_libraries", preloaded).start()?;
        assert_eq!(cluster.log()?.contains(REMEDY), !preloaded.is_empty());
        let output = cluster.psql(POSTGRES, "CREATE EXTENSION jit_provider")?;
        assert!(output.contains("WARNING") && output.contains(REMEDY), "{output}");
        let status = "SELECT remedy FROM jit_provider.status() WHERE NOT active";
        assert!(sql::value(&mut cluster.connect()?, status)?.contains(REMEDY));
        cluster.stop()?;
    }
    Ok(())
}

#[test]
fn each_mistake_in_the_configuration_gets_its_remedy() -> Result<()> {
    let mut cluster = not_preloaded().start()?;
    for (setting, remedy) in [
        ("jit = off", "Set jit = on."),
        ("jit_above_cost = 100000", "Set jit_above_cost = 0."),
        ("jit = on", "Add jit_provider to shared_preload_libraries"),
    ] {
        let script =
            format!("SET {setting}; CREATE EXTENSION jit_provider; DROP EXTENSION jit_provider;");
        let output = cluster.psql(POSTGRES, &script)?;
        assert!(
            output.contains("WARNING") && output.contains(remedy) && !output.contains("ERROR"),
            "{output}"
        );
    }
    cluster.stop()
}

#[test]
fn a_role_sees_only_its_own_uses_of_shared_code() -> Result<()> {
    let (mut cluster, mut client) = start_with_table(Mode::Eager.cluster())?;
    client.batch_execute("CREATE ROLE first; CREATE ROLE second; GRANT SELECT ON t TO PUBLIC")?;
    client.batch_execute("SELECT jit_provider.reset()")?;
    for role in ["first", "second", "second"] {
        client.batch_execute(&format!("SET ROLE {role}; {QUERY}"))?;
    }
    client.batch_execute("SET jit = off")?;
    for (role, expected) in [("first", "1"), ("second", "hidden"), ("postgres", "3")] {
        let uses = format!(
            "SET ROLE {role}; SELECT coalesce(max(uses)::text, 'hidden') FROM jit_provider.cache
              WHERE userid = 'first'::regrole"
        );
        assert_eq!(sql::value(&mut client, &uses)?, expected, "{role}");
    }
    cluster.stop()
}

/// The tests' servers run with `RUST_BACKTRACE=1`.
#[test]
fn errors_carry_no_backtrace() -> Result<()> {
    let (mut cluster, mut client) = start_with_table(Mode::Eager.cluster())?;
    for query in ["SELEC", "VACUUM"] {
        let explain = format!("SELECT * FROM jit_provider.explain('{query}')");
        assert_eq!(sql::outcome(&mut client, &explain)?.unwrap_err().detail, None);
    }
    cluster.stop()
}

#[test]
fn dropping_the_extension_leaves_nothing_and_queries_are_still_compiled() -> Result<()> {
    let (mut cluster, mut client) = start_with_table(Mode::Eager.cluster())?;
    client.batch_execute("DROP EXTENSION jit_provider")?;
    assert_eq!(sql::value(&mut client, "SELECT to_regnamespace('jit_provider') IS NULL")?, "t");
    let plan = sql::value(&mut client, &format!("EXPLAIN (ANALYZE, FORMAT JSON) {QUERY}"))?;
    assert!(plan.contains("\"JIT\""), "{plan}");
    same_as_interpreter(&mut connect(&cluster)?, QUERY)?.unwrap();
    cluster.stop()
}

#[test]
fn a_dump_restores_with_its_grants_also_where_the_provider_is_not_set() -> Result<()> {
    const ROLE: &str = "CREATE ROLE watcher";
    let (mut source, mut client) = start_with_table(Mode::Eager.cluster())?;
    client.batch_execute(&format!(
        "{ROLE}; GRANT EXECUTE ON FUNCTION jit_provider.reset() TO watcher;
         CREATE VIEW own AS SELECT hits FROM jit_provider.stats; ALTER DATABASE postgres SET jit_provider.mode = baseline"
    ))?;
    let (expected, dump) =
        (same_as_interpreter(&mut client, QUERY)?, source.data_dir().join("dump"));
    let program = |name| installation().program(name);
    source.client(&program("pg_dump")).args(["--format=custom", "--file"]).arg(&dump).run()?;

    for (builder, is_ours) in
        [(Mode::Adaptive.cluster(), true), (Cluster::builder(installation()), false)]
    {
        let mut target = builder.start()?;
        target.psql(POSTGRES, ROLE)?;
        let options = ["--exit-on-error", "--clean", "--create", "--dbname=template1"];
        target.client(&program("pg_restore")).args(options).arg(&dump).run()?;
        let mut client = target.connect()?;
        client.batch_execute(
            "SET ROLE watcher; SELECT jit_provider.reset(); RESET ROLE; TABLE own",
        )?;
        assert_eq!(sql::value(&mut client, "SHOW jit_provider.mode")?, "baseline");
        let restored = if is_ours { same_as_interpreter } else { sql::outcome };
        assert_eq!(restored(&mut client, QUERY)?, expected);
        target.stop()?;
    }
    source.stop()
}

#[test]
fn the_way_back_to_the_built_in_provider_works_even_with_our_files_gone() -> Result<()> {
    let stage = Stage::new(installation())?;
    let (mut cluster, mut client) = start_with_table(Mode::Eager.cluster_of(&stage))?;
    let expected = same_as_interpreter(&mut client, QUERY)?;
    let check = |cluster: &Cluster| {
        let mut client = cluster.connect()?;
        assert_eq!(sql::outcome(&mut client, QUERY)?, expected);
        let plan = sql::value(&mut client, &format!("EXPLAIN (ANALYZE, FORMAT JSON) {QUERY}"))?;
        assert_eq!(plan.contains("\"JIT\""), stage.has_module("llvmjit"), "{plan}");
        anyhow::Ok(client)
    };

    // While we are still preloaded, two LLVMs share the process.
    client.batch_execute("ALTER SYSTEM SET jit_provider = llvmjit")?;
    cluster.restart()?;
    let mut client = check(&cluster)?;
    assert_eq!(sql::value(&mut client, "SELECT active FROM jit_provider.status()")?, "f");
    assert_eq!(sql::stat(&mut client, "tier_changes")?, 0);

    client.batch_execute("ALTER SYSTEM SET shared_preload_libraries = pg_prewarm")?;
    Extension::uninstall(&stage)?;
    cluster.restart()?;
    check(&cluster)?.batch_execute("DROP EXTENSION jit_provider")?;
    cluster.stop()
}
