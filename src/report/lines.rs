//! The report as lines of JSON, and the sum of the lines of a job.

use super::file::FileReport;
use super::remedies;
use super::totals::{Identity, Totals};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Serialize, Deserialize)]
pub struct Line {
    /// Only a job's log has lines without one.
    #[serde(flatten)]
    pub file: Option<FileReport>,
    pub process: Totals,
}

/// The latest totals of each process.
#[derive(Default)]
pub struct Job(BTreeMap<Identity, Totals>);

impl Job {
    /// Lines may come in any order, and more than once.
    pub fn add(&mut self, process: Totals) {
        let known = self.0.entry(process.identity.clone()).or_default();
        if (process.files, process.elapsed_seconds) >= (known.files, known.elapsed_seconds) {
            *known = process;
        }
    }

    pub fn processes(&self) -> usize {
        self.0.len()
    }

    pub fn totals(&self) -> Totals {
        let mut totals = Totals::default();
        self.0.values().for_each(|process| totals.add(process));
        remedies::keep_best(&mut totals);
        totals
    }
}
