//! Reads what we need of a ThinLTO summary index, which LLVM's C interface cannot open.

use std::collections::HashMap;
use std::path::PathBuf;

use llvm_bitcode::bitcode::{Payload, Record};
use llvm_bitcode::{BitStreamVisitor, Bitcode};
use md5::{Digest, Md5};

// From llvm/Bitcode/LLVMBitCodes.h.
pub(super) const MODULE_BLOCK: u32 = 8;
const IDENTIFICATION_BLOCK: u32 = 13;
const MODULE_PATHS_BLOCK: u32 = 19;
const SUMMARY_BLOCK: u32 = 20;
const PRODUCER: u64 = 1;
const MODULE_PATH: u64 = 1;
const FUNCTION: u64 = 4;
const FUNCTION_WITH_PROFILE: u64 = 5;
const VALUE_GUID: u64 = 16;

/// Where an exported function is defined.
#[derive(Clone, Copy, Debug)]
pub(super) struct Definition {
    module: u64,
    /// Its size in instructions.
    pub size: usize,
}

#[derive(Debug, Default)]
pub(super) struct Index {
    modules: HashMap<u64, PathBuf>,
    guids: HashMap<u64, u64>,
    functions: HashMap<u64, Definition>,
}

impl Index {
    /// `None` for anything but an index that defines a function.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let mut index: Self = visit(bytes)?;
        index.guids = HashMap::new();
        (!index.functions.is_empty()).then_some(index)
    }

    /// The function, and its module's path below the bitcode directory.
    pub fn find(&self, name: &str) -> Option<(Definition, &PathBuf)> {
        let guid = u64::from_le_bytes(*Md5::digest(name).first_chunk()?);
        let definition = *self.functions.get(&guid)?;
        Some((definition, self.modules.get(&definition.module)?))
    }
}

impl BitStreamVisitor for Index {
    fn should_enter_block(&mut self, block: u32) -> bool {
        [MODULE_BLOCK, MODULE_PATHS_BLOCK, SUMMARY_BLOCK].contains(&block)
    }

    fn did_exit_block(&mut self, _: u32) {}

    fn visit(&mut self, block: u32, record: Record) {
        match (block, record.id, record.fields()) {
            (MODULE_PATHS_BLOCK, MODULE_PATH, &[module, ..]) => {
                self.modules.insert(module, text(record, 1).into());
            }
            (SUMMARY_BLOCK, VALUE_GUID, &[value, guid]) => {
                self.guids.insert(value, guid);
            }
            // Newer versions write two halves.
            (SUMMARY_BLOCK, VALUE_GUID, &[value, high, low]) => {
                self.guids.insert(value, high << 32 | low);
            }
            (
                SUMMARY_BLOCK,
                FUNCTION | FUNCTION_WITH_PROFILE,
                &[value, module, _flags, size, ..],
            ) => {
                if let Some(&guid) = self.guids.get(&value) {
                    self.functions.insert(guid, Definition { module, size: size as usize });
                }
            }
            _ => {}
        }
    }
}

/// The major version of the LLVM that wrote a module.
pub(super) fn producer(module: &[u8]) -> Option<u32> {
    let Producer(name) = visit(module)?;
    name.strip_prefix("LLVM")?.split('.').next()?.parse().ok()
}

#[derive(Default)]
struct Producer(String);

impl BitStreamVisitor for Producer {
    fn should_enter_block(&mut self, block: u32) -> bool {
        block == IDENTIFICATION_BLOCK
    }

    fn did_exit_block(&mut self, _: u32) {}

    fn visit(&mut self, _: u32, record: Record) {
        if record.id == PRODUCER {
            self.0 = text(record, 0);
        }
    }
}

pub(super) fn visit<V: BitStreamVisitor + Default>(bytes: &[u8]) -> Option<V> {
    // The reader panics on some damaged files.
    let read = std::panic::catch_unwind(|| {
        let mut visitor = V::default();
        Bitcode::read(bytes, &mut visitor).ok().map(|()| visitor)
    });
    read.ok()?
}

/// The characters that follow a record's first `skip` fields.
fn text(mut record: Record, skip: usize) -> String {
    let characters = |codes: &[u64]| codes.iter().map(|&code| code as u8).collect::<Vec<u8>>();
    let bytes = match record.take_payload() {
        Some(Payload::Char6String(text)) => return text,
        Some(Payload::Array(codes)) => characters(&codes),
        Some(Payload::Blob(bytes)) => bytes,
        None => characters(record.fields().get(skip..).unwrap_or_default()),
    };
    String::from_utf8_lossy(&bytes).into_owned()
}
