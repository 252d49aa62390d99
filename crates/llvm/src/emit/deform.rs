//! Fills a slot from its tuple, and leaves it as PostgreSQL's own deforming could have.

use inkwell::IntPredicate::{EQ, SGE, SLE};
use inkwell::basic_block::BasicBlock;
use jit_program::{Column, Fetch, Field, Helper, SlotKind, Type};

use super::ir::{Int, Ir, like};
use super::tuple::{Bits, Short, Walk};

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
    let limit = Some(fetch.restart_limit()).filter(|&limit| limit < count - 1);
    let mut walk = open(
        ir,
        fetch.kind,
        [slot, ops],
        ir.word(count),
        limit.map(|limit| ir.word(limit)),
        unusual,
    );
    for bits in Column::required_bits(&fetch.columns) {
        walk.require(ir, Bits::new(ir, bits), unusual);
    }
    fill(ir, fetch, slot, ir.convert(valid, Type::Word), &mut walk);
    close(ir, fetch.kind, slot, ir.word(count), walk.offset);
    ir.branch(ir.is(valid, EQ, 0), done, filled);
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

/// Starts on the tuple of a slot, unless the slot has other `ops` or more than `limit` columns valid.
pub(super) fn open<'ctx>(
    ir: &Ir<'_, 'ctx>,
    kind: SlotKind,
    [slot, ops]: [Int<'ctx>; 2],
    count: Int<'ctx>,
    limit: Option<Int<'ctx>>,
    unusual: BasicBlock<'ctx>,
) -> Walk<'ctx> {
    ir.guard(ir.compare(EQ, ir.load(slot, Field::SlotOps), ops), unusual);
    if let Some(limit) = limit {
        let valid = ir.convert(ir.load(slot, Field::SlotValid), Type::Word);
        ir.guard(ir.compare(SLE, valid, limit), unusual);
    }
    Walk::start(ir, header(ir, kind, slot), count, Short::IsUnusual(unusual))
}

fn header<'ctx>(ir: &Ir<'_, 'ctx>, kind: SlotKind, slot: Int<'ctx>) -> Int<'ctx> {
    let tuple = match kind {
        SlotKind::Heap => Field::HeapSlotTuple,
        SlotKind::Minimal => Field::MinimalSlotTuple,
    };
    ir.load(ir.load(slot, tuple), Field::TupleHeader)
}

/// How far into the data of a slot's tuple an address lies.
pub(super) fn offset_of<'ctx>(
    ir: &Ir<'_, 'ctx>,
    kind: SlotKind,
    slot: Int<'ctx>,
    position: Int<'ctx>,
) -> Int<'ctx> {
    let header = header(ir, kind, slot);
    ir.sub(position, ir.add(header, ir.load(header, Field::HeaderSize)))
}

fn fill<'ctx>(
    ir: &Ir<'_, 'ctx>,
    fetch: &Fetch,
    slot: Int<'ctx>,
    valid: Int<'ctx>,
    walk: &mut Walk<'ctx>,
) {
    let arrays = [Field::SlotValues, Field::SlotNulls].map(|field| ir.load(slot, field));
    for (index, &column) in fetch.columns.iter().enumerate() {
        let may_be_valid = index < fetch.restart_limit() && index + 1 < fetch.columns.len();
        put(ir, arrays, ir.word(index), may_be_valid.then_some(valid), walk.next(ir, column));
    }
}

/// Writes a column's Datum and null flag, unless it is among the first `valid`: the executor may
/// have changed those, as grouping sets do. They go to the place of the first column that is not
/// valid instead, which is overwritten in its turn. That takes no branch.
pub(super) fn put<'ctx>(
    ir: &Ir<'_, 'ctx>,
    [values, nulls]: [Int<'ctx>; 2],
    index: Int<'ctx>,
    valid: Option<Int<'ctx>>,
    (datum, null): (Int<'ctx>, Int<'ctx>),
) {
    let place = valid.map_or(index, |valid| ir.select(ir.compare(SLE, valid, index), index, valid));
    ir.store_at(values, Field::Word, place, datum);
    ir.store_at(nulls, Field::Flag, place, null);
}

pub(super) fn close<'ctx>(
    ir: &Ir<'_, 'ctx>,
    kind: SlotKind,
    slot: Int<'ctx>,
    count: Int<'ctx>,
    offset: Int<'ctx>,
) {
    let field = match kind {
        SlotKind::Heap => Field::HeapSlotOffset,
        SlotKind::Minimal => Field::MinimalSlotOffset,
    };
    ir.store(slot, Field::SlotValid, count);
    ir.store(slot, field, offset);
    // This tells whoever goes on to use `offset` and not the descriptor's cached ones.
    let flags = ir.load(slot, Field::SlotFlags);
    ir.store(slot, Field::SlotFlags, ir.or(flags, like(flags, ir.abi.slow_slot_flag.into())));
}
