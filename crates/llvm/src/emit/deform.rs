//! Fills a slot from its tuple, and leaves it as PostgreSQL's own deforming could have.

use inkwell::IntPredicate::{EQ, SGE, SLE};
use inkwell::basic_block::BasicBlock;
use jit_program::{Fetch, Field, Helper, SlotKind, Type};

use super::ir::{Int, Ir, like};
use super::tuple::{Short, Walk};

/// Compiled deforming always starts at the first column, which keeps offsets constant. It is
/// about this many times as fast as PostgreSQL's, which goes on from where the last reader stopped.
const ADVANTAGE: usize = 4;

/// `failed` is taken if a trusted column is NULL.
pub(super) fn fetch<'ctx>(
    ir: &Ir<'_, 'ctx>,
    fetch: &Fetch,
    slot: Int<'ctx>,
    ops: Int<'ctx>,
    failed: Option<BasicBlock<'ctx>>,
) {
    let count = fetch.columns.len();
    let [deform, unusual, filled, done] =
        ["deform", "unusual", "filled", "fetched"].map(|name| ir.block(name));
    let valid = ir.load(slot, Field::SlotValid);
    ir.branch(ir.is(valid, SGE, count as i64), filled, deform);

    ir.continue_in(deform);
    ir.guard(ir.compare(EQ, ir.load(slot, Field::SlotOps), ops), unusual);
    let restart_pays = (count - count / ADVANTAGE).max(8);
    if restart_pays < count - 1 {
        ir.guard(ir.is(valid, SLE, restart_pays as i64), unusual);
    }
    fill(ir, fetch, slot, unusual);
    ir.jump(done);
    ir.continue_in(done);

    ir.enter(unusual);
    ir.helper(Helper::Deform, &[slot, ir.word(count)]);
    ir.jump(filled);

    ir.enter(filled);
    if let Some(failed) = failed {
        let nulls = ir.load(slot, Field::SlotNulls);
        let any_null = fetch.trusted.iter().fold(ir.ty(Type::Bool).const_zero(), |any, &column| {
            ir.or(any, ir.load_at(nulls, Field::Flag, ir.word(column)))
        });
        ir.guard(ir.not(any_null), failed);
    }
    ir.jump(done);
    ir.enter(done);
}

fn fill<'ctx>(ir: &Ir<'_, 'ctx>, fetch: &Fetch, slot: Int<'ctx>, unusual: BasicBlock<'ctx>) {
    let (tuple, offset) = match fetch.kind {
        SlotKind::Heap => (Field::HeapSlotTuple, Field::HeapSlotOffset),
        SlotKind::Minimal => (Field::MinimalSlotTuple, Field::MinimalSlotOffset),
    };
    let header = ir.load(ir.load(slot, tuple), Field::TupleHeader);
    let mut walk = Walk::start(ir, header, &fetch.columns, Short::IsUnusual, unusual);
    let (values, nulls) = (ir.load(slot, Field::SlotValues), ir.load(slot, Field::SlotNulls));
    // Side by side, these stores merge into a few wide ones.
    for index in (0..fetch.columns.len()).filter(|&index| fetch.columns[index].not_null) {
        ir.store_at(nulls, Field::Flag, ir.word(index), ir.ty(Type::Bool).const_zero());
    }
    for (index, &column) in fetch.columns.iter().enumerate() {
        let (datum, null) = walk.next(ir, column);
        ir.store_at(values, Field::Word, ir.word(index), datum);
        if !column.not_null {
            ir.store_at(nulls, Field::Flag, ir.word(index), null);
        }
    }
    ir.store(slot, Field::SlotValid, ir.word(fetch.columns.len()));
    ir.store(slot, offset, walk.offset);
    // This tells whoever goes on to use `offset` and not the descriptor's cached ones.
    let flags = ir.load(slot, Field::SlotFlags);
    ir.store(slot, Field::SlotFlags, ir.or(flags, like(flags, ir.abi.slow_slot_flag.into())));
}
