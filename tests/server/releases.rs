//! One build on other minor releases, which come from conda-forge.

use anyhow::{Context, Result};
use testbed::releases::{self, Release};
use testbed::{Extension, Stage, conda, sql};

use crate::support::{Mode, QUERY, check_no_fallbacks, installation, same_as_interpreter};
use crate::support::{eventually, start_with_table, stat};

/// `None` without a client for conda-forge, which `make test` has then warned of.
fn with_our_build(release: Release) -> Result<Option<Stage>> {
    let extension = Extension::installed_in(installation());
    conda::is_available()
        .then(|| Stage::with_extension(&conda::postgresql(release)?, &extension))
        .transpose()
}

fn oldest_listed() -> Result<Release> {
    let listed = releases::listed()?.into_iter().flatten();
    listed.filter(|each| each.major == installation().release.major).min().context("none is listed")
}

/// A release that is not listed yet has no other to run on.
#[test]
fn the_oldest_release_with_the_same_layouts_runs_compiled_code() -> Result<()> {
    let built_for = installation().release_of_headers()?;
    let [oldest, _, ..] = built_for.alike()?[..] else { return Ok(()) };
    let Some(stage) = with_our_build(oldest)? else { return Ok(()) };
    let (mut cluster, mut client) = start_with_table(Mode::SwitchAfter(100).cluster_of(&stage))?;
    for query in
        [QUERY, "SELECT b, avg(a / 3.0), max(nullif(a::text, '9')) FROM t GROUP BY b ORDER BY b"]
    {
        same_as_interpreter(&mut client, query)?.unwrap();
    }
    let status = "SELECT concat_ws(' ', active, remedy, built_for, server_version) FROM jit_provider.status()";
    assert_eq!(sql::value(&mut client, status)?, format!("t {built_for} {oldest}"));
    check_no_fallbacks(&mut client)?;
    assert!(!cluster.log()?.contains("was built for"));
    cluster.stop()
}

/// 18 has no release before those that are listed.
#[test]
fn a_release_that_is_not_listed_gets_no_code_and_one_warning_until_it_is_named() -> Result<()> {
    let oldest = oldest_listed()?;
    let Some(minor) = oldest.minor.checked_sub(1) else { return Ok(()) };
    let Some(stage) = with_our_build(Release { minor, ..oldest })? else { return Ok(()) };
    let (mut cluster, mut client) = start_with_table(Mode::Eager.cluster_of(&stage))?;
    assert_eq!(sql::value(&mut cluster.connect()?, "SELECT count(*) FROM t WHERE a > 5")?, "19995");
    assert_eq!(stat(&mut client, "tier_changes")?, 0);
    assert_eq!(sql::fallbacks(&mut client)?, ["server_version"]);
    let remedy =
        sql::value(&mut client, "SELECT remedy FROM jit_provider.status() WHERE NOT active")?;
    assert!(remedy.contains("Run make install"), "{remedy}");
    let log = cluster.log()?;
    assert_eq!(log.matches("WARNING:  jit_provider was built for").count(), 1, "{log}");
    assert!(log.contains("HINT:  Run make install"), "{log}");

    let status = "SELECT concat(active, remedy) FROM jit_provider.status()";
    for (minor, expected) in [(minor + 1, "fjit_provider was built for"), (minor, "t")] {
        let named = Release { minor, ..oldest };
        client
            .batch_execute(&format!("ALTER SYSTEM SET jit_provider.accept_release = '{named}'"))?;
        cluster.restart()?;
        client = cluster.connect()?;
        let status = sql::value(&mut client, status)?;
        assert!(status.starts_with(expected), "{status}");
    }
    same_as_interpreter(&mut client, QUERY)?.unwrap();
    cluster.stop()
}

/// The test above may have no release to run on, or one with other layouts.
#[test]
fn the_probe_passes_on_the_release_that_it_was_built_for() -> Result<()> {
    let builder = Mode::Baseline.cluster().set("jit_provider.fault", "unknown_release");
    let release = installation().release.to_string();
    let (mut cluster, mut client) =
        start_with_table(builder.set("jit_provider.accept_release", &release))?;
    let remedy =
        sql::value(&mut client, "SELECT concat(remedy) FROM jit_provider.status() WHERE active")?;
    assert_eq!(remedy, "");
    same_as_interpreter(&mut client, QUERY)?.unwrap();

    client.batch_execute("ALTER SYSTEM SET jit_provider.accept_release = ''")?;
    client.batch_execute("SELECT pg_reload_conf()")?;
    let active = "SELECT active FROM jit_provider.status()";
    eventually("the reload", || Ok(sql::value(&mut client, active)? == "f"))?;
    let changes = stat(&mut client, "tier_changes")?;
    client.batch_execute(QUERY)?;
    assert_eq!(stat(&mut client, "tier_changes")?, changes);

    cluster.restart()?;
    client = cluster.connect()?;
    client.batch_execute(QUERY)?;
    assert_eq!(sql::value(&mut client, active)?, "f");
    assert_eq!(stat(&mut client, "tier_changes")?, 0);
    cluster.stop()
}
