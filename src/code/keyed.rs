//! A Program with all else that its code depends on, and the names that perf and gdb show for it.

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use jit_cache::Key;
use jit_llvm::Options;
use jit_program::Program;
use rustc_hash::FxHashMap;

use crate::store;

#[derive(Clone)]
pub struct Keyed {
    pub program: Arc<Program>,
    pub options: Options,
    /// Such as `HashJoin` or `SeqScan loop`. Code is shared between plans, so it can say no more.
    title: String,
    pub key: Key,
}

impl Keyed {
    /// `None` if there is no memory for the cache, which has the secret of the keys.
    pub fn new(program: Program, options: Options, title: String) -> Option<Self> {
        let key = store::region()?.key((&program, options, &title));
        Some(Self { program: shared(key, program), options, title, key })
    }

    /// Its symbol in the object with this id, or else that of its stencils.
    pub fn symbol(&self, object: Option<u64>) -> String {
        let title = self.title.replace(' ', "_");
        match object {
            Some(id) => format!("{title}_{}_{}_{id:016x}", tier(self.options.optimize), self.key),
            None => format!("{title}_baseline_{}", self.key),
        }
    }
}

/// One copy serves all the runs that have an equal Program, as thousands of open cursors may.
fn shared(key: Key, program: Program) -> Arc<Program> {
    thread_local! {
        static IN_USE: RefCell<FxHashMap<Key, Weak<Program>>> = RefCell::default();
    }
    IN_USE.with_borrow_mut(|in_use| {
        if in_use.len() == in_use.capacity() {
            in_use.retain(|_, program| program.strong_count() > 0);
        }
        let program = in_use.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| Arc::new(program));
        in_use.insert(key, Arc::downgrade(&program));
        program
    })
}

/// What code of LLVM's is called.
pub fn tier(is_optimized: bool) -> &'static str {
    if is_optimized { "optimized" } else { "unoptimized" }
}
