//! The checks that load libnetcdf. Each runs in a process of its own, so that it sees the library
//! as a user's program would, with or without the shim, and so that a crash is only a finding.

use std::ffi::{CStr, c_int};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use ncgds::config::name;
use serde::{Deserialize, Serialize};

use crate::device::{DeviceArray, DeviceSlice};
use crate::libnetcdf::{File, Floats, NC_HDF5GDS, NC_NETCDF4, Netcdf};

const VARIABLES: [(&CStr, c_int); 2] = [(c"plain", 0), (c"deflated", 1)];
const RECORDS: usize = 2;
const RECORD_LEN: usize = 1 << 18;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Kind {
    /// Without the shim: print the libraries' versions as JSON
    Describe,
    /// Write the file from host memory, and read it back
    Host,
    /// The same, from device memory
    Device,
    /// Without the shim: check the file's values
    Verify,
    /// Create a file without the flag, so that it gets the driver that the settings name
    Unflagged,
}

#[derive(Serialize, Deserialize)]
pub struct Libraries {
    pub netcdf_version: String,
    pub netcdf_path: String,
    pub hdf5_version: String,
    pub hdf5_path: String,
}

/// One check of `ncgds doctor`, which starts it
#[derive(clap::Args)]
pub struct Step {
    pub kind: Kind,
    pub netcdf: PathBuf,
    pub file: PathBuf,
}

impl Step {
    /// Runs this step in a child, and gives its output. The report goes to `report`.
    pub fn spawn(&self, report: &Path) -> Result<Vec<u8>> {
        let kind = self.kind.to_possible_value().context("the step has no name")?;
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["doctor-step", kind.get_name(), "--"]).args([&self.netcdf, &self.file]);
        // The round trip is about an uncompressed variable too.
        command.env_remove(name::COMPRESS);
        if matches!(self.kind, Kind::Describe | Kind::Verify) {
            // In case the shim is preloaded into this very process.
            command.env(name::VFD, "off").env_remove(name::REPORT);
        } else {
            crate::run::preload(command.env(name::REPORT, report))?;
        }
        let output = command.output()?;
        if !output.status.success() {
            let stderr = String::from_utf8_lossy(&output.stderr);
            let mut said: Vec<&str> =
                stderr.lines().filter_map(|l| l.strip_prefix("ncgds: ")).collect();
            let status = format!("the check ended with {}", output.status);
            if said.is_empty() {
                said.extend(stderr.lines().last().into_iter().chain([&*status]));
            }
            bail!("{}", said.join("; "));
        }
        Ok(output.stdout)
    }

    pub fn run(self) -> Result<ExitCode> {
        let netcdf = Netcdf::load(&self.netcdf)?;
        match self.kind {
            Kind::Describe => {
                let netcdf_version = netcdf.version()?;
                let (hdf5_version, hdf5_path) = netcdf.hdf5()?;
                let [netcdf_path, hdf5_path] =
                    [self.netcdf, hdf5_path].map(|p| p.display().to_string());
                let libraries = Libraries { netcdf_version, netcdf_path, hdf5_version, hdf5_path };
                serde_json::to_writer(std::io::stdout(), &libraries)?;
            }
            Kind::Host => round_trip(&netcdf, &self.file, None)?,
            Kind::Device => {
                let array = DeviceArray::new(&vec![0.0; RECORD_LEN])?;
                round_trip(&netcdf, &self.file, Some(array.slice(0..RECORD_LEN)))?;
            }
            Kind::Verify => verify(netcdf.open(&self.file, 0)?, None)?,
            Kind::Unflagged => netcdf.create(&self.file, NC_NETCDF4)?.close()?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Every record of every variable, with values that no other has.
fn records() -> impl Iterator<Item = (c_int, usize, Vec<f32>)> {
    (0..VARIABLES.len() * RECORDS).map(|n| {
        let values = (n * RECORD_LEN..(n + 1) * RECORD_LEN).map(|i| i as f32 / 4.0);
        ((n / RECORDS) as c_int, n % RECORDS, values.collect())
    })
}

fn round_trip(netcdf: &Netcdf, path: &Path, device: Option<DeviceSlice>) -> Result<()> {
    let file = netcdf.create(path, NC_NETCDF4 | NC_HDF5GDS)?;
    file.define(RECORD_LEN, &VARIABLES)?;
    for (varid, record, mut values) in records() {
        if let Some(slice) = device {
            slice.copy_from_host(&values)?;
        }
        file.put_record(varid, record, device.map_or(Floats::Host(&mut values), Floats::Device))?;
    }
    file.close()?;
    verify(netcdf.open(path, NC_HDF5GDS)?, device)
}

fn verify(file: File, device: Option<DeviceSlice>) -> Result<()> {
    let mut values = vec![0.0; RECORD_LEN];
    for (varid, record, expected) in records() {
        file.get_record(varid, record, device.map_or(Floats::Host(&mut values), Floats::Device))?;
        if let Some(slice) = device {
            slice.copy_to_host(&mut values)?;
        }
        ensure!(values == expected, "record {record} of variable {varid} came back changed");
    }
    file.close()
}
