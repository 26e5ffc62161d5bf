//! The default thread count: this process's fair share of the CPUs.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;

use super::ranks::{self, LocalRanks};
use super::value::number;

/// What the default thread count is made from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cpus {
    /// What this process may use: its affinity mask, capped by the cgroup's quota.
    pub own: usize,
    /// What all ranks on this node may use together.
    pub job: usize,
    pub ranks: Option<LocalRanks>,
}

impl Cpus {
    /// Measured at the first call.
    pub fn of_process() -> Self {
        static CPUS: OnceLock<Cpus> = OnceLock::new();
        *CPUS.get_or_init(|| {
            let own = std::thread::available_parallelism().map_or(1, usize::from);
            let ranks = ranks::on_this_node(&|name| std::env::var_os(name));
            Self { own, job: ranks.map_or(own, |ranks| of_job(ranks, own)), ranks }
        })
    }

    /// The job's CPUs are divided, not the rank's: a rank bound to its own cores keeps them all.
    pub fn share(self) -> usize {
        (self.job / self.ranks.map_or(1, |ranks| ranks.count)).min(self.own).max(1)
    }
}

pub(super) fn fair_share() -> usize {
    Cpus::of_process().share()
}

fn of_job(ranks: LocalRanks, own: usize) -> usize {
    let granted = std::env::var_os("SLURM_CPUS_ON_NODE").and_then(|cpus| number(cpus.as_bytes()));
    let limits = [launcher_cpus(ranks.told_by), granted, cgroup_quota()];
    limits.into_iter().flatten().min().unwrap_or(own)
}

/// The size of the launcher's affinity mask, out of which it binds the ranks. The launcher is the
/// nearest ancestor that was not given `rank_variable`; those below it are wrapper scripts.
fn launcher_cpus(rank_variable: &str) -> Option<usize> {
    let assignment = format!("{rank_variable}=");
    let mut pid = std::os::unix::process::parent_id() as usize;
    loop {
        let status = fs::read(format!("/proc/{pid}/status")).ok()?;
        let field = |name: &[u8]| status.split(|c| *c == b'\n').find_map(|l| l.strip_prefix(name));
        let variables = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        if !variables.split(|c| *c == 0).any(|entry| entry.starts_with(assignment.as_bytes())) {
            return cpus_in_list(field(b"Cpus_allowed_list:")?);
        }
        pid = number(field(b"PPid:")?)?;
    }
}

/// The tightest CPU quota from our cgroup up to the root. All ranks of a container share it.
fn cgroup_quota() -> Option<usize> {
    let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
    let read = |dir: &Path, name| fs::read_to_string(dir.join(name)).ok();
    let quota_in = |dir: &Path| {
        let version_1 = || Some(read(dir, "cpu.cfs_quota_us")? + &read(dir, "cpu.cfs_period_us")?);
        cpus_in_quota(read(dir, "cpu.max").or_else(version_1)?.as_bytes())
    };
    let quotas = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let mount = Path::new("/sys/fs/cgroup").join(controllers);
        let has_quota = controllers.split(',').any(|name| matches!(name, "" | "cpu"));
        has_quota.then(|| {
            Path::new(group).ancestors().filter_map(|dir| quota_in(&mount.join(dir))).min()
        })?
    });
    quotas.min()
}

/// How many CPUs a list such as `0-3,8` names.
pub fn cpus_in_list(list: &[u8]) -> Option<usize> {
    std::str::from_utf8(list).ok()?.trim().split(',').try_fold(0usize, |sum, range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let span = last.parse::<usize>().ok()?.checked_sub(first.parse().ok()?)?;
        sum.checked_add(span)?.checked_add(1)
    })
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
        Cpus { own, job, ranks: Some(LocalRanks { count, told_by: "" }) }.share()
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
    fn kernel_lists_and_quotas_are_counted() {
        assert_eq!(cpus_in_list(b"\t0-3,8,10-11\n"), Some(7));
        assert_eq!(cpus_in_list(b"3-1"), None);
        assert_eq!(cpus_in_quota(b"250000 100000\n"), Some(2));
        assert_eq!(cpus_in_quota(b"50000\n100000\n"), Some(1));
        assert_eq!(cpus_in_quota(b"max 100000"), None);
        assert_eq!(cpus_in_quota(b"-1\n100000\n"), None);
    }
}
