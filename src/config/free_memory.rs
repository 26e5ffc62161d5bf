//! How much memory this process could take without harm.

use super::cpus::{Cpus, cgroup_folders};
use super::value::number;
use std::fs;
use std::path::Path;

/// The bytes that the node, and our cgroup, have left for each of the job's ranks there.
pub fn of_this_rank() -> usize {
    let on_node = field("/proc/meminfo".as_ref(), "MemAvailable:").map_or(0, |kib| kib << 10);
    let in_cgroups = cgroup_folders("memory").into_iter().filter_map(|it| left_in_cgroup(&it));
    in_cgroups.fold(on_node, usize::min) / Cpus::of_process().ranks.map_or(1, |ranks| ranks.count)
}

/// Cached files do not count as used. None if the cgroup has no limit.
fn left_in_cgroup(folder: &Path) -> Option<usize> {
    let versions = [
        ("memory.max", ["anon", "shmem"]),
        ("memory.limit_in_bytes", ["total_rss", "total_shmem"]),
    ];
    versions.into_iter().find_map(|(limit, uses)| {
        let limit: usize = number(&fs::read(folder.join(limit)).ok()?)?;
        let used = uses.iter().filter_map(|name| field(&folder.join("memory.stat"), name));
        Some(limit.saturating_sub(used.sum()))
    })
}

/// The number on the line of a file that starts with the word `name`.
fn field(path: &Path, name: &str) -> Option<usize> {
    fs::read_to_string(path).ok()?.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next()? == name).then(|| words.next()?.parse().ok())?
    })
}
