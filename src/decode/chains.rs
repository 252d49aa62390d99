//! A chain of `->` with literals, perhaps ending in `->>` and a cast, as one walk through the `jsonb`.
//!
//! The steps themselves are decoded as well, and take the values that the walk does not cover. All
//! of their functions are immutable, so nobody can tell that it was tried.

use std::mem::offset_of;

use jit_program::{Address, Comparison, Field, Helper, Nullable, Op, Place, Type, Value};

use super::Decoder;
use crate::pg::function::lowering_of_cast;
use crate::pg::step::{Kind, Step, Target};
use crate::stats::Path;

/// See `bitcode/jsonb_chain_called.c` for these three.
#[repr(C)]
struct Link {
    key: usize,
    index: i64,
}

#[derive(Clone, Copy, Eq, PartialEq)]
#[repr(C)]
enum Cast {
    None,
    Bool,
    Int4,
    Int8,
    Float8,
    Numeric,
}

#[repr(C)]
struct Chain {
    result: [i64; 2],
    links: Address,
    count: usize,
    gives_text: bool,
    cast: Cast,
    rows: u64,
}

impl Drop for Chain {
    fn drop(&mut self) {
        Path::Chain.add(self.rows);
    }
}

/// The cast that `next` makes of the result of `last`.
fn cast_of(last: &Step, next: &Step, is_text: bool) -> Cast {
    let builtin = match next.kind {
        Kind::CoerceViaText { output, input } if is_text && next.result == last.result => {
            lowering_of_cast(output, input)
        }
        Kind::Call(call) if !is_text && call.arity == 1 && call.argument(0) == last.result => {
            call.lowering()
        }
        _ => None,
    };
    match builtin.map(|builtin| builtin.name) {
        Some("boolin" | "jsonb_bool") => Cast::Bool,
        Some("int4in" | "jsonb_int4") => Cast::Int4,
        Some("int8in" | "jsonb_int8") => Cast::Int8,
        Some("float8in" | "jsonb_float8") => Cast::Float8,
        Some("numeric_in" | "jsonb_numeric") => Cast::Numeric,
        _ => Cast::None,
    }
}

impl Decoder<'_> {
    /// If a chain starts at this step, jumps past it with each value that the walk covers.
    pub(super) fn follow_chain(&mut self, first: Target) {
        let steps = &self.current().steps;
        let (Kind::Call(call), Some((link, mut gives_text))) =
            (&steps[first].kind, self.link(first))
        else {
            return;
        };
        if self.cells.is_constant(call.argument(0)) || self.continues_chain(first) {
            return;
        }
        let (mut links, mut end) = (vec![link], first + 1);
        while let Some((link, is_text)) = self.link(end).filter(|_| self.continues_chain(end)) {
            links.push(link);
            (gives_text, end) = (is_text, end + 1);
        }
        let cast = cast_of(&steps[end - 1], &steps[end], gives_text);
        end += usize::from(cast != Cast::None);
        let jsonb = self.read(call.argument(0));
        if end - first < 2 || jsonb.null == Value::TRUE {
            return;
        }

        let (address, count) = (links.as_ptr().into(), links.len());
        self.keep(links);
        let chain =
            self.keep(Chain { result: [0; 2], links: address, count, gives_text, cast, rows: 0 });
        let has_no_input = self.b.split(jsonb.null);
        let found = self.b.helper(Helper::FollowChain, &[jsonb.value, chain]);
        let uncovered = self.b.split_uncovered(found);
        let (is_null, cell) = (self.b.compare_zero(Comparison::Eq, found), steps[end - 1].result);
        self.leave_with(is_null, end, cell, Nullable::NULL);
        let result = self.result_of_chain(chain, cast);
        self.leave_with(Value::TRUE, end, cell, Nullable::some(result));
        self.b.meet(has_no_input.into_iter().chain(uncovered));
    }

    fn result_of_chain(&mut self, chain: Value, cast: Cast) -> Value {
        const { assert!(offset_of!(Chain, result) == 0) };
        let value = self.b.load(Place::at(chain, Field::Word, 0));
        if cast != Cast::Numeric {
            return value;
        }
        let scale = self.b.load(Place::at(chain, Field::Word, 1));
        self.b.compute(Type::Decimal, Op::Decimal([value, scale, Value::ZERO]))
    }

    /// What a step takes out of a `jsonb` by a literal, and whether it gives that as text.
    fn link(&self, at: Target) -> Option<(Link, bool)> {
        let Kind::Call(call) = self.current().steps[at].kind else { return None };
        let name = call.builtin_name()?;
        let is_member = match name.trim_end_matches("_text") {
            "jsonb_object_field" => true,
            "jsonb_array_element" => false,
            _ => return None,
        };
        let literal =
            Some(call.argument(1)).filter(|&it| self.cells.is_constant(it))?.contents()?;
        let link = match is_member {
            true => Link { key: literal.0, index: 0 },
            false => Link { key: 0, index: (literal.0 as i32).into() },
        };
        Some((link, name.ends_with("_text")))
    }

    /// Whether the call at this step is on what the step before has taken out as `jsonb`.
    fn continues_chain(&self, at: Target) -> bool {
        let steps = &self.current().steps;
        let (Kind::Call(call), Some(before)) = (&steps[at].kind, at.checked_sub(1)) else {
            return false;
        };
        steps[before].result == call.argument(0) && matches!(self.link(before), Some((_, false)))
    }
}
