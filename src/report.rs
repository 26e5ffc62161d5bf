//! Which path each variable's bytes took, and why. `docs/report.md` is the user's view.

use crate::config::ReportTo;
use crate::error::{printable, warn};
use crate::model::Direction;
use crate::sys::lock;
use serde::Serialize;
use std::fmt::Write as _;
use std::io::Write as _;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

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

/// The running counts of one variable, in bytes of the caller's buffers.
#[derive(Default)]
pub struct Tally {
    bytes: [[AtomicU64; 4]; 2],
    /// Counted as `Cufile`, but staged after all.
    demoted: [AtomicU64; 2],
    notes: Mutex<Vec<String>>,
}

impl Tally {
    #[inline]
    pub fn add(&self, direction: Direction, path: Path, bytes: usize) {
        self.bytes[direction as usize][path as usize].fetch_add(bytes as u64, Relaxed);
    }

    /// Moves bytes from `Cufile` to `Staged`, before or after they are added.
    pub fn demote(&self, direction: Direction, bytes: usize, why: &str) {
        self.demoted[direction as usize].fetch_add(bytes as u64, Relaxed);
        self.note(why);
    }

    pub fn note(&self, note: &str) {
        const MOST: usize = 16;
        let mut notes = lock(&self.notes);
        if notes.len() < MOST && !notes.iter().any(|known| known == note) {
            notes.push(note.into());
        }
    }

    pub fn is_zero(&self) -> bool {
        self.bytes.as_flattened().iter().all(|bytes| bytes.load(Relaxed) == 0)
    }

    fn counts(&self, direction: Direction) -> Counts {
        let [cufile, staged, host, stock] =
            self.bytes[direction as usize].each_ref().map(|n| n.load(Relaxed));
        let demoted = self.demoted[direction as usize].load(Relaxed).min(cufile);
        Counts { cufile: cufile - demoted, staged: staged + demoted, host, stock }
    }
}

#[derive(Serialize)]
struct Counts {
    cufile: u64,
    staged: u64,
    host: u64,
    stock: u64,
}

#[derive(Serialize)]
pub struct VariableReport {
    name: String,
    written: Counts,
    read: Counts,
    notes: Vec<String>,
}

impl VariableReport {
    pub fn new(name: &[u8], tally: &Tally) -> Self {
        let (written, read) = (tally.counts(Direction::Put), tally.counts(Direction::Get));
        Self { name: text(name), written, read, notes: lock(&tally.notes).clone() }
    }
}

#[derive(Serialize)]
pub struct Report {
    pub path: String,
    pub driver: String,
    /// Of a parallel file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<i32>,
    pub variables: Vec<VariableReport>,
}

/// A name for the report: itself if it is UTF-8, and else with the stray bytes as `\xNN`.
pub fn text(name: &[u8]) -> String {
    name.utf8_chunks().fold(String::new(), |text, piece| {
        format!("{text}{}{}", piece.valid(), piece.invalid().escape_ascii())
    })
}

impl Report {
    /// Writes the report in one piece, so that those of several processes do not mix.
    pub fn publish(&self, to: &ReportTo) {
        match to {
            ReportTo::Stderr => drop(std::io::stderr().write_all(self.table().as_bytes())),
            ReportTo::File(path) => {
                let append = || {
                    let line = serde_json::to_string(self)? + "\n";
                    std::fs::File::options()
                        .append(true)
                        .create(true)
                        .open(path)?
                        .write_all(line.as_bytes())
                };
                if let Err(error) = append() {
                    warn(format!(
                        "cannot write the report to {}: {error}; change NCGDS_REPORT",
                        path.display()
                    ));
                }
            }
        }
    }

    fn table(&self) -> String {
        let shown = |text: &String| printable(text.as_bytes());
        let rank = self.rank.map(|rank| format!(", rank {rank}")).unwrap_or_default();
        let mut table =
            format!("ncgds: {} (driver {}{rank})\n", shown(&self.path), shown(&self.driver));
        let width =
            self.variables.iter().map(|v| shown(&v.name).chars().count()).fold(8, usize::max);
        if !self.variables.is_empty() {
            let heads =
                ["cufile", "staged", "host", "stock"].map(|head| format!("{head:>14}")).concat();
            let _ = writeln!(table, "  {:width$} {:>7}{heads}", "variable", "bytes");
        }
        for variable in &self.variables {
            for (label, counts) in [("written", &variable.written), ("read", &variable.read)] {
                let counts = [counts.cufile, counts.staged, counts.host, counts.stock];
                if counts != [0; 4] {
                    let counts = counts.map(|count| format!("{count:>14}")).concat();
                    let _ =
                        writeln!(table, "  {:width$} {label:>7}{counts}", shown(&variable.name));
                }
            }
            for note in &variable.notes {
                let _ = writeln!(table, "  {:width$} note: {}", shown(&variable.name), shown(note));
            }
        }
        table
    }
}
