//! The bitcode that the server and its extensions have installed.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use inkwell::AddressSpace;
use inkwell::context::Context;
use inkwell::module::Module;
use inkwell::values::BasicValue;
use jit_program::Symbol;
use serde::{Deserialize, Serialize};

use super::exports::Exports;
use super::index::{self, Index};
use super::source::{Source, is_call};
use super::{Inlined, adopt, digest, import};
use crate::Error;

/// The most instructions that one called function may bring. It halves at each level of calls.
const BUDGET: usize = 160;
/// No function is smaller, so the descent ends here.
const SMALLEST_BUDGET: usize = 20;
const SERVER: &str = "postgres";
/// Making a package may strip the server some time after its bitcode was written.
const PACKAGING_TIME: Duration = Duration::from_secs(600);

/// Why the server's functions cannot be inlined.
#[derive(Clone, Debug, Deserialize, Serialize, thiserror::Error)]
pub enum Unusable {
    /// There is no index.
    #[error("{0} does not exist")]
    Missing(String),
    /// A file cannot be read as what it should be.
    #[error("{0} is damaged")]
    Damaged(String),
    /// LLVM reads the bitcode of older versions only.
    #[error("it was written by LLVM {0}, which is newer than this library's")]
    TooNew(u32),
    /// The files belong to another build of the server than the one that is running.
    #[error("the server has been upgraded since it started")]
    Replaced,
    /// The code has been built again without them.
    #[error("it is older than the server")]
    Outdated,
}

impl Unusable {
    /// The same for a role that may not know where the server's files are.
    pub fn without_path(self) -> Self {
        match self {
            Self::Missing(_) => Self::Missing("one of its files".into()),
            Self::Damaged(_) => Self::Damaged("one of its files".into()),
            other => other,
        }
    }
}

/// A file's modification time and size.
type Stamp = (Option<SystemTime>, u64);
/// An index file as it was when last read. `None` if it was damaged.
type Reading = (Stamp, Option<Arc<Index>>);

#[derive(Debug)]
pub(crate) struct Installed {
    directory: PathBuf,
    /// Reading the server's index takes as long as several compilations.
    indexes: Mutex<HashMap<PathBuf, Reading>>,
}

impl Installed {
    pub fn new(directory: PathBuf) -> Self {
        Self { directory, indexes: Mutex::default() }
    }

    /// Tries the whole way to one function that every server has.
    pub fn check(&self, context: &Context) -> Result<(), Unusable> {
        let index = self.index(Path::new(SERVER))?;
        let damaged = |path: &Path| Unusable::Damaged(path.display().to_string());
        let (_, path) = index.find("int4pl").ok_or_else(|| damaged(&self.directory))?;
        Source::open(context, &self.module(path)?).map(drop).ok_or_else(|| damaged(path))
    }

    /// Copies into `module` those of the functions that can be and are small enough.
    pub fn import<'a, 'ctx>(
        &self,
        module: &Module<'ctx>,
        symbols: impl Iterator<Item = &'a Symbol>,
    ) -> Result<Inlined<'ctx>, Error> {
        let mut importer = Importer {
            installed: self,
            module,
            files: HashMap::new(),
            exports: HashMap::new(),
            copies: HashMap::new(),
        };
        let mut copies = Vec::new();
        for symbol in symbols {
            let library =
                symbol.library.as_ref().map_or(Path::new(SERVER), |library| &library.name);
            copies.extend(importer.copy(library, &symbol.name, BUDGET)?.map(|copy| (symbol, copy)));
        }
        let named = |name: &String| module.get_function(name);
        importer.copies.values().flatten().filter_map(named).for_each(adopt);
        let context = module.get_context();
        let fcinfo = context.ptr_type(AddressSpace::default());
        let sql_callable = context.i64_type().fn_type(&[fcinfo.into()], false);
        let copies =
            copies.into_iter().filter_map(|(symbol, copy)| Some((symbol.clone(), named(&copy)?)));
        Ok(copies.filter(|(_, copy)| copy.get_type() == sql_callable).collect())
    }

    fn index(&self, library: &Path) -> Result<Arc<Index>, Unusable> {
        let path = self.directory.join(library).with_added_extension("index.bc");
        let file =
            fs::metadata(&path).map_err(|_| Unusable::Missing(path.display().to_string()))?;
        if library == Path::new(SERVER)
            && std::env::current_exe().is_ok_and(|server| !server.exists())
        {
            return Err(Unusable::Replaced);
        }
        if self.is_outdated(library, &file) {
            return Err(Unusable::Outdated);
        }
        let stamp = (file.modified().ok(), file.len());
        let damaged = || Unusable::Damaged(path.display().to_string());
        let mut indexes = self.indexes.lock().map_err(|_| damaged())?;
        if indexes.get(&path).is_none_or(|(known, _)| *known != stamp) {
            let index = fs::read(&path).ok().and_then(|bytes| Index::parse(&bytes));
            indexes.insert(path.clone(), (stamp, index.map(Arc::new)));
        }
        indexes[&path].1.clone().ok_or_else(damaged)
    }

    /// Bitcode is installed after its code, and a build without LLVM leaves the old in place.
    fn is_outdated(&self, library: &Path, index: &fs::Metadata) -> bool {
        let (code, grace) = match library == Path::new(SERVER) {
            true => (std::env::current_exe().unwrap_or_default(), PACKAGING_TIME),
            false => (self.library_file(library), Duration::ZERO),
        };
        let times = fs::metadata(code).and_then(|code| Ok((code.modified()?, index.modified()?)));
        times.is_ok_and(|(code, index)| code > index + grace)
    }

    fn library_file(&self, library: &Path) -> PathBuf {
        self.directory.parent().unwrap_or(&self.directory).join(library).with_added_extension("so")
    }

    fn module(&self, path: &Path) -> Result<Vec<u8>, Unusable> {
        let path = self.directory.join(path);
        let bytes = fs::read(&path).map_err(|_| Unusable::Missing(path.display().to_string()))?;
        match index::producer(&bytes) {
            Some(version) if version > inkwell::support::get_llvm_version().0 => {
                Err(Unusable::TooNew(version))
            }
            Some(_) if digest::is_intact(&bytes) => Ok(bytes),
            _ => Err(Unusable::Damaged(path.display().to_string())),
        }
    }
}

struct Importer<'a, 'ctx> {
    installed: &'a Installed,
    module: &'a Module<'ctx>,
    /// The files that have been read and checked, unless they are unusable.
    files: HashMap<PathBuf, Option<Rc<[u8]>>>,
    exports: HashMap<PathBuf, Exports>,
    /// The name of each copy, by library, function and budget.
    copies: HashMap<(PathBuf, String, usize), Option<String>>,
}

impl Importer<'_, '_> {
    /// Copies a function and, under half the budget, what it calls. Gives the copy's name.
    fn copy(&mut self, library: &Path, name: &str, budget: usize) -> Result<Option<String>, Error> {
        let key = (library.to_owned(), name.to_owned(), budget);
        if let Some(known) = self.copies.get(&key) {
            return Ok(known.clone());
        }
        let copy = format!("{name}.copy{}", self.copies.len());
        self.copies.insert(key.clone(), None);
        let Some(bitcode) = self.bitcode(library, name, budget) else { return Ok(None) };
        let read = || Exports::with_library(&self.installed.library_file(library));
        let exports = self.exports.entry(library.to_owned()).or_insert_with(read);
        let Some(callees) = import(self.module, &bitcode, exports, name, &copy, budget)? else {
            return Ok(None);
        };
        self.copies.insert(key, Some(copy.clone()));
        for callee in callees.iter().filter(|_| budget / 2 >= SMALLEST_BUDGET) {
            let own = self.installed.index(library).is_ok_and(|index| index.find(callee).is_some());
            let home = if own { library } else { Path::new(SERVER) };
            if let Some(callee_copy) = self.copy(home, callee, budget / 2)? {
                self.redirect(&copy, callee, &callee_copy);
            }
        }
        Ok(Some(copy))
    }

    fn bitcode(&mut self, library: &Path, name: &str, budget: usize) -> Option<Rc<[u8]>> {
        let index = self.installed.index(library).ok()?;
        let (_, path) = index.find(name).filter(|(definition, _)| definition.size <= budget)?;
        let read = || self.installed.module(path).ok().map(Rc::from);
        self.files.entry(path.clone()).or_insert_with(read).clone()
    }

    /// Has `caller` call the copy. Where it takes the address, that stays the original's.
    fn redirect(&self, caller: &str, original: &str, copy: &str) -> Option<()> {
        let [caller, original, copy] =
            [caller, original, copy].map(|name| self.module.get_function(name));
        let (caller, original, copy) = (caller?, original?, copy?);
        if original.get_type() != copy.get_type() {
            return None;
        }
        let original = original.as_global_value().as_basic_value_enum();
        for call in caller.get_basic_block_iter().flat_map(|block| block.get_instructions()) {
            let last = call.get_num_operands().saturating_sub(1);
            let callee = || call.get_operand(last)?.value();
            if is_call(call) && callee() == Some(original) {
                call.set_operand(last, copy.as_global_value().as_pointer_value());
            }
        }
        Some(())
    }
}
