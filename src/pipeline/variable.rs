//! One dataset in the pipeline: its plan, its chunks and its queue, behind a lock of its own.
//!
//! A dataset has one however many times its file is open, so a get through any ncid sees every
//! earlier put.

use super::chunks::Chunks;
use super::encode::{CufileByteCount, Encoded};
use super::layout::Layout;
use super::pattern::Pattern;
use super::policy::Shape;
use crate::driver::DiskFile;
use crate::model::{Direction, Key, Plan, Slab, Window};
use crate::native::StockCache;
use crate::sys::memory::Buffer;
use crate::sys::workers::Task;
use parking_lot::{Condvar, Mutex, MutexGuard};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::sync::Arc;

/// The lock and the signal are `parking_lot`'s, whose table of waiters does not survive a `fork`. A
/// thread only has them while it holds the library lock or has released it, and a fork waits for both.
pub struct Variable {
    pub plan: Arc<Plan>,
    pub file: Arc<DiskFile>,
    sieves: bool,
    state: Mutex<State>,
    given_back: Condvar,
}

/// Chunks that are being encoded, and so have no address yet.
pub(super) struct Encoding {
    /// With the offset in its stored chunk of each that is only a part.
    pub keys: Vec<(Key, Option<usize>)>,
    pub memory: usize,
    pub task: Task<(Vec<Encoded>, CufileByteCount)>,
}

pub(super) struct State {
    pub layout: Layout,
    pub chunks: Chunks,
    pub pattern: Pattern,
    /// Small chunks that are complete, and stay cached until there are enough for a job.
    pub complete: Vec<Key>,
    /// Oldest first, and how many versions of each chunk are in it.
    pub queue: VecDeque<Encoding>,
    pub queued: FxHashMap<Key, usize>,
    /// How many batches have borrowed chunks, and how many of those are writing past all blocks.
    pub borrowers: usize,
    pub wide_writers: usize,
    /// [`super::policy::Policy::thrashing`], as it was last added to the sums.
    pub thrashing: (usize, usize),
}

impl State {
    /// Whether libnetcdf has closed the dataset.
    pub fn is_detached(&self) -> bool {
        self.layout.datasets.is_empty()
    }
}

impl Variable {
    pub(super) fn new(plan: Plan, file: Arc<DiskFile>, stock: StockCache) -> Self {
        let (bytes, plan) = (plan.chunk_bytes(), Arc::new(plan));
        let size =
            plan.limits.iter().try_fold(plan.element.size(), |size, &it| size.checked_mul(it));
        let shape = Shape {
            filtered: !plan.filters.is_empty(),
            contiguous: plan.contiguous,
            is_small: !plan.contiguous && size.is_some_and(|size| size <= stock.bytes),
            has_fill: plan.fill.is_some(),
            chunk_cost: Buffer::cost(bytes),
            // For contiguous storage, HDF5 has one buffer of about a block.
            stock_chunks: if plan.contiguous { 1 } else { (stock.bytes / bytes).min(stock.slots) },
        };
        let state = State {
            layout: Layout::new(plan.clone(), file.clone()),
            chunks: Chunks::new(shape),
            pattern: Pattern::default(),
            complete: Vec::new(),
            queue: VecDeque::new(),
            queued: FxHashMap::default(),
            borrowers: 0,
            wide_writers: 0,
            thrashing: (0, 0),
        };
        let sieves = stock.sieves && !plan.contiguous && shape.stock_chunks == 0;
        Self { plan, file, sieves, state: Mutex::new(state), given_back: Condvar::new() }
    }

    /// If stock would move the gaps of an uncached window too: how many elements at a time.
    pub(super) fn sieve_for(&self, window: &Window) -> Option<usize> {
        const SIEVE_BYTES: usize = 64 << 10;
        let (most, values) = (SIEVE_BYTES / self.plan.element.size(), window.values());
        let has_short_runs = || window.pieces(values, 1).take(1).all(|run| run.values() < most / 2);
        (self.sieves && !window.is_solid() && has_short_runs()).then_some(most)
    }

    #[inline]
    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// The state, once other threads have given back enough for `ready` to hold.
    pub(super) fn state_when(&self, ready: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let mut state = self.state();
        self.given_back.wait_while(&mut state, |state| !ready(state));
        state
    }

    pub(super) fn note_given_back(&self) {
        self.given_back.notify_all();
    }

    /// Whether HDF5 already has all of a get, or the last chunk of a put.
    #[inline]
    pub fn covers(&self, direction: Direction, slab: &Slab) -> bool {
        let state = self.state();
        let mut axes = slab.axes.iter().zip(&state.layout.extent).zip(&self.plan.chunk);
        !state.is_detached()
            && axes.all(|((axis, &extent), &chunk)| {
                axis.last() < extent
                    || (direction == Direction::Put && axis.last() < extent.next_multiple_of(chunk))
            })
    }
}
