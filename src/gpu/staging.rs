//! Moving device memory to and from a file without cuFile: while one pinned buffer is with the
//! file system, the GPU works on the other.

use super::context::Gpu;
use super::driver::forked;
use super::file::TransferError;
use super::loads::in_loads;
use super::pages::Placed;
use super::pinned::{PIECE, Pinned};
use super::span::DeviceSpan;
use super::stream::Stream;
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
    /// For a transfer in so many `pieces`.
    fn new(gpu: &'a Gpu, pieces: usize) -> Result<Self> {
        let count = pieces.min(2);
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

/// Sorts the pieces into loads, each of which fits one buffer.
fn loads_of(pieces: &[Placed]) -> Vec<Vec<Placed>> {
    let parts = pieces.iter().flat_map(|whole| {
        let starts = (whole.at..whole.end()).step_by(PIECE);
        starts.map(|at| whole.part(at..whole.end().min(at + PIECE as u64)))
    });
    in_loads(parts, PIECE, |part| part.span.len())
}

/// Writes pieces once `stream` has finished what it has. Small ones share that one wait.
pub(super) fn write(file: &File, stream: &Stream, pieces: &[Placed]) -> Transfer {
    let loads = loads_of(pieces);
    let mut relay = Relay::new(stream.gpu(), loads.len())?;
    for index in 0..=loads.len() {
        if let Some(load) = loads.get(index) {
            let mut buffer = relay.buffer(index, PIECE);
            for Placed { span, .. } in load {
                let (bytes, rest) = buffer.split_at_mut(span.len());
                // SAFETY: the buffer is left alone until the wait below. A failure waits too.
                unsafe { stream.queue_download(span, bytes) }?;
                buffer = rest;
            }
        }
        let written = index.checked_sub(1).map_or(Ok(()), |arrived| {
            let mut buffer = &*relay.buffer(arrived, PIECE);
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

pub(super) fn read(file: &File, to: &DeviceSpan, offset: u64) -> Transfer {
    let mut relay = Relay::new(to.gpu(), to.len().div_ceil(PIECE))?;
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
