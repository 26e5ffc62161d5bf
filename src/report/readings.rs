//! The numbers that are kept for a whole process.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Meter {
    // Microseconds inside netCDF calls. Each counts for one of these.
    Opening,
    Closing,
    /// Every call that is none of the others, so inquiries too.
    Defining,
    MovingValues,
    WaitingForCompression,
    /// Writes that hold a call up, and what a sync takes besides compression.
    WaitingForDisk,

    /// Microseconds from the start of the process to the end of its last call.
    Elapsed,
    Threads,
    PeakWorkers,
    PeakMemory,
    MemoryBudget,
    /// The CPUs that the job has on this node, if they are more than ours. 1 if no more can be had.
    JobCpus,

    // Bytes of the chunks that went through a compressor.
    CompressedPlain,
    CompressedStored,
    DecompressedPlain,
    DecompressedStored,
    /// Bytes that were put to compressed variables, in their own types.
    PutToCompress,
    /// Plain bytes of the compressed chunks that took the place of an earlier version.
    StoredAgain,

    Evictions,
    /// Bytes of the chunks that were needed again after an eviction.
    Reloaded,
    /// The budget that would keep those, in MiB.
    BudgetForChunks,
    // The largest frame for which a put has had to wait for memory.
    HostFrame,
    DeviceFrame,

    /// The opens that a kept file has served.
    ReusedOpens,
    /// The opens of a file that had been opened a few times before, and their microseconds.
    RepeatedOpens,
    RepeatedOpening,

    // The files that a setting's patterns could have named, and those that they did.
    BackgroundCandidates,
    BackgroundMatches,
    CompressCandidates,
    CompressMatches,
}

impl Meter {
    pub(super) const COUNT: usize = Self::CompressMatches as usize + 1;
}

/// All meters at one moment.
pub struct Readings(pub Vec<u64>);

impl Readings {
    pub fn get(&self, meter: Meter) -> u64 {
        self.0.get(meter as usize).copied().unwrap_or(0)
    }

    pub fn seconds_in_calls(&self) -> f64 {
        self.0.iter().take(Meter::Elapsed as usize).sum::<u64>() as f64 / 1e6
    }

    pub fn seconds(&self, meters: &[Meter]) -> f64 {
        meters.iter().map(|&meter| self.get(meter)).sum::<u64>() as f64 / 1e6
    }
}
