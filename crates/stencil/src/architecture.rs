//! All that this crate knows of a processor.

use object::elf;

/// What a relocation puts into the code.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Form {
    /// The symbol's value.
    Absolute,
    /// The distance to the symbol.
    Relative,
    /// The distance to a word that holds the symbol's value.
    Indirect,
}

pub struct Architecture {
    /// As Rust names it.
    pub name: &'static str,
    /// As object files do.
    pub machine: object::Architecture,
    /// The form of a type of relocation, if stencils may have it.
    pub form: fn(u32) -> Option<Form>,
    /// Where the code's last instruction starts, if it is a jump that is patched at this offset.
    pub final_jump: fn(&[u8], usize) -> Option<usize>,
    /// Writes a value into the field at the start of the code.
    pub patch: fn(&mut [u8], i32),
}

pub const ALL: [Architecture; 1] = [X86_64];

const X86_64: Architecture = Architecture {
    name: "x86_64",
    machine: object::Architecture::X86_64,
    form: |relocation| match relocation {
        elf::R_X86_64_32 | elf::R_X86_64_32S => Some(Form::Absolute),
        elf::R_X86_64_PC32 | elf::R_X86_64_PLT32 => Some(Form::Relative),
        elf::R_X86_64_GOTPCREL | elf::R_X86_64_GOTPCRELX | elf::R_X86_64_REX_GOTPCRELX => {
            Some(Form::Indirect)
        }
        _ => None,
    },
    final_jump: |code, field| {
        const JMP: u8 = 0xe9;
        (field + 4 == code.len() && code[field - 1] == JMP).then_some(field - 1)
    },
    patch: |code, value| code[..4].copy_from_slice(&value.to_le_bytes()),
};

/// The one that we run on.
pub fn host() -> Option<&'static Architecture> {
    ALL.iter().find(|known| known.name == std::env::consts::ARCH)
}
