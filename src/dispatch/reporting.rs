//! When an open file is reported, and with what.

use super::session::{Driver, File, Reported, Reporting, Route, Var};
use crate::config::ReportTo;
use crate::report::{self, FileReport, VariableReport};
use std::sync::Arc;

impl File {
    /// The report, if one is wanted. It asks libnetcdf for names, so the file must still be open.
    pub fn report(&self) -> Option<(FileReport, ReportTo)> {
        let Reporting { to, state, is_created } = self.reporting.as_ref()?;
        let wants_all = *state == Reported::Never;
        let mut vars: Vec<_> =
            self.vars.iter().filter(|(_, var)| wants_all || !var.tally.is_zero()).collect();
        if !wants_all && vars.is_empty() {
            return None;
        }
        vars.sort_unstable_by_key(|(ids, _)| **ids);
        let of_variable = |var: &Var| {
            let name = self.stack.netcdf.full_name(&var.info).unwrap_or_default();
            VariableReport::new(&name, &var.tally, var.info.indirect)
        };
        let (driver, rank) = match (&self.route, &self.driver) {
            (Route::Parallel(parallel), _) => {
                ("parallel".into(), Some(parallel.file.mpi.comm.rank() as i32))
            }
            (Route::Gds(_), _) => ("gds".into(), None),
            (_, Driver::Other { name, .. }) => (report::text(name.as_bytes()), None),
            _ => ("stock".into(), None),
        };
        let mut report = FileReport {
            path: self.path.clone(),
            driver,
            rank,
            variables: vars.iter().map(|(_, var)| of_variable(var)).collect(),
            is_forwarded: matches!(self.route, Route::Forward { .. }),
            is_sequel: *state == Reported::Early,
        };
        if !is_created && vars.iter().all(|(_, var)| !var.tally.has_written()) {
            report.drop_advice_on_creating();
        }
        Some((report, to.clone()))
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
        }
    }
}
