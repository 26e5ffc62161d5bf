//! The stages of the pipeline for device memory. `docs/dev/kernels.md` describes the kernels.
//!
//! Every call may come from any thread, runs on a stream of ours, and is complete on return. It
//! does not wait for the program's own work. An error means that the job should go through the
//! host instead; the source is then intact, and the target may be partly written.

mod chain;
mod check;
mod float_mode;
mod granular;
mod jobs;
mod launch;
mod pack;
mod relay;
mod samples;
mod transfer;
mod walk;

use crate::error::Result;
use crate::gpu::{DeviceBuffer, DeviceSpan, Gpu};
use crate::model::{Conversion, Filter, RangeStatus, Window};
use chain::Chain;
pub use chain::{AT_ONCE, Pace};
use check::Check;
use launch::Queue;
pub use pack::copy_together;
use transfer::{Direction, Transfer};

/// The kernels of one GPU. Each is checked against the host stage before its first use.
#[derive(Clone, Debug)]
pub struct Stages {
    gpu: Gpu,
}

impl Stages {
    /// Loads the kernels, if they are not loaded yet.
    pub fn of(gpu: &Gpu) -> Result<Self> {
        gpu.require_primary_context()?;
        launch::load(gpu).map(|()| Self { gpu: gpu.clone() })
    }

    /// Copies each window from the caller's buffer into its chunk.
    pub fn gather(
        &self,
        conversion: &Conversion,
        user: &DeviceSpan,
        parts: &[(DeviceSpan, &Window)],
    ) -> Result<RangeStatus> {
        self.transfer(&Transfer::new(Direction::Gather, conversion)?, user, parts)
    }

    /// Copies each window from its chunk into the caller's buffer.
    pub fn scatter(
        &self,
        conversion: &Conversion,
        user: &DeviceSpan,
        parts: &[(DeviceSpan, &Window)],
    ) -> Result<RangeStatus> {
        self.transfer(&Transfer::new(Direction::Scatter, conversion)?, user, parts)
    }

    fn transfer(
        &self,
        transfer: &Transfer,
        user: &DeviceSpan,
        parts: &[(DeviceSpan, &Window)],
    ) -> Result<RangeStatus> {
        Check::of_transfer(transfer).require(&self.gpu)?;
        if user.is_foreign()? {
            return relay::run(transfer, user, parts);
        }
        transfer.run(Queue::on(&self.gpu)?, user, parts)
    }

    /// Repeats `pattern` all over each chunk. An empty pattern stands for zeros.
    pub fn fill(&self, chunks: &[DeviceSpan], pattern: &[u8]) -> Result<()> {
        Check::Copy.require(&self.gpu)?;
        transfer::fill(&self.gpu, chunks, pattern)
    }

    /// Turns chunks of one length into the bytes to store, and leaves them as they are. Only
    /// lengths come to the host.
    pub fn encode(&self, filters: &[Filter], chunks: &[DeviceSpan]) -> Result<Vec<DeviceBuffer>> {
        self.encode_at(AT_ONCE, filters, chunks)
    }

    /// [`Self::encode`], with the same result at any `pace`.
    pub fn encode_at(
        &self,
        pace: Pace,
        filters: &[Filter],
        chunks: &[DeviceSpan],
    ) -> Result<Vec<DeviceBuffer>> {
        let chain = Chain::of(filters)?;
        Check::of_chain(&chain).try_for_each(|check| check.require(&self.gpu))?;
        chain.encode(Queue::in_background(&self.gpu)?, chunks, pace)
    }

    /// Undoes the shuffle of elements of `size` bytes, for chunks of one length.
    pub fn unshuffle(&self, size: usize, chunks: &[DeviceSpan]) -> Result<Vec<DeviceBuffer>> {
        Check::Unshuffle.require(&self.gpu)?;
        chain::unshuffle(Queue::on(&self.gpu)?, size, chunks)
    }

    /// Whether [`Self::encode`] can run this chain.
    pub fn supports(filters: &[Filter]) -> bool {
        Chain::of(filters).is_ok()
    }

    /// The most device memory that [`Self::encode`] takes for one chunk, its result included.
    pub fn encode_scratch(filters: &[Filter], chunk_bytes: usize) -> usize {
        Chain::of(filters).map_or(0, |chain| chain.scratch(chunk_bytes))
    }
}
