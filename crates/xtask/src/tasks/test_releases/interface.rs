//! What the library may take from a release's headers, as the C compiler sees it.
//!
//! Nothing here lists what is used, which could be forgotten. It takes every struct, each
//! declaration and macro that has its name somewhere in our source, and our own C code as compiled.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use itertools::Itertools;
use testbed::{files, toolchain};
use xshell::{Shell, cmd};

/// With those that they include, these have all that the Rust code uses. Not every version has each.
const HEADERS: [&str; 22] = [
    "access/heapam.h",
    "access/parallel.h",
    "catalog/pg_authid_d.h",
    "catalog/pg_collation_d.h",
    "executor/execExpr.h",
    "executor/executor.h",
    "executor/hashjoin.h",
    "executor/nodeAgg.h",
    "jit/jit.h",
    "mb/pg_wchar.h",
    "miscadmin.h",
    "optimizer/optimizer.h",
    "pgstat.h",
    "storage/bufmgr.h",
    "storage/ipc.h",
    "tcop/tcopprot.h",
    "utils/acl.h",
    "utils/builtins.h",
    "utils/fmgrtab.h",
    "utils/lsyscache.h",
    "utils/pg_locale.h",
    "utils/resowner_private.h",
];

/// A new member of a step can change what the interpreter does, without moving anything.
const STEP: &str = "struct ExprEvalStep.";

/// Facts by their names.
#[derive(Default)]
pub struct Interface {
    /// Each struct's size, and each member's offset and type.
    layouts: BTreeMap<String, String>,
    /// What our source names or compiles to.
    used: BTreeMap<String, String>,
}

impl Interface {
    /// A member that only one of the two has is used by neither build, and moves nothing that is.
    pub fn differences(&self, other: &Self) -> Vec<String> {
        let moved =
            |name: &&String| other.layouts.get(*name).is_some_and(|it| *it != self.layouts[*name]);
        let used = self.used.keys().merge(other.used.keys()).dedup();
        let changed = used.filter(|&name| self.used.get(name) != other.used.get(name));
        self.layouts.keys().filter(moved).chain(changed).cloned().collect()
    }

    pub fn changed_steps(&self, other: &Self) -> Vec<String> {
        let all = self.layouts.keys().merge(other.layouts.keys()).dedup_with_count();
        all.filter_map(|(count, name)| name.strip_prefix(STEP).filter(|_| count == 1))
            .map_into()
            .collect()
    }
}

pub struct Reader {
    shell: Shell,
    c_sources: Vec<PathBuf>,
    /// The words of the library's Rust code.
    words: HashSet<String>,
}

impl Reader {
    pub fn new(shell: Shell) -> Result<Self> {
        let mut c_sources = files::matching(&files::repository().join("bitcode"), "", ".c")?;
        c_sources.push(files::repository().join("src/pg/abi.c"));
        let mut words = HashSet::new();
        for path in cmd!(shell, "find src -name *.rs").read()?.lines() {
            let code = shell.read_file(path)?;
            let code = code.lines().filter(|line| !line.trim_start().starts_with("//"));
            words.extend(code.flat_map(words_of).map(String::from));
        }
        words.remove("PG_VERSION_NUM");
        Ok(Self { shell, c_sources, words })
    }

    pub fn read(&self, headers: &Path) -> Result<Interface> {
        let program = toolchain::llvm_program(&self.shell, "clang")?;
        let clang = || cmd!(self.shell, "{program} -w -D_GNU_SOURCE -isystem {headers}");
        let include = |name| format!("#if __has_include(<{name}>)\n#include <{name}>\n#endif\n");
        // ICU's own headers need not be here.
        let includes =
            format!("#include <postgres.h>\n#undef USE_ICU\n{}", HEADERS.map(include).concat());
        let ask =
            |options: &[&str]| clang().args(options).args(["-xc", "-"]).stdin(&includes).read();

        let mut interface = Interface::default();
        let records = ask(&["-fsyntax-only", "-Xclang", "-fdump-record-layouts-complete"])?;
        interface.layouts.extend(records.split("*** Dumping AST Record Layout\n").flat_map(layout));
        for line in ask(&["-E", "-dM"])?.lines() {
            let name = words_of(line).nth(1).filter(|name| self.words.contains(*name));
            interface.used.extend(name.map(|name| (format!("macro {name}"), line.into())));
        }
        for declaration in ask(&["-E", "-P"])?.split(';') {
            interface.used.extend(self.declared(declaration));
        }
        for source in &self.c_sources {
            let code = clang().args(["-O2", "-S", "-o", "-"]).arg(source).read()?;
            interface.used.insert(format!("{}.c", files::stem(source)), code);
        }
        Ok(interface)
    }

    /// A function, a variable or an enumeration, if our source names it or one of its values.
    fn declared(&self, text: &str) -> Option<(String, String)> {
        // An inline function ends without a semicolon, and so may come first.
        let start =
            ["extern ", "typedef enum"].into_iter().filter_map(|start| text.rfind(start)).max()?;
        let text = text[start..].split_whitespace().join(" ");
        let (name, is_used) = match text.strip_prefix("extern ") {
            Some(rest) => {
                let name = words_of(rest.split(['(', '[']).next()?).last()?;
                (name, self.words.contains(name))
            }
            None => (
                words_of(&text).last()?,
                words_of(&text).skip(2).any(|word| self.words.contains(word) && word.contains('_')),
            ),
        };
        is_used.then(|| (name.to_owned(), text.clone()))
    }
}

fn words_of(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// Reads clang's lines of `offset | type name`, which are indented by their depth.
fn layout(dump: &str) -> Vec<(String, String)> {
    let (mut facts, mut path) = (Vec::new(), Vec::new());
    for (offset, line) in dump.lines().filter_map(|line| line.split_once(" | ")) {
        let (depth, entry) = ((line.len() - line.trim_start().len()) / 2, line.trim());
        if entry.starts_with("[sizeof") {
            facts.push((path[..1].concat(), entry.into()));
            continue;
        }
        // A type without a name is called by its place in a header, and is dumped in its parent too.
        let (ty, name) =
            if depth == 0 { ("", entry) } else { entry.rsplit_once(' ').unwrap_or_default() };
        let ty = ty.split('(').next().unwrap_or_default().replace("struct ", "");
        path.truncate(depth);
        path.push(name);
        facts.extend((depth > 0).then(|| (path.join("."), format!("{} {ty}", offset.trim()))));
    }
    facts
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(members: &str, size: u32) -> Interface {
        let dump = format!("  0 | struct ExprEvalStep\n{members}    | [sizeof={size}, align=8]\n");
        Interface { layouts: layout(&dump).into_iter().collect(), ..Interface::default() }
    }

    #[test]
    fn a_member_in_padding_is_shown_and_one_that_moves_or_grows_anything_is_a_difference() {
        let old = of("  0 |   int a\n  8 |   long b\n", 16);
        let padded = of("  0 |   int a\n  4 |   int new\n  8 |   long b\n", 16);
        assert!(old.differences(&padded).is_empty());
        assert_eq!(old.changed_steps(&padded), ["new"]);
        assert_eq!(
            old.differences(&of("  4 |   int a\n  8 |   long b\n", 16)),
            ["struct ExprEvalStep.a"]
        );
        assert_eq!(
            old.differences(&of("  0 |   int a\n  8 |   long b\n", 24)),
            ["struct ExprEvalStep"]
        );
    }
}
