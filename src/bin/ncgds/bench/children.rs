//! Starts the benchmark's child processes, and collects their answers.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, bail};
use ncgds::config::name;
use serde::de::DeserializeOwned;

use super::step::Request;

/// A command without the shim, even if we were started with it.
pub fn stock_command(program: &Path) -> Command {
    let mut command = Command::new(program);
    let preloads = std::env::var("LD_PRELOAD").unwrap_or_default();
    let others = preloads.split([':', ' ']).filter(|entry| !entry.contains("libncgds.so"));
    command.env("LD_PRELOAD", others.collect::<Vec<_>>().join(":")).env_remove(name::VFD);
    command.env_remove(name::BACKGROUND).env_remove(name::COMPRESS).stdin(Stdio::null());
    command
}

/// The child process for `request`.
pub fn step(netcdf: &Path, file: &Path, request: &Request) -> Result<Command> {
    let mut command = stock_command(&std::env::current_exe()?);
    command.arg("bench-step").arg("--").args([netcdf, file]).arg(serde_json::to_string(request)?);
    // conda sets this only when its environment is activated, and netCDF4's wheel as it is imported.
    let folders = ["hdf5/plugin", "../netCDF4/plugins"].map(|it| netcdf.with_file_name(it));
    if std::env::var_os("HDF5_PLUGIN_PATH").is_none()
        && let Some(plugins) = folders.iter().find(|folder| folder.is_dir())
    {
        command.env("HDF5_PLUGIN_PATH", plugins);
    }
    Ok(command)
}

pub fn ask<T: DeserializeOwned>(step: &mut Command) -> Result<T> {
    Ok(serde_json::from_slice(&output(step)?)?)
}

fn output(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output()?;
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(&output.stderr);
        let lines: Vec<_> =
            complaint.lines().map(|line| line.trim_start_matches("ncgds: ")).collect();
        bail!("{} ({})", lines.join("; "), output.status);
    }
    Ok(output.stdout)
}

pub fn time_command(command: &mut Command) -> Result<f64> {
    let start = Instant::now();
    output(command)?;
    Ok(start.elapsed().as_secs_f64())
}
