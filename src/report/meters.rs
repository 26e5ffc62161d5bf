//! What the pipeline counts for the whole process, a chunk at a time.

use crate::config::name;
use crate::model::{Direction, Plan};
use crate::sys::process::monotonic_micros;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// By direction: the bytes of the chunks that went through a compressor, plain and as stored.
static COMPRESSED: [[AtomicU64; 2]; 2] = [const { [const { AtomicU64::new(0) }; 2] }; 2];
static EVICTIONS: AtomicU64 = AtomicU64::new(0);
/// The opens that a kept file has served.
static REUSED_OPENS: AtomicU64 = AtomicU64::new(0);
static RELOADED_BYTES: AtomicU64 = AtomicU64::new(0);
/// In MiB, or 0 if no larger budget is known to help.
static BUDGET_NEEDED: AtomicU64 = AtomicU64::new(0);

/// By [`Memory`]: the largest frame for which a put has had to wait, and the sum of them all.
static OVERSIZED_FRAMES: [[AtomicU64; 2]; 2] = [const { [const { AtomicU64::new(0) }; 2] }; 2];
/// How long calls have waited for chunks to be encoded, or have encoded them for want of a worker.
static ENCODER_WAIT_MICROS: AtomicU64 = AtomicU64::new(0);

/// How many writable files `NCGDS_BACKGROUND` has missed, and has matched.
static BACKGROUND_FILES: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];
/// How many created files `NCGDS_COMPRESS` has missed, and has matched.
static COMPRESS_FILES: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];

#[derive(Clone, Copy)]
pub enum Memory {
    Host,
    Device,
}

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

pub fn count_reused_open() {
    REUSED_OPENS.fetch_add(1, Relaxed);
}

/// Counts chunks that were needed again after an eviction. A budget of `cure` MiB would keep them.
pub fn count_reloads(bytes: usize, cure: Option<usize>) {
    RELOADED_BYTES.fetch_add(bytes as u64, Relaxed);
    BUDGET_NEEDED.fetch_max(cure.unwrap_or(0) as u64, Relaxed);
}

pub fn count_oversized_frame(memory: Memory, bytes: usize) {
    let [largest, sum] = &OVERSIZED_FRAMES[memory as usize];
    largest.fetch_max(bytes as u64, Relaxed);
    sum.fetch_add(bytes as u64, Relaxed);
}

pub fn count_background_pattern(has_matched: bool) {
    BACKGROUND_FILES[usize::from(has_matched)].fetch_add(1, Relaxed);
}

/// Call for each file that is created while `NCGDS_COMPRESS` is set.
pub fn count_compress_pattern(has_matched: bool) {
    COMPRESS_FILES[usize::from(has_matched)].fetch_add(1, Relaxed);
}

pub(super) fn has_background_only_missed() -> bool {
    has_only_missed(&BACKGROUND_FILES)
}

pub(super) fn has_compress_only_missed() -> bool {
    has_only_missed(&COMPRESS_FILES)
}

fn has_only_missed(files: &[AtomicU64; 2]) -> bool {
    let [missed, matched] = files.each_ref().map(|files| files.load(Relaxed));
    missed > 0 && matched == 0
}

/// Runs `wait`, and counts its time if that is the program's.
pub fn waiting_for_encoder<R>(wait: impl FnOnce() -> R) -> R {
    let start = super::clock::is_in_call().then(monotonic_micros);
    let result = wait();
    start.inspect(|start| _ = ENCODER_WAIT_MICROS.fetch_add(monotonic_micros() - start, Relaxed));
    result
}

pub(super) fn encoder_wait_seconds() -> f64 {
    ENCODER_WAIT_MICROS.load(Relaxed) as f64 / 1e6
}

/// For each memory that was too small for a frame: the note, and the bytes of all such frames.
pub(super) fn oversized_frames() -> impl Iterator<Item = (String, u64)> {
    // The queues have a quarter of the host's budget. On a GPU, a quarter is kept for scratch.
    let budgets = [(Memory::Host, name::MEMORY, 4.0), (Memory::Device, name::DEVICE_MEMORY, 1.5)];
    budgets.into_iter().filter_map(|(memory, setting, times)| {
        let [largest, sum] =
            OVERSIZED_FRAMES[memory as usize].each_ref().map(|it| it.load(Relaxed));
        let cure = ((largest as f64 * times) as u64).next_multiple_of(16 << 20) >> 20;
        let note =
            format!("puts waited because a frame did not fit in memory; set {setting}={cure}M");
        (largest > 0).then_some((note, sum))
    })
}

/// The bytes, plain and as stored.
pub(super) fn compressed(direction: Direction) -> [u64; 2] {
    COMPRESSED[direction as usize].each_ref().map(|bytes| bytes.load(Relaxed))
}

pub(super) fn evictions() -> u64 {
    EVICTIONS.load(Relaxed)
}

pub(super) fn reused_opens() -> u64 {
    REUSED_OPENS.load(Relaxed)
}

/// The note on thrashing, if there has been any, and the bytes that were loaded again.
pub(super) fn thrashing() -> Option<(String, u64)> {
    let cure = Some(BUDGET_NEEDED.load(Relaxed)).filter(|&cure| cure > 0)?;
    let note = format!("chunks were evicted and then needed again; set NCGDS_MEMORY={cure}M");
    Some((note, RELOADED_BYTES.load(Relaxed)))
}

pub(super) fn reset() {
    let pairs = COMPRESSED.as_flattened().iter().chain(OVERSIZED_FRAMES.as_flattened());
    let all = pairs.chain(&BACKGROUND_FILES).chain(&COMPRESS_FILES).chain([
        &EVICTIONS,
        &REUSED_OPENS,
        &RELOADED_BYTES,
        &BUDGET_NEEDED,
        &ENCODER_WAIT_MICROS,
    ]);
    all.for_each(|meter| meter.store(0, Relaxed));
}
