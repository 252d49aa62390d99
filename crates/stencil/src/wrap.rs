//! Stitched code as an object file, which is the only form in which debuggers are told of code.

use object::write::{Object, StandardSection, Symbol, SymbolSection};
use object::{BinaryFormat, Endianness, SymbolFlags, SymbolKind, SymbolScope};

use crate::architecture;
use crate::stitch::DATA_ALIGNMENT;

/// An object with one function of this name.
pub fn wrap(code: &[u8], name: &str) -> Option<Vec<u8>> {
    let mut object =
        Object::new(BinaryFormat::Elf, architecture::host()?.machine, Endianness::default());
    let text = object.section_id(StandardSection::Text);
    let value = object.append_section_data(text, code, DATA_ALIGNMENT as u64);
    object.add_symbol(Symbol {
        name: name.into(),
        value,
        size: code.len() as u64,
        kind: SymbolKind::Text,
        scope: SymbolScope::Dynamic,
        weak: false,
        section: SymbolSection::Section(text),
        flags: SymbolFlags::None,
    });
    object.write().ok()
}
