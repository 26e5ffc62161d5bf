//! What one file has moved.

use super::advice;
use super::tally::{Counts, Tally};
use crate::model::Direction;
use serde::Serialize;

#[derive(Serialize)]
pub struct FileReport {
    pub path: String,
    pub driver: String,
    /// Of a parallel file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<i32>,
    pub variables: Vec<VariableReport>,
    /// All its calls were left to libnetcdf.
    #[serde(skip)]
    pub is_forwarded: bool,
    /// This process has reported on the same open before.
    #[serde(skip)]
    pub is_sequel: bool,
}

#[derive(Serialize)]
pub struct VariableReport {
    pub(super) name: String,
    pub(super) written: Counts,
    pub(super) read: Counts,
    pub(super) notes: Vec<String>,
    #[serde(skip)]
    stages_for_libnetcdf: bool,
    #[serde(skip)]
    is_beyond_help: bool,
}

impl VariableReport {
    /// A variable `is_beyond_help` if it would be left to libnetcdf in any file.
    pub fn new(name: &[u8], tally: &Tally, is_beyond_help: bool) -> Self {
        Self {
            name: text(name),
            written: tally.counts(Direction::Put),
            read: tally.counts(Direction::Get),
            notes: tally.notes(),
            stages_for_libnetcdf: tally.stages_for_libnetcdf(),
            is_beyond_help,
        }
    }

    pub(super) fn moved(&self) -> Counts {
        self.written + self.read
    }

    /// Each note whose remedy can help, with the bytes that it would.
    pub(super) fn remedies(&self) -> impl Iterator<Item = (&str, u64)> {
        let notes = self.notes.iter().filter(|_| !self.is_beyond_help);
        notes
            .map(|note| (note.as_str(), advice::bytes_helped(note, self.moved())))
            .filter(|&(_, bytes)| bytes > 0)
    }

    /// Why bytes were left to libnetcdf, and how many, if nothing can be done about that.
    pub(super) fn without_remedy(&self) -> Option<(&str, u64)> {
        let bytes = Some(self.moved().stock).filter(|&bytes| bytes > 0)?;
        match self.is_beyond_help {
            true => Some(("strings and vlens are always left to libnetcdf", bytes)),
            false if self.remedies().next().is_some() => None,
            false => Some((self.notes.last()?.split("; ").next()?, bytes)),
        }
    }
}

impl FileReport {
    /// For a file that the program has only read.
    pub fn drop_advice_on_creating(&mut self) {
        for note in self.variables.iter_mut().flat_map(|variable| &mut variable.notes) {
            note.truncate(advice::for_reader(note).len());
        }
    }

    /// The bytes that our pipeline carried in libnetcdf's place.
    pub(super) fn accelerated_bytes(&self) -> u64 {
        let of_variable = |variable: &VariableReport| {
            let Counts { cufile, staged, host, .. } = variable.moved();
            let is_left = self.is_forwarded || variable.stages_for_libnetcdf;
            cufile + host + if is_left { 0 } else { staged }
        };
        self.variables.iter().map(of_variable).sum()
    }
}

/// A name for the report: itself if it is UTF-8, and else with the stray bytes as `\xNN`.
pub fn text(name: &[u8]) -> String {
    name.utf8_chunks().fold(String::new(), |text, piece| {
        format!("{text}{}{}", piece.valid(), piece.invalid().escape_ascii())
    })
}
