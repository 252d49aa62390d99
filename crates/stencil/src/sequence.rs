//! A list of stencils under construction, which knows what each register holds.
//!
//! Every result is spilled as soon as it is made, and read back only if no register still has it.
//! The spills that nobody reads are removed afterwards, so no lookahead is needed.

use std::fmt;

use jit_program::stencil::{ARGUMENTS, REGISTERS, Stencil};

/// A word that has been computed. It has a place in the frame if it is ever read from there.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) struct Local(pub u32);

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Word {
    Local(Local),
    Bound(u32),
    Constant(i64),
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) struct Label(pub u32);

/// A stencil, and what goes into its holes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Piece {
    pub stencil: Stencil,
    /// The first is also the constant, and names the local until that has its place.
    pub numbers: [usize; 3],
    pub taken: Option<Label>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Item {
    Label(Label),
    Piece(Piece),
}

/// What is known at a point of the code.
#[derive(Clone, Copy, Debug, Default)]
struct Knowledge {
    registers: [Option<Word>; REGISTERS],
    /// A bit for each of those that no stencil has overwritten since.
    valid: u8,
    /// Whether only exceptions lead here.
    is_rare: bool,
}

impl Knowledge {
    fn word(&self, register: usize) -> Option<Word> {
        self.registers[register].filter(|_| self.valid >> register & 1 == 1)
    }

    fn set(&mut self, register: usize, word: Word) {
        self.registers[register] = Some(word);
        self.valid |= 1 << register;
    }
}

/// The stencils of one Program.
#[derive(Debug)]
pub struct Sequence {
    /// Each with whether it is rarely reached. Control moves forward, or back to a loop's head.
    pub(crate) items: Vec<(Item, bool)>,
    pub(crate) locals: u32,
    /// What holds on all the edges to each label so far.
    arrivals: Vec<Option<Knowledge>>,
    /// Absent where control cannot reach.
    here: Option<Knowledge>,
}

impl Sequence {
    /// Its first labels are there from the start.
    pub(crate) fn new(labels: usize, capacity: usize) -> Self {
        let (items, arrivals) = (Vec::with_capacity(capacity), vec![None; labels]);
        Self { items, locals: 0, arrivals, here: Some(Knowledge::default()) }
    }

    pub(crate) fn local(&mut self) -> Local {
        self.locals += 1;
        Local(self.locals - 1)
    }

    pub(crate) fn label(&mut self) -> Label {
        self.arrivals.push(None);
        Label(self.arrivals.len() as u32 - 1)
    }

    pub(crate) fn labels(&self) -> usize {
        self.arrivals.len()
    }

    fn here(&mut self) -> &mut Knowledge {
        self.here.as_mut().expect("control reaches this point")
    }

    pub(crate) fn emit(&mut self, stencil: Stencil, numbers: &[usize]) {
        self.emit_branch(stencil, numbers, None);
    }

    pub(crate) fn emit_branch(
        &mut self,
        stencil: Stencil,
        numbers: &[usize],
        taken: Option<Label>,
    ) {
        let here = self.here.as_mut().expect("control reaches this point");
        here.valid &= stencil.kept();
        let numbers = std::array::from_fn(|index| numbers.get(index).copied().unwrap_or(0));
        self.items.push((Item::Piece(Piece { stencil, numbers, taken }), here.is_rare));
        if let Some(label) = taken {
            let is_rare = here.is_rare || stencil.rarely_branches();
            let known =
                self.arrivals[label.0 as usize].get_or_insert(Knowledge { is_rare, ..*here });
            known.is_rare &= is_rare;
            for register in 0..REGISTERS {
                known.valid &= !(u8::from(known.word(register) != here.word(register)) << register);
            }
        }
        if matches!(stencil, Stencil::Jump | Stencil::Return) {
            self.here = None;
        }
    }

    pub(crate) fn jump(&mut self, to: Label) {
        self.emit_branch(Stencil::Jump, &[], Some(to));
    }

    /// Goes on at a label, and says whether anything leads there.
    pub(crate) fn place(&mut self, label: Label) -> bool {
        if self.here.is_some() {
            self.jump(label);
        }
        self.here = self.arrivals[label.0 as usize];
        self.items.extend(self.here.map(|here| (Item::Label(label), here.is_rare)));
        self.here.is_some()
    }

    /// Likewise for a label that later code jumps back to, with anything at all in the registers.
    pub(crate) fn place_loop_head(&mut self, label: Label) -> bool {
        let is_reached = self.place(label);
        self.here.iter_mut().for_each(|here| here.valid = 0);
        is_reached
    }

    /// Gets a word into a register, and leaves the others alone.
    pub(crate) fn load(&mut self, register: usize, word: Word) {
        if self.here().word(register) != Some(word) {
            match (self.holder(word), word) {
                (Some(from), _) => self.emit(Stencil::Move { to: register, from }, &[]),
                (_, Word::Local(local)) => {
                    self.emit(Stencil::Reload(register), &[local.0 as usize])
                }
                (_, Word::Bound(index)) => self.emit(Stencil::Bound(register), &[binding(index)]),
                (_, Word::Constant(bits)) => {
                    self.emit(Stencil::Constant(register), &[bits as usize])
                }
            }
            self.here().set(register, word);
        }
    }

    /// Gets words into the first registers. Results come in those, so the last is loaded first.
    pub(crate) fn load_all(&mut self, words: &[Word]) {
        words.iter().enumerate().rev().for_each(|(register, &word)| self.load(register, word));
    }

    /// Gets a word into any register.
    pub(crate) fn load_anywhere(&mut self, word: Word) -> usize {
        let register = self.holder(word).unwrap_or(ARGUMENTS - 1);
        self.load(register, word);
        register
    }

    fn holder(&mut self, word: Word) -> Option<usize> {
        let here = self.here();
        (0..REGISTERS).find(|&register| here.word(register) == Some(word))
    }

    /// Names what a register holds.
    pub(crate) fn assign(&mut self, local: Local, register: usize) {
        self.emit(Stencil::Spill(register), &[local.0 as usize]);
        // A loop's parameter is assigned again, and a register may still have its last value.
        while let Some(stale) = self.holder(Word::Local(local)) {
            self.here().valid &= !(1 << stale);
        }
        self.here().set(register, Word::Local(local));
    }

    /// Likewise, with a new name.
    pub(crate) fn result(&mut self, register: usize) -> Word {
        let local = self.local();
        self.assign(local, register);
        Word::Local(local)
    }

    /// The items as they are laid out: rare ones last, and no jump to what comes next anyway.
    pub(crate) fn laid_out(&self) -> Vec<&Item> {
        let mut items: Vec<&Item> = Vec::with_capacity(self.items.len());
        for rare in [false, true] {
            for (item, _) in self.items.iter().filter(|(_, is_rare)| *is_rare == rare) {
                if let (Item::Label(label), Some(Item::Piece(last))) = (item, items.last())
                    && (last.stencil, last.taken) == (Stencil::Jump, Some(*label))
                {
                    items.pop();
                }
                items.push(item);
            }
        }
        items
    }
}

/// The byte at which a binding lies.
pub(crate) fn binding(index: u32) -> usize {
    index as usize * size_of::<usize>()
}

impl fmt::Display for Sequence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.laid_out().into_iter().try_for_each(|item| match item {
            Item::Label(label) => writeln!(f, "l{}:", label.0),
            Item::Piece(Piece { stencil, numbers, taken }) => {
                match stencil {
                    Stencil::Compute { shape, second, branch_on } => {
                        write!(f, "  {:?} {:?} {second:?}", shape.lowering, shape.args)?;
                        branch_on.iter().try_for_each(|on| write!(f, " if {on}"))?;
                    }
                    _ => write!(f, "  {stencil:?}")?,
                }
                let used =
                    numbers.iter().rposition(|&number| number != 0).map_or(0, |last| last + 1);
                numbers[..used].iter().try_for_each(|&number| write!(f, " {}", number as i64))?;
                taken.iter().try_for_each(|label| write!(f, " -> l{}", label.0))?;
                writeln!(f)
            }
        })
    }
}
