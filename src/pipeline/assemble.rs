//! Putting a chunk together from what it held before and from the caller's values.

use super::chunk::{HostChunk, verbatim};
use crate::disk::Access;
use crate::error::Result;
use crate::gpu::{DeviceBuffer, DeviceSpan, Gpu};
use crate::model::{Conversion, Key, Part, Plan, RangeStatus, Window};
use crate::stages::device::Stages;
use crate::stages::host;
use crate::store::StoredChunk;
use crate::sys::memory::Buffer;
use crate::sys::{HostSpan, workers};

/// What a chunk holds before the new values arrive.
pub enum Background {
    /// It does not matter, since they cover all of it.
    Covered,
    Fill,
    Stored(StoredChunk),
}

impl Background {
    /// For values that are all that a chunk can ever hold. One at an edge still has padding.
    pub fn of_whole(plan: &Plan, key: &Key) -> Self {
        if plan.is_padded(key) { Self::Fill } else { Self::Covered }
    }

    pub fn on_host(self, plan: &Plan, key: &Key) -> Result<HostChunk> {
        let len = plan.bytes_of(key);
        if let Self::Stored(stored) = self {
            return HostChunk::decode(plan, stored.read()?, len, false);
        }
        let mut bytes = Buffer::new(len)?;
        if let Self::Fill = self {
            host::fill(&mut bytes, plan.background());
        }
        Ok(HostChunk { bytes, shuffled: false })
    }

    /// A chunk that still needs its fill is added to `to_fill`, for [`gather_on_device`].
    pub fn on_device(
        self,
        plan: &Plan,
        key: &Key,
        gpu: &Gpu,
        to_fill: &mut Vec<DeviceSpan>,
    ) -> Result<DeviceBuffer> {
        let chunk = gpu.alloc(plan.bytes_of(key))?;
        match self {
            Self::Covered => {}
            Self::Fill => to_fill.push(chunk.span()),
            Self::Stored(StoredChunk::OnDisk(disk, extent)) if plan.filters.is_empty() => {
                let claim =
                    disk.claim(extent.at, extent.len, Access { write: false, device: true });
                claim.read_device(extent.at, &chunk.span())?;
            }
            Self::Stored(_) => chunk.span().copy_from_host(&self.on_host(plan, key)?.bytes)?,
        }
        Ok(chunk)
    }
}

/// A chunk of which the caller has every value. If it `may_shuffle`, a leading shuffle is done as the
/// values are copied. That saves a pass, but is slower than a copy.
pub fn whole_on_host(
    plan: &Plan,
    Part { key, window }: &Part,
    conversion: &Conversion,
    user: HostSpan,
    may_shuffle: bool,
    threads: usize,
) -> Result<(HostChunk, RangeStatus)> {
    let mut chunk = Background::of_whole(plan, key).on_host(plan, key)?;
    let len = chunk.bytes.len();
    if let Some((size, offset)) =
        plan.leading_shuffle().filter(|_| may_shuffle).zip(verbatim(conversion, window, len))
    {
        host::shuffle(size, user.run(offset, len), &mut chunk.bytes);
        return Ok((HostChunk { shuffled: true, ..chunk }, RangeStatus::InRange));
    }
    let range = gather_on_host(conversion, user, window, &mut chunk.bytes, threads)?;
    Ok((chunk, range))
}

/// Copies the caller's values into a chunk, on up to so many `threads` if they are many.
pub fn gather_on_host(
    conversion: &Conversion,
    user: HostSpan,
    window: &Window,
    mut chunk: &mut [u8],
    threads: usize,
) -> Result<RangeStatus> {
    const PIECE_BYTES: usize = 128 << 10;
    let size = conversion.file.size();
    let threads = threads.min(window.values() * size / PIECE_BYTES);
    if threads < 2 {
        return Ok(host::gather(conversion, user, window, chunk));
    }
    let mut start_of_rest = 0;
    let with_bytes = |piece: Window| {
        let (start, len) = (piece.chunk * size, piece.chunk_span() * size);
        let (bytes, rest) = std::mem::take(&mut chunk)[start - start_of_rest..].split_at_mut(len);
        (chunk, start_of_rest) = (rest, start + len);
        (piece.rebased(), bytes)
    };
    let pieces = window.pieces((PIECE_BYTES / size).max(1), usize::MAX).map(with_bytes).collect();
    let gather =
        |(piece, bytes): (Window, &mut [u8])| Ok(host::gather(conversion, user, &piece, bytes));
    Ok(workers::map(pieces, threads, gather)?.into_iter().collect())
}

/// Fills the spans `to_fill`, and then copies the caller's values into the `parts`.
pub fn gather_on_device(
    plan: &Plan,
    conversion: &Conversion,
    user: &DeviceSpan,
    to_fill: &[DeviceSpan],
    parts: &[(DeviceSpan, &Window)],
) -> Result<RangeStatus> {
    if parts.is_empty() {
        return Ok(RangeStatus::InRange);
    }
    let stages = Stages::of(user.gpu())?;
    if !to_fill.is_empty() {
        stages.fill(to_fill, plan.background())?;
    }
    stages.gather(conversion, user, parts)
}
