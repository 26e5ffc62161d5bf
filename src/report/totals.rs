//! The sums for a process or a job: what the summary prints, and the JSON has under `process`.

use serde::{Deserialize, Serialize};
use std::ops::Add;

/// A note can quote an error, so there is no end to how many may differ.
const REMEDIES_KEPT: usize = 64;

/// A report of an earlier release lacks some of the keys.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    #[serde(flatten)]
    pub identity: Identity,
    pub files: u64,
    pub accelerated_files: u64,
    pub reused_opens: u64,
    pub written_bytes: u64,
    pub read_bytes: u64,
    pub accelerated_bytes: u64,
    pub accelerated_share: Option<f64>,
    pub netcdf_seconds: f64,
    pub open_close_seconds: f64,
    pub definition_seconds: f64,
    pub value_seconds: f64,
    pub compression_wait_seconds: f64,
    pub disk_wait_seconds: f64,
    pub elapsed_seconds: f64,
    pub compressed: Compression,
    pub decompressed: Compression,
    pub threads: u64,
    pub peak_workers: u64,
    pub peak_memory: u64,
    pub memory_budget: u64,
    pub evictions: u64,
    pub remedies: Vec<Remedy>,
    pub no_remedy: Option<Remedy>,
    /// Those that are not among the best. What is a trifle for one process may not be for its job.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_remedies: Vec<Remedy>,
    /// All the candidates for `no_remedy`, until the best remedies are chosen.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<Remedy>,
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Identity {
    pub pid: u32,
    pub hostname: String,
    pub world_rank: Option<u32>,
    /// Since 1970. It tells apart the programs that have had the same pid.
    #[serde(default)]
    pub start_microseconds: u64,
}

/// The chunks that went through a compressor of ours in one direction.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Compression {
    pub plain_bytes: u64,
    pub stored_bytes: u64,
    pub ratio: Option<f64>,
}

/// A note, and the bytes that it is about.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Remedy {
    pub note: String,
    pub bytes: u64,
    /// An estimate of what it could save.
    pub seconds: f64,
    /// It is for the size of the files, and may save no time.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub saves_space: bool,
}

impl Remedy {
    pub fn new(note: &str, bytes: u64, seconds: f64) -> Self {
        Self { note: note.into(), bytes, seconds, saves_space: false }
    }

    /// Adds it to the one with the same note in `remedies`.
    pub fn add_to(self, remedies: &mut Vec<Self>) {
        if let Some(known) = remedies.iter_mut().find(|known| known.note == self.note) {
            known.bytes = known.bytes.saturating_add(self.bytes);
            known.seconds += self.seconds;
        } else if remedies.len() < REMEDIES_KEPT {
            remedies.push(self);
        }
    }
}

impl Totals {
    /// Adds those of another process. Threads and memory are those of the one that had more.
    pub fn add(&mut self, other: &Self) {
        macro_rules! combine {
            ($how:expr; $($($field:ident).+),*) => {$(
                self.$($field).+ = $how(self.$($field).+, other.$($field).+);
            )*};
        }
        combine!(u64::saturating_add; files, accelerated_files, reused_opens, evictions);
        combine!(u64::saturating_add; written_bytes, read_bytes, accelerated_bytes);
        combine!(u64::saturating_add; compressed.plain_bytes, compressed.stored_bytes);
        combine!(u64::saturating_add; decompressed.plain_bytes, decompressed.stored_bytes);
        combine!(f64::add; netcdf_seconds, open_close_seconds, definition_seconds, value_seconds);
        combine!(f64::add; compression_wait_seconds, disk_wait_seconds, elapsed_seconds);
        combine!(u64::max; threads, peak_workers, peak_memory, memory_budget);
        let remedies = other.remedies.iter().chain(&other.other_remedies);
        remedies.for_each(|it| it.clone().add_to(&mut self.remedies));
        other.no_remedy.iter().for_each(|it| it.clone().add_to(&mut self.causes));
        self.work_out_ratios();
    }

    pub fn work_out_ratios(&mut self) {
        self.accelerated_share = ratio(self.accelerated_bytes, self.moved_bytes());
        for it in [&mut self.compressed, &mut self.decompressed] {
            it.ratio = ratio(it.plain_bytes, it.stored_bytes);
        }
    }

    pub fn moved_bytes(&self) -> u64 {
        self.written_bytes.saturating_add(self.read_bytes)
    }
}

pub fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}
