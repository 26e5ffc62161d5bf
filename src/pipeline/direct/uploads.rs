//! Pieces on their way from the host to a GPU. Small ones share a copy.

use crate::error::Result;
use crate::gpu::{DeviceSpan, Gpu};
use crate::sys::{lock, memory};
use std::ops::Range;
use std::sync::Mutex;

/// From this length on, a call of the driver's costs less than copying a piece once more.
const LARGE_BYTES: usize = 256 << 10;
const MOST_WAITING_BYTES: usize = 32 << 20;
/// The widest load of a kernel.
const ALIGNMENT: usize = 16;

/// Each piece comes with a `T`. Several threads may add them at once.
pub struct Uploads<'a, T> {
    gpu: &'a Gpu,
    waiting: Mutex<Waiting<T>>,
    arrived: Mutex<Vec<(DeviceSpan, T)>>,
}

struct Waiting<T> {
    bytes: Vec<u8>,
    pieces: Vec<(Range<usize>, T)>,
}

impl<T> Default for Waiting<T> {
    fn default() -> Self {
        Self { bytes: Vec::new(), pieces: Vec::new() }
    }
}

impl<'a, T> Uploads<'a, T> {
    pub fn new(gpu: &'a Gpu) -> Self {
        Self { gpu, waiting: Mutex::default(), arrived: Mutex::default() }
    }

    pub fn add(&self, bytes: &[u8], label: T) -> Result<()> {
        if bytes.len() >= LARGE_BYTES {
            return self.upload(bytes).map(|span| self.add_arrived(span, label));
        }
        let mut waiting = lock(&self.waiting);
        let start = waiting.bytes.len().next_multiple_of(ALIGNMENT);
        waiting.bytes.resize(start, 0);
        waiting.bytes.extend_from_slice(bytes);
        waiting.pieces.push((start..start + bytes.len(), label));
        let is_full = waiting.bytes.len() >= MOST_WAITING_BYTES.min(memory::budget() / 16);
        drop(waiting);
        if is_full { self.send_waiting() } else { Ok(()) }
    }

    /// For a piece that is on the GPU already.
    pub fn add_arrived(&self, span: DeviceSpan, label: T) {
        lock(&self.arrived).push((span, label));
    }

    /// Gives all the pieces that have been added since the last call, in any order.
    pub fn finish(&self) -> Result<Vec<(DeviceSpan, T)>> {
        self.send_waiting().map(|()| std::mem::take(&mut *lock(&self.arrived)))
    }

    fn send_waiting(&self) -> Result<()> {
        let Waiting { bytes, pieces } = std::mem::take(&mut *lock(&self.waiting));
        if !pieces.is_empty() {
            let all = self.upload(&bytes)?;
            let arrived =
                pieces.into_iter().map(|(at, label)| (all.slice(at.start, at.len()), label));
            lock(&self.arrived).extend(arrived);
        }
        Ok(())
    }

    fn upload(&self, bytes: &[u8]) -> Result<DeviceSpan> {
        let span = self.gpu.alloc(bytes.len())?.span();
        span.copy_from_host(bytes).map(|()| span)
    }
}
