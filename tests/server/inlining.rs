//! Functions come from installed bitcode where that is safe, and are called where it is not.

use std::fs;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use postgres::Client;
use testbed::sql::{self, literal};
use testbed::{Cluster, Stage, files, toolchain, work_dir};
use xshell::cmd;

use crate::support::{Mode, check_no_fallbacks, compiled, connect, counting, installation};
use crate::support::{same_as_interpreter, stat};

/// Builds tests/extension with PGXS, and installs it with its bitcode.
pub fn install_probe(stage: &Stage, mark: u32) -> Result<()> {
    let shell = toolchain::shell_for(stage)?;
    let build = work_dir::scratch("probe")?;
    files::copy_tree(&files::repository().join("tests/extension"), build.path())?;
    shell.change_dir(build.path());
    let clang = toolchain::llvm_program(&shell, "clang")?;
    let (pg_config, mark) = (stage.program("pg_config"), mark.to_string());
    // Not every server's own compilers are at hand. A running backend must keep the old file.
    shell.remove_path(stage.pkglibdir.join("probe.so"))?;
    cmd!(shell, "make -s install PG_CONFIG={pg_config} PG_CPPFLAGS=-DMARK={mark} CC=cc")
        .args(["CFLAGS=-O2 -fPIC", "with_llvm=yes"])
        .args([
            format!("CLANG={}", clang.display()),
            format!("LLVM_BINPATH={}", clang.with_file_name("").display()),
        ])
        .quiet()
        .run()?;
    Ok(())
}

fn start_with_probe(stage: &Stage) -> Result<(Cluster, Client)> {
    install_probe(stage, 424242)?;
    let cluster = Mode::EagerOptimized.cluster_of(stage).start()?;
    let mut client = connect(&cluster)?;
    client.batch_execute(
        "CREATE FUNCTION mark(int) RETURNS int LANGUAGE c STRICT AS 'probe', 'probe_mark';
         CREATE FUNCTION nested(int) RETURNS int LANGUAGE c STRICT AS 'probe', 'probe_nested';
         CREATE FUNCTION counted() RETURNS int LANGUAGE c AS 'probe', 'probe_count';
         CREATE FUNCTION multiply_add(float8, float8) RETURNS float8 LANGUAGE c STRICT
             AS 'probe', 'probe_multiply_add';
         CREATE FUNCTION multiply_then_add(float8, float8) RETURNS float8 LANGUAGE c STRICT
             AS 'probe', 'probe_multiply_then_add';",
    )?;
    Ok((cluster, client))
}

fn optimized_ir(client: &mut Client, query: &str) -> Result<String> {
    sql::value(
        client,
        &format!("SELECT string_agg(ir, '') FROM jit_provider.explain({})", literal(query)),
    )
}

fn calls_in(ir: &str) -> usize {
    ir.lines().filter(|line| line.contains(" call ") && !line.contains("@llvm.")).count()
}

#[test]
fn an_extensions_function_and_what_it_calls_leave_no_call() -> Result<()> {
    let stage = Stage::new(installation())?;
    let (mut cluster, mut client) = start_with_probe(&stage)?;
    for (function, constant) in [("mark", "424242"), ("nested", "515151")] {
        let ir = optimized_ir(&mut client, &format!("SELECT {function}(7)"))?;
        assert!(ir.contains(constant) && calls_in(&ir) == 0, "{ir}");
        let before = stat(&mut client, "inlined_calls")?;
        same_as_interpreter(
            &mut client,
            &format!("SELECT {function}(g) FROM generate_series(1, 9) g"),
        )?
        .unwrap();
        assert_eq!(stat(&mut client, "inlined_calls")?, before + 1);
    }
    sql::set(&mut client, "jit_inline_above_cost", "-1")?;
    assert_eq!(calls_in(&optimized_ir(&mut client, "SELECT mark(7)")?), 1);
    cluster.stop()
}

#[test]
fn a_static_counter_stays_shared_and_floats_stay_unfused() -> Result<()> {
    let stage = Stage::new(installation())?;
    let (mut cluster, mut client) = start_with_probe(&stage)?;
    let count = |client: &mut Client| sql::value(client, "SELECT counted()");
    for [first, second] in [["1", "2"], ["3", "4"]] {
        assert_eq!(compiled(&mut client, count)?, first);
        assert_eq!(sql::with_jit(&mut client, false, count)?, second);
    }
    let residues = "SELECT multiply_add(x, -(x * x)) FROM (SELECT g / 7.0::float8 FROM generate_series(1, 50) g) t(x)";
    same_as_interpreter(&mut client, residues)?.unwrap();
    assert_eq!(calls_in(&optimized_ir(&mut client, "SELECT multiply_then_add(0.1, 0.2)")?), 1);
    same_as_interpreter(
        &mut client,
        "SELECT setseed(0.5); SELECT random() FROM generate_series(1, 3)",
    )?
    .unwrap();
    cluster.stop()
}

#[test]
fn code_inlined_from_a_replaced_library_is_not_reused() -> Result<()> {
    let stage = Stage::new(installation())?;
    let (mut cluster, mut client) = start_with_probe(&stage)?;
    let (inlined, mark) =
        counting(&mut client, "inlined_calls", |client| sql::value(client, "SELECT mark(0)"))?;
    assert_eq!((inlined, &*mark), (1, "424242"));
    install_probe(&stage, 777)?;
    let mut later = cluster.connect()?;
    same_as_interpreter(&mut later, "SELECT mark(0)")?.unwrap();
    assert_eq!(sql::value(&mut later, "SELECT mark(0)")?, "777");
    same_as_interpreter(&mut client, "SELECT mark(0)")?.unwrap();
    same_as_interpreter(&mut client, "SELECT mark(0) + mark(1)")?.unwrap();
    cluster.stop()
}

#[test]
fn bitcode_that_an_earlier_build_has_left_is_not_inlined() -> Result<()> {
    let stage = Stage::new(installation())?;
    let (mut cluster, mut client) = start_with_probe(&stage)?;
    let rebuilt = Stage::new(installation())?;
    install_probe(&rebuilt, 777)?;
    fs::remove_file(stage.pkglibdir.join("probe.so"))?;
    fs::copy(rebuilt.pkglibdir.join("probe.so"), stage.pkglibdir.join("probe.so"))?;
    let mut later = cluster.connect()?;
    assert_eq!(compiled(&mut later, |later| sql::value(later, "SELECT mark(0)"))?, "777");

    if stage.has_bitcode() {
        let index = fs::File::open(stage.bitcode_dir().join("postgres.index.bc"))?;
        index.set_modified(SystemTime::now() - Duration::from_secs(3600))?;
        let problem = sql::value(&mut client, "SELECT bitcode_problem FROM jit_provider.status()")?;
        assert_eq!(problem, "it is older than the server");
    }
    cluster.stop()
}

/// The start of a module that says that LLVM 99 wrote it.
fn newer_bitcode() -> Vec<u8> {
    let field = |value: u32, bits: u32| (0..bits).map(move |bit| (value >> bit & 1) as u8);
    let record = [(3, 5), (1, 6), (6, 6)].into_iter();
    let name =
        b"LLVM99".iter().flat_map(|&c| [(u32::from(c) & 31 | 32, 6), (u32::from(c) >> 5, 6)]);
    let mut bits = Vec::from_iter(record.chain(name).flat_map(|(value, bits)| field(value, bits)));
    bits.resize(4 * 32, 0);
    let block = bits.chunks(8).map(|byte| byte.iter().rfold(0, |high, bit| high << 1 | bit));
    b"BC\xc0\xde\x35\x14\0\0\x04\0\0\0".iter().copied().chain(block).collect()
}

#[test]
fn unusable_bitcode_means_a_plain_call() -> Result<()> {
    let stage = Stage::new(installation())?;
    let (mut cluster, mut client) = start_with_probe(&stage)?;
    for file in ["probe.index.bc", "probe/probe.bc"].map(|file| stage.bitcode_dir().join(file)) {
        let intact = fs::read(&file)?;
        let garbage = intact
            .iter()
            .enumerate()
            .map(|(at, byte)| if at < 64 { *byte } else { !byte })
            .collect();
        let halved = intact[..intact.len() / 8 * 4].to_vec();
        for contents in [None, Some(Vec::new()), Some(halved), Some(garbage), Some(newer_bitcode())]
        {
            fs::remove_file(&file).ok();
            contents.map_or(Ok(()), |bytes| fs::write(&file, bytes))?;
            sql::with_jit(&mut client, false, |c| {
                Ok(c.batch_execute("SELECT jit_provider.reset()")?)
            })?;
            same_as_interpreter(&mut client, "SELECT mark(g) FROM generate_series(1, 3) g")?
                .unwrap();
            assert_eq!(
                (stat(&mut client, "inlined_calls")?, stat(&mut client, "plain_calls")?),
                (0, 1)
            );
            check_no_fallbacks(&mut client)?;
        }
        fs::write(&file, intact)?;
    }
    cluster.stop()
}

/// LLVM's reader would crash on some of these, and read other code from others.
#[test]
fn damage_anywhere_in_a_file_changes_no_result() -> Result<()> {
    let stage = Stage::new(installation())?;
    let (mut cluster, _) = start_with_probe(&stage)?;
    let mut rng = fastrand::Rng::with_seed(0);
    for file in ["probe.index.bc", "probe/probe.bc"].map(|file| stage.bitcode_dir().join(file)) {
        let intact = fs::read(&file)?;
        for _ in 0..100 {
            let mut damaged = intact.clone();
            let stretch = damaged
                .iter_mut()
                .skip(rng.usize(..intact.len()))
                .take([1, 1, 4, 64][rng.usize(..4)]);
            stretch.for_each(|byte| *byte ^= rng.u8(1..));
            fs::write(&file, damaged)?;
            let mut client = cluster.connect()?;
            sql::with_jit(&mut client, false, |c| {
                Ok(c.batch_execute("SELECT jit_provider.reset()")?)
            })?;
            same_as_interpreter(
                &mut client,
                "SELECT mark(g), nested(g) FROM generate_series(1, 3) g",
            )?
            .unwrap();
        }
        fs::write(&file, intact)?;
    }
    cluster.stop()
}

#[test]
fn status_says_why_the_servers_bitcode_is_unusable() -> Result<()> {
    let stage = Stage::new(installation())?;
    let mut cluster = Mode::EagerOptimized.cluster_of(&stage).start()?;
    let mut client = connect(&cluster)?;
    let mut problem = || {
        sql::value(
            &mut client,
            "SELECT coalesce(remedy, bitcode_problem, 'none') FROM jit_provider.status()",
        )
    };
    if stage.has_bitcode() {
        assert_eq!(problem()?, "none");
        fs::write(stage.bitcode_dir().join("postgres/utils/adt/int.bc"), newer_bitcode())?;
        assert!(problem()?.contains("make install LLVM=99"));
        fs::write(stage.bitcode_dir().join("postgres.index.bc"), "not bitcode")?;
        assert!(problem()?.contains("postgres.index.bc is damaged. Reinstall"));
        fs::remove_file(stage.bitcode_dir().join("postgres.index.bc"))?;
    }
    assert!(problem()?.ends_with("postgres.index.bc does not exist"));
    let stranger = "CREATE ROLE stranger; SET ROLE stranger; SELECT bitcode_problem FROM jit_provider.status()";
    assert_eq!(sql::value(&mut client, stranger)?, "one of its files does not exist");
    cluster.stop()
}

#[test]
fn the_servers_functions_are_inlined_if_it_has_bitcode() -> Result<()> {
    let mut cluster = Mode::EagerOptimized.cluster().start()?;
    let mut client = connect(&cluster)?;
    same_as_interpreter(&mut client, "SELECT g << 3, ~g FROM generate_series(1, 9) g")?.unwrap();
    assert_eq!(
        stat(&mut client, "inlined_calls")?,
        if installation().has_bitcode() { 2 } else { 0 }
    );
    cluster.stop()
}
