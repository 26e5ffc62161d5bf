//! The totals of forked children, for the summary of the process that they came from.
//!
//! A child that leaves through `_exit` or a signal, as those of Python's multiprocessing do, runs
//! no code of ours at its end. So at each close it writes its totals to a slot of shared memory,
//! and takes them back if it does get to print them.

use super::totals::Totals;
use crate::sys::shared_words;
use once_cell::race::OnceBox;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

const SLOTS: usize = 4096;
/// A slot is a length in bytes, and that much JSON. Only the pages of those in use take memory.
const SLOT_WORDS: usize = 256;

static BOARD: OnceBox<Option<Board>> = OnceBox::new();
/// This process's slot, counted from 1.
static OWN: AtomicUsize = AtomicUsize::new(0);

struct Board {
    /// The process that made it, and that reads it.
    reader: u32,
    /// How many slots have been asked for, which may be more than there are.
    taken: &'static AtomicU64,
    slots: &'static [AtomicU64],
}

impl Board {
    fn new() -> Option<Self> {
        let (taken, slots) = shared_words::new(1 + SLOTS * SLOT_WORDS)?.split_first()?;
        Some(Self { reader: std::process::id(), taken, slots })
    }

    fn get() -> Option<&'static Self> {
        BOARD.get()?.as_ref()
    }

    fn own_slot(&self) -> Option<&[AtomicU64]> {
        self.slots.chunks(SLOT_WORDS).nth(OWN.load(Relaxed).checked_sub(1)?)
    }
}

pub fn before_fork() {
    BOARD.get_or_init(|| Box::new(Board::new()));
}

pub fn in_child() {
    OWN.store(0, Relaxed);
}

/// Does nothing but in a forked child.
pub fn leave_for_parent(totals: impl FnOnce() -> Totals) {
    let Some(board) = Board::get().filter(|board| board.reader != std::process::id()) else {
        return;
    };
    if OWN.load(Relaxed) == 0 {
        OWN.store(board.taken.fetch_add(1, Relaxed) as usize + 1, Relaxed);
    }
    let Some([length, words @ ..]) = board.own_slot() else { return };
    let (mut totals, room) = (totals(), size_of_val(words));
    let mut json = serde_json::to_vec(&totals).unwrap_or_default();
    while json.len() > room && totals.remedies.pop().is_some() {
        json = serde_json::to_vec(&totals).unwrap_or_default();
    }
    json.resize(json.len().next_multiple_of(8).min(room), b' ');
    length.store(0, Release);
    for (word, bytes) in words.iter().zip(json.as_chunks().0) {
        word.store(u64::from_ne_bytes(*bytes), Relaxed);
    }
    length.store(json.len() as u64, Release);
}

/// For a child that prints its own summary.
pub fn take_back() {
    if let Some([length, ..]) = Board::get().and_then(Board::own_slot) {
        length.store(0, Release);
    }
}

pub struct Children {
    pub count: usize,
    /// How many more found no slot.
    pub left_out: usize,
    pub totals: Totals,
}

/// What this process's children, and theirs, have left.
pub fn collect() -> Option<Children> {
    let board = Board::get().filter(|board| board.reader == std::process::id())?;
    let read = |slot: &[AtomicU64]| {
        let (length, words) = slot.split_first()?;
        let length = length.load(Acquire) as usize;
        let bytes = words.iter().flat_map(|word| word.load(Relaxed).to_ne_bytes());
        serde_json::from_slice::<Totals>(&bytes.take(length).collect::<Vec<_>>()).ok()
    };
    let taken = board.taken.load(Relaxed) as usize;
    let mut all = board.slots.chunks(SLOT_WORDS).take(taken).filter_map(read);
    let first = Children { count: 1, left_out: taken.saturating_sub(SLOTS), totals: all.next()? };
    Some(all.fold(first, |so_far, next| Children {
        count: so_far.count + 1,
        totals: so_far.totals.merged(next),
        ..so_far
    }))
}
