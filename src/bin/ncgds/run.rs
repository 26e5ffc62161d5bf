//! `ncgds run`: becomes a program, with the shim preloaded and opted in.
//!
//! The program replaces this process, so signals, the exit status, the process id and a
//! launcher's descriptors need no passing on.

use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use ncgds::config::{ReportTo, Settings, Vfd, name};
use ncgds::error::warn;

use crate::{linkage, locate, watcher};

/// Exit statuses of our own, as `env` and `timeout` have them.
pub const NOT_STARTED: u8 = 125;
const NOT_RUNNABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

/// Run a program with its netCDF files going through ncgds
///
/// Preloads libncgds.so into the program and its children, and sets NCGDS_VFD=gds unless the
/// environment or .ncrc chooses a driver. Each option overrides its environment variable.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ncgds run nccopy -4 -d1 -s in.nc out.nc
  ncgds run --report summary python analysis.py
  ncgds run --background 'history_*.nc' ./model
  ncgds run --compress 'history_*.nc' ./model
  mpiexec -n 4 ncgds run ./model

Exit status: the program's; 125 for a bad setting, 126 if it cannot be run, 127 if it is not found.")]
pub struct Args {
    /// gds, off, or the name of another HDF5 driver [NCGDS_VFD]
    #[arg(long, value_name = "NAME")]
    vfd: Option<OsString>,
    /// Only preload: leave files opened without NC_HDF5GDS to libnetcdf
    #[arg(long, conflicts_with = "vfd")]
    no_opt_in: bool,
    /// Files whose sync and close return at once, such as 'wrfout_*,*.h0.nc' [NCGDS_BACKGROUND]
    #[arg(long, value_name = "PATTERNS")]
    background: Option<OsString>,
    /// New files to write as compressed netCDF-4, such as 'wrfout_*,*.h0.nc=zstd3' [NCGDS_COMPRESS]
    #[arg(long, value_name = "PATTERNS")]
    compress: Option<OsString>,
    /// Threads that compress; default: this process's share of the CPUs [NCGDS_THREADS]
    #[arg(long, value_name = "N")]
    threads: Option<OsString>,
    /// CPUs for those threads: job, or a list such as 4-7,12; default: the program's own [NCGDS_CPUS]
    #[arg(long, value_name = "LIST")]
    cpus: Option<OsString>,
    /// Hard limit for all caches and queues; default: 256M, and more if needed [NCGDS_MEMORY]
    #[arg(long, value_name = "SIZE")]
    memory: Option<OsString>,
    /// auto (the default), require or off [NCGDS_CUFILE]
    #[arg(long, value_name = "POLICY")]
    cufile: Option<OsString>,
    /// summary: one screen at the end; stderr: a table at each close; a path: JSON [NCGDS_REPORT]
    #[arg(long, value_name = "summary|stderr|PATH")]
    report: Option<OsString>,
    /// Purge the conversion paths that HDF5 1.12.1 to 1.14.3 leak; default: on [NCGDS_PURGE_TYPES]
    #[arg(long, value_name = "on|off")]
    purge_types: Option<OsString>,
    /// Thread-safe HDF5 plugins to run on the workers, such as 32004,32013 [NCGDS_TRUSTED_FILTERS]
    #[arg(long, value_name = "LIST")]
    trusted_filters: Option<OsString>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (program, arguments) = args.command.split_first().context("no program to run")?;
    let mut command = Command::new(program);
    command.args(arguments);
    let settings = apply_settings(&args, &mut command)?;
    preload(&mut command)?;
    if let Some(why) = locate::program(program).and_then(|path| linkage::obstacle(&path)) {
        warn(format_args!("warning: {} {why}", program.display()));
    }
    let name = ncgds::error::text(Path::new(program).file_name().unwrap_or_default().as_bytes());
    let log = settings.report.and_then(|to| watcher::start(&to, &name));
    let error = command.exec();
    // There has been no program to report on.
    log.map(std::fs::remove_file);
    warn(format_args!("cannot run {}: {error}", program.display()));
    Ok(if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { NOT_RUNNABLE }.into())
}

/// A bad setting stops the job now, not hours later at its first output.
fn apply_settings(args: &Args, command: &mut Command) -> Result<Settings> {
    let flags = [
        (name::VFD, &args.vfd),
        (name::BACKGROUND, &args.background),
        (name::COMPRESS, &args.compress),
        (name::THREADS, &args.threads),
        (name::CPUS, &args.cpus),
        (name::MEMORY, &args.memory),
        (name::CUFILE, &args.cufile),
        (name::REPORT, &args.report),
        (name::PURGE_TYPES, &args.purge_types),
        (name::TRUSTED_FILTERS, &args.trusted_filters),
    ];
    let given = || flags.iter().filter_map(|(name, value)| Some((*name, value.as_ref()?)));
    let settings = Settings::load_from(&|wanted| {
        let flag = given().find(|(name, _)| *name == wanted);
        flag.map(|(_, value)| value.clone()).or_else(|| std::env::var_os(wanted))
    })?;
    command.envs(given());
    if !args.no_opt_in && matches!(settings.vfd, Vfd::Unset | Vfd::Gds) {
        command.env(name::VFD, "gds");
    }
    if let Some(ReportTo::File(path)) = &settings.report {
        // One report for the whole job, wherever its scripts change folder to.
        let path = std::path::absolute(path)?;
        let usable = !path.is_dir() && path.parent().is_some_and(Path::is_dir);
        ensure!(
            usable || settings.vfd == Vfd::Off,
            "cannot write the report to {}; name a file in a folder that exists",
            path.display()
        );
        command.env(name::REPORT, path);
    }
    Ok(settings)
}

/// Makes `command` load the shim, after whatever it would preload anyway.
pub fn preload(command: &mut Command) -> Result<()> {
    let shim = locate::shim()?;
    let path = shim.as_os_str().as_bytes();
    ensure!(
        !path.contains(&b':'),
        "the loader cannot preload {}; move ncgds to a path without a colon",
        shim.display()
    );
    let mut entry = shim.as_os_str();
    // A space ends an entry of LD_PRELOAD, but not one of LD_LIBRARY_PATH.
    if let (true, Some(folder), Some(name)) =
        (path.contains(&b' '), shim.parent(), shim.file_name())
    {
        let mut folders = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        folders.push(if folders.is_empty() { "" } else { ":" });
        folders.push(folder);
        command.env("LD_LIBRARY_PATH", folders);
        entry = name;
    }
    let existing = std::env::var_os("LD_PRELOAD").unwrap_or_default();
    command.env("LD_PRELOAD", preload_list(&existing, entry));
    Ok(())
}

/// Sanitizers insist on coming first, so the shim goes last, unless libnetcdf is in the list. It
/// replaces any copy of itself.
fn preload_list(existing: &OsStr, shim: &OsStr) -> OsString {
    fn name(entry: &OsStr) -> &OsStr {
        Path::new(entry).file_name().unwrap_or_default()
    }
    let mut entries: Vec<&OsStr> = existing
        .as_bytes()
        .split(|c| b": ".contains(c))
        .map(OsStr::from_bytes)
        .filter(|entry| !entry.is_empty() && !name(entry).as_bytes().starts_with(b"libncgds.so"))
        .collect();
    let netcdf = entries.iter().position(|entry| locate::is_netcdf(name(entry)));
    entries.insert(netcdf.unwrap_or(entries.len()), shim);
    entries.join(OsStr::new(":"))
}

#[cfg(test)]
mod tests {
    use super::preload_list;

    #[test]
    fn the_shim_is_listed_once_after_others_and_before_libnetcdf() {
        for (existing, expected) in [
            ("", "shim"),
            ("libasan.so /x/b.so:", "libasan.so:/x/b.so:shim"),
            ("/old/libncgds.so.0:a.so", "a.so:shim"),
            ("a.so:/x/libnetcdf.so.19:b.so", "a.so:shim:/x/libnetcdf.so.19:b.so"),
        ] {
            assert_eq!(preload_list(existing.as_ref(), "shim".as_ref()), expected);
        }
    }
}
