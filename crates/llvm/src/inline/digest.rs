//! Checks a module against the hash that ThinLTO stores in it. LLVM's reader trusts its input,
//! and may crash on a damaged file or, worse, read other code from it.

use std::ops::Range;

use llvm_bitcode::BitStreamVisitor;
use llvm_bitcode::bitcode::{Payload, Record};
use sha1::{Digest, Sha1};

use super::index::{MODULE_BLOCK, visit};

// From llvm/Bitcode/LLVMBitCodes.h.
const STRING_TABLE_BLOCK: u32 = 23;
/// Variables, functions, aliases and indirect functions.
const GLOBALS: [u64; 4] = [7, 8, 14, 15];
const HASH: u64 = 17;
/// The hash's own record ends the module's block, and takes at most so many words.
const HASH_WORDS: usize = 8;

/// The hash is the SHA-1 of the globals' names, and of the module's block up to itself.
pub(super) fn is_intact(module: &[u8]) -> bool {
    let check = || {
        let Contents { names, strings, hash } = visit(module)?;
        let block = second_block(module)?;
        let (surely_hashed, rest) =
            block.split_at_checked(block.len().checked_sub(4 * HASH_WORDS)?)?;
        let mut hasher = Sha1::new();
        names.into_iter().try_for_each(|name| strings.get(name).map(|name| hasher.update(name)))?;
        hasher.update(surely_hashed);
        rest.chunks(4).find(|word| {
            let matches = hasher.clone().finalize()[..] == hash;
            hasher.update(word);
            matches
        })
    };
    check().is_some()
}

/// After the magic number, each block is a word of header, its length in words, and its contents.
fn second_block(file: &[u8]) -> Option<&[u8]> {
    let contents = |start: usize| {
        let words = u32::from_le_bytes(*file.get(start + 4..)?.first_chunk()?);
        Some(start + 8..start + 8 + 4 * words as usize)
    };
    file.get(contents(contents(4)?.end)?)
}

#[derive(Default)]
struct Contents {
    names: Vec<Range<usize>>,
    strings: Vec<u8>,
    hash: Vec<u8>,
}

impl BitStreamVisitor for Contents {
    fn should_enter_block(&mut self, block: u32) -> bool {
        [MODULE_BLOCK, STRING_TABLE_BLOCK].contains(&block)
    }

    fn did_exit_block(&mut self, _: u32) {}

    fn visit(&mut self, block: u32, mut record: Record) {
        match (block, record.id, record.fields()) {
            (MODULE_BLOCK, HASH, words) => {
                self.hash = words.iter().flat_map(|&word| (word as u32).to_be_bytes()).collect()
            }
            (MODULE_BLOCK, kind, &[start, size, ..]) if GLOBALS.contains(&kind) => {
                self.names.push(start as usize..start.saturating_add(size) as usize);
            }
            (STRING_TABLE_BLOCK, ..) => {
                if let Some(Payload::Blob(strings)) = record.take_payload() {
                    self.strings = strings;
                }
            }
            _ => {}
        }
    }
}
