//! The words that a Program is given for one execution.

/// The addresses and literals of one execution, which [`crate::Value::Bound`] indexes.
pub type Bindings = Box<[usize]>;

/// Where something lies that generated code reads, writes or calls.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[repr(transparent)]
pub struct Address(usize);

impl Address {
    /// The null pointer.
    pub const NULL: Self = Self(0);

    /// The address as the word that generated code holds.
    pub fn word(self) -> usize {
        self.0
    }
}

impl<T> From<*const T> for Address {
    fn from(pointer: *const T) -> Self {
        Self(pointer.expose_provenance())
    }
}

impl<T> From<*mut T> for Address {
    fn from(pointer: *mut T) -> Self {
        Self(pointer.expose_provenance())
    }
}

/// An SQL value that is not NULL: the value itself, or the address of its bytes.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[repr(transparent)]
pub struct Datum(pub usize);

/// One of the [`Bindings`], with what it stands for.
#[derive(Clone, Copy, Debug)]
pub enum Binding {
    /// Part of the executor's state, or of ours.
    Address(Address),
    /// A constant or a parameter of the statement.
    Literal(Datum),
    /// A word that has been worked out from a literal.
    Derived(usize),
}

impl Binding {
    pub(crate) fn word(self) -> usize {
        match self {
            Self::Address(Address(word)) | Self::Literal(Datum(word)) | Self::Derived(word) => word,
        }
    }
}

impl From<Address> for Binding {
    fn from(address: Address) -> Self {
        Self::Address(address)
    }
}

impl From<Datum> for Binding {
    fn from(datum: Datum) -> Self {
        Self::Literal(datum)
    }
}
