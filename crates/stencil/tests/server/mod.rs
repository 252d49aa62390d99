//! A made-up server whose members are all words in a row, and the stencils for it.

use std::sync::LazyLock;

use enum_map::{Enum, EnumMap};
use jit_program::{Abi, Field, Position, Program};
use jit_stencil::{Code, Extracted, Pool, select};

pub static ABI: LazyLock<Abi> = LazyLock::new(|| {
    let element = |size| Position { offset: 0, size, stride: size };
    let position = |field: Field| match field {
        Field::Flag | Field::Char => element(1),
        Field::Int16 => element(2),
        Field::Int32 => element(4),
        Field::Word | Field::Bindings => element(8),
        _ => Position { offset: 8 * field.into_usize(), ..element(8) },
    };
    let fields = EnumMap::from_fn(|field: Field| field.own_position().unwrap_or(position(field)));
    Abi { fields, has_nulls_flag: 1, column_count_mask: 0x7ff, slow_slot_flag: 8, page_size: 8192 }
});

pub static STENCILS: LazyLock<Extracted> =
    LazyLock::new(|| Extracted::new(&jit_llvm::stencils(&ABI, None, None).unwrap()).unwrap());

/// The Program must call no helper.
pub fn stitch(program: &Program) -> Code {
    let symbols = vec![0; STENCILS.symbols.len()];
    let bytes = STENCILS.library(&symbols).stitch(&select(program, &ABI).unwrap()).unwrap();
    Pool::default().install(&bytes).unwrap()
}
