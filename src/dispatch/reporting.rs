//! When an open file is reported, and with what.

use super::exclusion;
use super::session::classic::{self, Counted};
use super::session::{Driver, File, Reported, Reporting, Route};
use crate::config::ReportTo;
use crate::model::Element;
use crate::native::netcdf::{Format, VariableInfo};
use crate::note::Note;
use crate::report::{self, FileReport, VariableReport};
use std::sync::Arc;

impl File {
    /// The report, if one is wanted. It asks libnetcdf for names, so the file must still be open.
    pub fn report(&self) -> Option<(FileReport, ReportTo)> {
        self.report_with(|info| self.stack.netcdf.full_name(info).unwrap_or_default())
    }

    /// For a file that libnetcdf has closed without a word to us.
    pub fn publish_report_without_names(&self) {
        if let Some((report, to)) = self.report_with(|_| Vec::new()) {
            report::publish(&report, &to);
        }
    }

    fn report_with(
        &self,
        name: impl Fn(&VariableInfo) -> Vec<u8>,
    ) -> Option<(FileReport, ReportTo)> {
        let Reporting { to, state, is_created } = self.reporting.as_ref()?;
        let wants_all = *state == Reported::Never;
        let mut vars = self.counted();
        vars.retain(|(_, tally)| wants_all || !tally.is_zero());
        if !wants_all && vars.is_empty() {
            return None;
        }
        vars.sort_unstable_by_key(|(info, _)| (info.ncid, info.varid));
        let is_for_writer = *is_created || vars.iter().any(|(_, tally)| tally.has_written());
        let of_variable = |(info, tally): &Counted| {
            // The calls on a classic file do not know its route.
            if let (Format::Classic, Route::Forward { why, .. }, false) =
                (self.format, &self.route, tally.is_zero())
            {
                tally.note(why.clone());
            }
            if *is_created && tally.has_written() {
                self.why_uncompressed(info).into_iter().for_each(|why| tally.note(why));
            }
            VariableReport::new(&name(info), tally, info.indirect, is_for_writer)
        };
        let of_all = || vars.iter().map(of_variable).collect();
        let (driver, rank) = match (&self.route, &self.driver) {
            (Route::Parallel(parallel), _) => {
                ("parallel".into(), Some(parallel.file.mpi.comm.rank() as i32))
            }
            (Route::Gds(_) | Route::Classic, _) => ("gds".into(), None),
            (_, Driver::Other { name, .. }) => (report::text(name.as_bytes()), None),
            _ => ("stock".into(), None),
        };
        let report = FileReport {
            path: self.path.clone(),
            driver,
            rank,
            variables: match self.format {
                Format::Classic => exclusion::on_classic(self.ncid, of_all),
                _ => of_all(),
            },
            is_forwarded: matches!(self.route, Route::Forward { .. }),
            is_sequel: *state == Reported::Early,
        };
        Some((report, to.clone()))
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
        match self.format {
            Format::Classic => classic::variables_of(self.stack, self.ncid),
            _ => self.vars.values().map(|var| (var.info.clone(), var.tally.clone())).collect(),
        }
    }

    /// For a file that may never be closed. What it moves from now on goes in another report.
    pub fn publish_report_early(&mut self) {
        if let Some((report, to)) = self.report() {
            report::publish(&report, &to);
            self.count_anew(Reported::Early);
        }
    }

    /// In a forked child, which reports the file only for what it moves itself.
    pub fn leave_report_to_parent(&mut self) {
        self.count_anew(Reported::ByParent);
    }

    fn count_anew(&mut self, state: Reported) {
        if let Some(reporting) = &mut self.reporting {
            reporting.state = state;
            self.vars.values_mut().for_each(|var| var.tally = Arc::default());
            classic::forget(self.stack, self.ncid);
        }
    }
}
