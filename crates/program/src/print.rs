//! The text form of a Program: `v` is a register, `$` a binding, `b` a block.

use std::fmt::{Display, Formatter, Result};

use itertools::Itertools;

use crate::{BlockId, Column, Exit, Inst, Op, Place, Program, Register, Storage, Type, Value};

impl Display for Program {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        for (index, block) in self.blocks.iter().enumerate() {
            write!(f, "{}", BlockId(index))?;
            if !block.params.is_empty() {
                write!(f, "({})", block.params.iter().format(", "))?;
            }
            writeln!(f, ":")?;
            for inst in &block.insts {
                writeln!(f, "  {inst}")?;
            }
            writeln!(f, "  {}", block.exit)?;
        }
        Ok(())
    }
}

impl Display for BlockId {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "b{}", self.0)
    }
}

impl Display for Register {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "v{}: {}", self.id, self.ty)
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Register(register) => write!(f, "v{}", register.id),
            Self::Constant(Type::Bool, bit) => write!(f, "{}", *bit != 0),
            Self::Constant(_, bits) => write!(f, "{bits}"),
            Self::Bound(index) => write!(f, "${index}"),
            Self::Input(input) => write!(f, "{input}"),
        }
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "{}.{:?}", self.base, self.field)?;
        if self.index == Value::ZERO { Ok(()) } else { write!(f, "[{}]", self.index) }
    }
}

impl Display for Column {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self.storage {
            Storage::ByValue(size) => write!(f, "value{size}")?,
            Storage::Fixed(size) => write!(f, "fixed{size}")?,
            Storage::Varlena => write!(f, "varlena")?,
            Storage::CString => write!(f, "cstring")?,
        }
        write!(f, "@{}{}", self.align, if self.not_null { "" } else { "?" })
    }
}

impl Display for Inst {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self.result {
            Some(result) => write!(f, "{result} = {}", self.op),
            None => write!(f, "{}", self.op),
        }
    }
}

fn list(values: &[Value]) -> impl Display {
    values.iter().format(", ")
}

impl Display for Op {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Load(place) => write!(f, "load {place}"),
            Self::Address(place) => write!(f, "address {place}"),
            Self::Store(place, value) => write!(f, "store {place}, {value}"),
            Self::Convert(value) => write!(f, "convert {value}"),
            Self::Decimal(words) => write!(f, "decimal {}", list(words)),
            Self::Prefetch(address, distance) => write!(f, "prefetch {address} + {distance}"),
            Self::Open(open) => write!(f, "open {} columns of {}", open.columns, open.header),
            Self::Attribute(attribute) => {
                write!(
                    f,
                    "column {} [{}] at {}",
                    attribute.index, attribute.column, attribute.position
                )
            }
            Self::Part(whole, part) => write!(f, "{whole}.{part}"),
            Self::Not(value) => write!(f, "not {value}"),
            Self::Binary(operator, a, b) => write!(f, "{operator} {a}, {b}"),
            Self::Select(condition, a, b) => write!(f, "select {condition}, {a}, {b}"),
            Self::Compare(how, a, b) => write!(f, "{how} {a}, {b}"),
            Self::Fetch(fetch) => {
                let columns = fetch.columns.iter().format(", ");
                write!(f, "fetch {} {} [{columns}]", fetch.kind, fetch.slot)?;
                if fetch.trusted.is_empty() {
                    return Ok(());
                }
                write!(f, " trusting {}", fetch.trusted.iter().format(", "))
            }
            Self::Native(builtin, args) => write!(f, "native {}({})", builtin.name, list(args)),
            Self::Call { function, fcinfo, symbol: None } => write!(f, "call {function}({fcinfo})"),
            Self::Call { function, fcinfo, symbol: Some(symbol) } => {
                write!(f, "call {function}({fcinfo}) as {}", symbol.name)
            }
            Self::Invoke(function, args) => write!(f, "invoke {function}({})", list(args)),
            Self::Helper(helper, args) => write!(f, "{}({})", helper.symbol(), list(args)),
        }
    }
}

impl Display for Exit {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Jump(to, args) if args.is_empty() => write!(f, "jump {to}"),
            Self::Jump(to, args) => write!(f, "jump {to}({})", list(args)),
            Self::Branch(condition, a, b) => write!(f, "if {condition} then {a} else {b}"),
            Self::Attempt { inst, done, failed } => {
                write!(f, "try {inst} then {done} else {failed}")
            }
            Self::Return(result) => write!(f, "return {}, null {}", result.value, result.null),
            Self::Yield(outcome) => write!(f, "yield {outcome}"),
            Self::Finish => write!(f, "return"),
            Self::Interpret(function) => write!(f, "interpret {function}"),
        }
    }
}
