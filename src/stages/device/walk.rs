//! Turns windows into the tables by which the copy and convert kernels walk them.

use super::jobs::{Loop, Part, Side, WALK_TILE, Walk};
use super::launch::{Kernel, Queue, declined, narrow, threads_for};
use crate::error::{Error, ErrorKind, Result};
use crate::gpu::DeviceSpan;
use crate::model::Dims;
use bytemuck::Pod;

/// The widest load and store of a GPU thread.
pub const WIDEST: usize = 16;

/// One loop, with steps in bytes.
#[derive(Clone, Copy)]
pub struct Stride {
    pub count: usize,
    pub from: isize,
    pub to: isize,
    pub flips: bool,
}

/// Where the first value lies on one side, and how many bytes it has.
#[derive(Clone, Copy)]
pub struct Start<'a> {
    pub span: &'a DeviceSpan,
    pub offset: usize,
    pub size: usize,
}

/// A strided copy, with the innermost loop first.
pub struct Route<'a> {
    pub from: Start<'a>,
    pub to: Start<'a>,
    pub strides: Dims<Stride>,
    pub odd: bool,
}

impl Route<'_> {
    /// The same copy of plain bytes, in the widest values that their alignment allows.
    pub fn widened(mut self) -> Self {
        let mut run = self.from.size;
        while let Some(&Stride { count, from, to, .. }) = self.strides.first()
            && (from, to) == (run as isize, run as isize)
        {
            run *= count;
            self.strides.remove(0);
        }
        let width = self.alignment().min(1 << (run | WIDEST).trailing_zeros());
        (self.from.size, self.to.size) = (width, width);
        if run != width || self.strides.is_empty() {
            let step = width as isize;
            self.strides
                .insert(0, Stride { count: run / width, from: step, to: step, flips: false });
        }
        self
    }

    /// The largest power of two that divides the address of every value on both sides.
    fn alignment(&self) -> usize {
        let starts = self.from.address() | self.to.address() | WIDEST;
        let steps = self.strides.iter().fold(0, |bits, stride| bits | stride.from | stride.to);
        1 << (starts | steps as usize).trailing_zeros()
    }

    /// Whether every value has a target of its own. A few interleaved layouts that do are missed.
    fn writes_once(&self) -> bool {
        let mut strides = self.strides.clone();
        strides.sort_unstable_by_key(|stride| stride.to.unsigned_abs());
        let mut covered = self.to.size;
        strides.iter().filter(|stride| stride.count > 1).all(|stride| {
            let apart = stride.to.unsigned_abs() >= covered;
            covered += (stride.count - 1) * stride.to.unsigned_abs();
            apart
        })
    }
}

impl Start<'_> {
    fn address(&self) -> usize {
        self.span.address() as usize + self.offset
    }

    /// The memory that these loops touch, if it is inside the span.
    fn side(&self, loops: impl Iterator<Item = (usize, isize)>) -> Result<Side> {
        // A misaligned access would end the program's CUDA context.
        if !self.address().is_multiple_of(self.size) {
            return Err(declined("the device buffer is not aligned to its element type"));
        }
        let first = self.offset as i128;
        let (low, high) = loops.fold((first, first), |(low, high), (count, step)| {
            let reach = (count as i128 - 1) * step as i128;
            (low + reach.min(0), high + reach.max(0))
        });
        let end = high + self.size as i128;
        if low < 0 || end > self.span.len() as i128 {
            return Err(Error::because(
                ErrorKind::Internal,
                "a window lies outside its device buffer",
            ));
        }
        let address = self.span.address() + low as u64;
        Ok(Side { address, bytes: (end - low) as u64, first: (first - low) as u64 })
    }
}

/// The routes of one launch.
#[derive(Default)]
pub struct Routes {
    parts: Vec<Part>,
    loops: Vec<Loop>,
    blocks: usize,
}

impl Routes {
    pub fn add(&mut self, route: &Route) -> Result<()> {
        let strides = route.strides.iter();
        let values = narrow(strides.clone().fold(1, |n, stride| stride.count.saturating_mul(n)))?;
        if values == 0 {
            return Ok(());
        }
        let part = Part {
            from: route.from.side(strides.clone().map(|stride| (stride.count, stride.from)))?,
            to: route.to.side(strides.clone().map(|stride| (stride.count, stride.to)))?,
            first_block: narrow(self.blocks)?,
            values,
            first_loop: narrow(self.loops.len())?,
            loop_count: narrow(strides.len())?,
            odd: route.odd.into(),
            width: narrow(route.from.size)?,
        };
        if !route.writes_once() {
            return Err(declined("the imap may send several values to one place, which is serial"));
        }
        self.parts.push(part);
        self.loops.extend(strides.map(|stride| Loop {
            from_step: stride.from as i64,
            to_step: stride.to as i64,
            count: stride.count as u32,
            flips: stride.flips.into(),
        }));
        self.blocks += values.div_ceil(WALK_TILE) as usize;
        Ok(())
    }

    /// Runs `kernel` over all routes, and waits for it.
    pub fn run<Job: Pod>(
        &self,
        queue: &mut Queue,
        kernel: Kernel,
        job: impl FnOnce(Walk) -> Job,
    ) -> Result<()> {
        if let Some(most_values) = self.parts.iter().map(|part| part.values).max() {
            let parts: &[u8] = bytemuck::cast_slice(&self.parts);
            let tables = queue.upload(&[parts, bytemuck::cast_slice(&self.loops)].concat())?;
            let walk = Walk {
                parts: tables.address(),
                loops: tables.address() + parts.len() as u64,
                part_count: narrow(self.parts.len())?,
                loop_count: narrow(self.loops.len())?,
            };
            queue.launch(kernel, self.blocks, threads_for(most_values), &job(walk))?;
        }
        queue.stream.synchronize()
    }
}
