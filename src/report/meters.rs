//! Counting for the whole process. Without a report, each of these costs one load.

use super::live::Live;
use super::readings::Meter;
use crate::model::{Direction, Plan};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static ARE_ON: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub fn are_on() -> bool {
    ARE_ON.load(Relaxed)
}

pub(super) fn switch_on() {
    ARE_ON.store(true, Relaxed);
}

#[inline]
pub fn add(meter: Meter, amount: usize) {
    are_on().then(|| Live::get().map(|it| it.meter(meter).fetch_add(amount as u64, Relaxed)));
}

pub fn raise(meter: Meter, least: usize) {
    are_on().then(|| Live::get().map(|it| it.meter(meter).fetch_max(least as u64, Relaxed)));
}

/// Counts a chunk of `plan` that has been encoded to `stored` bytes, or decoded from them.
pub fn count_chunk(direction: Direction, plan: &Plan, stored: usize) {
    let [plain_bytes, stored_bytes] = match direction {
        Direction::Put => [Meter::CompressedPlain, Meter::CompressedStored],
        Direction::Get => [Meter::DecompressedPlain, Meter::DecompressedStored],
    };
    add_if_compressed(plain_bytes, plan, || plan.chunk_bytes());
    add_if_compressed(stored_bytes, plan, || stored);
}

/// Counts `bytes` of a variable only if it is compressed.
#[inline]
pub fn add_if_compressed(meter: Meter, plan: &Plan, bytes: impl FnOnce() -> usize) {
    if are_on() && plan.filters.iter().any(|filter| filter.compresses()) {
        add(meter, bytes());
    }
}
