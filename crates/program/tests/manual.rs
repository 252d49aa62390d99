//! The manual's list of native operators is the table.

use std::{env, fs};

#[test]
fn the_manual_lists_every_row() {
    const HEADING: &str = "| Functions | Lowered |";
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/operators.md");
    let page = fs::read_to_string(path).unwrap();
    let expected =
        [&page[..page.find(HEADING).unwrap()], &jit_program::builtins::manual()].concat();
    if env::var("BLESS").is_ok_and(|bless| bless == "1") {
        fs::write(path, expected).unwrap();
    } else {
        assert!(
            page == expected,
            "docs/operators.md is out of date: run `make test ONLY=unit BLESS=1`"
        );
    }
}
