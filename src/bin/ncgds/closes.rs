//! What the shim has reported of the files of a trial or a benchmark.

use anyhow::Result;
use ncgds::report::{Counts, Line, VariableReport};
use ncgds::sys::json_lines;
use std::path::Path;

/// The variables of each file that was closed, in order.
pub fn closes(report: &Path) -> Result<Vec<Vec<VariableReport>>> {
    let mut closes = Vec::new();
    let text = std::fs::read(report).unwrap_or_default();
    json_lines::read(&text[..], |line: Line| closes.extend(line.file.map(|file| file.variables)))?;
    Ok(closes)
}

/// The sum of what was written to these files, or read from them.
pub fn sum(closes: &[Vec<VariableReport>], is_written: bool) -> Counts {
    let counts = closes.iter().flatten().map(|it| if is_written { it.written } else { it.read });
    counts.fold(Counts::default(), |sum, counts| sum + counts)
}
