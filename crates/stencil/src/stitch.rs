//! Copy and patch.

use crate::architecture::{self, Architecture};
use crate::sequence::{Item, Sequence};
use crate::{Filling, Library, Refusal};

/// The most that a constant may ask for.
pub(crate) const DATA_ALIGNMENT: usize = 32;

impl Library<'_> {
    /// Position-independent code that is entered at its start, followed by what it reads.
    pub fn stitch(&self, sequence: &Sequence) -> Result<Vec<u8>, Refusal> {
        let Architecture { patch, inline_number, reach, .. } =
            architecture::host().ok_or(Refusal::NoStencil)?;
        let mut code = Vec::with_capacity(16 * sequence.items.len() + self.data.len());
        let mut labels = vec![0; sequence.labels()];
        let mut copied = Vec::with_capacity(sequence.items.len());
        for item in sequence.laid_out() {
            match item {
                Item::Label(label) => labels[label.0 as usize] = code.len(),
                Item::Piece(piece) => {
                    let (template, patches) = self.find(piece.stencil).ok_or(Refusal::NoStencil)?;
                    copied.push((piece, patches, code.len(), code.len() + template.len()));
                    code.extend_from_slice(template);
                }
            }
        }

        let mut data = None;
        for (piece, patches, start, end) in copied {
            for hole in patches {
                let at = start + usize::from(hole.at);
                let distance = |target: usize| target as i32 - at as i32;
                let value = match hole.filling {
                    Filling::Number(number) => piece.numbers[usize::from(number)] as i32,
                    Filling::Next => distance(end),
                    Filling::Taken => {
                        distance(labels[piece.taken.expect("a branch has a target").0 as usize])
                    }
                    Filling::Word(number) => match piece.numbers[usize::from(number)] {
                        number if inline_number(&mut code[at..], number) => continue,
                        number => distance(append_word(&mut code, number)),
                    },
                    Filling::Symbol(index) => {
                        distance(append_word(&mut code, self.symbols[usize::from(index)]))
                    }
                    Filling::Data => distance(
                        *data.get_or_insert_with(|| append(&mut code, self.data, DATA_ALIGNMENT)),
                    ),
                };
                patch(&mut code[at..], value + hole.addend);
            }
        }
        if code.len() < *reach { Ok(code) } else { Err(Refusal::Reach) }
    }
}

fn append_word(code: &mut Vec<u8>, word: usize) -> usize {
    append(code, &word.to_ne_bytes(), size_of::<usize>())
}

fn append(code: &mut Vec<u8>, bytes: &[u8], alignment: usize) -> usize {
    let start = code.len().next_multiple_of(alignment);
    code.resize(start, 0);
    code.extend_from_slice(bytes);
    start
}
