//! Takes what processes have left on their scoreboards to the reports that it is meant for.

use super::lines::Line;
use super::snapshot::{Destination, Snapshot, snapshot};
use crate::sys::procfs::ProcessId;
use crate::sys::{json_lines, spool};
use std::io;
use std::path::Path;

/// The start of the kind of a scoreboard in the spool.
pub const SCOREBOARD: &str = "scoreboard";

fn read(scoreboard: &Path) -> Option<Snapshot> {
    snapshot(&bytemuck::pod_collect_to_vec(&std::fs::read(scoreboard).ok()?))
}

/// A job's log is only created by the process that is going to print it.
pub fn deliver(lines: &[Line], to: &Destination) -> io::Result<()> {
    let lines: Vec<_> = lines.iter().filter(|line| to.is_log || line.file.is_some()).collect();
    if lines.is_empty() { Ok(()) } else { json_lines::append(to.path.as_ref(), !to.is_log, &lines) }
}

/// Clears the spool of all that this user's processes have left. Call it without a scoreboard: one that
/// has this process as its owner is from before an `exec`.
pub fn collect_ended() {
    let own = ProcessId::own();
    for (path, owner, kind) in spool::all() {
        let is_scoreboard = kind.starts_with(SCOREBOARD);
        let has_ended = (is_scoreboard && Some(owner) == own) || !owner.may_be_running();
        // Another collector is soon done. Whoever has locked a log is going to print it.
        let patience = if is_scoreboard { 500 } else { 0 };
        let Some(_lock) = has_ended.then(|| spool::lock(&path, patience)).flatten() else {
            continue;
        };
        if is_scoreboard && let Some(Snapshot { destination: Some(to), lines, .. }) = read(&path) {
            to.is_at(to.path.as_ref()).then(|| deliver(&lines, &to));
        }
        let _ = std::fs::remove_file(path);
    }
}

/// What the processes on this node have yet to add to these reports.
pub fn lines_of_running(reports: &[impl AsRef<Path>]) -> impl Iterator<Item = Line> {
    let scoreboards = spool::all().filter(|(.., kind)| kind.starts_with(SCOREBOARD));
    let is_wanted = |to: &Destination| reports.iter().any(|report| to.is_at(report.as_ref()));
    scoreboards
        .filter_map(|(path, ..)| read(&path))
        .filter(move |snapshot| snapshot.destination.as_ref().is_some_and(is_wanted))
        .flat_map(|snapshot| snapshot.lines)
}
