//! Tells this process from the others of its job.

use crate::error::printable;

/// Open MPI; PMIx; Hydra (MPICH and Intel MPI); MVAPICH; Cray PALS.
const RANK: [&str; 5] =
    ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "MV2_COMM_WORLD_RANK", "PALS_RANKID"];

/// The rank in the whole MPI job, as its launcher tells it. MPI itself may have ended by now.
pub fn rank() -> Option<u32> {
    let number_in = |name| std::env::var(name).ok()?.trim().parse().ok();
    // A batch script has SLURM_PROCID too, but only `srun` sets the other.
    let from_srun = || std::env::var_os("SLURM_STEP_TASKS_PER_NODE").and(number_in("SLURM_PROCID"));
    RANK.into_iter().find_map(number_in).or_else(from_srun)
}

/// Such as "model (pid 4711, rank 3)".
pub fn label() -> String {
    let name = printable(&crate::sys::process::name());
    let rank = rank().map(|rank| format!(", rank {rank}")).unwrap_or_default();
    format!("{name} (pid {}{rank})", std::process::id())
}
