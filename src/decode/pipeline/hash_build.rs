//! The sink that inserts rows into the table of the Hash node above.

use jit_program::{Address, Helper};

use super::RowLoop;
use crate::decode::rows::RowId;
use crate::plan::sink::HashBuild;

impl<'a> RowLoop<'a> {
    pub(super) fn hash_build(&mut self, row: RowId, build: &'a HashBuild, builder: Address) {
        let builder = self.decoder.b.bind(builder);
        let (hash, dropped) = self.hash(row, &build.hashing, build.node.join().inner());
        let skipped =
            self.decoder.b.gather(dropped, |b| _ = b.helper(Helper::SkipInnerRow, &[builder]));
        self.finished.extend(skipped);
        if !self.decoder.b.is_reachable() {
            return;
        }
        let slot = self.decoder.put_in_slot(row);
        let b = &mut self.decoder.b;
        let inserted = b.helper(Helper::InsertInnerRow, &[builder, slot, hash]);
        self.finished.extend(b.split_covered(inserted));
        // It belongs in a skew bucket.
        self.return_slot(slot);
    }
}
