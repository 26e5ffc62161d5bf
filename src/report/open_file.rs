//! A file that is to be reported, from its open to its close.

use super::file::{FileReport, VariableReport};
use super::lines::Line;
use super::live::{Live, State};
use super::readings::Meter;
use super::snapshot::Label;
use super::table::table;
use super::{clock, meters};
use crate::config::ReportTo;
use crate::error::warn;
use crate::stderr;
use crate::sys::float_env::FloatEnv;
use crate::sys::json_lines;
use crate::sys::scoreboard::Row;
use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, OnceLock};

/// A file that is written, checked and read is opened this often, and could hardly be less.
const USUAL_OPENS: u8 = 2;
const MOST_FILES_REMEMBERED: usize = 1 << 17;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    ReadOnly,
    Writable,
    Created,
}

pub struct OpenFile {
    /// With no variables.
    facts: FileReport,
    pub access: Access,
    to: Option<ReportTo>,
    /// One from [`Self::anew`] gets it when it is first used.
    row: OnceLock<Row>,
}

impl OpenFile {
    /// Call at the end of the open. Opens of the same file have the same `id`.
    pub fn new(facts: FileReport, access: Access, to: Option<ReportTo>, id: impl Hash) -> Self {
        let hash = rustc_hash::FxBuildHasher.hash_one((&facts.path, id));
        let count_open = |State { opens, .. }: &mut State| {
            if opens.len() == MOST_FILES_REMEMBERED {
                opens.clear();
            }
            let count = opens.entry(hash).or_default();
            *count = if access == Access::Created { 0 } else { count.saturating_add(1) };
            *count > USUAL_OPENS
        };
        if Live::get().is_some_and(|live| live.with_state(count_open)) {
            meters::add(Meter::RepeatedOpens, 1);
            meters::add(Meter::RepeatedOpening, clock::lap() as usize);
        }
        // The other ranks work on a shared file too, so their CPUs are not idle.
        meters::raise(Meter::JobCpus, facts.rank.is_some().into());
        let file = Self { facts, access, to, row: OnceLock::new() };
        file.id();
        file
    }

    /// The same file, to be reported only if it is used again.
    pub fn anew(&self) -> Arc<Self> {
        let (facts, to) = (self.facts.clone(), self.to.clone());
        Arc::new(Self { facts, to, row: OnceLock::new(), ..*self })
    }

    /// That of its row.
    pub(super) fn id(&self) -> Option<u64> {
        let live = Live::get()?;
        Some(self.row.get_or_init(|| live.board.add(&Label::File(self.facts.clone()), 0)).id)
    }

    /// Call once it is closed. Until it has been written, the scoreboard has it as open.
    pub fn publish(&self, variables: Vec<VariableReport>) {
        let Some((row, live)) = self.row.get().and_then(|row| Some((row, Live::get()?))) else {
            return;
        };
        let _traps = FloatEnv::mask_traps();
        clock::lap();
        let file = FileReport { variables, ..self.facts.clone() };
        if let Some(ReportTo::File(path)) = &self.to {
            let mut books = live.with_state(|state| state.books.clone());
            books.add(&file);
            let line = Line { file: Some(file.clone()), process: books.totals(&live.readings()) };
            json_lines::append(path, true, &[line]).unwrap_or_else(|error| warn_of(path, &error));
        } else if self.to == Some(ReportTo::Stderr) {
            stderr::write(&live.with_state(|state| table(&file, &mut state.notes_told)));
        }
        live.with_state(|state| state.books.add(&file));
        live.board.path.is_some().then(|| live.show_books());
        row.withdraw();
    }
}

pub fn warn_of(report: &std::path::Path, error: &std::io::Error) {
    warn(format!("cannot write the report to {}: {error}; change NCGDS_REPORT", report.display()));
}
