//! The machine that code is generated for: the one that we run on.

use std::ops::Deref;
use std::sync::{Mutex, OnceLock};

use inkwell::OptimizationLevel;
use inkwell::context::Context;
use inkwell::module::Module;
use inkwell::targets::{
    CodeModel, InitializationConfig, RelocMode, Target, TargetMachine, TargetTriple,
};

use crate::Error;

/// The version of the LLVM that is linked in.
pub fn version() -> String {
    let (major, minor, patch) = inkwell::support::get_llvm_version();
    format!("{major}.{minor}.{patch}")
}

pub(crate) fn initialize() -> Result<(), Error> {
    static OUTCOME: OnceLock<Result<(), String>> = OnceLock::new();
    let parts = InitializationConfig { disassembler: false, ..InitializationConfig::default() };
    OUTCOME.get_or_init(|| Target::initialize_native(&parts)).clone().map_err(Error::refused)
}

/// The extensions that our code gains from. LLVM takes a millisecond over the host's whole list.
const USEFUL_FEATURES: [&str; 5] = ["+sse4.2", "+popcnt", "+bmi", "+bmi2", "+lzcnt"];

/// A target machine, which goes back to the idle ones when dropped. Setting one up takes as long
/// as compiling a small Program.
pub(crate) struct Machine(Option<Idle>);

struct Idle {
    optimizes: bool,
    machine: TargetMachine,
}

#[allow(unsafe_code)]
// SAFETY: a target machine belongs to no context or thread, and has one user at a time.
unsafe impl Send for Idle {}

static IDLE: Mutex<Vec<Idle>> = Mutex::new(Vec::new());

impl Deref for Machine {
    type Target = TargetMachine;

    fn deref(&self) -> &TargetMachine {
        &self.0.as_ref().expect("it has not been dropped").machine
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        IDLE.lock().into_iter().for_each(|mut idle| idle.extend(self.0.take()));
    }
}

pub(crate) fn machine(optimizes: bool) -> Result<Machine, Error> {
    let reused = IDLE
        .lock()
        .ok()
        .and_then(|mut idle| idle.extract_if(.., |each| each.optimizes == optimizes).next());
    Ok(Machine(Some(reused.map_or_else(|| create(optimizes), Ok)?)))
}

fn create(optimizes: bool) -> Result<Idle, Error> {
    let host = TargetMachine::get_host_cpu_features().to_string();
    let features: Vec<&str> =
        host.split(',').filter(|each| USEFUL_FEATURES.contains(each)).collect();
    let level = if optimizes { OptimizationLevel::Default } else { OptimizationLevel::None };
    Ok(Idle { optimizes, machine: with_features(&features.join(","), level)? })
}

/// The build may be for another architecture than its own.
#[allow(unsafe_code)]
pub(crate) fn for_stencils(triple: Option<&str>) -> Result<TargetMachine, Error> {
    use llvm_sys::target_machine::{LLVMCodeGenOptLevel::*, LLVMCodeModel::*, LLVMRelocMode::*, *};

    Target::initialize_all(&InitializationConfig::default());
    let triple = triple.map_or_else(TargetMachine::get_default_triple, TargetTriple::create);
    let target = Target::from_triple(&triple).map_err(Error::refused)?;
    // In this model, which inkwell lacks, each reference is one instruction with one relocation.
    let model =
        if target.get_name() == c"aarch64" { LLVMCodeModelTiny } else { LLVMCodeModelSmall };
    let (cpu, features, level) = (c"generic".as_ptr(), c"".as_ptr(), LLVMCodeGenLevelDefault);
    // SAFETY: the target has its code generator, and the new machine no other owner.
    unsafe {
        Ok(TargetMachine::new(LLVMCreateTargetMachine(
            target.as_mut_ptr(),
            triple.as_ptr(),
            cpu,
            features,
            level,
            LLVMRelocPIC,
            model,
        )))
    }
}

fn with_features(features: &str, level: OptimizationLevel) -> Result<TargetMachine, Error> {
    initialize()?;
    let triple = TargetMachine::get_default_triple();
    Target::from_triple(&triple)
        .map_err(Error::refused)?
        .create_target_machine(
            &triple,
            "generic",
            features,
            level,
            RelocMode::PIC,
            CodeModel::Small,
        )
        .ok_or_else(|| Error::refused("LLVM cannot generate code for this machine"))
}

/// An empty module for a machine.
pub(crate) fn module<'ctx>(context: &'ctx Context, machine: &TargetMachine) -> Module<'ctx> {
    let module = context.create_module("jit_provider");
    module.set_triple(&machine.get_triple());
    module.set_data_layout(&machine.get_target_data().get_data_layout());
    module
}
