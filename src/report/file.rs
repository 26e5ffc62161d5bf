//! What one file has moved.

use crate::note::{Helps, Wording};
use serde::{Deserialize, Serialize};

// A variable's counters start with the bytes that it has written, and read, by each of the four paths.
/// The bytes written, and read, that were counted as `cufile` but were staged after all.
pub const DEMOTED: usize = 8;
/// Not 0 if the staged bytes go on to libnetcdf, and so are not accelerated.
pub const STAGES_FOR_LIBNETCDF: usize = 10;
/// The time of the calls that took any other path than `host`.
pub const MICROS: usize = 11;
pub const COUNTERS: usize = 12;

/// Bytes of the caller's buffers, by their path.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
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

#[derive(Clone, Serialize, Deserialize)]
pub struct FileReport {
    pub path: String,
    pub driver: String,
    /// Of a parallel file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<i32>,
    pub variables: Vec<VariableReport>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct VariableReport {
    pub name: String,
    pub written: Counts,
    pub read: Counts,
    /// Why it took a slower path than it could have.
    pub notes: Vec<String>,
    /// The notes, and any advice on its size.
    #[serde(skip)]
    pub(super) wordings: Vec<Wording>,
    #[serde(skip)]
    pub(super) counters: [u64; COUNTERS],
    /// It would be left to libnetcdf in any file.
    #[serde(skip)]
    pub(super) is_beyond_help: bool,
}

/// Its name, and whether it is beyond help.
pub type VariableLabel = (String, bool);

impl VariableReport {
    pub(super) fn new((name, is_beyond_help): VariableLabel, counters: &[u64]) -> Self {
        let counters: [u64; COUNTERS] = counters.try_into().unwrap_or_default();
        let [written, read] = [0, 1].map(|direction| {
            let [cufile, staged, host, stock] = counters.as_chunks().0[direction];
            let demoted = counters[DEMOTED + direction].min(cufile);
            Counts { cufile: cufile - demoted, staged: staged + demoted, host, stock }
        });
        let (notes, wordings) = Default::default();
        Self { name, written, read, notes, wordings, counters, is_beyond_help }
    }

    pub(super) fn add_note(&mut self, note: Wording) {
        self.notes.extend((note.helps != Some(Helps::Size)).then(|| note.text.clone()));
        self.wordings.push(note);
    }

    pub(super) fn moved(&self) -> Counts {
        self.written + self.read
    }
}
