//! The `Grouper` of `bitcode/group.h`, which finds and adds the groups of one grouping set.

use jit_program::Address;
use pgrx::pg_sys::PlanState;

use super::agg::Agg;
use super::distinct::SetInput;

unsafe extern "C-unwind" {
    fn jit_new_grouper(node: *mut PlanState, set: i32, is_open: Address) -> Grouper;
    fn jit_new_private_grouper(node: *mut PlanState) -> Grouper;
    fn jit_new_set_grouper(node: *mut PlanState) -> Grouper;
    fn jit_grouper_spilled_row(grouper: Grouper) -> Address;
    fn jit_grouper_row(grouper: Grouper) -> Address;
    fn jit_grouper_context(grouper: Grouper) -> Address;
    fn jit_find_or_add_group(grouper: Grouper) -> i64;
    fn jit_may_cache_groups(grouper: Grouper) -> bool;
    fn jit_count_groups(grouper: Grouper) -> u32;
    fn jit_forget_check(grouper: Grouper);
    fn jit_clear_private_groups(grouper: Grouper);
    fn jit_has_repeated_group(grouper: Grouper) -> bool;
    fn jit_adopt_private_group(grouper: Grouper) -> usize;
    fn jit_has_room_for_all_sets(node: *mut PlanState) -> bool;
}

/// It lies in the query's memory.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Grouper(pub Address);

/// Any of these can raise an ERROR.
///
/// # Safety
/// The unsafe ones are called only while the Agg node is running.
impl Grouper {
    /// For one of the node's hash tables.
    ///
    /// # Safety
    /// `is_open` is a flag that outlasts the node's run.
    pub unsafe fn new(node: Agg, set: usize, is_open: Address) -> Self {
        // SAFETY: as the caller promises.
        unsafe { jit_new_grouper(node.node().pointer(), set as i32, is_open) }
    }

    /// With a table of our own, for the rows on their way to the sort below the node.
    pub fn private(node: Agg) -> Self {
        // SAFETY: the node is an Agg.
        unsafe { jit_new_private_grouper(node.node().pointer()) }
    }

    /// For the table of a set operation. `None` if its keys are not for us.
    pub fn of_set(input: SetInput) -> Option<Self> {
        // SAFETY: the node is a hashed SetOp.
        Some(unsafe { jit_new_set_grouper(input.node().pointer()) })
            .filter(|it| it.0 != Address::NULL)
    }

    /// The virtual slot in which the code puts a row that is to be spilled, or null.
    pub fn spilled_row(self) -> Address {
        // SAFETY: it only reads a member.
        unsafe { jit_grouper_spilled_row(self) }
    }

    /// The virtual slot in which the code puts a row's grouping columns.
    pub fn row(self) -> Address {
        // SAFETY: it only reads a member.
        unsafe { jit_grouper_row(self) }
    }

    /// The `ExprContext` of a private table's states, or else null.
    pub fn context(self) -> Address {
        // SAFETY: it only reads a member.
        unsafe { jit_grouper_context(self) }
    }

    /// The states of that row's group, or `UNCOVERED` for a row that is for the node above.
    #[inline]
    pub unsafe fn find_or_add(self) -> i64 {
        // SAFETY: as the caller promises.
        unsafe { jit_find_or_add_group(self) }
    }

    /// True if skipping the look-up of a known group changes nothing.
    #[inline]
    pub unsafe fn may_be_cached(self) -> bool {
        // SAFETY: as the caller promises.
        unsafe { jit_may_cache_groups(self) }
    }

    #[inline]
    pub unsafe fn groups(self) -> usize {
        // SAFETY: as the caller promises.
        unsafe { jit_count_groups(self) as usize }
    }

    /// Follows the node's emptying its table, or empties a private one.
    pub unsafe fn restart(self) {
        // SAFETY: as the caller promises.
        unsafe {
            match self.context() {
                Address::NULL => jit_forget_check(self),
                _ => jit_clear_private_groups(self),
            }
        }
    }

    /// False if no row has gone into the states of a private table.
    #[inline]
    pub fn has_repeated_group(self) -> bool {
        // SAFETY: it only reads a member.
        unsafe { jit_has_repeated_group(self) }
    }

    /// Gives the node the private states of the group that it has just begun, and says how many
    /// rows have gone into them.
    pub unsafe fn hand_over_group(self) -> usize {
        // SAFETY: as the caller promises.
        unsafe { jit_adopt_private_group(self) }
    }

    /// Whether the next row can start a group in each set without the node having to spill.
    #[inline]
    pub unsafe fn has_room_for_all_sets(node: Agg) -> bool {
        // SAFETY: as the caller promises, and the node has a hash table.
        unsafe { jit_has_room_for_all_sets(node.node().pointer()) }
    }
}
