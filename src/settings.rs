//! The `jit_provider.*` settings.

use std::ffi::CString;

use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting, PostgresGucEnum};

/// When expressions are compiled.
#[derive(Clone, Copy, Debug, Eq, PartialEq, PostgresGucEnum)]
pub enum Mode {
    /// Once they are hot, in the background.
    #[name = c"adaptive"]
    Adaptive,
    /// Before their first call.
    #[name = c"eager"]
    Eager,
    /// Likewise, but from stencils, and never by LLVM.
    #[name = c"baseline"]
    Baseline,
}

/// What is to go wrong.
#[derive(Clone, Copy, Debug, Eq, PartialEq, PostgresGucEnum)]
enum Fault {
    #[name = c"none"]
    None,
    #[name = c"decoder_panic"]
    DecoderPanic,
    #[name = c"race_lost_at_end"]
    RaceLostAtEnd,
    #[name = c"unknown_release"]
    UnknownRelease,
}

static FAULT: GucSetting<Fault> = GucSetting::<Fault>::new(Fault::None);
static MODE: GucSetting<Mode> = GucSetting::<Mode>::new(Mode::Adaptive);
static CACHE_KILOBYTES: GucSetting<i32> = GucSetting::<i32>::new(8 * 1024);
static COMPILE_SCANS: GucSetting<bool> = GucSetting::<bool>::new(true);
static ACCEPT_RELEASE: GucSetting<Option<CString>> = GucSetting::<Option<CString>>::new(None);
static SWITCH_AFTER: GucSetting<i32> = GucSetting::<i32>::new(-1);

pub fn define(preloading: bool) {
    GucRegistry::define_enum_guc(
        c"jit_provider.mode",
        c"Sets when expressions are compiled.",
        c"adaptive compiles what is hot, in the background; eager and baseline compile before the first call, with LLVM and with stencils.",
        &MODE,
        GucContext::Userset,
        GucFlags::default(),
    );
    GucRegistry::define_bool_guc(
        c"jit_provider.compile_scans",
        c"Compiles plan nodes into pipelines.",
        c"If off, PostgreSQL runs every node and calls each compiled expression.",
        &COMPILE_SCANS,
        GucContext::Userset,
        GucFlags::default(),
    );
    GucRegistry::define_int_guc(
        c"jit_provider.cache_size",
        c"Sets the memory for compiled code that is kept for reuse.",
        c"It is shared if the library is preloaded. Otherwise each backend sizes its own at first use.",
        &CACHE_KILOBYTES,
        0,
        1024 * 1024,
        // Defining a postmaster's setting in a backend is fatal.
        if preloading { GucContext::Postmaster } else { GucContext::Suset },
        GucFlags::UNIT_KB,
    );
    GucRegistry::define_string_guc(
        c"jit_provider.accept_release",
        c"Names a minor release, such as 18.7, on which to compile though the library was built for another.",
        c"The layouts of the server's structs are probed first.",
        &ACCEPT_RELEASE,
        GucContext::Sighup,
        GucFlags::default(),
    );
    GucRegistry::define_int_guc(
        c"jit_provider.switch_after",
        c"Forces adaptive mode to move each expression to its next tier after so many calls.",
        c"For testing the hand-over between tiers. -1 lets measured time decide.",
        &SWITCH_AFTER,
        -1,
        i32::MAX,
        GucContext::Suset,
        GucFlags::default(),
    );
    GucRegistry::define_enum_guc(
        c"jit_provider.fault",
        c"Makes something fail in the given way.",
        c"For testing that queries survive it.",
        &FAULT,
        GucContext::Suset,
        GucFlags::NO_SHOW_ALL,
    );
    crate::pg::server::reserve_prefix(c"jit_provider");
}

pub fn mode() -> Mode {
    MODE.get()
}

pub fn compile_scans() -> bool {
    COMPILE_SCANS.get()
}

/// In bytes.
pub fn cache_size() -> usize {
    CACHE_KILOBYTES.get() as usize * 1024
}

pub fn accepted_release() -> Option<String> {
    ACCEPT_RELEASE.get()?.into_string().ok()
}

pub fn switch_after() -> Option<u32> {
    SWITCH_AFTER.get().try_into().ok()
}

/// False in the modes that ask for code whatever it costs.
pub fn spends_only_earnings() -> bool {
    mode() == Mode::Adaptive && switch_after().is_none()
}

pub fn wants_decoder_panic() -> bool {
    FAULT.get() == Fault::DecoderPanic
}

pub fn wants_unknown_release() -> bool {
    FAULT.get() == Fault::UnknownRelease
}

pub fn wants_race_lost_at_end() -> bool {
    FAULT.get() == Fault::RaceLostAtEnd
}
