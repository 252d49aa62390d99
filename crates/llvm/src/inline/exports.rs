//! The symbols that a backend has once it has loaded a library, which this process never does.

use std::collections::HashSet;
use std::ffi::CString;
use std::fs;
use std::path::Path;

use object::{File, Object, ObjectSymbol};

/// Those of the server, and those that the library defines or has been bound to.
pub(super) struct Exports(HashSet<String>);

impl Exports {
    /// A file that cannot be read adds none.
    pub fn with_library(path: &Path) -> Self {
        let bytes = fs::read(path).unwrap_or_default();
        let mut names = HashSet::new();
        if let Ok(file) = File::parse(&*bytes) {
            let symbols = file.dynamic_symbols().filter(|symbol| !symbol.is_weak());
            names.extend(symbols.filter_map(|symbol| Some(symbol.name().ok()?.to_owned())));
        }
        Self(names)
    }

    #[allow(unsafe_code)]
    pub fn has(&self, name: &str) -> bool {
        // SAFETY: the name is a C string.
        let is_here =
            |name: CString| !unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }.is_null();
        self.0.contains(name) || CString::new(name).is_ok_and(is_here)
    }
}
