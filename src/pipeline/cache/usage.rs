//! How much memory the cached chunks of all variables take. Queues and scratch are not counted here.

use crate::gpu::{DeviceBuffer, Gpu};
use crate::sys::lock;
use crate::sys::memory::{self, Buffer};
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static ON_HOST: AtomicUsize = AtomicUsize::new(0);
/// By [`Gpu::id`].
static ON_DEVICES: Mutex<BTreeMap<u64, usize>> = Mutex::new(BTreeMap::new());

pub fn on_host() -> usize {
    ON_HOST.load(Relaxed)
}

pub fn on_device(gpu: &Gpu) -> usize {
    lock(&ON_DEVICES).get(&gpu.id()).copied().unwrap_or(0)
}

/// What the cached chunks leave of the budget and the grants.
pub fn headroom() -> usize {
    (memory::budget() + memory::granted()).saturating_sub(on_host())
}

/// One chunk's memory, which counts until this is dropped.
pub struct Usage {
    bytes: usize,
    /// The id of the GPU that has those bytes.
    gpu: Option<u64>,
}

impl Usage {
    pub fn of_host_chunk(chunk: &Buffer) -> Self {
        let bytes = Buffer::cost(chunk.len());
        ON_HOST.fetch_add(bytes, Relaxed);
        Self { bytes, gpu: None }
    }

    pub fn of_device_chunk(chunk: &DeviceBuffer) -> Self {
        let (bytes, gpu) = (DeviceBuffer::cost(chunk.len()), chunk.span().gpu().id());
        ON_HOST.fetch_add(DeviceBuffer::HOST_COST, Relaxed);
        *lock(&ON_DEVICES).entry(gpu).or_default() += bytes;
        Self { bytes, gpu: Some(gpu) }
    }
}

impl Drop for Usage {
    fn drop(&mut self) {
        let on_host = if self.gpu.is_some() { DeviceBuffer::HOST_COST } else { self.bytes };
        ON_HOST.fetch_sub(on_host, Relaxed);
        if let Some(gpu) = self.gpu {
            lock(&ON_DEVICES).entry(gpu).and_modify(|bytes| *bytes -= self.bytes);
        }
    }
}
