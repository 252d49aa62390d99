//! Generated Programs with nested loops must do the same from stencils as from LLVM.
//!
//! Loop variables are passed round in shuffled order, which takes a parallel move. Values from
//! before a loop are read early in its body while many more are made later, which tempts the frame
//! to give their places away.
#![cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#![allow(unsafe_code)]

mod server;

use std::sync::Arc;

use fastrand::Rng;
use jit_llvm::{Compiler, Function, Mapped, Options, Request};
use jit_program::{
    Address, Bindings, Builder, Comparison, Datum, Entry, Exit, Field, Nullable, Operator, Outcome,
    Place, Program, Value,
};
use strum::IntoEnumIterator;

use self::server::{ABI, stitch};

const WORDS: usize = 16;
const COMPARISONS: [Comparison; 6] = {
    use Comparison::*;
    [Eq, Ne, Lt, Le, Gt, Ge]
};

struct Generator {
    b: Builder,
    rng: Rng,
    /// An array of `WORDS` words, which the Program reads and writes.
    memory: Value,
    /// The words that are defined on every path to the current point.
    known: Vec<Value>,
}

impl Generator {
    fn word(&mut self) -> Value {
        match self.rng.usize(0..10) {
            0 => Value::word(self.rng.i64(-3..70)),
            1 => self.b.bind(Datum(self.rng.usize(..))),
            _ => *self.rng.choice(&self.known).unwrap(),
        }
    }

    fn condition(&mut self) -> Value {
        let (how, a, b) = (self.rng.choice(COMPARISONS).unwrap(), self.word(), self.word());
        self.b.compare(how, a, b)
    }

    fn place(&mut self, field: Field) -> Place {
        if self.rng.bool() {
            return Place::at(self.memory, field, self.rng.usize(0..WORDS));
        }
        let word = self.word();
        let index = self.b.binary(Operator::And, word, Value::word(WORDS as i64 - 1));
        Place { base: self.memory, field, index }
    }

    fn statements(&mut self, depth: usize) {
        for _ in 0..self.rng.usize(1..12) {
            let made = match self.rng.usize(0..if depth < 3 { 12 } else { 9 }) {
                0..=4 => {
                    let operator = self.rng.choice(Operator::iter()).unwrap();
                    let (a, b) = (self.word(), self.word());
                    vec![self.b.binary(operator, a, b)]
                }
                5 => {
                    let (condition, a, b) = (self.condition(), self.word(), self.word());
                    vec![self.b.select(condition, a, b)]
                }
                6 => {
                    let field = Field::by_value(1 << self.rng.usize(0..4));
                    let place = self.place(field);
                    vec![self.b.load(place)]
                }
                7 | 8 => {
                    self.publish();
                    Vec::new()
                }
                9 => self.branch(depth + 1),
                _ => self.counted_loop(depth + 1),
            };
            self.known.extend(made);
        }
    }

    /// Mixes a word into memory, so that no earlier store is lost.
    fn publish(&mut self) {
        let (place, word) = (self.place(Field::Word), self.word());
        let before = self.b.load(place);
        let shuffled = self.b.binary(Operator::Multiply, before, Value::word(31));
        let after = self.b.binary(Operator::Add, shuffled, word);
        self.b.store(place, after);
    }

    /// Gives three of the words that some statements have made or could see.
    fn scope(&mut self, depth: usize) -> [Value; 3] {
        let outer = self.known.len();
        self.statements(depth);
        let results = [(); 3].map(|()| self.word());
        self.known.truncate(outer);
        results
    }

    fn branch(&mut self, depth: usize) -> Vec<Value> {
        let condition = self.condition();
        let arms = [self.b.split(condition), self.b.suspend()].map(|path| {
            self.b.resume(path.unwrap());
            let results = self.scope(depth).map(Nullable::some);
            (self.b.suspend().unwrap(), results.into())
        });
        self.b.join(arms.into()).into_iter().map(|merged| merged.value).collect()
    }

    fn counted_loop(&mut self, depth: usize) -> Vec<Value> {
        let (rounds, outer) = (Value::word(self.rng.i64(0..5)), self.known.len());
        let initial = [Value::ZERO, self.word(), self.word(), self.word(), self.word()];
        let (head, [round, variables @ ..]) = self.b.begin_loop(initial);
        let is_over = self.b.compare(Comparison::Ge, round, rounds);
        let over = self.b.split(is_over).unwrap();
        self.known.extend(variables);
        // Two ways round, as for a row that fails a qual and one that passes.
        let condition = self.condition();
        for path in [self.b.split(condition), self.b.suspend()] {
            self.b.resume(path.unwrap());
            let mut next = [&variables[..], &self.scope(depth)[..self.rng.usize(0..3)]].concat();
            self.rng.shuffle(&mut next);
            next.insert(0, self.b.offset(round, 1));
            self.b.repeat(head, &next[..initial.len()]);
        }
        self.known.truncate(outer);
        self.b.resume(over);
        variables.into()
    }
}

fn generate(seed: u64, memory: *mut [u64; WORDS]) -> (Program, Bindings) {
    let mut b = Builder::new(Entry::Pipeline);
    let memory = b.bind(Address::from(memory));
    let known = (0..4).map(|index| b.load(Place::at(memory, Field::Word, index))).collect();
    let mut generator = Generator { b, rng: Rng::with_seed(seed), memory, known };
    let variables = generator.counted_loop(1);
    generator.known.extend(variables);
    generator.statements(0);
    (0..8).for_each(|_| generator.publish());
    generator.b.exit(Exit::Yield(Outcome::Exhausted));
    generator.b.finish()
}

fn compile(compiler: &Compiler, program: &Program, optimize: bool) -> Mapped {
    let functions = vec![Function { name: "f".into(), program: Arc::new(program.clone()) }];
    let options = Options { optimize, inline: false };
    let object = compiler.compile(&Request { functions, options, ..Request::default() }).unwrap();
    Mapped::new(&object.bytes, &[]).unwrap()
}

#[test]
fn stencils_and_llvm_agree_on_programs_with_loops() {
    let compiler = Compiler::new(ABI.clone(), None, "/nonexistent".into());
    let memory = Box::into_raw(Box::new([0; WORDS]));
    for seed in 0..200 {
        let (program, bindings) = generate(seed, memory);
        program.verify().unwrap();
        let initial: [u64; WORDS] =
            std::array::from_fn(|index| Rng::with_seed(seed << 8 | index as u64).u64(..));
        // SAFETY: this is the signature of a pipeline, which stays within the array.
        let run = |address: usize| unsafe {
            *memory = initial;
            std::mem::transmute::<usize, extern "C" fn(*const usize) -> usize>(address)(
                bindings.as_ptr(),
            );
            *memory
        };
        let expected = run(compile(&compiler, &program, seed % 4 == 0).address("f").unwrap());
        assert_ne!(expected, initial);
        assert_eq!(run(stitch(&program).address()), expected, "seed {seed}\n{program}");
    }
}
