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
    /// The size of code and data in which every distance fits its field.
    pub reach: usize,
    /// The form of a type of relocation, if stencils may have it.
    pub form: fn(u32) -> Option<Form>,
    /// Where the code's last instruction starts, if it is a jump that is patched at this offset.
    pub final_jump: fn(&[u8], usize) -> Option<usize>,
    /// Writes a value into the field at the start of the code.
    pub patch: fn(&mut [u8], i32),
    /// Turns the indirect load at the start of the code into a move of this number, if it can.
    pub inline_number: fn(&mut [u8], usize) -> bool,
}

pub const ALL: [Architecture; 2] = [X86_64, AARCH64];

const X86_64: Architecture = Architecture {
    name: "x86_64",
    machine: object::Architecture::X86_64,
    reach: i32::MAX as usize,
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
    inline_number: |_, _| false,
};

/// In the tiny code model, where one instruction makes an address or loads a word near it.
const AARCH64: Architecture = Architecture {
    name: "aarch64",
    machine: object::Architecture::Aarch64,
    reach: 1 << 20,
    form: |relocation| match relocation {
        elf::R_AARCH64_JUMP26
        | elf::R_AARCH64_CALL26
        | elf::R_AARCH64_ADR_PREL_LO21
        | elf::R_AARCH64_LD_PREL_LO19 => Some(Form::Relative),
        elf::R_AARCH64_GOT_LD_PREL19 => Some(Form::Indirect),
        _ => None,
    },
    final_jump: |code, field| {
        const B: u32 = 0b000101;
        (field + 4 == code.len() && instruction(&code[field..]) >> 26 == B).then_some(field)
    },
    patch: |code, distance| {
        let (empty, words) = (instruction(code), distance as u32 >> 2);
        let field = match empty >> 24 & 0x1f {
            // B and BL
            0x14..=0x17 => words & 0x3ff_ffff,
            // ADR, and a load of a literal, whose distance is whole words
            _ => (words & 0x7_ffff) << 5 | (distance as u32 & 3) << 29,
        };
        code[..4].copy_from_slice(&(empty | field).to_le_bytes());
    },
    inline_number: |code, number| {
        const MOVZ: u32 = 0xd280_0000;
        let Ok(number) = u16::try_from(number) else { return false };
        let register = instruction(code) & 0x1f;
        code[..4].copy_from_slice(&(MOVZ | u32::from(number) << 5 | register).to_le_bytes());
        true
    },
};

fn instruction(code: &[u8]) -> u32 {
    u32::from_le_bytes(*code.first_chunk().expect("a field is in an instruction"))
}

/// The one that we run on.
pub fn host() -> Option<&'static Architecture> {
    ALL.iter().find(|known| known.name == std::env::consts::ARCH)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected words are an assembler's.
    #[test]
    fn aarch64_fields_take_distances_in_both_directions() {
        for (empty, distance, expected) in [
            (0x1400_0000_u32, -8, 0x17ff_fffe_u32),
            (0x9400_0000, 0x1000, 0x9400_0400),
            (0x5800_0008, (1 << 20) - 4, 0x587f_ffe8),
            (0x1000_0001, -3, 0x30ff_ffe1),
        ] {
            let mut code = empty.to_le_bytes();
            (AARCH64.patch)(&mut code, distance);
            assert_eq!(instruction(&code), expected);
        }
    }
}
