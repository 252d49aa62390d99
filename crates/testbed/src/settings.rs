//! Sets of server settings with a meaning of their own.

/// Names and values for `postgresql.conf`.
pub type Settings<'a> = &'a [(&'a str, &'a str)];

/// The configuration that we recommend to everyone.
pub const RECOMMENDED: Settings = &[
    ("shared_preload_libraries", "jit_provider"),
    ("jit_provider", "jit_provider"),
    ("jit_above_cost", "0"),
];

/// The baseline of every comparison.
pub const JIT_OFF: Settings = &[("jit", "off")];

/// Every expression that the planner offers is compiled before its first call.
pub const EAGER: Settings = &[("jit_provider.mode", "eager")];

/// Likewise, but from stencils.
pub const BASELINE: Settings = &[("jit_provider.mode", "baseline")];
