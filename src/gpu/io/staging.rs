//! Moving device memory to and from a file without cuFile: while one pinned buffer is with the
//! file system, the GPU works on the other.

use super::error::TransferResult;
use super::loads::in_loads;
use super::pages::Placed;
use crate::error::Result;
use crate::gpu::device::Gpu;
use crate::gpu::memory::DeviceSpan;
use crate::gpu::pools::{PINNED_BYTES, PinnedBuffer};
use crate::gpu::stream::Stream;
use crate::sys::file::read_or_zero;
use crate::sys::memory::{Buffer, Charge};
use std::fs::File;
use std::os::unix::fs::FileExt;

/// Up to two host buffers, used in turn. They are pageable if the system will pin no more.
struct DoubleBuffer<'a> {
    gpu: &'a Gpu,
    pinned: Vec<PinnedBuffer>,
    pageable: Vec<Buffer>,
    _charge: Charge,
}

impl<'a> DoubleBuffer<'a> {
    /// For a transfer in so many `pieces`.
    fn new(gpu: &'a Gpu, pieces: usize) -> Result<Self> {
        let count = pieces.min(2);
        let pinned: Vec<_> = (0..count).map_while(|_| gpu.pinned_pool().take().ok()).collect();
        let pageable =
            (pinned.len()..count).map(|_| Buffer::new(PINNED_BYTES)).collect::<Result<_>>()?;
        Ok(Self { gpu, _charge: Charge::new(pinned.len() * PINNED_BYTES), pinned, pageable })
    }

    /// The buffer for the `index`th piece of a transfer.
    fn buffer(&mut self, index: usize, len: usize) -> &mut [u8] {
        let whole = match self.pinned.get(index % 2) {
            // SAFETY: the memory is ours and initialised.
            Some(pinned) => unsafe { std::slice::from_raw_parts_mut(pinned.start, PINNED_BYTES) },
            None => &mut self.pageable[index % 2 - self.pinned.len()][..],
        };
        &mut whole[..len]
    }
}

impl Drop for DoubleBuffer<'_> {
    fn drop(&mut self) {
        self.gpu.pinned_pool().give_back(self.pinned.drain(..));
    }
}

fn piece(span: &DeviceSpan, index: usize) -> Option<DeviceSpan> {
    let start = index * PINNED_BYTES;
    (start < span.len()).then(|| span.slice(start, PINNED_BYTES.min(span.len() - start)))
}

/// Sorts the pieces into loads, each of which fits one buffer.
fn loads_of(pieces: &[Placed]) -> Vec<Vec<Placed>> {
    let parts = pieces.iter().flat_map(|whole| {
        let starts = (whole.at..whole.end()).step_by(PINNED_BYTES);
        starts.map(|at| whole.part(at..whole.end().min(at + PINNED_BYTES as u64)))
    });
    in_loads(parts, PINNED_BYTES, |part| part.span.len())
}

/// Writes pieces once `stream` has finished what it has. Small ones share that one wait.
pub(super) fn write(file: &File, stream: &Stream, pieces: &[Placed]) -> TransferResult {
    let loads = loads_of(pieces);
    let mut buffers = DoubleBuffer::new(stream.gpu(), loads.len())?;
    for index in 0..=loads.len() {
        if let Some(load) = loads.get(index) {
            let mut buffer = buffers.buffer(index, PINNED_BYTES);
            for Placed { span, .. } in load {
                let (bytes, rest) = buffer.split_at_mut(span.len());
                // SAFETY: the buffer is left alone until the wait below. A failure waits too.
                unsafe { stream.queue_download(span, bytes) }?;
                buffer = rest;
            }
        }
        let written = index.checked_sub(1).map_or(Ok(()), |arrived| {
            let mut buffer = &*buffers.buffer(arrived, PINNED_BYTES);
            loads[arrived].iter().try_for_each(|Placed { at, span }| {
                let (bytes, rest) = buffer.split_at(span.len());
                buffer = rest;
                file.write_all_at(bytes, *at)
            })
        });
        stream.synchronize()?;
        written?;
    }
    Ok(())
}

pub(super) fn read(file: &File, to: &DeviceSpan, offset: u64) -> TransferResult {
    let mut buffers = DoubleBuffer::new(to.gpu(), to.len().div_ceil(PINNED_BYTES))?;
    let stream = to.gpu().stream()?;
    for (index, next) in (0..).map_while(|index| piece(to, index)).enumerate() {
        let bytes = buffers.buffer(index, next.len());
        read_or_zero(file, offset + (index * PINNED_BYTES) as u64, bytes)?;
        stream.synchronize()?;
        // SAFETY: the buffer is left alone until the next wait, and outlives the stream.
        unsafe { stream.queue_upload(&next, bytes) }?;
    }
    Ok(stream.synchronize()?)
}
