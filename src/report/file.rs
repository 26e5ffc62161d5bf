//! What one file has moved.

use super::tally::{Counts, Tally};
use crate::model::Direction;
use crate::note::{Helps, Note};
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
    /// The text of each of the `typed_notes`.
    pub(super) notes: Vec<String>,
    #[serde(skip)]
    typed_notes: Vec<Note>,
    /// That has a remedy, but is no note: it says nothing about the path that the values took.
    #[serde(skip)]
    is_uncompressed: bool,
    #[serde(skip)]
    is_for_writer: bool,
    #[serde(skip)]
    stages_for_libnetcdf: bool,
    #[serde(skip)]
    is_beyond_help: bool,
}

impl VariableReport {
    /// A variable `is_beyond_help` if it would be left to libnetcdf in any file.
    pub fn new(name: &[u8], tally: &Tally, is_beyond_help: bool, is_for_writer: bool) -> Self {
        let mut typed_notes = tally.notes();
        let is_uncompressed =
            typed_notes.extract_if(.., |it| *it == Note::Uncompressed).count() > 0;
        Self {
            name: text(name),
            written: tally.counts(Direction::Put),
            read: tally.counts(Direction::Get),
            notes: typed_notes.iter().map(|note| note.text(is_for_writer)).collect(),
            typed_notes,
            is_uncompressed,
            is_for_writer,
            stages_for_libnetcdf: tally.stages_for_libnetcdf(),
            is_beyond_help,
        }
    }

    pub(super) fn moved(&self) -> Counts {
        self.written + self.read
    }

    /// What was written, if `NCGDS_COMPRESS` would have compressed it.
    pub(super) fn uncompressed_bytes(&self) -> u64 {
        if self.is_uncompressed { self.written.total() } else { 0 }
    }

    /// Each note whose remedy can save time, with the bytes that it would speed up.
    pub(super) fn remedies(&self) -> impl Iterator<Item = (&str, u64)> {
        let Counts { cufile, staged, host, stock } = self.moved();
        let bytes_helped = move |note: &Note| match note.helps(self.is_for_writer) {
            None => 0,
            Some(Helps::SlowerPaths) => staged + stock,
            Some(Helps::Staged) => staged,
            Some(Helps::Cufile) => cufile,
            Some(Helps::Pipeline) => host + staged,
        };
        let notes =
            self.notes.iter().map(String::as_str).zip(self.typed_notes.iter().map(bytes_helped));
        notes.filter(|&(_, bytes)| bytes > 0 && !self.is_beyond_help)
    }

    /// Why bytes were left to libnetcdf, and how many, if nothing can be done about that.
    pub(super) fn without_remedy(&self) -> Option<(String, u64)> {
        let bytes = Some(self.moved().stock).filter(|&bytes| bytes > 0)?;
        match self.is_beyond_help {
            true => Some(("strings and vlens are always left to libnetcdf".into(), bytes)),
            false if self.remedies().next().is_some() => None,
            false => Some((self.typed_notes.last()?.cause(), bytes)),
        }
    }
}

impl FileReport {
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
