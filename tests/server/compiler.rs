//! LLVM runs in processes of its own, for the whole cluster, and their death costs one compilation.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;
use std::thread;

use anyhow::{Result, ensure};
use itertools::Itertools;
use testbed::{Cluster, sql};

use crate::support::{self, Mode, QUERY, connect, eventually, pid, same_as_interpreter};
use crate::support::{start_with_table, stat};

/// A query of a shape of its own that keeps the compiler busy for a while.
pub fn laborious(variant: usize, rows: usize) -> String {
    let sums = (0..80 + variant)
        .map(|n| format!("sum(CASE WHEN g % 20 = {n} THEN g * {n} END)"))
        .join(", ");
    format!("SELECT {sums} FROM generate_series(1, {rows}) g")
}

/// One field of a process's `stat`, numbered as in proc(5).
fn stat_field(pid: &str, number: usize) -> Option<String> {
    let text = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    Some(text.rsplit_once(')')?.1.split_whitespace().nth(number - 3)?.into())
}

/// The living processes that work in the cluster's data directory and have this in their title.
fn processes(cluster: &Cluster, title: &str) -> Vec<String> {
    let is_it = |pid: &String| {
        fs::read_link(format!("/proc/{pid}/cwd")).is_ok_and(|cwd| cwd == cluster.data_dir())
            && fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(|it| it.contains(title))
    };
    let names =
        fs::read_dir("/proc").unwrap().flatten().filter_map(|it| it.file_name().into_string().ok());
    names.filter(is_it).collect()
}

fn llvm_processes(cluster: &Cluster) -> Vec<String> {
    processes(cluster, "jit_provider LLVM")
}

/// The process of LLVM's that is at work, if one is.
pub fn busy_compiler(cluster: &Cluster) -> Option<String> {
    llvm_processes(cluster).into_iter().find(|pid| stat_field(pid, 3).as_deref() == Some("R"))
}

fn signal(name: &str, pid: &str) -> Result<()> {
    ensure!(Command::new("sh").args(["-c", "kill -s $0 $1", name, pid]).status()?.success());
    Ok(())
}

fn wait_for_work(cluster: &Cluster, other_than: &str) -> Result<String> {
    let mut found = None;
    eventually("LLVM is at work", || {
        found = busy_compiler(cluster).filter(|pid| pid != other_than);
        Ok(found.is_some())
    })?;
    Ok(found.unwrap())
}

#[test]
fn one_process_compiles_for_all_backends_and_has_nothing_of_the_servers() -> Result<()> {
    let (mut cluster, mut observer) = start_with_table(Mode::Eager.cluster())?;
    let mut clients: Vec<_> = (0..4).map(|_| cluster.connect()).try_collect()?;
    for (number, client) in clients.iter_mut().enumerate() {
        same_as_interpreter(client, &format!("SELECT sum(a{}) FROM t", " + b".repeat(number)))?
            .unwrap();
        assert_eq!(fs::read_dir(format!("/proc/{}/task", pid(client)?))?.count(), 1);
    }
    let [llvm] = &llvm_processes(&cluster)[..] else { panic!("there is not just one") };
    assert_eq!(stat_field(llvm, 4), processes(&cluster, "jit_provider compiler").pop());
    let maps = fs::read_to_string(format!("/proc/{llvm}/maps"))?;
    assert!(!maps.contains("/SYSV") && !maps.contains("/dev/zero"), "{maps}");
    assert_eq!(fs::read_dir(format!("/proc/{llvm}/fd"))?.count(), 4);
    assert!(
        !fs::read_to_string(format!("/proc/{llvm}/limits"))?
            .contains("address space         unlimited")
    );
    assert_eq!(
        cluster.data_dir().join("pg_stat_tmp/jit_provider.socket").metadata()?.mode() & 0o077,
        0
    );

    eventually("it exits when idle", || Ok(llvm_processes(&cluster).is_empty()))?;
    same_as_interpreter(&mut observer, QUERY)?.unwrap();
    cluster.stop()
}

#[test]
fn what_a_closed_connection_has_earned_is_compiled_in_the_background() -> Result<()> {
    let (mut cluster, mut observer) = start_with_table(Mode::Adaptive.cluster())?;
    eventually("something is compiled", || {
        cluster.connect()?.batch_execute(&format!("{QUERY}; {QUERY}"))?;
        Ok(stat(&mut observer, "compilations")? > 0)
    })?;
    let niceness = |pid: &str| stat_field(pid, 19).unwrap().parse::<i32>();
    let usual = niceness(&pid(&mut observer)?)?;
    assert!(llvm_processes(&cluster).iter().any(|pid| niceness(pid).is_ok_and(|it| it > usual)));
    eventually("a new connection runs that code", || {
        same_as_interpreter(&mut cluster.connect()?, QUERY).ok();
        Ok(stat(&mut observer, "hits")? > 0)
    })?;
    cluster.stop()
}

#[test]
fn a_death_costs_one_compilation_and_a_second_ends_the_attempts() -> Result<()> {
    for preloaded in ["jit_provider", ""] {
        let mut cluster =
            Mode::EagerOptimized.cluster().set("shared_preload_libraries", preloaded).start()?;
        let mut client = connect(&cluster)?;
        for (variant, signals) in [&["KILL"][..], &["SEGV", "KILL"]].into_iter().enumerate() {
            let query = laborious(variant, 50);
            let expected =
                sql::with_jit(&mut client, false, |client| sql::outcome(client, &query))?;
            sql::with_jit(&mut client, false, |client| {
                sql::value(client, "SELECT jit_provider.reset()::text")
            })?;
            thread::scope(|scope| {
                let running = scope.spawn(|| sql::outcome(&mut client, &query));
                let mut victim = String::new();
                for name in signals {
                    victim = wait_for_work(&cluster, &victim)?;
                    signal(name, &victim)?;
                }
                ensure!(running.join().unwrap()? == expected);
                Ok(())
            })?;
            assert!(support::fallbacks(&mut client)?.contains(&"compiler_aborted".into()));
            let compilations = stat(&mut client, "compilations")?;
            let stitched = stat(&mut client, "baseline_changes")?;
            assert_eq!(stitched > 0, signals.len() == 2);
            same_as_interpreter(&mut client, &query)?.unwrap();
            assert_eq!(stat(&mut client, "compilations")?, compilations);
        }
        same_as_interpreter(&mut client, &laborious(9, 50))?.unwrap();
        cluster.stop()?;
    }
    Ok(())
}

#[test]
fn no_process_outlasts_a_shutdown_or_a_crash() -> Result<()> {
    let mut cluster = Mode::EagerOptimized.cluster().start()?;
    for round in 0..3 {
        let mut client = connect(&cluster)?;
        let backend = pid(&mut client)?;
        let running = thread::spawn(move || client.batch_execute(&laborious(round, 1_000_000_000)));
        let llvm = wait_for_work(&cluster, "")?;
        signal("STOP", &llvm)?;
        match round {
            0 => cluster.restart()?,
            1 => cluster.restart_abruptly()?,
            _ => signal("KILL", &backend)?,
        }
        assert!(running.join().unwrap().is_err());
        eventually("LLVM's process is gone", || Ok(!llvm_processes(&cluster).contains(&llvm)))?;
        eventually("the server is back", || Ok(cluster.connect().is_ok()))?;
        same_as_interpreter(&mut cluster.connect()?, &laborious(round, 50))?.unwrap();
    }
    // The crash was meant, and dropping the cluster stops it without looking for one.
    assert!(cluster.check_no_crash().is_err());
    Ok(())
}

#[test]
fn without_the_worker_stencils_go_on_and_status_names_the_remedy() -> Result<()> {
    let (mut cluster, mut client) =
        start_with_table(Mode::Adaptive.cluster().set("max_worker_processes", "0"))?;
    let remedy = sql::value(&mut client, "SELECT remedy FROM jit_provider.status() WHERE active")?;
    assert!(remedy.contains("max_worker_processes"), "{remedy}");
    eventually("LLVM's code has been earned", || {
        client.batch_execute(QUERY)?;
        Ok(support::fallbacks(&mut client)?.contains(&"no_thread".into()))
    })?;
    same_as_interpreter(&mut client, QUERY)?.unwrap();
    assert_eq!(stat(&mut client, "compilations")?, 0);
    cluster.stop()
}
