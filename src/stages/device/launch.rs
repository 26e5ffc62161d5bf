//! Loads the embedded kernels, and queues them together with the memory that they use.

use super::jobs::{MOST_ITEMS, MOST_THREADS};
use crate::error::{Error, ErrorKind, Result};
use crate::gpu::{DeviceBuffer, DeviceSpan, Gpu, Priority, Stream};
use bytemuck::Pod;
use std::fmt::Display;

static PTX: &str = include_str!("kernels.ptx");

const WARP: u32 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kernel {
    Copy,
    Convert,
    Compare,
    Checksum,
    Shuffle,
    Unshuffle,
    Deflate,
    Join,
}

impl Kernel {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Copy => "ncgds_copy",
            Self::Convert => "ncgds_convert",
            Self::Compare => "ncgds_compare",
            Self::Checksum => "ncgds_checksum",
            Self::Shuffle => "ncgds_shuffle",
            Self::Unshuffle => "ncgds_unshuffle",
            Self::Deflate => "ncgds_deflate",
            Self::Join => "ncgds_join",
        }
    }
}

pub fn load(gpu: &Gpu) -> Result<()> {
    gpu.function(PTX, Kernel::Copy.name()).map(drop).map_err(|error| {
        let needs = "they need compute capability 7.0 and a driver for CUDA 12.0";
        Error::because(error.kind, format!("cannot load the GPU kernels ({error}); {needs}"))
    })
}

/// A job that is sound, but not one for the kernels.
pub fn declined(cause: impl Display) -> Error {
    Error::because(ErrorKind::Unavailable, cause)
}

/// A count that the kernels can hold.
pub fn narrow(count: usize) -> Result<u32> {
    if count > MOST_ITEMS {
        return Err(declined("the GPU kernels take pieces below 3.75 GiB; use smaller chunks"));
    }
    Ok(count as u32)
}

/// The threads for a block with this many items, so that a small job does not wake idle warps.
pub fn threads_for(items: u32) -> u32 {
    whole_warps(items.div_ceil(8))
}

/// The size of a block that has work for this many threads.
pub fn whole_warps(threads: u32) -> u32 {
    threads.clamp(1, MOST_THREADS).next_multiple_of(WARP)
}

/// A stream, and scratch that stays out of the pool until the stream has finished.
pub struct Queue {
    /// Fields are dropped in this order, and dropping a stream waits for it.
    pub stream: Stream,
    kept: Vec<DeviceSpan>,
}

impl Queue {
    pub fn on(gpu: &Gpu) -> Result<Self> {
        Ok(Self { stream: gpu.stream()?, kept: Vec::new() })
    }

    /// For work that should not hold up the program's kernels.
    pub fn in_background(gpu: &Gpu) -> Result<Self> {
        Ok(Self { stream: gpu.stream_with(Priority::Background)?, kept: Vec::new() })
    }

    pub fn alloc(&mut self, len: usize) -> Result<DeviceBuffer> {
        let buffer = self.stream.gpu().alloc(len)?;
        self.kept.push(buffer.span());
        Ok(buffer)
    }

    pub fn upload<T: Pod>(&mut self, table: &[T]) -> Result<DeviceSpan> {
        let span = self.alloc(size_of_val(table))?.span();
        self.stream.upload(&span, bytemuck::cast_slice(table))?;
        Ok(span)
    }

    /// Fails unless the kernels of this queue can reach `span`.
    pub fn reach(&self, span: &DeviceSpan) -> Result<()> {
        if span.gpu() != self.stream.gpu() {
            return Err(declined("the data is spread over several GPUs or CUDA contexts"));
        }
        Ok(())
    }

    pub fn launch(
        &self,
        kernel: Kernel,
        blocks: usize,
        threads: u32,
        job: &impl Pod,
    ) -> Result<()> {
        let blocks = i32::try_from(blocks).map_err(|_| declined("too much work for one launch"))?;
        let function = self.stream.gpu().function(PTX, kernel.name())?;
        let job = bytemuck::bytes_of(job);
        self.stream.launch(function, [blocks as u32, 1, 1], [threads, 1, 1], &[job])
    }
}
