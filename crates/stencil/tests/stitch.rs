//! Programs through the stencils.
#![cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#![allow(unsafe_code)]

mod server;

use insta::assert_snapshot;
use jit_program::stencil::Stencil;
use jit_program::{
    Bindings, Builder, Datum, Entry, Exit, Field, Input, Nullable, Place, Program, Value, builtins,
};
use jit_stencil::{Refusal, select};

use self::server::{ABI, STENCILS, stitch};

/// The context is an array of words. No Program here calls a helper.
fn run((program, bindings): &(Program, Bindings), context: &[i64]) -> Option<i64> {
    let code = stitch(program);
    // SAFETY: this is the signature of stitched code.
    let function: extern "C" fn(usize, *const i64, &mut bool, *const usize) -> i64 =
        unsafe { std::mem::transmute(code.address()) };
    let mut null = false;
    let value = function(0, context.as_ptr(), &mut null, bindings.as_ptr());
    (!null).then_some(value)
}

fn input(b: &mut Builder, index: usize) -> Value {
    b.load(Place::at(Value::Input(Input::Context), Field::Word, index))
}

/// The result, with NULL for the whole Program where the fast path fails.
fn apply(b: &mut Builder, name: &str, args: [Value; 2]) -> Value {
    let (result, failed) = b.native(builtins::find(name).unwrap(), &args);
    b.end(failed, |_| Exit::Return(Nullable::NULL));
    result
}

fn finish(mut b: Builder, result: Value) -> (Program, Bindings) {
    let result = b.datum(result);
    b.exit(Exit::Return(Nullable::some(result)));
    b.finish()
}

/// `CASE WHEN x * 3 > 10 THEN x ELSE -7 END`
fn threshold() -> (Program, Bindings) {
    let mut b = Builder::new(Entry::Expression);
    let (x, [three, ten, otherwise]) =
        (input(&mut b, 0), [3, 10, -7].map(|word: i64| b.bind(Datum(word as usize))));
    let product = apply(&mut b, "int4mul", [x, three]);
    let is_above = apply(&mut b, "int4gt", [product, ten]);
    let chosen = b.choose(is_above, |_| Nullable::some(x), |_| Nullable::some(otherwise));
    finish(b, chosen.value)
}

#[test]
fn every_stencil_is_extracted() {
    assert_eq!(STENCILS.templates.len(), Stencil::all().len());
}

#[test]
fn literals_and_branches_are_fused_and_values_stay_in_registers() {
    assert_snapshot!(select(&threshold().0, &ABI).unwrap());
}

#[test]
fn stitched_code_takes_each_path() {
    let results = [4, 3, i32::MAX.into()].map(|x| run(&threshold(), &[x]));
    assert_eq!(results, [Some(4), Some(-7), None]);
}

/// Reads all its inputs before it adds any.
fn sum(count: usize) -> (Program, Bindings) {
    let mut b = Builder::new(Entry::Expression);
    let inputs: Vec<Value> = (0..count).map(|index| input(&mut b, index)).collect();
    let total = inputs.into_iter().reduce(|total, each| apply(&mut b, "int8pl", [total, each]));
    finish(b, total.unwrap())
}

#[test]
fn live_values_wait_in_a_frame_of_bounded_size() {
    assert_eq!(run(&sum(1000), &Vec::from_iter(1..=1000)), Some(500_500));
    assert_eq!(select(&sum(5000).0, &ABI).unwrap_err(), Refusal::Frame);
}
