//! Tries one libnetcdf: whether it loads, and whether a file comes back right through ncgds.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ncgds::config::Vfd;
use serde::Serialize;

use super::step::{Kind, Libraries, Step};
use crate::closes::closes;
use ncgds::report::VariableReport;

#[derive(Serialize)]
pub struct RoundTrip {
    pub memory: &'static str,
    pub variables: Vec<VariableReport>,
}

pub fn describe(netcdf: &Path) -> Result<Libraries> {
    let step = Step { kind: Kind::Describe, netcdf: netcdf.into(), file: "-".into() };
    let json = step.spawn(&step.file).map_err(|error| {
        anyhow::anyhow!("cannot use {}: {error:#}; choose another with --netcdf", netcdf.display())
    })?;
    Ok(serde_json::from_slice(&json)?)
}

pub struct Trial<'a> {
    pub netcdf: PathBuf,
    /// The path of its files, but for their endings.
    pub stem: PathBuf,
    pub on_device: bool,
    pub vfd: &'a Vfd,
}

impl Trial<'_> {
    fn report(&self) -> PathBuf {
        self.stem.with_extension("jsonl")
    }

    fn step(&self, kind: Kind, ending: &str) -> Result<Vec<u8>> {
        Step { kind, netcdf: self.netcdf.clone(), file: self.stem.with_extension(ending) }
            .spawn(&self.report())
    }

    /// If the settings name another HDF5 driver, it must be able to create a file.
    pub fn other_driver(&self) -> Result<()> {
        if let Vfd::Other { name, .. } = self.vfd {
            self.step(Kind::Unflagged, "other.nc")
                .with_context(|| format!("the driver {name:?} cannot create a file"))?;
        }
        Ok(())
    }

    pub fn round_trip(&self) -> Result<RoundTrip> {
        let (kind, memory) =
            if self.on_device { (Kind::Device, "device") } else { (Kind::Host, "host") };
        self.step(kind, "nc")
            .with_context(|| format!("the round trip from {memory} memory failed"))?;
        self.step(Kind::Verify, "nc")
            .context("stock libnetcdf cannot verify our file; set NCGDS_VFD=off and report this")?;

        // The first close tells of the writes, and the second of the reads.
        let mut closes = closes(&self.report())?.into_iter();
        let mut variables = closes.next().unwrap_or_default();
        for read in closes.next().unwrap_or_default() {
            if let Some(variable) = variables.iter_mut().find(|written| written.name == read.name) {
                variable.read = read.read;
                variable.notes.extend(read.notes);
                variable.notes.sort();
                variable.notes.dedup();
            }
        }
        ensure!(
            *self.vfd == Vfd::Off || !variables.is_empty(),
            "the round trip bypassed ncgds; check that this system allows LD_PRELOAD"
        );
        Ok(RoundTrip { memory, variables })
    }
}
