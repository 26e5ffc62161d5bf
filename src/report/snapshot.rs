//! What a scoreboard says at one moment.

use super::file::{Counts, FileReport, STAGES_FOR_LIBNETCDF, VariableLabel, VariableReport};
use super::lines::Line;
use super::readings::{Meter, Readings};
use super::remedies;
use super::totals::{Compression, Totals};
use crate::note::Wording;
use crate::sys::scoreboard;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

/// The label of a row. A variable has the id of its file's row, and a note that of its variable's.
#[derive(Serialize, Deserialize)]
pub enum Label {
    Meters,
    Books(Box<Books>),
    File(FileReport),
    Variable(u64, VariableLabel),
    Note(u64, Wording),
}

/// The file that is to get a process's lines.
#[derive(Clone, Serialize, Deserialize)]
pub struct Destination {
    pub path: OsString,
    /// It is a job's log in the spool, and not the user's.
    pub is_log: bool,
    /// The inode and the birth, by which a later run's report of the same name differs.
    inode: (u64, Option<SystemTime>),
}

impl Destination {
    pub fn new(path: &Path, is_log: bool) -> Option<Self> {
        let metadata = path.metadata().ok()?;
        let inode = (metadata.ino(), metadata.created().ok());
        Some(Self { path: std::path::absolute(path).ok()?.into(), is_log, inode })
    }

    pub fn is_at(&self, path: &Path) -> bool {
        path.is_file() && Self::new(path, false).is_some_and(|it| it.inode == self.inode)
    }
}

/// What a process remembers of the files that it has closed.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Books {
    pub destination: Option<Destination>,
    /// Those of the totals that are sums over files.
    pub sums: Totals,
}

impl Books {
    pub fn add(&mut self, file: &FileReport) {
        let sums = &mut self.sums;
        let is_accelerated = matches!(file.driver.as_str(), "gds" | "parallel");
        sums.files += 1;
        sums.accelerated_files += u64::from(is_accelerated);
        for variable in &file.variables {
            let Counts { cufile, staged, host, .. } = variable.moved();
            let is_staged_for_us = is_accelerated && variable.counters[STAGES_FOR_LIBNETCDF] == 0;
            sums.written_bytes += variable.written.total();
            sums.read_bytes += variable.read.total();
            sums.accelerated_bytes += cufile + host + if is_staged_for_us { staged } else { 0 };
            remedies::of_variable(variable).for_each(|it| it.add_to(&mut sums.remedies));
            remedies::lack_of_remedy(variable)
                .into_iter()
                .for_each(|it| it.add_to(&mut sums.causes));
        }
    }

    pub fn totals(&self, readings: &Readings) -> Totals {
        use Meter::*;
        let get = |meter| readings.get(meter);
        let chunks =
            |plain_bytes, stored_bytes| Compression { plain_bytes, stored_bytes, ratio: None };
        let mut totals = Totals {
            reused_opens: get(ReusedOpens),
            netcdf_seconds: readings.seconds_in_calls(),
            open_close_seconds: readings.seconds(&[Opening, Closing]),
            definition_seconds: readings.seconds(&[Defining]),
            value_seconds: readings.seconds(&[MovingValues]),
            compression_wait_seconds: readings.seconds(&[WaitingForCompression]),
            disk_wait_seconds: readings.seconds(&[WaitingForDisk]),
            elapsed_seconds: readings.seconds(&[Elapsed]),
            compressed: chunks(get(CompressedPlain), get(CompressedStored)),
            decompressed: chunks(get(DecompressedPlain), get(DecompressedStored)),
            threads: get(Threads),
            peak_workers: get(PeakWorkers),
            peak_memory: get(PeakMemory),
            memory_budget: get(MemoryBudget),
            evictions: get(Evictions),
            ..self.sums.clone()
        };
        totals.work_out_ratios();
        totals.remedies = remedies::complete(&totals, readings);
        remedies::keep_best(&mut totals);
        totals
    }
}

pub struct Snapshot {
    pub destination: Option<Destination>,
    pub totals: Totals,
    /// One for each file that is open, as if it were closed now, and one for the process if it has had any.
    pub lines: Vec<Line>,
}

/// None unless the words are those of a scoreboard.
pub fn snapshot(words: &[u64]) -> Option<Snapshot> {
    let (mut books, mut readings) = (None, None);
    let (mut files, mut variables) = (BTreeMap::new(), BTreeMap::new());
    for (id, (label, counters)) in scoreboard::rows(words) {
        match label {
            Label::Meters => readings = Some(Readings(counters.into())),
            Label::Books(newer) => books = Some(*newer),
            Label::File(file) => _ = files.insert(id, file),
            Label::Variable(file, label) => {
                variables.insert(id, (file, VariableReport::new(label, counters)));
            }
            Label::Note(of, note) => _ = variables.entry(of).and_modify(|it| it.1.add_note(note)),
        }
    }
    for (file, variable) in variables.into_values() {
        files.entry(file).and_modify(|it| it.variables.push(variable));
    }
    let (mut books, readings, mut lines) = (books?, readings?, Vec::new());
    for file in files.into_values() {
        books.add(&file);
        lines.push(Line { file: Some(file), process: books.totals(&readings) });
    }
    let totals = books.totals(&readings);
    lines.extend((totals.files > 0).then(|| Line { file: None, process: totals.clone() }));
    Some(Snapshot { destination: books.destination, totals, lines })
}
