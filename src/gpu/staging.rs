//! Moving device memory to and from a file without cuFile: while one pinned buffer is with the
//! file system, the GPU works on the other.

use super::context::Gpu;
use super::driver::forked;
use super::file::TransferError;
use super::pinned::{PIECE, Pinned};
use super::span::DeviceSpan;
use crate::error::Result;
use crate::sys::file::read_or_zero;
use crate::sys::lock;
use crate::sys::memory::{Buffer, Charge};
use std::fs::File;
use std::os::unix::fs::FileExt;

/// Up to two host buffers on loan, used in turn. They are pageable if the system will pin no more.
struct Relay<'a> {
    gpu: &'a Gpu,
    pinned: Vec<Pinned>,
    pageable: Vec<Buffer>,
    _charge: Charge,
}

impl<'a> Relay<'a> {
    fn new(span: &'a DeviceSpan) -> Result<Self> {
        let gpu = span.gpu();
        let count = span.len().div_ceil(PIECE).min(2);
        let pinned: Vec<_> = (0..count).map_while(|_| Pinned::take(gpu).ok()).collect();
        let pageable = (pinned.len()..count).map(|_| Buffer::new(PIECE)).collect::<Result<_>>()?;
        Ok(Self { gpu, _charge: Charge::new(pinned.len() * PIECE), pinned, pageable })
    }

    /// The buffer for the `index`th piece of a transfer.
    fn buffer(&mut self, index: usize, len: usize) -> &mut [u8] {
        let whole = match self.pinned.get(index % 2) {
            // SAFETY: the memory is ours and initialised.
            Some(pinned) => unsafe { std::slice::from_raw_parts_mut(pinned.start, PIECE) },
            None => &mut self.pageable[index % 2 - self.pinned.len()][..],
        };
        &mut whole[..len]
    }
}

impl Drop for Relay<'_> {
    fn drop(&mut self) {
        if !forked() {
            lock(&self.gpu.0.pinned).append(&mut self.pinned);
        }
    }
}

fn piece(span: &DeviceSpan, index: usize) -> Option<DeviceSpan> {
    let start = index * PIECE;
    (start < span.len()).then(|| span.slice(start, PIECE.min(span.len() - start)))
}

type Transfer = std::result::Result<(), TransferError>;

pub(super) fn write(file: &File, from: &DeviceSpan, offset: u64) -> Transfer {
    let mut relay = Relay::new(from)?;
    let stream = from.gpu().stream()?;
    for index in 0..=from.len().div_ceil(PIECE) {
        if let Some(next) = piece(from, index) {
            // SAFETY: the buffer is left alone until the wait below, and outlives the stream.
            unsafe { stream.queue_download(&next, relay.buffer(index, next.len())) }?;
        }
        if let Some(arrived) = index.checked_sub(1) {
            let bytes = relay.buffer(arrived, PIECE.min(from.len() - arrived * PIECE));
            file.write_all_at(bytes, offset + (arrived * PIECE) as u64)?;
        }
        stream.synchronize()?;
    }
    Ok(())
}

pub(super) fn read(file: &File, to: &DeviceSpan, offset: u64) -> Transfer {
    let mut relay = Relay::new(to)?;
    let stream = to.gpu().stream()?;
    for (index, next) in (0..).map_while(|index| piece(to, index)).enumerate() {
        let bytes = relay.buffer(index, next.len());
        read_or_zero(file, offset + (index * PIECE) as u64, bytes)?;
        stream.synchronize()?;
        // SAFETY: the buffer is left alone until the next wait, and outlives the stream.
        unsafe { stream.queue_upload(&next, bytes) }?;
    }
    Ok(stream.synchronize()?)
}
