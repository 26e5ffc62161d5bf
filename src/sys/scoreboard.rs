//! Rows of counters, each with a label in JSON, that can be read however the process has ended.
//!
//! They lie in a mapped file, so counting costs no system call, and the process need not run any code
//! at its end. A row is its capacity in words, its id (0 while it is not in use), the number of its
//! counters, the length of its label, the counters, and the label. Words between rows are 0.

use super::signals::Section;
use super::{lock, shared_words, spool};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};

const HEADER: usize = 4;
/// The file grows by a multiple of this many words, which is a multiple of every page size.
const SEGMENT: usize = 8 << 10;

type Words = &'static [AtomicU64];

pub struct Scoreboard {
    /// Without one, or where it cannot grow, only this process sees the rows.
    pub path: Option<PathBuf>,
    pub pid: u32,
    space: Mutex<Space>,
}

#[derive(Default)]
struct Space {
    segments: Vec<Words>,
    never_used: Words,
    /// By capacity.
    free: BTreeMap<usize, Vec<Words>>,
    last_id: u64,
}

/// It is on the scoreboard until it is dropped.
pub struct Row {
    pub id: u64,
    pub counters: Words,
    words: Words,
    pub board: &'static Scoreboard,
}

impl Scoreboard {
    pub fn new(path: Option<PathBuf>) -> &'static Self {
        Box::leak(Box::new(Self { path, pid: std::process::id(), space: Mutex::default() }))
    }

    pub fn add(&'static self, label: &impl Serialize, counters: usize) -> Row {
        let _section = Section::enter();
        let label = serde_json::to_vec(label).unwrap_or_default();
        let capacity = (HEADER + counters + label.len().div_ceil(8)).next_power_of_two();
        let (words, id) = self.allocate(capacity);
        let mut contents = vec![capacity as u64, 0, counters as u64, label.len() as u64];
        contents.resize(capacity, 0);
        bytemuck::cast_slice_mut(&mut contents[HEADER + counters..])[..label.len()]
            .copy_from_slice(&label);
        words.iter().zip(contents).for_each(|(word, value)| word.store(value, Relaxed));
        words[1].store(id, Release);
        Row { id, counters: &words[HEADER..][..counters], words, board: self }
    }

    fn allocate(&self, capacity: usize) -> (Words, u64) {
        let space = &mut *lock(&self.space);
        space.last_id += 1;
        if let Some(words) = space.free.get_mut(&capacity).and_then(Vec::pop) {
            return (words, space.last_id);
        }
        if space.never_used.len() < capacity {
            // Doubling keeps the mappings few.
            let count = capacity.max(SEGMENT << (space.segments.len() / 4).min(8));
            let file = self.path.as_ref().and_then(|path| spool::open(path).ok());
            let mapped = file.and_then(|file| shared_words::append(file, count).ok());
            let private = || &*Vec::from_iter((0..count).map(|_| AtomicU64::new(0))).leak();
            space.never_used = mapped.unwrap_or_else(private);
            space.segments.push(space.never_used);
        }
        let words;
        (words, space.never_used) = space.never_used.split_at(capacity);
        (words, space.last_id)
    }

    pub fn words(&self) -> Vec<u64> {
        lock(&self.space).segments.iter().flat_map(|segment| values_of(segment)).collect()
    }
}

impl Row {
    /// Readers no longer see it.
    pub fn withdraw(&self) {
        self.words[1].store(0, Release);
    }
}

impl Drop for Row {
    fn drop(&mut self) {
        // A forked child has the rows of its parent, which are still in use there.
        if self.board.pid == std::process::id() {
            let _section = Section::enter();
            self.withdraw();
            lock(&self.board.space).free.entry(self.words.len()).or_default().push(self.words);
        }
    }
}

pub fn values_of(words: &[AtomicU64]) -> Vec<u64> {
    words.iter().map(|word| word.load(Relaxed)).collect()
}

/// The label and the counters of each row in use, by id, and so oldest first.
pub fn rows<Label: DeserializeOwned>(mut words: &[u64]) -> BTreeMap<u64, (Label, &[u64])> {
    fn parse<Label: DeserializeOwned>(row: &[u64]) -> Option<(u64, (Label, &[u64]))> {
        let &[_, id @ (1..), counters, length, ref rest @ ..] = row else { return None };
        let (counters, label) = rest.split_at_checked(counters as usize)?;
        let label = bytemuck::cast_slice(label).get(..length as usize)?;
        Some((id, (serde_json::from_slice(label).ok()?, counters)))
    }
    let next = || words.split_off(..(*words.first()? as usize).max(1));
    std::iter::from_fn(next).filter_map(parse).collect()
}
