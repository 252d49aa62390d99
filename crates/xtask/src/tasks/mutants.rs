//! `make mutants`: plants bugs in a copy of the source, one at a time, for the generator to find.

use std::path::Path;

use anyhow::{Result, ensure};
use testbed::{Extension, Stage, files, progress, toolchain, work_dir};
use xshell::cmd;

use super::{fuzz, servers};

/// A realistic bug: `wrong` in the place of `right`.
struct Mutant {
    name: &'static str,
    file: &'static str,
    right: &'static str,
    wrong: &'static str,
}

const MUTANTS: &[Mutant] = &[
    Mutant {
        name: "index_skips_last_posting",
        file: "bitcode/btree_called.c",
        right: "is_list ? BTreeTupleGetNPosting(tuple) : 1",
        wrong: "is_list ? BTreeTupleGetNPosting(tuple) - 1 : 1",
    },
    Mutant {
        name: "index_leaf_ends_early",
        file: "bitcode/index_scan_called.c",
        right: "return !state->currPos.moreRight && state->numKilled",
        wrong: "return state->numKilled",
    },
    Mutant {
        name: "series_lacks_its_last",
        file: "bitcode/function_scan_called.c",
        right: "series->next > series->last",
        wrong: "series->next >= series->last",
    },
    Mutant {
        name: "jsonpath_null_is_equal",
        file: "bitcode/jsonpath_called.c",
        right: ": comparison == jpiNotEqual;",
        wrong: ": comparison == jpiEqual;",
    },
    Mutant {
        name: "jsonb_member_unaligned",
        file: "bitcode/jsonb.h",
        right: "type == JENTRY_ISNUMERIC || type == JENTRY_ISCONTAINER",
        wrong: "type == JENTRY_ISCONTAINER",
    },
    Mutant {
        name: "chain_rounds_text",
        file: "bitcode/jsonb_chain_called.c",
        right: "chain->gives_text ? UNCOVERED : ",
        wrong: "",
    },
    Mutant {
        name: "merge_mark_not_restored",
        file: "bitcode/merge_join_called.c",
        right: "ExecRestrPos(innerPlanState(join));",
        wrong: "",
    },
    Mutant {
        name: "built_jsonb_keys_reversed",
        file: "bitcode/variadic_called.c",
        right: "if (order < 0)",
        wrong: "if (order > 0)",
    },
    Mutant {
        name: "fraction_keeps_zeros",
        file: "bitcode/spelling_called.c",
        right: "while (next[-1] == '0')",
        wrong: "if (next[-1] == '0')",
    },
    Mutant {
        name: "backlog_row_of_page_before",
        file: "bitcode/backlog_called.c",
        right: "position < backlog->pages[low + 1].first",
        wrong: "position <= backlog->pages[low + 1].first",
    },
    Mutant {
        name: "valid_columns_rewritten",
        file: "crates/llvm/src/emit/deform.rs",
        right: "ir.compare(SLE, valid, index), index, valid)",
        wrong: "ir.compare(SLE, valid, index), index, index)",
    },
    Mutant {
        name: "like_skips_one_byte",
        file: "crates/kernels/src/like.rs",
        right: "while UTF8 && rest.first()",
        wrong: "while FOLDS && rest.first()",
    },
    Mutant {
        name: "array_kept_over_rescan",
        file: "src/kernels/list.rs",
        right: "=> watch.has_rescanned(),",
        wrong: "=> watch.has_rescanned() && kernel.search.table().is_none(),",
    },
    Mutant {
        name: "escape_forgets_a_row",
        file: "src/exec/driver.rs",
        right: ".node.count_filtered(1)",
        wrong: ".node.count_filtered(0)",
    },
    Mutant {
        name: "lossy_page_unchecked",
        file: "src/exec/source/heap_pages.rs",
        right: "= page.needs_recheck;",
        wrong: "= page.needs_recheck && page.rows() == 0;",
    },
    Mutant {
        name: "pulled_row_half_deformed",
        file: "src/decode/rows.rs",
        right: "width > *valid",
        wrong: "width > *valid + 1",
    },
    Mutant {
        name: "nan_is_unequal",
        file: "crates/llvm/src/emit/native/float.rs",
        right: "ir.and(is_nan(a), is_nan(b))",
        wrong: "ir.and(is_nan(a), ir.not(is_nan(a)))",
    },
    Mutant {
        name: "unsigned_overflow",
        file: "crates/llvm/src/emit/native/integer.rs",
        right: "llvm.smul.with",
        wrong: "llvm.umul.with",
    },
    Mutant {
        name: "alignment_after_null",
        file: "crates/program/src/layout.rs",
        right: "present.min(before)",
        wrong: "present",
    },
    Mutant {
        name: "shared_frame_slot",
        file: "crates/stencil/src/frame.rs",
        right: "if free_after < index =>",
        wrong: "if free_after < index + 3 =>",
    },
    Mutant {
        name: "stale_register_at_join",
        file: "crates/stencil/src/sequence.rs",
        right: "for register in 0..REGISTERS {",
        wrong: "for register in 1..REGISTERS {",
    },
    Mutant {
        name: "null_forgotten_in_and",
        file: "src/decode/logic.rs",
        right: "self.b.or(earlier, input.null)",
        wrong: "self.b.or(Value::FALSE, input.null)",
    },
    Mutant {
        name: "added_column_default",
        file: "src/decode/rows.rs",
        right: "= tuple.lacks(&mut self.b, index);",
        wrong: "= stored.null;",
    },
    Mutant {
        name: "null_list_element",
        file: "src/kernels/list.rs",
        right: "truth.map_or(2, i64::from)",
        wrong: "truth.map_or(0, i64::from)",
    },
    Mutant {
        name: "scale_of_sum",
        file: "bitcode/decimal.c",
        right: "Max(a.scale, b.scale), 0}",
        wrong: "a.scale, 0}",
    },
    Mutant {
        name: "subtotal_uncounted",
        file: "bitcode/aggregate.c",
        right: "subtotal->count++;",
        wrong: "subtotal->count += input_low != 0;",
    },
    Mutant {
        name: "null_group_merged",
        file: "src/decode/pipeline/group_cache.rs",
        right: "Operator::Or, earlier, column.null",
        wrong: "Operator::And, earlier, column.null",
    },
    Mutant {
        name: "suspended_row_unmatched",
        file: "bitcode/join_called.c",
        right: "join->hj_MatchedOuter = true;",
        wrong: "join->hj_MatchedOuter = false;",
    },
    Mutant {
        name: "rows_linked_out_of_order",
        file: "bitcode/build_called.c",
        right: "        jit_link_all_rows(builder);\n        (is_shared",
        wrong: "        (is_shared",
    },
    Mutant {
        name: "stale_verdict_kept",
        file: "src/decode/pipeline/ahead.rs",
        right: "self.decoder.b.store(place, Value::ZERO)",
        wrong: "_ = place",
    },
    Mutant {
        name: "padding_left_dirty",
        file: "bitcode/form_called.c",
        right: "memset(start + at, 0, sizeof(Datum));",
        wrong: "memset(start + at, 1, sizeof(Datum));",
    },
    Mutant {
        name: "subplan_forgets_null",
        file: "src/kernels/subplan.rs",
        right: "2 * i64::from(table.has_null)",
        wrong: "i64::from(table.has_null) / 2",
    },
    Mutant {
        name: "spill_begins_late",
        file: "bitcode/group_called.c",
        right: "    node->hash_ngroups_current++;",
        wrong: "    node->hash_ngroups_limit = PG_INT32_MAX; node->hash_mem_limit += 64;",
    },
    Mutant {
        name: "unsorted_rows_uncounted",
        file: "bitcode/group_called.c",
        right: "entry))[-1];",
        wrong: "entry))[-1] / 2;",
    },
    Mutant {
        name: "distinct_kept_over_groups",
        file: "src/kernels/distinct.rs",
        right: "if is_new_group {",
        wrong: "if is_new_group && group != 0 {",
    },
    Mutant {
        name: "ties_reversed",
        file: "crates/kernels/src/quicksort.rs",
        right: "|earlier, later| earlier > later",
        wrong: "|earlier, later| earlier >= later",
    },
    Mutant {
        name: "ties_gathered_late",
        file: "crates/kernels/src/quicksort.rs",
        right: "has_equals |= greater + less < rest.len();",
        wrong: "has_equals |= greater + less + 1 < rest.len();",
    },
    Mutant {
        name: "null_key_meets_least",
        file: "bitcode/sort_run_called.c",
        right: "(range->has_null & support->ssup_nulls_first)",
        wrong: "(range->has_null & support->ssup_nulls_first & support->ssup_reverse)",
    },
    Mutant {
        name: "bound_drops_its_peers",
        file: "bitcode/sort_node_called.c",
        right: "worst->isnull1, support) < 0",
        wrong: "worst->isnull1, support) <= 0",
    },
    Mutant {
        name: "window_keeps_old_rows",
        file: "bitcode/window_aggregate_called.c",
        right: "position < start && keeping > 0",
        wrong: "position < start && keeping > 1",
    },
    Mutant {
        name: "batch_overflows_early",
        file: "bitcode/group_spill_called.c",
        right: "1 + 1.5 * batch->groups",
        wrong: "5 + 1.5 * batch->groups",
    },
    Mutant {
        name: "set_sides_swapped",
        file: "bitcode/set_operation_called.c",
        right: "counts->sides[(int32) side]++",
        wrong: "counts->sides[(int32) first_side]++",
    },
    Mutant {
        name: "long_strings_equal",
        file: "bitcode/text.c",
        right: "size - tail) == 0",
        wrong: "size - tail - 1) == 0",
    },
];

#[derive(clap::Args)]
pub struct Options {
    /// Plant only the bugs whose names contain one of these
    #[arg(long, env = "ONLY", value_delimiter = ' ')]
    only: Vec<String>,
    /// Give each up after so long
    #[arg(long, env = "MINUTES", default_value = "15")]
    minutes: u32,
}

pub fn run(pg_config: Option<&Path>, Options { only, minutes }: &Options) -> Result<()> {
    let is_wanted = |name: &str| only.is_empty() || only.iter().any(|word| name.contains(word));
    let mutants = Vec::from_iter(MUTANTS.iter().filter(|mutant| is_wanted(mutant.name)));
    ensure!(!mutants.is_empty(), "no bug has any of {only:?} in its name");

    let server = servers::one(pg_config)?;
    let (shell, in_copy, copy) = (
        toolchain::shell_for(&server)?,
        toolchain::shell_for(&server)?,
        work_dir::scratch("mutants")?,
    );
    // With what has been built, and the times by which cargo judges that.
    let (source, target) = (files::repository().join("."), copy.path());
    cmd!(shell, "cp --archive --reflink=auto {source} {target}").run()?;
    in_copy.change_dir(target);
    in_copy.set_var("CARGO_TARGET_DIR", target.join("target"));

    let mut missed = Vec::new();
    for Mutant { name, file, right, wrong } in mutants {
        progress(format_args!("Planting {name}"));
        let original = in_copy.read_file(file)?;
        in_copy.write_file(file, original.replace(right, wrong))?;
        let stage = Stage::with_extension(&server, &Extension::build_in(&in_copy, &server)?)?;
        in_copy.write_file(file, original)?;

        let options = fuzz::Options { minutes: *minutes, comparisons: None, seed: Some(0) };
        let output = fuzz::command(&shell, &stage, &options)?
            .env("SHRINK", "off")
            .ignore_status()
            .quiet()
            .ignore_stdout()
            .read_stderr()?;
        match output
            .lines()
            .find_map(|line| line.strip_prefix("Error: ")?.split_once(" differs from jit = off"))
        {
            Some((seed, _)) => println!("{name}: caught by {seed}"),
            None => {
                println!("{name}: missed");
                missed.push(name);
            }
        }
    }
    ensure!(missed.is_empty(), "the generator has missed {missed:?}");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_bug_still_has_exactly_one_place() -> Result<()> {
        for Mutant { name, file, right, .. } in MUTANTS {
            assert_eq!(
                files::read(files::repository().join(file))?.matches(right).count(),
                1,
                "{name}"
            );
        }
        Ok(())
    }
}
