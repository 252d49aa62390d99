//! The library's modules import each other in one direction only.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use testbed::files;

/// Each may use only those before it. `docs/architecture.md` says what they are for.
const ROOMS: [&str; 8] = ["pg", "plan", "decode", "code", "tier", "exec", "sql", "provider"];

/// The text of a module, with that of its folder, and without comments.
fn source(path: &Path) -> Result<String> {
    if path.is_dir() {
        return path.read_dir()?.map(|entry| source(&entry?.path())).collect();
    }
    let text = files::read(path)?;
    Ok(text.lines().map(|line| line.split("//").next().unwrap_or_default()).collect())
}

/// The words that follow `prefix`, alone or at the start of each item of a list in braces.
fn named_after<'a>(text: &'a str, prefix: &str) -> Vec<&'a str> {
    let word =
        |text: &'a str| text.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next();
    let names = |rest: &'a str| match rest.strip_prefix('{') {
        Some(list) => {
            list.split('}').take(1).flat_map(|list| list.split(',')).filter_map(word).collect()
        }
        None => Vec::from_iter(word(rest)),
    };
    text.split(prefix).skip(1).flat_map(names).collect()
}

/// For each module of a folder, those beside it that it names.
fn imports(folder: &str) -> Result<BTreeMap<String, BTreeSet<String>>> {
    let absolute = format!("{}::", folder.replacen("src", "crate", 1).replace('/', "::"));
    let mut imports = BTreeMap::new();
    for entry in files::repository().join(folder).read_dir()? {
        let path = entry?.path();
        let (name, text) =
            (path.file_stem().unwrap().to_string_lossy().into_owned(), source(&path)?);
        let mut used = named_after(&text, &absolute);
        if !path.is_dir() {
            used.extend(named_after(&text, "super::"));
        }
        let used = used.into_iter().filter(|other| *other != name).map(String::from).collect();
        imports.insert(name, used);
    }
    Ok(imports)
}

#[test]
fn a_room_uses_only_those_before_it() -> Result<()> {
    let imports = imports("src")?;
    assert!(imports["exec"].contains("plan"));
    for (position, room) in ROOMS.iter().enumerate() {
        for later in &ROOMS[position + 1..] {
            assert!(!imports[*room].contains(*later), "{room} uses {later}");
        }
    }
    assert!(!imports["code"].contains("plan") && !imports["tier"].contains("plan"));
    Ok(())
}

#[test]
fn no_imports_form_a_circle() -> Result<()> {
    for folder in ["src", "src/pg", "src/pg/node", "src/plan", "src/tier", "src/exec"] {
        let mut left = imports(folder)?;
        while let Some(leaf) =
            left.keys().find(|name| !left[*name].iter().any(|used| left.contains_key(used)))
        {
            left.remove(&leaf.clone());
        }
        assert!(left.is_empty(), "in {folder}: {left:#?}");
    }
    Ok(())
}
