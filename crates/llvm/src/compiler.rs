//! One compilation: import, emit, optimise, generate.

use std::ops::AddAssign;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use inkwell::module::Module;
use inkwell::passes::PassBuilderOptions;
use inkwell::targets::{FileType, TargetMachine};
use jit_program::{Abi, Op, Program};
use serde::{Deserialize, Serialize};

use crate::context::quiet_context;
use crate::inline::{self, Inlined, Installed};
use crate::{Error, Unusable, emit, target};

/// The emitter hands over SSA with little to clean up, and code generation dominates the time.
/// `default<O3>` takes twice as long as this and gives the same code.
pub(crate) const OPTIMIZE: &str = "always-inline,function(sroa,early-cse<memssa>,\
    instcombine<no-verify-fixpoint>,simplifycfg,jump-threading,\
    instcombine<no-verify-fixpoint>,simplifycfg),globaldce";
const INLINE_ONLY: &str = "always-inline,globaldce";

/// How much effort to spend. Code compiled with other options is other code.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Options {
    /// Run the optimiser and the optimising code generator.
    pub optimize: bool,
    /// Take in functions from installed bitcode.
    pub inline: bool,
}

/// A Program, and the symbol that its code gets.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Function {
    /// Unique among everything that one [`crate::Linker`] holds.
    pub name: String,
    /// What it computes.
    pub program: Arc<Program>,
}

/// What goes into one object.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Request {
    /// The entry points.
    pub functions: Vec<Function>,
    /// The effort.
    pub options: Options,
    /// Write the module to this path with `.bc` added, and again with `.optimized.bc`.
    pub dump: Option<String>,
    /// Also give the code as text.
    pub listing: bool,
}

/// How the calls of SQL functions were compiled.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Calls {
    /// By a lowering of ours.
    pub native: u64,
    /// From installed bitcode.
    pub inlined: u64,
    /// As a call.
    pub plain: u64,
}

/// The time spent in each of the phases that EXPLAIN names.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Timings {
    /// Making IR.
    pub generation: Duration,
    /// Importing bitcode.
    pub inlining: Duration,
    /// Optimising IR.
    pub optimization: Duration,
    /// Making machine code.
    pub emission: Duration,
}

impl Timings {
    /// All phases together.
    pub fn total(&self) -> Duration {
        self.generation + self.inlining + self.optimization + self.emission
    }
}

impl AddAssign for Timings {
    fn add_assign(&mut self, other: Self) {
        self.generation += other.generation;
        self.inlining += other.inlining;
        self.optimization += other.optimization;
        self.emission += other.emission;
    }
}

/// Code as text.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Listing {
    /// The IR that was given to the code generator.
    pub ir: String,
    /// The assembly.
    pub assembly: String,
}

/// The outcome of a compilation.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Object {
    /// A relocatable object file, which any process of the same server can link.
    pub bytes: Vec<u8>,
    /// How calls were compiled.
    pub calls: Calls,
    /// What it took.
    pub timings: Timings,
    /// Present if it was asked for.
    pub listing: Option<Listing>,
}

/// Compiles Programs for one server.
#[derive(Debug)]
pub struct Compiler {
    abi: Abi,
    helpers: Option<&'static [u8]>,
    installed: Installed,
}

impl Compiler {
    /// `helpers` is the bitcode of [`jit_program::Helper`], without which they are always called,
    /// and `bitcode` the server's directory of that name.
    pub fn new(abi: Abi, helpers: Option<&'static [u8]>, bitcode: PathBuf) -> Self {
        Self { abi, helpers, installed: Installed::new(bitcode) }
    }

    /// Whether the server's own functions can be inlined.
    pub fn check_bitcode(&self) -> Result<(), Unusable> {
        self.installed.check(&quiet_context())
    }

    /// Makes one object of the request's Programs.
    pub fn compile(&self, request: &Request) -> Result<Object, Error> {
        let attempt = |inline: bool| self.run(request, inline);
        // Damaged bitcode can fail in any phase, and must only cost its inlining.
        match attempt(request.options.inline) {
            Err(_) if request.options.inline => attempt(false),
            outcome => outcome,
        }
    }

    fn run(&self, request: &Request, inline: bool) -> Result<Object, Error> {
        let programs = || request.functions.iter().map(|function| &*function.program);
        let optimize = request.options.optimize;
        let mut timings = Timings::default();
        let mut clock = Instant::now();
        let mut lap = || std::mem::replace(&mut clock, Instant::now()).elapsed();

        programs().try_for_each(Program::verify).map_err(Error::refused)?;
        let machine = target::machine(optimize)?;
        let context = quiet_context();
        let module = target::module(&context, &machine);
        timings.generation += lap();

        let mut inlined = Inlined::default();
        if inline {
            inlined = self.installed.import(&module, programs().flat_map(Program::symbols))?;
            timings.inlining += lap();
        }

        for function in &request.functions {
            emit::function(&context, &module, &self.abi, &inlined, function);
        }
        if let Some(helpers) = self.helpers.filter(|_| optimize) {
            inline::import_helpers(&module, helpers)?;
        }
        module.verify().map_err(Error::refused)?;
        dump(&module, request, "bc");
        timings.generation += lap();

        let passes = [(optimize, OPTIMIZE), (!inlined.is_empty(), INLINE_ONLY)];
        if let Some((_, passes)) = passes.into_iter().find(|(wanted, _)| *wanted) {
            let options = PassBuilderOptions::create();
            module.run_passes(passes, &machine, options).map_err(Error::refused)?;
        }
        dump(&module, request, "optimized.bc");
        timings.optimization += lap();

        let listing = request.listing.then(|| list(&module, &machine)).transpose()?;
        let bytes = generate(&module, &machine, FileType::Object)?;
        let calls = count_calls(programs(), &inlined);
        timings.emission += lap();
        Ok(Object { bytes, calls, timings, listing })
    }
}

fn dump(module: &Module<'_>, request: &Request, suffix: &str) {
    if let Some(stem) = &request.dump {
        // A debugging aid: a full disk must not cost the query its code.
        module.write_bitcode_to_path(format!("{stem}.{suffix}"));
    }
}

pub(crate) fn generate(
    module: &Module<'_>,
    machine: &TargetMachine,
    kind: FileType,
) -> Result<Vec<u8>, Error> {
    let buffer = machine.write_to_memory_buffer(module, kind).map_err(Error::refused)?;
    Ok(buffer.as_slice().to_vec())
}

fn list(module: &Module<'_>, machine: &TargetMachine) -> Result<Listing, Error> {
    // The code generator rewrites the module that it is given.
    let assembly = generate(&module.clone(), machine, FileType::Assembly)?;
    let assembly = String::from_utf8_lossy(&assembly).trim_end_matches('\0').to_owned();
    Ok(Listing { ir: module.to_string(), assembly })
}

fn count_calls<'a>(programs: impl Iterator<Item = &'a Program>, inlined: &Inlined<'_>) -> Calls {
    let mut calls = Calls::default();
    for op in programs.flat_map(Program::ops) {
        match op {
            Op::Native(..) => calls.native += 1,
            Op::Call { symbol: Some(symbol), .. } if inlined.contains_key(&**symbol) => {
                calls.inlined += 1;
            }
            Op::Call { .. } => calls.plain += 1,
            _ => {}
        }
    }
    calls
}
