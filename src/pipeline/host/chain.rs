//! Runs a dataset's chain of filters over one chunk, in either direction.

use super::checksum::{self, fletcher32};
use super::codec::{self, CORRUPT};
use super::shuffle::{shuffle, shuffle_joined, unshuffle, unshuffle_parted};
use crate::error::Result;
use crate::model::Filter;
use crate::sys::memory::Buffer;
use smallvec::SmallVec;

const CHECKSUM: usize = 4;

/// Turns a chunk into the bytes to store. The same input always gives the same bytes.
///
/// `planes` above 1 says that `chunk` is already shuffled with that element size.
pub fn encode(mut filters: &[Filter], mut chunk: Buffer, mut planes: usize) -> Result<Buffer> {
    loop {
        (chunk, planes, filters) = match *filters {
            [] => return Ok(chunk),
            [Filter::Fletcher32, Filter::Shuffle { size }, ref rest @ ..] => {
                (with_checksum(&chunk, size)?, size, rest)
            }
            [Filter::Fletcher32, ref rest @ ..] => (with_checksum(&chunk, 1)?, planes, rest),
            [Filter::Shuffle { size: 0 | 1 }, ref rest @ ..] => (chunk, planes, rest),
            [Filter::Shuffle { size }, ref rest @ ..] => {
                let mut shuffled = Buffer::new(chunk.len())?;
                shuffle(size, &chunk, &mut shuffled);
                (shuffled, size, rest)
            }
            [Filter::Deflate { level }, ref rest @ ..] => {
                (codec::deflate(level, &chunk, planes)?, 1, rest)
            }
            [Filter::Zstd { level }, ref rest @ ..] => (codec::zstd(level, &chunk)?, 1, rest),
        };
    }
}

/// `bytes` and their checksum, shuffled with elements of `size`.
fn with_checksum(bytes: &[u8], size: usize) -> Result<Buffer> {
    let mut summed = Buffer::new(bytes.len() + CHECKSUM)?;
    shuffle_joined(size, bytes, &fletcher32(bytes).to_le_bytes(), &mut summed);
    Ok(summed)
}

/// Turns stored bytes into exactly one chunk, or fails with `NC_EHDFERR`.
///
/// Bit `i` of `skipped` says that `filters[i]` was not applied to this chunk.
pub fn decode(
    filters: &[Filter],
    skipped: u32,
    mut stored: Buffer,
    chunk: &mut [u8],
) -> Result<()> {
    let applied: SmallVec<[Filter; 4]> = (0..)
        .zip(filters)
        .filter(|&(i, _)| skipped.checked_shr(i).unwrap_or(0) & 1 == 0)
        .map(|(_, &filter)| filter)
        .filter(|filter| !matches!(filter, Filter::Shuffle { size: 0 | 1 }))
        .collect();
    let mut filters = &applied[..];
    loop {
        match *filters {
            [] if stored.len() == chunk.len() => {
                chunk.copy_from_slice(&stored);
                return Ok(());
            }
            [] => return Err(CORRUPT),
            [Filter::Fletcher32, Filter::Shuffle { size }] => {
                require(stored.len() == chunk.len() + CHECKSUM)?;
                let mut sum = [0; CHECKSUM];
                unshuffle_parted(size, &stored, chunk, &mut sum);
                return require(checksum::matches(chunk, sum));
            }
            [ref earlier @ .., Filter::Fletcher32] => {
                let (bytes, sum) = stored.split_last_chunk().ok_or(CORRUPT)?;
                require(checksum::matches(bytes, *sum))?;
                stored.truncate(stored.len() - CHECKSUM);
                filters = earlier;
            }
            [only] => return require(undo(only, &stored, chunk)? == chunk.len()),
            [ref earlier @ .., last] => {
                let mut undone = Buffer::new(stored_limit(earlier, chunk.len()))?;
                let len = undo(last, &stored, &mut undone)?;
                undone.truncate(len);
                (stored, filters) = (undone, earlier);
            }
        }
    }
}

/// Undoes a filter that cannot work in place, and gives the number of bytes in `to`.
fn undo(filter: Filter, from: &[u8], to: &mut [u8]) -> Result<usize> {
    match filter {
        Filter::Shuffle { size } => {
            unshuffle(size, from, to.get_mut(..from.len()).ok_or(CORRUPT)?);
            Ok(from.len())
        }
        Filter::Deflate { .. } => codec::inflate(from, to),
        Filter::Zstd { .. } => codec::unzstd(from, to),
        Filter::Fletcher32 => unreachable!("a checksum is removed in place"),
    }
}

fn require(sound: bool) -> Result<()> {
    if sound { Ok(()) } else { Err(CORRUPT) }
}

/// The largest stored size worth reading for a chunk of `chunk_bytes`.
///
/// A poor deflate encoder spends nine bits on a byte. Each compressor is allowed twice that
/// growth, of the chunk alone, so that a long chain cannot compound it.
pub fn stored_limit(filters: &[Filter], chunk_bytes: usize) -> usize {
    filters.iter().fold(chunk_bytes, |limit, filter| match filter {
        Filter::Fletcher32 => limit.saturating_add(CHECKSUM),
        Filter::Shuffle { .. } => limit,
        Filter::Deflate { .. } | Filter::Zstd { .. } => {
            limit.saturating_add(chunk_bytes / 4 + 4096)
        }
    })
}
