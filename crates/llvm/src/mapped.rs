//! Puts an object into memory without LLVM.
//!
//! Starting ORC in a new backend takes 2 ms, nearly all of it in page faults, and this takes a
//! small part of that. It knows only the relocations of the small, position-independent x86-64
//! code that we generate, and gives up on anything else.

use std::collections::HashMap;
use std::ffi::CString;

use memmap2::{Mmap, MmapMut};
use object::elf::{self, SHF_ALLOC, SHF_TLS};
use object::read::elf::ElfFile64;
use object::{
    Architecture, LittleEndian, Object, ObjectSection, ObjectSymbol, RelocationFlags,
    RelocationTarget, SectionFlags, SectionIndex,
};

use crate::Error;

/// Each symbol that may be far away gets `jmp *2(%rip)`, padding, and its address.
const JUMP: [u8; 8] = [0xff, 0x25, 2, 0, 0, 0, 0xcc, 0xcc];
const STUB_BYTES: usize = 16;

/// An object in pages of its own, which are executable and never writable again. Generated code
/// has no variables. Dropping it frees the code.
#[derive(Debug)]
pub struct Mapped {
    memory: Mmap,
    functions: Vec<(String, usize)>,
}

impl Mapped {
    /// The object may refer to the process's exported symbols, and to `symbols`.
    pub fn new(object: &[u8], symbols: &[(&str, usize)]) -> Option<Self> {
        let file = ElfFile64::<LittleEndian>::parse(object).ok()?;
        if file.architecture() != Architecture::X86_64 {
            return None;
        }

        // A stub per symbol comes first, then the sections.
        let mut size = (file.symbols().count() + 1) * STUB_BYTES;
        let mut starts: HashMap<SectionIndex, usize> = HashMap::new();
        for section in file.sections() {
            let SectionFlags::Elf { sh_flags } = section.flags() else { return None };
            if sh_flags & u64::from(SHF_TLS) != 0 {
                return None;
            }
            if sh_flags & u64::from(SHF_ALLOC) != 0 {
                let start = size.next_multiple_of(section.align().max(1) as usize);
                starts.insert(section.index(), start);
                size = start + section.size() as usize;
            }
        }
        let mut memory = MmapMut::map_anon(size).ok()?;
        let base = memory.as_ptr() as usize;

        let (mut functions, mut addresses) = (Vec::new(), HashMap::new());
        for symbol in file
            .symbols()
            .filter(|symbol| symbol.is_undefined() || symbol.section_index().is_some())
        {
            let (name, stub) = (symbol.name().ok()?, symbol.index().0 * STUB_BYTES);
            let address = match symbol.section_index() {
                Some(section) => base + starts.get(&section)? + symbol.address() as usize,
                None => resolve(name, symbols)?,
            };
            memory[stub..][..STUB_BYTES]
                .copy_from_slice([JUMP, address.to_le_bytes()].as_flattened());
            addresses.insert(symbol.index(), (address, base + stub));
            if symbol.is_global() && symbol.is_definition() {
                functions.push((name.to_owned(), address - base));
            }
        }

        for (&index, &start) in &starts {
            let section = file.section_by_index(index).ok()?;
            let contents = section.data().ok()?;
            memory[start..][..contents.len()].copy_from_slice(contents);
            for (offset, relocation) in section.relocations() {
                let (RelocationTarget::Symbol(symbol), RelocationFlags::Elf { r_type }) =
                    (relocation.target(), relocation.flags())
                else {
                    return None;
                };
                let ((address, stub), at) = (*addresses.get(&symbol)?, start + offset as usize);
                let value = |target: usize| (target as i64).wrapping_add(relocation.addend());
                let relative = |target: usize| {
                    i32::try_from(value(target) - (base + at) as i64).ok().map(i32::to_le_bytes)
                };
                let patch: &[u8] = match r_type {
                    elf::R_X86_64_64 => &value(address).to_le_bytes(),
                    elf::R_X86_64_PC32 => &relative(address)?,
                    elf::R_X86_64_PLT32 => &relative(address).or_else(|| relative(stub))?,
                    elf::R_X86_64_GOTPCREL
                    | elf::R_X86_64_GOTPCRELX
                    | elf::R_X86_64_REX_GOTPCRELX => &relative(stub + JUMP.len())?,
                    _ => return None,
                };
                memory.get_mut(at..at + patch.len())?.copy_from_slice(patch);
            }
        }
        Some(Self { memory: memory.make_exec().ok()?, functions })
    }

    /// The address of one of the object's functions, valid until it is dropped.
    pub fn address(&self, name: &str) -> Result<usize, Error> {
        let function = self.functions.iter().find(|(other, _)| other == name);
        let (_, offset) =
            function.ok_or_else(|| Error::refused(format!("the object has no {name}")))?;
        Ok(self.memory.as_ptr() as usize + offset)
    }
}

#[allow(unsafe_code)]
fn resolve(name: &str, symbols: &[(&str, usize)]) -> Option<usize> {
    if let Some((_, address)) = symbols.iter().find(|(other, _)| *other == name) {
        return Some(*address);
    }
    // SAFETY: the name is a C string.
    let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, CString::new(name).ok()?.as_ptr()) };
    (!address.is_null()).then_some(address as usize)
}
