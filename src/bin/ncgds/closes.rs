//! What the shim has reported of the files of a trial or a benchmark.

use anyhow::Result;
use ncgds::report::{Counts, FileReport, VariableReport};
use std::path::Path;

/// The variables of each file that was closed, in order.
pub fn closes(report: &Path) -> Result<Vec<Vec<VariableReport>>> {
    let text = std::fs::read_to_string(report).unwrap_or_default();
    text.lines().map(|line| Ok(serde_json::from_str::<FileReport>(line)?.variables)).collect()
}

/// The sum of what was written to these files, or read from them.
pub fn sum(closes: &[Vec<VariableReport>], is_written: bool) -> Counts {
    let counts = closes.iter().flatten().map(|it| if is_written { it.written } else { it.read });
    counts.fold(Counts::default(), |sum, counts| sum + counts)
}
