//! The stand-ins of one executor run.

use crate::pg::node::Node;
use crate::pg::node::stand_in::{Role, StandIn};
use crate::pg::raw::Produce;
use crate::stable::Stable;
use crate::stats::Path;

/// By the number of their node.
#[derive(Default)]
pub struct StandIns(Vec<Option<(Node, Stable<StandIn>)>>);

impl StandIns {
    pub fn new(roles: Vec<(Node, Role)>) -> Self {
        let mut all = Vec::new();
        for (node, role) in roles {
            all.resize_with(all.len().max(node.number() + 1), || None);
            all[node.number()] = Some((node, Stable::new(StandIn::new(node, role))));
        }
        Self(all)
    }

    /// # Safety
    /// `entry` calls the stand-in that [`Self::of`] gives, for as long as the executor lasts.
    pub unsafe fn route(&self, entry: Produce) {
        // SAFETY: as the caller promises.
        self.0.iter().flatten().for_each(|(node, _)| unsafe { node.route(entry) });
    }

    /// Those that each has dealt with itself.
    #[cfg(since_pg18)]
    pub fn rows(&self) -> impl Iterator<Item = (Node, u64)> {
        // SAFETY: they are ours, and nothing changes the count meanwhile.
        self.0
            .iter()
            .flatten()
            .map(|(node, stand_in)| (*node, unsafe { (*stand_in.pointer()).rows }))
    }

    /// # Safety
    /// The node has one.
    #[inline]
    pub unsafe fn of(&self, node: Node) -> *mut StandIn {
        // SAFETY: as the caller promises.
        unsafe { self.0.get_unchecked(node.number()).as_ref().unwrap_unchecked().1.pointer() }
    }
}

impl Drop for StandIns {
    fn drop(&mut self) {
        for (_, stand_in) in self.0.iter().flatten() {
            // SAFETY: it is ours, and its executor no longer runs.
            let StandIn { role, rows, searches, .. } = unsafe { &*stand_in.pointer() };
            match role {
                Role::Groups => Path::Groups.add(*rows),
                Role::SortedRows => Path::SortedRows.add(*rows),
                Role::FunctionScan => Path::Series.add(*rows),
                Role::IncrementalSort => {}
                Role::BitmapScan => Path::BitmapAhead.add(*rows),
                Role::Window => Path::Window.add(*rows),
                Role::IndexScan | Role::IndexOnlyScan => Path::IndexEntry.add(*rows),
            }
            Path::IndexSearch.add(*searches);
        }
    }
}
