//! What the pipelines below one Agg node share: the way to its groups.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use jit_kernels::Memory;
use jit_kernels::groups::Groups;
use jit_program::UNCOVERED;
use pgrx::pg_sys::{Datum, ExprContext, ExprState};

use crate::decode::pipeline::{SetState, SinkState};
use crate::kernels::without_panic;
use crate::pg::expr::{Expr, Route, private};
use crate::pg::node::agg::Agg;
use crate::pg::node::grouper::Grouper;
use crate::pg::node::sort::{Feeder, Sort};
use crate::pg::watch::ResetWatch;
use crate::plan::{self, aggregate::MANY_GROUPS};
use crate::stable::Stable;

/// Room for the cache of one set's groups.
const CACHE_BYTES: usize = 1 << 20;

pub struct Aggregate {
    /// While it is false, the code returns each row to the node.
    is_open: Stable<bool>,
    node: Agg,
    /// How many columns of a sorted group's first row the code compares with.
    sorted_width: Option<usize>,
    sets: Vec<Stable<GroupSet>>,
    watch: Cell<ResetWatch>,
    below_sort: Option<BelowSort>,
}

/// Generated code finds the cache at its address.
#[repr(C)]
struct GroupSet {
    cache: Groups,
    grouper: Grouper,
    /// True if the cache has just been asked for the row's group in vain.
    has_missed: bool,
    /// False after a panic, which may have left the cache in any state.
    is_sound: bool,
}

/// For a sink that aggregates rows before they are sorted. Only the first of each group goes on.
struct BelowSort {
    sort: Sort,
    feeder: Feeder,
    /// They are routed to [`first_transitions`], and have this route of their own.
    transitions: Expr,
    own: Cell<Option<Route>>,
    /// On the sort that the private groups belong to. A rescan begins another.
    watch: Cell<ResetWatch>,
}

/// # Safety
/// The unsafe ones are called only while the Agg node is running, and no code that has this sink.
impl Aggregate {
    /// `None` if there is no room. Can raise an ERROR.
    pub(super) fn new(plan: &plan::aggregate::Aggregate, memory: &Memory) -> Option<Self> {
        let (node, is_open) = (plan.node, Stable::new(false));
        let set = |(number, set): (usize, &plan::aggregate::GroupingSet)| {
            let cache =
                Groups::new(set.key_words().unwrap_or(0), &memory.with_budget(CACHE_BYTES))?;
            let grouper = match plan.sort {
                Some(_) => Grouper::private(node),
                // SAFETY: the sink lasts as long as the executor.
                None => unsafe { Grouper::new(node, number, is_open.address()) },
            };
            Some(Stable::new(GroupSet { cache, grouper, has_missed: false, is_sound: true }))
        };
        let sets = plan.sets.iter().enumerate().map(set).collect::<Option<_>>()?;
        let sorted_width = plan
            .sorted_keys
            .as_ref()
            .map(|keys| keys.iter().map(|&(index, _)| index + 1).max().unwrap_or(0));
        let below_sort = plan.sort.map(|sort| BelowSort {
            sort,
            feeder: Feeder::new(sort),
            transitions: plan.transitions.expr,
            own: Cell::new(None),
            watch: Cell::new(node.watch()),
        });
        Some(Self { is_open, node, sorted_width, sets, watch: Cell::new(node.watch()), below_sort })
    }

    pub(super) fn state(&self) -> SinkState {
        let set = |set: &Stable<GroupSet>| {
            // SAFETY: the code is not running.
            let grouper = unsafe { (*set.pointer()).grouper };
            SetState::new(grouper, set.address())
        };
        let own = self.below_sort.as_ref().map_or(self.is_open.address(), |below| below.feeder.0);
        SinkState { own, sets: self.sets.iter().map(set).collect() }
    }

    pub(super) fn is_below_sort(&self) -> bool {
        self.below_sort.is_some()
    }

    fn has_dropped_groups(&self) -> bool {
        let mut watch = self.watch.get();
        self.node.has_dropped_groups(&mut watch)
    }

    /// Takes in what the node has done since the code last ran. The sink must not move from here on.
    /// False if the code must not run.
    #[inline]
    pub(super) unsafe fn catch_up(&self) -> bool {
        // SAFETY: as the caller promises.
        unsafe {
            let has_restarted = match &self.below_sort {
                Some(below_sort) if !below_sort.feeder.begin() => return false,
                Some(below_sort) => below_sort.begin(self),
                None => !self.sets.is_empty() && self.has_dropped_groups(),
            };
            for set in &self.sets {
                let set = &mut *set.pointer();
                if has_restarted {
                    set.grouper.restart();
                    set.change_cache(Groups::clear);
                }
                set.review();
            }
            let is_one_set = self.sets.len() + usize::from(self.sorted_width.is_some()) == 1;
            *self.is_open.pointer() =
                self.sorted_width.is_none_or(|width| self.node.has_sorted_group(width))
                    && (is_one_set || Grouper::has_room_for_all_sets(self.node));
        }
        true
    }
}

impl BelowSort {
    /// True if the sort is being filled again, after a rescan.
    #[inline]
    unsafe fn begin(&self, sink: &Aggregate) -> bool {
        if self.own.get().is_none() {
            // SAFETY: the node is not evaluating its transitions, and the sink outlasts its run.
            self.own.set(Some(unsafe {
                self.transitions
                    .route((first_transitions, std::ptr::from_ref(sink).cast_mut().cast()))
            }));
        }
        // SAFETY: the Sort is asking for a row.
        unsafe { self.sort.has_begun_anew(&mut self.watch.get()) }
    }
}

impl GroupSet {
    fn change_cache(&mut self, change: impl FnOnce(&mut Groups)) {
        self.is_sound &= catch_unwind(AssertUnwindSafe(|| change(&mut self.cache))).is_ok();
    }

    #[inline]
    unsafe fn review(&mut self) {
        // SAFETY: the Agg node is running.
        unsafe {
            self.cache.table.is_large = self.grouper.groups() > MANY_GROUPS;
            self.cache.table.is_on =
                !self.cache.table.is_large && self.is_sound && self.grouper.may_be_cached();
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn jit_find_group(set: &mut GroupSet, hash: usize) -> usize {
    let states = without_panic(|| Some(set.cache.find(hash))).unwrap_or(0);
    set.has_missed = states == 0;
    states
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn jit_look_up_group(set: &mut GroupSet) -> i64 {
    // SAFETY: only a pipeline below the Agg node calls this.
    unsafe {
        let states = set.grouper.find_or_add();
        if !set.cache.table.is_large {
            if std::mem::take(&mut set.has_missed) && states != UNCOVERED {
                set.change_cache(|cache| cache.learn(states as usize));
            }
            set.review();
        }
        states
    }
}

/// Stands in for the node's transitions. Before those of a group's first row, it puts in the states
/// that the rows which were left out of the sort have made.
unsafe extern "C-unwind" fn first_transitions(
    state: *mut ExprState,
    context: *mut ExprContext,
    null: *mut bool,
) -> Datum {
    // SAFETY: `BelowSort::begin` has routed them here. They have their own route while they are
    // evaluated, because their function looks there, and may change it.
    unsafe {
        let sink = &*private::<Aggregate>(state);
        let BelowSort { sort, transitions, own, watch, .. } =
            sink.below_sort.as_ref().unwrap_unchecked();
        let grouper = (*sink.sets[0].pointer()).grouper;
        let (function, _) = own.get().unwrap_unchecked();
        let ours = transitions.route(own.get().unwrap_unchecked());
        // With nothing to hand over, we stay out until the sort is filled again.
        if !grouper.has_repeated_group() {
            own.set(None);
            return function(state, context, null);
        }
        if sink.has_dropped_groups() && watch.get().is_watching() {
            sort.node().count_returned(grouper.hand_over_group());
        }
        let result = function(state, context, null);
        own.set(Some(transitions.route(ours)));
        result
    }
}
