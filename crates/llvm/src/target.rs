//! The machine that code is generated for: the one that we run on.

use std::sync::OnceLock;

use inkwell::OptimizationLevel;
use inkwell::targets::{CodeModel, InitializationConfig, RelocMode, Target, TargetMachine};

use crate::Error;

/// The version of the LLVM that is linked in.
pub fn version() -> String {
    let (major, minor, patch) = inkwell::support::get_llvm_version();
    format!("{major}.{minor}.{patch}")
}

pub(crate) fn initialize() -> Result<(), Error> {
    static OUTCOME: OnceLock<Result<(), String>> = OnceLock::new();
    let parts = InitializationConfig { disassembler: false, ..InitializationConfig::default() };
    OUTCOME.get_or_init(|| Target::initialize_native(&parts)).clone().map_err(Error::Refused)
}

pub(crate) fn machine(optimize: bool) -> Result<TargetMachine, Error> {
    initialize()?;
    let triple = TargetMachine::get_default_triple();
    Target::from_triple(&triple)
        .map_err(Error::refused)?
        .create_target_machine(
            &triple,
            &TargetMachine::get_host_cpu_name().to_string(),
            &TargetMachine::get_host_cpu_features().to_string(),
            if optimize { OptimizationLevel::Default } else { OptimizationLevel::None },
            RelocMode::PIC,
            CodeModel::Small,
        )
        .ok_or_else(|| Error::refused("LLVM cannot generate code for this machine"))
}
