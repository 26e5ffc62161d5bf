//! What the pipeline counts for the whole process, a chunk at a time.

use crate::model::{Direction, Plan};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// By direction: the bytes of the chunks that went through a compressor, plain and as stored.
static COMPRESSED: [[AtomicU64; 2]; 2] = [const { [const { AtomicU64::new(0) }; 2] }; 2];
static EVICTIONS: AtomicU64 = AtomicU64::new(0);
static RELOADED_BYTES: AtomicU64 = AtomicU64::new(0);
/// In MiB, or 0 if no larger budget is known to help.
static BUDGET_NEEDED: AtomicU64 = AtomicU64::new(0);

/// Counts a chunk of `plan` that has been encoded to `stored` bytes, or decoded from them.
pub fn count_chunk(direction: Direction, plan: &Plan, stored: usize) {
    if super::clock::is_running() && plan.filters.iter().any(|filter| filter.compresses()) {
        let [all_plain, all_stored] = &COMPRESSED[direction as usize];
        all_plain.fetch_add(plan.chunk_bytes() as u64, Relaxed);
        all_stored.fetch_add(stored as u64, Relaxed);
    }
}

pub fn count_eviction() {
    EVICTIONS.fetch_add(1, Relaxed);
}

/// Counts chunks that were needed again after an eviction. A budget of `cure` MiB would keep them.
pub fn count_reloads(bytes: usize, cure: Option<usize>) {
    RELOADED_BYTES.fetch_add(bytes as u64, Relaxed);
    BUDGET_NEEDED.fetch_max(cure.unwrap_or(0) as u64, Relaxed);
}

/// The bytes, plain and as stored.
pub(super) fn compressed(direction: Direction) -> [u64; 2] {
    COMPRESSED[direction as usize].each_ref().map(|bytes| bytes.load(Relaxed))
}

pub(super) fn evictions() -> u64 {
    EVICTIONS.load(Relaxed)
}

/// The note on thrashing, if there has been any, and the bytes that were loaded again.
pub(super) fn thrashing() -> Option<(String, u64)> {
    let cure = Some(BUDGET_NEEDED.load(Relaxed)).filter(|&cure| cure > 0)?;
    let note = format!("chunks were evicted and then needed again; set NCGDS_MEMORY={cure}M");
    Some((note, RELOADED_BYTES.load(Relaxed)))
}

pub(super) fn reset() {
    let all = COMPRESSED.as_flattened().iter().chain([&EVICTIONS, &RELOADED_BYTES, &BUDGET_NEEDED]);
    all.for_each(|meter| meter.store(0, Relaxed));
}
