//! The running counts and the notes of one variable.

use crate::model::Direction;
use crate::note::Note;
use crate::sys::lock;
use crate::sys::signals::Section;
use serde::Serialize;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Path {
    /// Device data that we never copied to host memory.
    Cufile,
    /// Device data that we did.
    Staged,
    /// Host data through our pipeline.
    Host,
    /// Host data left to libnetcdf.
    Stock,
}

/// In bytes of the caller's buffers.
#[derive(Default)]
pub struct Tally {
    bytes: [[AtomicU64; 4]; 2],
    /// Counted as `Cufile`, but staged after all.
    demoted: [AtomicU64; 2],
    stages_for_libnetcdf: AtomicBool,
    notes: Mutex<Vec<Note>>,
}

impl Tally {
    #[inline]
    pub fn add(&self, direction: Direction, path: Path, bytes: usize) {
        self.bytes[direction as usize][path as usize].fetch_add(bytes as u64, Relaxed);
    }

    /// Moves bytes from `Cufile` to `Staged`, before or after they are added.
    pub fn demote(&self, direction: Direction, bytes: usize, why: Note) {
        self.demoted[direction as usize].fetch_add(bytes as u64, Relaxed);
        self.note(why);
    }

    pub fn note(&self, note: Note) {
        const MOST: usize = 16;
        // A handler that closes the file reads them.
        let _section = Section::enter();
        let mut notes = lock(&self.notes);
        if notes.len() < MOST && !notes.contains(&note) {
            notes.push(note);
        }
    }

    /// Says that the `Staged` bytes go on to libnetcdf, and so are not accelerated.
    pub fn stage_for_libnetcdf(&self) {
        self.stages_for_libnetcdf.store(true, Relaxed);
    }

    pub fn is_zero(&self) -> bool {
        self.bytes.as_flattened().iter().all(|bytes| bytes.load(Relaxed) == 0)
    }

    pub fn has_written(&self) -> bool {
        self.counts(Direction::Put).total() > 0
    }

    pub(super) fn stages_for_libnetcdf(&self) -> bool {
        self.stages_for_libnetcdf.load(Relaxed)
    }

    pub(super) fn notes(&self) -> Vec<Note> {
        lock(&self.notes).clone()
    }

    pub(super) fn counts(&self, direction: Direction) -> Counts {
        let [cufile, staged, host, stock] =
            self.bytes[direction as usize].each_ref().map(|n| n.load(Relaxed));
        let demoted = self.demoted[direction as usize].load(Relaxed).min(cufile);
        Counts { cufile: cufile - demoted, staged: staged + demoted, host, stock }
    }
}

/// Bytes by their [`Path`].
#[derive(Clone, Copy, Default, Serialize)]
pub struct Counts {
    pub cufile: u64,
    pub staged: u64,
    pub host: u64,
    pub stock: u64,
}

impl Counts {
    pub fn total(self) -> u64 {
        self.cufile + self.staged + self.host + self.stock
    }
}

impl std::ops::Add for Counts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            cufile: self.cufile + other.cufile,
            staged: self.staged + other.staged,
            host: self.host + other.host,
            stock: self.stock + other.stock,
        }
    }
}
