//! Reads the lines that the shim appends to `NCGDS_REPORT`.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::path::Path;

#[derive(Serialize, Deserialize)]
pub struct Variable {
    pub name: String,
    pub written: Routes,
    pub read: Routes,
    pub notes: Vec<String>,
}

/// Bytes by the path that they took.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Routes {
    pub cufile: u64,
    pub staged: u64,
    pub host: u64,
    pub stock: u64,
}

/// The variables of each file that was closed, in order.
pub fn closes(report: &Path) -> Result<Vec<Vec<Variable>>> {
    #[derive(Deserialize)]
    struct Line {
        variables: Vec<Variable>,
    }
    let text = std::fs::read_to_string(report).unwrap_or_default();
    text.lines().map(|line| Ok(serde_json::from_str::<Line>(line)?.variables)).collect()
}

impl Routes {
    /// The sums of what was written to these files, or read from them.
    pub fn sum(closes: &[Vec<Variable>], written: bool) -> Self {
        let mut sum = Self::default();
        for variable in closes.iter().flatten() {
            let routes = if written { variable.written } else { variable.read };
            sum.cufile += routes.cufile;
            sum.staged += routes.staged;
            sum.host += routes.host;
            sum.stock += routes.stock;
        }
        sum
    }
}
