//! What the pipelines below one Hash node share.

use crate::pg::node::hash_join::TableBuilder;
use crate::plan;

#[derive(Clone, Copy)]
pub struct HashBuild {
    pub(super) builder: TableBuilder,
    may_hash_twice: bool,
}

impl HashBuild {
    /// Can raise an ERROR.
    pub(super) fn new(plan: &plan::sink::HashBuild) -> Self {
        let is_harmless = plan.hashing.bodies.iter().all(plan::Body::is_harmless);
        let may_hash_twice =
            is_harmless && plan.hashing.keys.iter().all(|key| key.lowering.is_some());
        Self { builder: TableBuilder::new(plan.node), may_hash_twice }
    }

    /// A row for a skew bucket is returned to the Hash node, which hashes it again.
    ///
    /// # Safety
    /// The Hash node is asking for a row.
    #[inline]
    pub(super) unsafe fn is_open(self) -> bool {
        // SAFETY: as the caller promises.
        self.may_hash_twice || !unsafe { self.builder.has_skew() }
    }
}
