//! The settings: environment variables, `HDF5.VFD` in netCDF's rc files, and their defaults.
//!
//! Every parser here is a pure function over bytes. `docs/settings.md` is the user's view.

pub mod compress;
pub mod cpus;
pub mod free_memory;
pub mod ncrc;
pub mod patterns;
pub mod ranks;
pub mod value;

use std::ffi::{CString, OsString};
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::error::{Error, ErrorKind, Result, printable};
use crate::gpu::{CufilePolicy, DeviceLimit};
use crate::sys::CpuSet;
use crate::sys::memory::DEFAULT_BUDGET;
pub use compress::{Codec, Compress};
use cpus::{CpuChoice, Cpus};
use ncrc::Rc;
use patterns::Patterns;

/// The names of the environment variables.
pub mod name {
    pub const VFD: &str = "NCGDS_VFD";
    pub const BACKGROUND: &str = "NCGDS_BACKGROUND";
    pub const COMPRESS: &str = "NCGDS_COMPRESS";
    pub const THREADS: &str = "NCGDS_THREADS";
    pub const CPUS: &str = "NCGDS_CPUS";
    pub const MEMORY: &str = "NCGDS_MEMORY";
    pub const DEVICE_MEMORY: &str = "NCGDS_DEVICE_MEMORY";
    pub const CUFILE: &str = "NCGDS_CUFILE";
    pub const REPORT: &str = "NCGDS_REPORT";
    pub const PURGE_TYPES: &str = "NCGDS_PURGE_TYPES";
    pub const TRUSTED_FILTERS: &str = "NCGDS_TRUSTED_FILTERS";
}

static OPTED_IN: AtomicBool = AtomicBool::new(false);

/// From now on the driver is ours, unless the environment or an rc file names one.
pub fn opt_in() {
    OPTED_IN.store(true, Relaxed);
}

static MAY_DEFER: AtomicBool = AtomicBool::new(true);

/// A process that may be killed once it has answered leaves nothing to the background, but still waits
/// for what the job's other processes have.
pub fn allow_deferring(is_allowed: bool) {
    MAY_DEFER.store(is_allowed, Relaxed);
}

pub fn may_defer() -> bool {
    MAY_DEFER.load(Relaxed)
}

/// Whether `NCGDS_BACKGROUND` names a file. A bad value is for [`Settings::load`] to complain of.
pub fn is_in_background(path: &Path) -> bool {
    let patterns = std::env::var_os(name::BACKGROUND).map(|text| Patterns::parse(text.as_bytes()));
    patterns.is_some_and(|patterns| patterns.is_ok_and(|patterns| patterns.matches(path)))
}

/// Looks up an environment variable.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<OsString>;

/// Which HDF5 driver netCDF-4 files get.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Vfd {
    /// Ours for files with the flag, HDF5's default for the rest.
    Unset,
    /// HDF5's default, even with the flag.
    Off,
    /// Ours, even without the flag.
    Gds,
    /// Ours for files with the flag, this one for the rest.
    Other { name: CString, config: Option<CString> },
}

/// Where the report goes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReportTo {
    /// A few lines on stderr at exit, for the process and all that it has started.
    Summary,
    /// A table for each closed file.
    Stderr,
    /// A line of JSON for each closed file.
    File(PathBuf),
}

/// `NCGDS_REPORT` as it is now. A bad value is for the next open to complain of.
pub fn report_now() -> Option<ReportTo> {
    let text = std::env::var_os(name::REPORT)?;
    value::report(Some(text.as_bytes().trim_ascii()).filter(|text| !text.is_empty())?).ok()
}

/// Where a setting's value came from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Source {
    #[default]
    Default,
    Environment,
    File {
        path: PathBuf,
        line: usize,
    },
}

/// The source of each field of [`Settings`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sources {
    pub vfd: Source,
    pub vfd_config: Source,
    pub background: Source,
    pub compress: Source,
    pub threads: Source,
    pub cpus: Source,
    pub memory: Source,
    pub device_memory: Source,
    pub cufile: Source,
    pub report: Source,
    pub purge_types: Source,
    pub trusted_filters: Source,
}

/// The settings in force for one create or open.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    pub vfd: Vfd,
    /// The files whose syncs and closes return at once.
    pub background: Patterns,
    /// The new files that are compressed, whatever format the program asks for.
    pub compress: Compress,
    /// How many threads encode and decode; at least 1.
    pub threads: usize,
    /// Where the workers run.
    pub cpus: CpuSet,
    /// The budget in bytes for all caches and queues.
    pub memory: usize,
    pub device_memory: DeviceLimit,
    pub cufile: CufilePolicy,
    pub report: Option<ReportTo>,
    /// Whether a close purges the conversion paths that HDF5 1.12.1 to 1.14.3 leak.
    pub purge_types: bool,
    /// The plugins whose functions may run on workers.
    pub trusted_filters: Vec<u32>,
    pub sources: Sources,
}

impl Settings {
    /// Reads the environment anew. The rc files and the CPUs are read once a process.
    pub fn load() -> Result<Self> {
        Self::load_from(&|name| std::env::var_os(name))
    }

    /// [`Settings::load`], with the `NCGDS_*` variables taken from `env`.
    pub fn load_from(env: Environment) -> Result<Self> {
        let mut settings = Self::resolve(env, ncrc::of_process, Cpus::of_process())?;
        if settings.vfd == Vfd::Unset && OPTED_IN.load(Relaxed) {
            settings.vfd = Vfd::Gds;
        }
        Ok(settings)
    }

    /// Puts the workers on [`Self::cpus`], now and whenever one starts. It starts none.
    pub fn place_workers(&self) {
        cpus::place_workers(&self.cpus, self.threads, self.sources.threads == Source::Default);
    }

    /// `rc` is called only if the environment leaves the driver open.
    fn resolve<'a>(env: Environment, rc: impl FnOnce() -> &'a Rc, process: &Cpus) -> Result<Self> {
        let mut sources = Sources::default();
        let vfd = resolve_vfd(env, rc, &mut sources)?;
        // "off" is the way out of any trouble, so nothing else may stand in its way.
        let read = Reader { env, forgiving: vfd == Vfd::Off };
        let chosen =
            read.get(name::CPUS, |text| value::cpus(text, cpus::usable()), &mut sources.cpus)?;
        let (cpus, threads) = match chosen {
            None => (process.initial.clone(), process.threads(&process.initial)),
            Some(CpuChoice::Listed(cpus)) => (cpus.clone(), process.threads(&cpus)),
            Some(CpuChoice::Job) => process.of_whole_job(),
        };
        let memory = read.get(name::MEMORY, value::memory, &mut sources.memory)?;
        let device_memory = read
            .get(name::DEVICE_MEMORY, value::memory, &mut sources.device_memory)?
            .map(DeviceLimit::Hard);
        Ok(Self {
            vfd,
            background: read
                .get(name::BACKGROUND, Patterns::parse, &mut sources.background)?
                .unwrap_or_default(),
            compress: read
                .get(name::COMPRESS, Compress::parse, &mut sources.compress)?
                .unwrap_or_default(),
            threads: read
                .get(name::THREADS, value::threads, &mut sources.threads)?
                .unwrap_or(threads),
            cpus,
            memory: memory.unwrap_or(DEFAULT_BUDGET),
            device_memory: device_memory.or(memory.map(DeviceLimit::Soft)).unwrap_or_default(),
            cufile: read
                .get(name::CUFILE, value::cufile, &mut sources.cufile)?
                .unwrap_or(CufilePolicy::Auto),
            report: read.get(name::REPORT, value::report, &mut sources.report)?,
            purge_types: read
                .get(name::PURGE_TYPES, value::switch, &mut sources.purge_types)?
                .unwrap_or(true),
            trusted_filters: read
                .get(name::TRUSTED_FILTERS, value::filters, &mut sources.trusted_filters)?
                .unwrap_or_default(),
            sources,
        })
    }
}

fn resolve_vfd<'a>(
    env: Environment,
    rc: impl FnOnce() -> &'a Rc,
    sources: &mut Sources,
) -> Result<Vfd> {
    let chosen = Reader { env, forgiving: false }.get(name::VFD, value::vfd, &mut sources.vfd)?;
    if let Some(vfd @ (Vfd::Off | Vfd::Gds)) = chosen {
        return Ok(vfd);
    }
    let rc = rc();
    let mut vfd = match (chosen, &rc.vfd) {
        (Some(vfd), _) => vfd,
        (None, Some(entry)) => {
            sources.vfd = entry.source.clone();
            entry.get()?
        }
        (None, None) => Vfd::Unset,
    };
    // One driver's configuration string means nothing to another.
    let meant_for_another = rc
        .vfd
        .as_ref()
        .is_some_and(|entry| entry.get().is_ok_and(|named| named != Vfd::Unset && named != vfd));
    if let (Vfd::Other { config, .. }, Some(entry), false) =
        (&mut vfd, &rc.config, meant_for_another)
    {
        sources.vfd_config = entry.source.clone();
        *config = entry.get()?;
    }
    Ok(vfd)
}

struct Reader<'a> {
    env: Environment<'a>,
    /// Treat a bad value as absent.
    forgiving: bool,
}

impl Reader<'_> {
    /// The parsed value of a variable. A blank one counts as unset.
    fn get<T>(
        &self,
        name: &str,
        parse: fn(&[u8]) -> value::Parsed<T>,
        source: &mut Source,
    ) -> Result<Option<T>> {
        let text = (self.env)(name).unwrap_or_default();
        let text = text.as_bytes().trim_ascii();
        if text.is_empty() {
            return Ok(None);
        }
        match parse(text) {
            Ok(value) => {
                *source = Source::Environment;
                Ok(Some(value))
            }
            Err(_) if self.forgiving => Ok(None),
            Err(why) => {
                let text = value::excerpt(text);
                Err(Error::because(ErrorKind::Invalid, format_args!("{name}={text}: {why}")))
            }
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default"),
            Self::Environment => f.write_str("environment"),
            Self::File { path, line } => {
                write!(f, "{}:{line}", printable(path.as_os_str().as_bytes()))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::code;

    fn resolve(vars: &[(&str, &str)], rc: &str) -> Result<Settings> {
        let env = |name: &str| vars.iter().find(|(n, _)| *n == name).map(|(_, v)| v.into());
        let mut file = Rc::default();
        file.merge("dir/.ncrc".as_ref(), rc.as_bytes());
        Settings::resolve(
            &env,
            || &file,
            &Cpus { initial: (0..7).collect(), quota: None, ranks: None, job: None },
        )
    }

    fn other(name: &std::ffi::CStr, config: Option<&std::ffi::CStr>) -> Vfd {
        Vfd::Other { name: name.into(), config: config.map(Into::into) }
    }

    #[test]
    fn blank_variables_give_the_defaults() {
        let expected = Settings {
            vfd: Vfd::Unset,
            background: Patterns::default(),
            compress: Compress::default(),
            threads: 7,
            cpus: (0..7).collect(),
            memory: 256 << 20,
            device_memory: DeviceLimit::Automatic,
            cufile: CufilePolicy::Auto,
            report: None,
            purge_types: true,
            trusted_filters: Vec::new(),
            sources: Sources::default(),
        };
        assert_eq!(resolve(&[(name::VFD, ""), (name::MEMORY, " ")], ""), Ok(expected));
    }

    #[test]
    fn the_limit_on_device_memory_follows_the_hosts_unless_it_is_set() {
        let limit = |vars| resolve(vars, "").unwrap().device_memory;
        assert_eq!(limit(&[(name::MEMORY, "8M")]), DeviceLimit::Soft(8 << 20));
        let both = [(name::MEMORY, "8M"), (name::DEVICE_MEMORY, "2G")];
        assert_eq!(limit(&both), DeviceLimit::Hard(2 << 30));
    }

    #[test]
    fn the_environment_beats_the_rc_file() {
        let from_file = resolve(&[], "\nHDF5.VFD=gds").unwrap();
        assert_eq!(
            (from_file.vfd, from_file.sources.vfd.to_string()),
            (Vfd::Gds, "dir/.ncrc:2".into())
        );
        let from_env = resolve(&[(name::VFD, "core")], "HDF5.VFD=gds").unwrap();
        assert_eq!(
            (from_env.vfd, from_env.sources.vfd),
            (other(c"core", None), Source::Environment)
        );
    }

    #[test]
    fn a_configuration_goes_only_to_its_own_driver() {
        let rc = "HDF5.VFD=mine\nHDF5.VFD.CONFIG=a=1";
        assert_eq!(resolve(&[], rc).unwrap().vfd, other(c"mine", Some(c"a=1")));
        assert_eq!(resolve(&[(name::VFD, "yours")], rc).unwrap().vfd, other(c"yours", None));
        let unnamed = resolve(&[(name::VFD, "yours")], "HDF5.VFD.CONFIG=b");
        assert_eq!(unnamed.unwrap().vfd, other(c"yours", Some(c"b")));
    }

    #[test]
    fn a_bad_value_is_named_with_its_place() {
        let error = resolve(&[(name::THREADS, "many")], "").unwrap_err();
        assert_eq!(error.status(), code::EINVAL);
        assert!(error.to_string().starts_with("NCGDS_THREADS=many: "), "{error}");
        let error = resolve(&[], "# mine\nHDF5.VFD=g d s").unwrap_err();
        assert!(error.to_string().starts_with("dir/.ncrc:2: HDF5.VFD=g d s: "), "{error}");
    }

    #[test]
    fn off_works_whatever_else_is_broken() {
        let vars =
            [(name::VFD, "OFF"), (name::THREADS, "x"), (name::MEMORY, "1G"), (name::CUFILE, "?")];
        let settings = resolve(&vars, "HDF5.VFD").unwrap();
        assert_eq!((settings.vfd, settings.threads, settings.memory), (Vfd::Off, 7, 1 << 30));
    }
}
