//! This MPI rank, and how many share its node, as launchers tell their children. MPI is never called.

use std::os::unix::ffi::OsStrExt;

use super::Environment;
use super::value::number;

/// Open MPI; Hydra (MPICH and Intel MPI); MVAPICH; Cray PALS; Cray PMI.
const LOCAL_SIZE: [&str; 5] = [
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "MV2_COMM_WORLD_LOCAL_SIZE",
    "PALS_LOCAL_SIZE",
    "PMI_LOCAL_SIZE",
];

/// Open MPI; PMIx; Hydra; MVAPICH; Cray PALS.
const RANK: [&str; 5] =
    ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "MV2_COMM_WORLD_RANK", "PALS_RANKID"];

/// Only `srun` sets this. `SLURM_TASKS_PER_NODE` is also seen by a batch script's serial commands.
const SLURM_LAYOUT: &str = "SLURM_STEP_TASKS_PER_NODE";

/// This process's rank in the whole job. `None` outside an MPI job.
pub fn in_whole_job() -> Option<u32> {
    let number_in = |name| number::<u32>(std::env::var_os(name)?.as_bytes());
    let from_srun = std::env::var_os(SLURM_LAYOUT).and(number_in("SLURM_PROCID"));
    RANK.into_iter().find_map(number_in).or(from_srun)
}

/// The ranks of this job on this node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LocalRanks {
    pub count: usize,
    /// The environment variable that told us.
    pub told_by: &'static str,
}

/// `None` outside an MPI job. An `mpiexec` inside a Slurm step knows better than Slurm.
pub fn on_this_node(env: Environment) -> Option<LocalRanks> {
    let number_in = |name| number::<usize>(env(name)?.as_bytes());
    let from_mpiexec = LOCAL_SIZE.into_iter().find_map(|name| Some((number_in(name)?, name)));
    let (count, told_by) = from_mpiexec.or_else(|| {
        let node = number_in("SLURM_NODEID").unwrap_or(0);
        Some((slurm_tasks(env(SLURM_LAYOUT)?.as_bytes(), node)?, SLURM_LAYOUT))
    })?;
    (count > 0).then_some(LocalRanks { count, told_by })
}

/// The tasks on node number `node`, from a list such as `4(x2),3`: two nodes of 4, one of 3.
pub fn slurm_tasks(layout: &[u8], mut node: usize) -> Option<usize> {
    for group in std::str::from_utf8(layout).ok()?.split(',') {
        let (tasks, nodes) = match group.split_once("(x") {
            Some((tasks, nodes)) => (tasks, nodes.strip_suffix(')')?.parse().ok()?),
            None => (group, 1),
        };
        if node < nodes {
            return tasks.parse().ok();
        }
        node -= nodes;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count(vars: &[(&str, &str)]) -> Option<usize> {
        let env = |name: &str| vars.iter().find(|(n, _)| *n == name).map(|(_, v)| v.into());
        on_this_node(&env).map(|ranks| ranks.count)
    }

    #[test]
    fn slurm_layouts_are_read_by_node() {
        let tasks = [0, 1, 2, 3].map(|node| slurm_tasks(b"4(x2),3", node));
        assert_eq!(tasks, [Some(4), Some(4), Some(3), None]);
        assert_eq!(count(&[(SLURM_LAYOUT, "4(x2),3"), ("SLURM_NODEID", "2")]), Some(3));
    }

    #[test]
    fn mpiexec_beats_the_slurm_step_that_started_its_daemon() {
        assert_eq!(count(&[(SLURM_LAYOUT, "1(x2)"), ("MPI_LOCALNRANKS", "8")]), Some(8));
    }

    #[test]
    fn a_batch_script_or_nonsense_is_no_mpi_job() {
        assert_eq!(count(&[("SLURM_TASKS_PER_NODE", "64")]), None);
        assert_eq!(count(&[("PALS_LOCAL_SIZE", "0")]), None);
        assert_eq!(count(&[(SLURM_LAYOUT, "4(x")]), None);
    }
}
