//! Sends a file's report where `NCGDS_REPORT` says.

use super::children;
use super::file::FileReport;
use super::table::table;
use super::totals::{self, Totals};
use crate::config::ReportTo;
use crate::error::warn;
use crate::stderr;
use crate::sys::float_env::FloatEnv;
use serde::Serialize;
use std::io::Write as _;
use std::path::Path;

#[derive(Serialize)]
struct Line<'a> {
    #[serde(flatten)]
    file: &'a FileReport,
    process: Totals,
}

/// Writes the report in one piece, so that those of several processes do not mix.
pub fn publish(file: &FileReport, to: &ReportTo) {
    let _traps = FloatEnv::mask_traps();
    let mut books = totals::books();
    books.add(file);
    match to {
        ReportTo::Summary => {
            books.owes_summary = true;
            children::leave_for_parent(|| books.totals());
        }
        ReportTo::Stderr => {
            let table = table(file, &mut books.notes_told);
            drop(books);
            stderr::write(&table);
        }
        ReportTo::File(path) => {
            let line = Line { file, process: books.totals().for_showing() };
            drop(books);
            if let Err(error) = append(&line, path) {
                let path = path.display();
                warn(format!("cannot write the report to {path}: {error}; change NCGDS_REPORT"));
            }
        }
    }
}

fn append(line: &Line, path: &Path) -> std::io::Result<()> {
    let text = serde_json::to_string(line)? + "\n";
    std::fs::File::options().append(true).create(true).open(path)?.write_all(text.as_bytes())
}
