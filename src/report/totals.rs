//! The sums for the whole process: what the summary prints, and the JSON has under `process`.

use super::file::{FileReport, text};
use super::remedies::{self, Remedy};
use super::{clock, identity, meters};
use crate::config::cpus;
use crate::model::Direction;
use crate::note::Note;
use crate::sys::{self, lock, memory, workers};
use serde::{Deserialize, Serialize};
use std::sync::{Mutex, MutexGuard, TryLockError};
use std::time::Duration;

static BOOKS: Mutex<Books> = Mutex::new(Books::EMPTY);

/// What the process remembers of the files that it has reported.
pub struct Books {
    files: u64,
    accelerated_files: u64,
    written_bytes: u64,
    read_bytes: u64,
    accelerated_bytes: u64,
    /// Written to new files, where `NCGDS_COMPRESS` would have compressed them.
    uncompressed_bytes: u64,
    remedies: Vec<Remedy>,
    without_remedy: Vec<Remedy>,
    /// The notes that a table has spelled out.
    pub notes_told: Vec<String>,
    pub owes_summary: bool,
}

pub fn books() -> MutexGuard<'static, Books> {
    lock(&BOOKS)
}

/// For `exit` and `fork`, which a signal handler may call while its own thread has the books.
pub fn books_unless_stuck() -> Option<MutexGuard<'static, Books>> {
    for _ in 0..100 {
        match BOOKS.try_lock() {
            Ok(books) => return Some(books),
            Err(TryLockError::Poisoned(books)) => return Some(books.into_inner()),
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(1)),
        }
    }
    None
}

impl Books {
    pub const EMPTY: Self = Self {
        files: 0,
        accelerated_files: 0,
        written_bytes: 0,
        read_bytes: 0,
        accelerated_bytes: 0,
        uncompressed_bytes: 0,
        remedies: Vec::new(),
        without_remedy: Vec::new(),
        notes_told: Vec::new(),
        owes_summary: false,
    };

    pub fn add(&mut self, file: &FileReport) {
        self.files += u64::from(!file.is_sequel);
        self.accelerated_files += u64::from(!file.is_sequel && !file.is_forwarded);
        self.accelerated_bytes += file.accelerated_bytes();
        for variable in &file.variables {
            self.written_bytes += variable.written.total();
            self.read_bytes += variable.read.total();
            self.uncompressed_bytes += variable.uncompressed_bytes();
            for (note, bytes) in variable.remedies() {
                Remedy::new(note, bytes).add_to(&mut self.remedies);
            }
            if let Some((cause, bytes)) = variable.without_remedy() {
                Remedy::new(cause, bytes).add_to(&mut self.without_remedy);
            }
        }
    }

    /// As they stand now.
    pub fn totals(&self) -> Totals {
        let mut remedies = self.remedies.clone();
        let of_memory = meters::thrashing().into_iter().chain(meters::oversized_frames());
        remedies.extend(of_memory.map(|(note, bytes)| Remedy::new(note, bytes)));
        if meters::has_background_only_missed() {
            let note =
                "NCGDS_BACKGROUND names no accelerated file that was written; check its patterns";
            remedies.push(Remedy::new(note, self.written_bytes));
        }
        if meters::has_compress_only_missed() {
            let note =
                "NCGDS_COMPRESS names no accelerated file that was created; check its patterns";
            remedies.push(Remedy::for_space(note, self.written_bytes));
        } else if self.uncompressed_bytes > 0 {
            remedies.push(Remedy::for_uncompressed(self.uncompressed_bytes));
        }
        if let Some(remedy) = more_cpus() {
            remedies.retain(|other| other.note != Note::WorkersShareCore.text(true));
            remedies.push(remedy);
        }
        remedies::rank(&mut remedies);
        let compression = |direction| {
            let [plain_bytes, stored_bytes] = meters::compressed(direction);
            Compression::new(plain_bytes, stored_bytes)
        };
        let (netcdf_seconds, elapsed_seconds) = clock::seconds();
        Totals {
            pid: std::process::id(),
            hostname: text(&sys::process::hostname()),
            world_rank: identity::rank(),
            files: self.files,
            accelerated_files: self.accelerated_files,
            reused_opens: meters::reused_opens(),
            written_bytes: self.written_bytes,
            read_bytes: self.read_bytes,
            accelerated_bytes: self.accelerated_bytes,
            accelerated_share: ratio(self.accelerated_bytes, self.written_bytes + self.read_bytes),
            netcdf_seconds,
            elapsed_seconds,
            compressed: compression(Direction::Put),
            decompressed: compression(Direction::Get),
            threads: workers::threads(),
            peak_workers: workers::peak(),
            peak_memory: memory::peak(),
            memory_budget: memory::budget(),
            evictions: meters::evictions(),
            remedies,
            no_remedy: self.without_remedy.iter().max_by_key(|it| it.bytes).cloned(),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Totals {
    pub pid: u32,
    pub hostname: String,
    pub world_rank: Option<u32>,
    pub files: u64,
    pub accelerated_files: u64,
    /// A report of an earlier release has none.
    #[serde(default)]
    pub reused_opens: u64,
    pub written_bytes: u64,
    pub read_bytes: u64,
    pub accelerated_bytes: u64,
    pub accelerated_share: Option<f64>,
    pub netcdf_seconds: f64,
    pub elapsed_seconds: f64,
    pub compressed: Compression,
    pub decompressed: Compression,
    pub threads: usize,
    pub peak_workers: usize,
    pub peak_memory: usize,
    pub memory_budget: usize,
    pub evictions: u64,
    /// All of them, until [`Totals::for_showing`].
    pub remedies: Vec<Remedy>,
    pub no_remedy: Option<Remedy>,
}

impl Totals {
    /// Of two processes together. Threads and memory are those of the one that had more.
    pub fn merged(mut self, other: Self) -> Self {
        self.files += other.files;
        self.accelerated_files += other.accelerated_files;
        self.reused_opens += other.reused_opens;
        self.written_bytes += other.written_bytes;
        self.read_bytes += other.read_bytes;
        self.accelerated_bytes += other.accelerated_bytes;
        self.accelerated_share =
            ratio(self.accelerated_bytes, self.written_bytes + self.read_bytes);
        self.netcdf_seconds += other.netcdf_seconds;
        self.elapsed_seconds += other.elapsed_seconds;
        self.compressed = self.compressed.merged(&other.compressed);
        self.decompressed = self.decompressed.merged(&other.decompressed);
        self.threads = self.threads.max(other.threads);
        self.peak_workers = self.peak_workers.max(other.peak_workers);
        self.peak_memory = self.peak_memory.max(other.peak_memory);
        self.memory_budget = self.memory_budget.max(other.memory_budget);
        self.evictions += other.evictions;
        other.remedies.into_iter().for_each(|remedy| remedy.add_to(&mut self.remedies));
        let mut causes: Vec<_> = self.no_remedy.take().into_iter().collect();
        other.no_remedy.into_iter().for_each(|cause| cause.add_to(&mut causes));
        self.no_remedy = causes.into_iter().max_by_key(|it| it.bytes);
        self
    }

    /// With only the remedies that the summary prints.
    pub fn for_showing(self) -> Self {
        Self { remedies: remedies::worth_showing(&self.remedies), ..self }
    }
}

/// The chunks that went through a compressor of ours in one direction.
#[derive(Serialize, Deserialize)]
pub struct Compression {
    pub plain_bytes: u64,
    pub stored_bytes: u64,
    pub ratio: Option<f64>,
}

impl Compression {
    fn new(plain_bytes: u64, stored_bytes: u64) -> Self {
        Self { plain_bytes, stored_bytes, ratio: ratio(plain_bytes, stored_bytes) }
    }

    fn merged(&self, other: &Self) -> Self {
        Self::new(self.plain_bytes + other.plain_bytes, self.stored_bytes + other.stored_bytes)
    }
}

/// If compression has held the program up, and the job has CPUs that our threads do not use.
fn more_cpus() -> Option<Remedy> {
    const LEAST_SECONDS: f64 = 0.02;
    let waited = meters::encoder_wait_seconds();
    let [bytes, _] = meters::compressed(Direction::Put);
    let matters = bytes > 0 && waited > LEAST_SECONDS.max(clock::seconds().0 / 5.0);
    let cpus = matters.then(cpus::of_job_if_more)??;
    let note = format!(
        "calls waited for compression, and the job has {cpus} CPUs on this node; \
         if the others are idle meanwhile, set NCGDS_CPUS=job"
    );
    Some(Remedy::new(note, bytes))
}

fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}
