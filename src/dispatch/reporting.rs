//! What the report is told of an open file.

use super::exclusion;
use super::session::classic::{self, Counted};
use super::session::{Driver, File, Route};
use crate::config::ReportTo;
use crate::error::text;
use crate::model::Element;
use crate::native::netcdf::{Format, VariableInfo};
use crate::note::Note;
use crate::report::{Access, FileReport, OpenFile, VariableReport};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Once a report has been asked for. Python's `enable` alone does not pay for timing each inquiry.
static IS_EVERY_CALL_TIMED: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub fn is_every_call_timed() -> bool {
    IS_EVERY_CALL_TIMED.load(Relaxed)
}

impl File {
    pub fn start_report(&mut self, path: &Path, is_created: bool, to: Option<ReportTo>) {
        IS_EVERY_CALL_TIMED.fetch_or(to.is_some(), Relaxed);
        let (driver, rank) = match (&self.route, &self.driver) {
            (Route::Parallel(parallel), _) => {
                ("parallel".into(), Some(parallel.file.mpi.comm.rank() as i32))
            }
            (Route::Gds(_) | Route::Classic, _) => ("gds".into(), None),
            (_, Driver::Other { name, .. }) => (text(name.as_bytes()), None),
            _ => ("stock".into(), None),
        };
        let path = text(path.as_os_str().as_bytes());
        let access = match (is_created, self.writable) {
            (true, _) => Access::Created,
            (false, true) => Access::Writable,
            (false, false) => Access::ReadOnly,
        };
        let facts = FileReport { path, driver, rank, variables: Vec::new() };
        self.reporting = Some(OpenFile::new(facts, access, to, self.id).into());
    }

    /// It asks libnetcdf for their latest names, so the file must still be open.
    pub fn variables_for_report(&self) -> Vec<VariableReport> {
        self.note_lack_of_compression();
        let of_variable = |(info, tally): Counted| {
            let name = text(&self.stack.netcdf.full_name(&info).unwrap_or_default());
            let mut variable = tally.report();
            variable.name = name;
            variable
        };
        let of_all = || self.counted().into_iter().map(of_variable).collect();
        match self.format {
            _ if self.reporting.is_none() => Vec::new(),
            Format::Classic => exclusion::on_classic(self.ncid, of_all),
            _ => of_all(),
        }
    }

    /// For a file that libnetcdf has closed without a word to us, or is about to leave behind.
    pub fn publish_report(&self) {
        if let Some(reporting) = &self.reporting {
            self.note_lack_of_compression();
            reporting.publish(self.counted().iter().map(|(_, tally)| tally.report()).collect());
        }
    }

    pub fn note_lack_of_compression(&self) {
        if self.reporting.as_ref().is_some_and(|it| it.access == Access::Created) {
            for (info, tally) in self.counted() {
                let why =
                    self.why_uncompressed(&info).filter(|_| tally.report().written.total() > 0);
                why.into_iter().for_each(|why| tally.note(why));
            }
        }
    }

    /// For a variable that `NCGDS_COMPRESS` has left as it is, or would have given a filter.
    fn why_uncompressed(&self, info: &VariableInfo) -> Option<Note> {
        let var = self.vars.get(&(info.ncid, info.varid));
        let is_unfiltered = match (&self.route, var.and_then(|var| var.admission.storage.as_ref()))
        {
            (Route::Gds(_), Some(Ok(variable))) => variable.plan.filters.is_empty(),
            (route, _) => matches!(route, Route::Classic),
        };
        let could_gain = is_unfiltered && self.compression.is_none();
        let why = self.why_uncompressed.clone().or(could_gain.then_some(Note::Uncompressed));
        why.filter(|_| info.rank() > 0 && matches!(info.element, Element::Number(_)))
    }

    fn counted(&self) -> Vec<Counted> {
        let mut counted = match self.format {
            Format::Classic => classic::variables_of(self.stack, self.ncid),
            _ => self.vars.values().map(|var| (var.info.clone(), var.tally.clone())).collect(),
        };
        counted.sort_unstable_by_key(|(info, _)| (info.ncid, info.varid));
        counted
    }

    /// It is reported again only for what it moves from now on, as in a forked child.
    pub fn count_anew(&mut self) {
        if let Some(reporting) = &mut self.reporting {
            *reporting = reporting.anew();
            self.vars.values_mut().for_each(|var| var.tally = var.tally.anew(reporting));
            classic::count_for(self);
        }
    }
}
