//! The workers' CPUs, and the default thread count: this process's fair share of those.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use once_cell::race::OnceBox;

use super::ranks::{self, LocalRanks};
use super::value::number;
use crate::sys::{CpuSet, bind_workers, initial_cpus};

/// What `NCGDS_CPUS` can say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CpuChoice {
    Listed(CpuSet),
    Job,
}

/// What the system and the launcher give this process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cpus {
    /// Its affinity when it was started.
    pub initial: CpuSet,
    /// The whole CPUs in its cgroup's quota.
    pub quota: Option<usize>,
    pub ranks: Option<LocalRanks>,
    /// How many CPUs all ranks on this node may use together, if that is known.
    pub job: Option<usize>,
}

impl Cpus {
    /// Measured at the first call.
    pub fn of_process() -> &'static Self {
        static CPUS: OnceBox<Cpus> = OnceBox::new();
        CPUS.get_or_init(|| {
            let (quota, ranks) =
                (cgroup_quota(), ranks::on_this_node(&|name| std::env::var_os(name)));
            let job = ranks.and_then(|ranks| of_job(ranks, quota));
            Box::new(Self { initial: initial_cpus(), quota, ranks, job })
        })
    }

    /// How many of `cpus` this process can keep busy.
    pub fn own(&self, cpus: &CpuSet) -> usize {
        cpus.len().min(self.quota.unwrap_or(usize::MAX))
    }

    /// The job's CPUs are divided, not the rank's: a rank bound to its own cores keeps them all.
    fn share(&self, cpus: &CpuSet) -> usize {
        let (own, ranks) = (self.own(cpus), self.ranks.map_or(1, |ranks| ranks.count));
        (self.job.unwrap_or(own) / ranks).min(own).max(1)
    }

    /// The default thread count for workers on `cpus`.
    pub fn threads(&self, cpus: &CpuSet) -> usize {
        // With one thread the caller does all the work, and a CPU set aside for us would stay idle.
        let set_aside = cpus.len() == 1 && *cpus != self.initial && self.quota != Some(1);
        if set_aside { 2 } else { self.share(cpus) }
    }

    /// Every CPU that the job has on this node, and the threads that those can keep busy.
    pub fn of_whole_job(&self) -> (CpuSet, usize) {
        static CPUS: OnceBox<CpuSet> = OnceBox::new();
        let cpus = CPUS.get_or_init(|| {
            let of_launcher = self.ranks.and_then(|ranks| launcher_cpus(ranks.told_by));
            let cpus = of_launcher.map(|cpus| cpus.intersection(usable()));
            Box::new(cpus.filter(|cpus| !cpus.is_empty()).unwrap_or_else(|| usable().clone()))
        });
        (cpus.clone(), self.own(cpus).min(granted_by_slurm().unwrap_or(usize::MAX)).max(1))
    }
}

/// The CPUs that a thread can be moved to: those that are online, and in our cgroup.
pub(super) fn usable() -> &'static CpuSet {
    static USABLE: OnceBox<CpuSet> = OnceBox::new();
    USABLE.get_or_init(|| {
        let folders = cgroup_folders("cpuset");
        let of_cgroups = folders.iter().flat_map(|folder| {
            ["cpuset.cpus.effective", "cpuset.effective_cpus"].map(|name| folder.join(name))
        });
        let files = of_cgroups.chain(["/sys/devices/system/cpu/online".into()]);
        let sets = files.filter_map(|path| CpuSet::parse(&fs::read(path).ok()?));
        let usable = sets.reduce(|common, set| common.intersection(&set));
        Box::new(usable.unwrap_or_else(|| (0..CpuSet::LIMIT).collect()))
    })
}

/// The one CPU that the workers have, if they could use more. Otherwise [`UNCONFINED`].
static CONFINED_TO: AtomicUsize = AtomicUsize::new(UNCONFINED);
const UNCONFINED: usize = usize::MAX;

/// The CPUs that the workers can keep busy, if the user has not chosen their number.
static DEFAULT_THREADS: AtomicUsize = AtomicUsize::new(usize::MAX);

/// How many threads `NCGDS_CPUS=job` would give, if that is more than now.
pub fn of_job_if_more() -> Option<usize> {
    Some(Cpus::of_process().of_whole_job().1).filter(|&job| job > DEFAULT_THREADS.load(Relaxed))
}

pub(super) fn place_workers(cpus: &CpuSet, threads: usize, is_default: bool) {
    let busy = if is_default { threads.min(cpus.len()) } else { usize::MAX };
    DEFAULT_THREADS.store(busy, Relaxed);
    bind_workers(cpus);
    let confined = cpus.sole().filter(|_| threads > 1 || Cpus::of_process().share(usable()) > 1);
    CONFINED_TO.store(confined.unwrap_or(UNCONFINED), Relaxed);
}

/// Whether the workers and the calling thread all have the same single CPU, and
/// either several threads were asked for or more CPUs could be had.
///
/// It costs one load, and one system call if the workers have a single CPU.
pub fn do_workers_share_callers_core() -> bool {
    let confined = CONFINED_TO.load(Relaxed);
    confined != UNCONFINED && CpuSet::of_this_thread().sole() == Some(confined)
}

fn of_job(ranks: LocalRanks, quota: Option<usize>) -> Option<usize> {
    let limits = [launcher_cpus(ranks.told_by).map(|cpus| cpus.len()), granted_by_slurm(), quota];
    limits.into_iter().flatten().min()
}

fn granted_by_slurm() -> Option<usize> {
    number(std::env::var_os("SLURM_CPUS_ON_NODE")?.as_bytes())
}

/// The launcher's affinity mask, out of which it binds the ranks. The launcher is the
/// nearest ancestor that was not given `rank_variable`; those below it are wrapper scripts.
fn launcher_cpus(rank_variable: &str) -> Option<CpuSet> {
    let assignment = format!("{rank_variable}=");
    let mut pid = std::os::unix::process::parent_id() as usize;
    loop {
        let status = fs::read(format!("/proc/{pid}/status")).ok()?;
        let field = |name: &[u8]| status.split(|c| *c == b'\n').find_map(|l| l.strip_prefix(name));
        let variables = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        if !variables.split(|c| *c == 0).any(|entry| entry.starts_with(assignment.as_bytes())) {
            return CpuSet::parse(field(b"Cpus_allowed_list:")?);
        }
        pid = number(field(b"PPid:")?)?;
    }
}

/// The tightest CPU quota from our cgroup up to the root. All ranks of a container share it.
fn cgroup_quota() -> Option<usize> {
    let read = |dir: &Path, name| fs::read_to_string(dir.join(name)).ok();
    let quota_in = |dir: &Path| {
        let version_1 = || Some(read(dir, "cpu.cfs_quota_us")? + &read(dir, "cpu.cfs_period_us")?);
        cpus_in_quota(read(dir, "cpu.max").or_else(version_1)?.as_bytes())
    };
    cgroup_folders("cpu").iter().filter_map(|dir| quota_in(dir)).min()
}

/// The folders of our cgroup for `controller`, and of those above it, in cgroups 1 and 2.
pub(super) fn cgroup_folders(controller: &str) -> Vec<PathBuf> {
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let groups = groups.lines().filter_map(|line| line.split_once(':')?.1.split_once(":/"));
    groups
        .filter(|(names, _)| names.split(',').any(|name| name.is_empty() || name == controller))
        .flat_map(|(names, group)| {
            let mount = Path::new("/sys/fs/cgroup").join(names);
            Path::new(group).ancestors().map(move |dir| mount.join(dir))
        })
        .collect()
}

/// The whole CPUs in a cgroup's `QUOTA PERIOD`; `None` for `max` or `-1`, which set no limit.
pub fn cpus_in_quota(text: &[u8]) -> Option<usize> {
    let mut fields = std::str::from_utf8(text).ok()?.split_whitespace();
    let mut next = || fields.next()?.parse::<usize>().ok();
    Some(next()?.checked_div(next()?)?.max(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn share(own: usize, job: usize, count: usize) -> usize {
        let ranks = Some(LocalRanks { count, told_by: "" });
        let cpus = Cpus { initial: (0..own).collect(), quota: None, ranks, job: Some(job) };
        cpus.threads(&cpus.initial)
    }

    #[test]
    fn the_thread_count_follows_the_chosen_cpus() {
        let threads = |list: &str, quota| {
            let cpus = Cpus { initial: (0..1).collect(), quota, ranks: None, job: None };
            cpus.threads(&CpuSet::parse(list.as_bytes()).unwrap())
        };
        assert_eq!(threads("4-7,12", None), 5);
        assert_eq!(threads("4-7,12", Some(3)), 3);
        assert_eq!(threads("0", None), 1, "the caller's own");
        assert_eq!(threads("1", None), 2, "the caller, and a worker beside it");
        assert_eq!(threads("1", Some(1)), 1);
    }

    #[test]
    fn ranks_share_the_node_however_they_are_bound() {
        assert_eq!(share(64, 64, 4), 16, "not bound");
        assert_eq!(share(32, 64, 4), 16, "bound to a socket");
        assert_eq!(share(16, 64, 4), 16, "bound to their own cores");
        assert_eq!(share(1, 64, 4), 1, "bound to one core");
        assert_eq!(share(2, 2, 4), 1, "oversubscribed");
    }

    #[test]
    fn quotas_are_counted() {
        assert_eq!(cpus_in_quota(b"250000 100000\n"), Some(2));
        assert_eq!(cpus_in_quota(b"50000\n100000\n"), Some(1));
        assert_eq!(cpus_in_quota(b"max 100000"), None);
        assert_eq!(cpus_in_quota(b"-1\n100000\n"), None);
    }
}
