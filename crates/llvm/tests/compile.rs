//! Programs through LLVM and ORC, with a made-up server whose members are all words in a row.
#![allow(unsafe_code)]

use std::sync::Arc;

use enum_map::{Enum, EnumMap};
use insta::assert_snapshot;
use jit_llvm::{Compiler, Error, Function, Linker, Listeners, Object, Options, Request};
use jit_program::{
    Abi, Address, Bindings, Builder, Column, Datum, Entry, Exit, Fetch, Field, Inst, Nullable, Op,
    Position, Program, SlotKind, Storage, Value, builtins,
};

fn compile(program: Program) -> Result<Object, Error> {
    let position = |field: Field| match field {
        Field::Flag => Position { offset: 0, size: 1, stride: 1 },
        Field::Int16 => Position { offset: 0, size: 2, stride: 2 },
        Field::Int32 => Position { offset: 0, size: 4, stride: 4 },
        Field::Word | Field::Bindings => Position { offset: 0, size: 8, stride: 8 },
        _ => Position { offset: 8 * field.into_usize(), size: 8, stride: 8 },
    };
    let abi = Abi {
        fields: EnumMap::from_fn(position),
        has_nulls_flag: 1,
        column_count_mask: 0x7ff,
        slow_slot_flag: 8,
        page_size: 8192,
    };
    Compiler::new(abi, None, "/nonexistent".into()).compile(&Request {
        functions: vec![Function { name: "f".into(), program: Arc::new(program) }],
        options: Options { optimize: true, inline: true },
        dump: None,
        listing: true,
    })
}

fn optimized_ir(program: Program) -> String {
    let ir = compile(program).unwrap().listing.unwrap().ir;
    let function = &ir[ir.find("define").unwrap()..];
    function[..function.find("\n}").unwrap() + 2].into()
}

/// A built-in on two literals, or NULL where its fast path fails.
fn apply(name: &str, args: [i64; 2]) -> (Program, Bindings) {
    let mut b = Builder::new(Entry::Expression);
    let args = args.map(|arg| b.bind(Datum(arg as usize)));
    let (result, failed) = b.native(builtins::find(name).unwrap(), &args);
    b.end(failed, |_| Exit::Return(Nullable::NULL));
    let result = b.datum(result);
    b.exit(Exit::Return(Nullable::some(result)));
    b.finish()
}

#[test]
fn integer_addition_checks_for_overflow() {
    assert_snapshot!(optimized_ir(apply("int4pl", [0, 0]).0));
}

#[test]
fn float_comparison_orders_nan_last() {
    assert_snapshot!(optimized_ir(apply("float8lt", [0, 0]).0));
}

#[test]
fn deforming_has_constant_offsets_up_to_the_first_varlena() {
    let column = |storage, align, not_null| Column { storage, align, not_null };
    let columns = vec![
        column(Storage::ByValue(2), 2, true),
        column(Storage::ByValue(8), 8, true),
        column(Storage::Varlena, 4, true),
        column(Storage::ByValue(4), 4, false),
    ];
    let mut b = Builder::new(Entry::Expression);
    let fetch = Fetch {
        slot: b.bind(Address::NULL),
        ops: Value::ZERO,
        kind: SlotKind::Heap,
        columns,
        trusted: vec![],
    };
    assert!(b.attempt(Inst { result: None, op: Op::Fetch(Box::new(fetch)) }).is_none());
    b.exit(Exit::Finish);
    assert_snapshot!(optimized_ir(b.finish().0));
}

#[test]
fn one_object_serves_any_bindings_and_can_be_linked_again_once_dropped() {
    let object = compile(apply("int8div", [0, 0]).0).unwrap();
    let linker = Linker::new(&[], Listeners::default()).unwrap();
    for (args, expected) in [
        ([84, 2], (42, false)),
        ([-7, 2], (-3, false)),
        ([i64::MIN, -1], (0, true)),
        ([1, 0], (0, true)),
    ] {
        let linked = linker.load(&object.bytes).unwrap();
        assert!(linked.address("g").is_err());
        // SAFETY: this is the signature of generated code, and the Program reads only bindings.
        let function: extern "C" fn(&*const usize, usize, &mut bool) -> i64 =
            unsafe { std::mem::transmute(linked.address("f").unwrap()) };
        let (bindings, mut null) = (apply("int8div", args).1, false);
        assert_eq!((function(&bindings.as_ptr(), 0, &mut null), null), expected);
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn an_object_is_mapped_only_if_its_symbols_are_known() {
    extern "C" fn length(_: usize) -> usize {
        42
    }
    let mut b = Builder::new(Entry::Expression);
    let result = b.helper(jit_program::Helper::CstringSize, &[Value::ZERO]);
    b.exit(Exit::Return(Nullable::some(result)));
    let object = compile(b.finish().0).unwrap();
    assert!(jit_llvm::Mapped::new(&object.bytes, &[]).is_none());
    let mapped =
        jit_llvm::Mapped::new(&object.bytes, &[("jit_cstring_size", length as *const () as usize)])
            .unwrap();
    // SAFETY: this is the signature of generated code, and the Program reads nothing.
    let function: extern "C" fn(&usize, usize, &mut bool) -> i64 =
        unsafe { std::mem::transmute(mapped.address("f").unwrap()) };
    assert_eq!(function(&0, 0, &mut true), 42);
}

#[test]
fn an_invalid_program_and_a_damaged_object_are_refused() {
    let mut program = apply("int4pl", [0, 0]).0;
    program.bindings = 0;
    assert!(compile(program).is_err());
    assert!(Linker::new(&[], Listeners::default()).unwrap().load(b"no object").is_err());
}
