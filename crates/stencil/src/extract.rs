//! Takes the stencils' code and relocations out of the object that LLVM has made of them.

use std::collections::{BTreeMap, HashMap};

use jit_program::stencil::{CONSTANT, HOLES, NEXT, PREFIX, TAKEN};
use object::{
    File, Object, ObjectSection, ObjectSymbol, Relocation, RelocationFlags, RelocationTarget,
    SectionIndex, SectionKind,
};

use crate::architecture::{self, Architecture, Form};
use crate::library::INDEX_BITS;
use crate::stitch::DATA_ALIGNMENT;
use crate::{Filling, Library, Patch, Template};

/// An object that is not what the stitcher can use. It fails the build.
#[derive(Debug, thiserror::Error)]
#[error("unsuitable stencils: {0}")]
pub struct Unsuitable(String);

impl From<object::Error> for Unsuitable {
    fn from(error: object::Error) -> Self {
        Self(error.to_string())
    }
}

/// The parts of a [`Library`].
#[derive(Debug, Default)]
#[expect(missing_docs, reason = "as in a library, but that symbols are named")]
pub struct Extracted {
    pub templates: Vec<Template>,
    pub index: Vec<u16>,
    pub code: Vec<u8>,
    pub patches: Vec<Patch>,
    pub data: Vec<u8>,
    pub symbols: Vec<String>,
}

struct Source<'a> {
    file: File<'a>,
    architecture: &'static Architecture,
    /// Where each section of constants starts in the library's data.
    data: HashMap<SectionIndex, usize>,
}

fn unsuitable(what: impl Into<String>) -> Unsuitable {
    Unsuitable(what.into())
}

impl Extracted {
    /// Reads an object of `jit_llvm::stencils`.
    pub fn new(object: &[u8]) -> Result<Self, Unsuitable> {
        let file = File::parse(object)?;
        let known = architecture::ALL.iter().find(|known| known.machine == file.architecture());
        let architecture = known.ok_or_else(|| unsuitable("an unknown architecture"))?;
        let mut extracted = Self::default();
        let source = Source { data: extracted.take_data(&file)?, file, architecture };

        let text = source.file.section_by_name(".text").ok_or_else(|| unsuitable("no code"))?;
        let relocations: BTreeMap<u64, Relocation> = text.relocations().collect();
        for symbol in source.file.symbols() {
            let key = symbol.name()?.strip_prefix(PREFIX);
            let Some(key) = key.and_then(|key| u64::from_str_radix(key, 16).ok()) else { continue };
            let (start, size) = (symbol.address(), symbol.size());
            let mut patches = Vec::new();
            for (offset, relocation) in relocations.range(start..start + size) {
                patches.push(extracted.patch(&source, (offset - start) as u16, relocation)?);
            }
            let mut code = &text.data()?[start as usize..][..size as usize];
            // The next stencil comes right behind, so control can run on into it.
            if let Some(Patch { at, filling: Filling::Next, .. }) = patches.last()
                && let Some(jump) = (architecture.final_jump)(code, usize::from(*at))
            {
                code = &code[..jump];
                patches.pop();
            }
            let (code, patches) =
                (append(&mut extracted.code, code), append(&mut extracted.patches, &patches));
            extracted.templates.push(Template { key, code, patches });
        }
        extracted.templates.sort_by_key(|template| template.key);
        let first = |high: u64| {
            extracted.templates.partition_point(|each| each.key < high << (u64::BITS - INDEX_BITS))
        };
        extracted.index = (0..1 << INDEX_BITS).map(|high| first(high) as u16).collect();
        Ok(extracted)
    }

    /// As a library, given the address of each of its symbols.
    pub fn library<'a>(&'a self, symbols: &'a [usize]) -> Library<'a> {
        let Self { templates, index, code, patches, data, .. } = self;
        Library { templates, index, code, patches, data, symbols }
    }

    fn take_data(&mut self, file: &File<'_>) -> Result<HashMap<SectionIndex, usize>, Unsuitable> {
        let mut starts = HashMap::new();
        for section in file.sections() {
            if matches!(section.kind(), SectionKind::ReadOnlyData | SectionKind::ReadOnlyString)
                && section.relocations().next().is_none()
                && section.align() as usize <= DATA_ALIGNMENT
            {
                let start = self.data.len().next_multiple_of(section.align().max(1) as usize);
                self.data.resize(start, 0);
                self.data.extend(section.data()?);
                starts.insert(section.index(), start);
            }
        }
        Ok(starts)
    }

    fn patch(
        &mut self,
        source: &Source<'_>,
        at: u16,
        relocation: &Relocation,
    ) -> Result<Patch, Unsuitable> {
        let (RelocationTarget::Symbol(index), RelocationFlags::Elf { r_type }) =
            (relocation.target(), relocation.flags())
        else {
            return Err(unsuitable(format!("{relocation:?}")));
        };
        let symbol = source.file.symbol_by_index(index)?;
        let (name, mut addend) = (symbol.name()?, relocation.addend());
        let hole = HOLES.iter().position(|hole| *hole == name);
        let data = symbol.section_index().and_then(|section| source.data.get(&section));
        let filling = match ((source.architecture.form)(r_type), name, hole, data) {
            (Some(Form::Absolute), _, Some(number), _) => Filling::Number(number as u8),
            (Some(Form::Indirect), _, Some(number), _) => Filling::Word(number as u8),
            (Some(Form::Relative), NEXT, ..) => Filling::Next,
            (Some(Form::Relative), TAKEN, ..) => Filling::Taken,
            (Some(Form::Relative), _, _, Some(&start)) => {
                addend += start as i64 + symbol.address() as i64;
                Filling::Data
            }
            (Some(Form::Indirect), CONSTANT, ..) => Filling::Word(0),
            (Some(Form::Indirect), _, None, _) if symbol.is_undefined() => {
                Filling::Symbol(self.symbol(name))
            }
            _ => {
                return Err(unsuitable(format!(
                    "a relocation of type {r_type} against {symbol:?}"
                )));
            }
        };
        Ok(Patch { at, filling, addend: addend as i32 })
    }

    fn symbol(&mut self, name: &str) -> u16 {
        let known = self.symbols.iter().position(|other| other == name);
        known.unwrap_or_else(|| append(&mut self.symbols, &[name.to_owned()]).start as usize) as u16
    }
}

fn append<T: Clone>(all: &mut Vec<T>, more: &[T]) -> std::ops::Range<u32> {
    let start = all.len() as u32;
    all.extend_from_slice(more);
    start..all.len() as u32
}
