//! The line for a process in which a report was wanted, and no file came our way.
//!
//! Every `ls` and `sh` of a job script inherits the preload and the setting. So the line comes only
//! from the first process that has ncgds, and from one that brings an I/O library that its parent
//! lacks.

use super::identity;
use crate::sys::process;

/// The libraries in a process that bear on the line.
#[derive(Clone, Copy, Default)]
struct Loaded {
    ncgds: bool,
    netcdf: bool,
    hdf5: bool,
    h5py: bool,
    pnetcdf: bool,
    python: bool,
}

impl Loaded {
    fn in_process(pid: &str) -> Option<Self> {
        let maps = std::fs::read(format!("/proc/{pid}/maps")).ok()?;
        Some(Self::in_maps(&String::from_utf8_lossy(&maps)))
    }

    /// A parent that cannot be read is another user's, such as a batch system's daemon.
    fn in_parent(pid: u32) -> Self {
        Self::in_process(&pid.to_string()).unwrap_or_default()
    }

    fn in_maps(maps: &str) -> Self {
        let paths = || maps.lines().filter_map(|line| line.rsplit_once('/'));
        let has = |start| paths().any(|(_, name)| name.starts_with(start));
        Self {
            ncgds: has("libncgds"),
            netcdf: has("libnetcdf"),
            hdf5: has("libhdf5"),
            h5py: paths().any(|(folder, _)| folder.ends_with("/h5py")),
            pnetcdf: has("libpnetcdf"),
            python: has("python") || has("libpython"),
        }
    }

    fn has_more_than(self, other: Self) -> bool {
        let libraries = |it: Self| [it.netcdf, it.hdf5, it.h5py, it.pnetcdf];
        libraries(self).into_iter().zip(libraries(other)).any(|(here, there)| here && !there)
    }

    fn likely_cause(self, has_children: bool) -> Option<&'static str> {
        Some(match self {
            Self { h5py: true, netcdf: true, .. } if has_children => {
                "h5py and h5netcdf call HDF5 without libnetcdf, so in xarray use \
                 engine=\"netcdf4\"; if workers had the files, set NCGDS_REPORT to a path"
            }
            Self { h5py: true, .. } => {
                "h5py is loaded, and it and h5netcdf call HDF5 without libnetcdf; use the netCDF4 \
                 package, which in xarray is engine=\"netcdf4\""
            }
            Self { pnetcdf: true, .. } => {
                "PnetCDF is loaded, and its ncmpi_ calls bypass libnetcdf; if the program makes \
                 them, choose its netCDF-4 output instead"
            }
            Self { hdf5: true, netcdf: false, .. } => {
                "HDF5 is loaded without a shared libnetcdf, so the program calls HDF5 itself or \
                 has netCDF linked statically; use netCDF's calls, from libnetcdf.so"
            }
            Self { netcdf: true, .. } if has_children => {
                "a worker that is killed or ends by _exit prints no summary; to see every file, \
                 set NCGDS_REPORT to a path"
            }
            Self { hdf5: true, .. } => {
                "libnetcdf and HDF5 are loaded, so it may have ended before it needed a file; if \
                 it did use one, have it call netCDF rather than HDF5, with ncgds in front of \
                 libnetcdf"
            }
            Self { netcdf: false, .. } if !has_children => {
                "it never loaded libnetcdf; if it has netCDF linked statically, link it to \
                 libnetcdf.so"
            }
            _ => return None,
        })
    }
}

/// Whether files may have passed us by beside those that came. PnetCDF is no sign of that, since
/// a parallel libnetcdf is linked to it.
pub fn has_h5py() -> bool {
    Loaded::in_process("self").is_some_and(|it| it.h5py)
}

/// Whether libnetcdf is loaded, or this is a Python that the user has started under ncgds, and so
/// will load it at an import. A Python further down may be a helper that has no use for it.
pub fn may_use_netcdf(parent: u32) -> bool {
    let is_first = || !Loaded::in_parent(parent).ncgds;
    Loaded::in_process("self").is_some_and(|it| it.netcdf || (it.python && is_first()))
}

/// Why this process might print the line.
#[derive(Clone, Copy)]
pub enum Standing {
    /// The program itself has asked for ncgds.
    Asked,
    /// It started with ncgds and the setting, as a child of this process.
    StartedBy(u32),
}

/// None if another process is better placed to say it.
pub fn line(standing: Standing, has_failed_to_open: bool) -> Option<String> {
    if identity::rank().is_some_and(|rank| rank > 0) {
        return None;
    }
    let own = Loaded::in_process("self").unwrap_or_default();
    if let Standing::StartedBy(parent) = standing
        && !is_first_of_its_kind(own, parent)
    {
        return None;
    }
    let (who, has_children) = (identity::label(), process::has_had_children());
    let children = if has_children { ", not counting programs that it started" } else { "" };
    let failure = has_failed_to_open.then_some("each create or open failed");
    let cause =
        failure.or(own.likely_cause(has_children)).map(|it| format!(": {it}")).unwrap_or_default();
    Some(format!("no file went through ncgds in {who}{children}{cause}"))
}

fn is_first_of_its_kind(own: Loaded, parent: u32) -> bool {
    // The `ncgds` command has this code too, but is no guest of a program.
    if !own.ncgds {
        return false;
    }
    let has_outlived_parent = std::os::unix::process::parent_id() != parent;
    let parents = Loaded::in_parent(parent);
    own.has_more_than(parents) || !(parents.ncgds || has_outlived_parent)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cause(paths: &[&str]) -> Option<&'static str> {
        let lines = paths.iter().map(|path| format!("7f00-7f10 r-xp 0 08:01 12 {path}\n"));
        Loaded::in_maps(&lines.collect::<String>()).likely_cause(false)
    }

    #[test]
    fn the_likeliest_cause_is_named() {
        let (hdf5, netcdf) = ("/lib/libhdf5_serial.so.103", "/x/netCDF4.libs/libnetcdf-1a.so.22");
        for (paths, start) in [
            (&[hdf5, netcdf, "/x/h5py/h5f.cpython-311.so"][..], "h5py"),
            (&[hdf5, netcdf, "/lib/libpnetcdf.so.7"], "PnetCDF"),
            (&[hdf5], "HDF5"),
            (&[hdf5, netcdf], "libnetcdf and HDF5"),
            (&["/libhdf5/h5py/lib/libc.so.6", "[heap]"], "it never loaded"),
        ] {
            assert!(cause(paths).is_some_and(|cause| cause.starts_with(start)), "{start}");
        }
    }
}
