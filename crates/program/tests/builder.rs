//! What the builder folds, and what the verifier refuses.

use insta::assert_snapshot;
use jit_program::{
    BlockId, Builder, Datum, Entry, Exit, Field, Input, Nullable, Op, Place, Program, Type, Value,
    builtins,
};

fn supplied(b: &mut Builder) -> Nullable {
    let context = Value::Input(Input::Context);
    Nullable {
        value: b.load(Place::of(context, Field::CaseValue)),
        null: b.load(Place::of(context, Field::CaseNull)),
    }
}

fn returning(mut b: Builder, result: Nullable) -> Program {
    let value = b.datum(result.value);
    b.exit(Exit::Return(Nullable { value, ..result }));
    let (program, _) = b.finish();
    program.verify().unwrap();
    program
}

/// `input + literal`, and NULL on overflow.
fn sum(literal: usize) -> Program {
    let mut b = Builder::new(Entry::Expression);
    let (input, literal) = (supplied(&mut b), b.bind(Datum(literal)));
    let add = |b: &mut Builder| {
        let (sum, failed) = b.native(builtins::find("int4pl").unwrap(), &[input.value, literal]);
        b.rejoin(failed, |_| Nullable::NULL, |_| Nullable::some(sum))
    };
    let result = b.choose(input.null, |_| Nullable::NULL, add);
    returning(b, result)
}

#[test]
fn values_stay_native_across_joins() {
    assert_snapshot!(sum(1));
}

#[test]
fn literals_are_no_part_of_a_program() {
    assert_eq!(sum(1), sum(2));
}

#[test]
fn known_conditions_and_unused_values_leave_nothing() {
    let mut b = Builder::new(Entry::Expression);
    let input = supplied(&mut b);
    let never = b.and(input.null, Value::FALSE);
    let narrow = b.convert(input.value, Type::I32);
    let result = b.choose(never, supplied, |_| Nullable::some(narrow));
    assert_snapshot!(returning(b, result));
}

#[test]
fn the_verifier_names_the_broken_rule() {
    let broken = |damage: fn(&mut Program)| {
        let mut program = sum(1);
        damage(&mut program);
        program.verify().unwrap_err().rule
    };
    assert_eq!(broken(|p| p.bindings = 0), "operand that is not defined on every path");
    assert_eq!(
        broken(|p| p.blocks[1].exit = Exit::Jump(BlockId(0), vec![])),
        "edge that leads back, but not to a loop's head"
    );
    assert_eq!(
        broken(|p| p.blocks[0].insts[0].op = Op::Not(Value::ZERO)),
        "operand of the wrong type"
    );
    assert_eq!(broken(|p| p.blocks[0].exit = Exit::Finish), "unreachable block");
    let sibling = |p: &mut Program| {
        let foreign = p.blocks[2].insts[0].result.unwrap();
        let last = p.blocks.last_mut().unwrap();
        last.insts[0].op = Op::Convert(Value::Register(foreign));
    };
    assert_eq!(broken(sibling), "operand that is not defined on every path");
}

#[test]
fn no_builtin_has_two_rows() {
    assert!(builtins::all().all(|row| std::ptr::eq(builtins::find(row.name).unwrap(), row)));
}
