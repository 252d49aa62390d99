//! Reads the layouts that `src/pg/abi.c` asks the C compiler for.

use enum_map::EnumMap;
use jit_program::{Abi, Field, Position};
use object::{File, Object, ObjectSection, ObjectSymbol};

use crate::Result;
use crate::clang::{Clang, source};

/// Also writes them to `abi.rs`, as an expression.
pub fn generate(clang: &Clang) -> Result<Abi> {
    clang.compile(&source("src/pg/abi.c")?, "abi.o").run()?;
    let object = clang.shell.read_binary_file("abi.o")?;
    let file = File::parse(&*object)?;

    let mut fields: EnumMap<Field, Position> = EnumMap::default();
    for (field, position) in &mut fields {
        let [offset, size, stride] = match field.own_position() {
            Some(ours) => [ours.offset, ours.size, ours.stride],
            None => constants(&file, &format!("abi_{field:?}"))?,
        };
        *position = Position { offset, size, stride };
    }
    let [has_nulls_flag, column_count_mask, slow_slot_flag, page_size] =
        constants(&file, "abi_constants")?;
    let source = format!(
        "Abi {{ fields: EnumMap::from_array({:?}), has_nulls_flag: {has_nulls_flag}, \
         column_count_mask: {column_count_mask}, slow_slot_flag: {slow_slot_flag}, page_size: {page_size} }}",
        fields.as_slice()
    );
    clang.shell.write_file("abi.rs", source)?;
    let [has_nulls_flag, column_count_mask, slow_slot_flag] =
        [has_nulls_flag, column_count_mask, slow_slot_flag].map(|flag| flag as u16);
    Ok(Abi { fields, has_nulls_flag, column_count_mask, slow_slot_flag, page_size })
}

fn constants<const N: usize>(file: &File<'_>, name: &str) -> Result<[usize; N]> {
    let missing = || format!("src/pg/abi.c does not define {name}");
    let symbol = file.symbol_by_name(name).ok_or_else(missing)?;
    let section = file.section_by_index(symbol.section_index().ok_or_else(missing)?)?;
    let (words, _) = section.data()?[symbol.address() as usize..].as_chunks();
    Ok(std::array::from_fn(|index| u64::from_le_bytes(words[index]) as usize))
}
