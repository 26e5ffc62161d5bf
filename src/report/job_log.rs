//! A report for stderr is printed by the command of `ncgds run`, or else by the first process that uses
//! netCDF. That one owns a log in the spool, which gets the lines of all that descend from it.

use super::collect::lines_of_running;
use super::lines::{Job, Line};
use super::summary::summary;
use super::table::table;
use crate::config::{ReportTo, ranks};
use crate::error::printable;
use crate::stderr;
use crate::sys::procfs::ProcessId;
use crate::sys::{json_lines, loader, spool};
use std::path::PathBuf;

fn kind(to: &ReportTo) -> &'static str {
    if *to == ReportTo::Summary { "summary" } else { "tables" }
}

/// That of this process, or of one from which it descends.
pub fn find(to: &ReportTo) -> Option<PathBuf> {
    ProcessId::lineage().find_map(|owner| spool::find(owner, kind(to)))
}

/// Creates one if there is none. This process may also have its own from before an `exec`.
pub fn own(to: &ReportTo) -> Option<PathBuf> {
    stderr::remember();
    find(to).or_else(|| spool::create(kind(to)))?;
    spool::find(ProcessId::own()?, kind(to))
}

/// Prints a process's logs, and removes them if that was possible.
pub fn finish(owner: ProcessId, name: &str) {
    for to in [ReportTo::Stderr, ReportTo::Summary] {
        let Some(log) = spool::find(owner, kind(&to)) else { continue };
        let mut lines: Vec<_> = lines_of_running(&[&log]).collect();
        let read = std::fs::File::open(&log).map(|it| json_lines::read(it, |it| lines.push(it)));
        (read.is_ok() && print(&to, name, lines)).then(|| std::fs::remove_file(&log));
    }
}

pub(super) fn print(to: &ReportTo, name: &str, lines: Vec<Line>) -> bool {
    stderr::write_to_original(&match to {
        _ if lines.is_empty() && ranks::in_whole_job() > Some(0) => return true,
        _ if lines.is_empty() => format!(
            "ncgds: no file went through ncgds in {name}: none was opened through a shared libnetcdf; \
             HDF5, h5py and h5netcdf bypass that, so in xarray use engine=\"netcdf4\"\n"
        ),
        ReportTo::Summary => {
            let mut job = Job::default();
            lines.into_iter().for_each(|line| job.add(line.process));
            let has_h5py = loader::paths().iter().any(|it| it.to_string_lossy().contains("/h5py/"));
            let unseen = "  not counted  any files of h5py or h5netcdf, which bypass ncgds\n";
            summary(name, job.processes(), &job.totals()) + if has_h5py { unseen } else { "" }
        }
        _ => {
            let (files, notes) = (lines.iter().filter_map(|it| it.file.as_ref()), &mut Vec::new());
            files.map(|file| table(file, notes)).collect()
        }
    })
}

/// That of this process, such as "model (pid 4711, rank 3)".
pub fn name(program: &str) -> String {
    let rank = ranks::in_whole_job().map(|rank| format!(", rank {rank}")).unwrap_or_default();
    format!("{} (pid {}{rank})", printable(program.as_bytes()), std::process::id())
}
