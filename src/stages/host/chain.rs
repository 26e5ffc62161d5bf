//! Runs a dataset's chain of filters over one chunk, in either direction.
//!
//! Each step is a codec's. The cases that name a filter only save a pass over the chunk.

use crate::codec::{self, CORRUPT, fletcher32};
use crate::error::Result;
use crate::model::Filter;
use crate::sys::memory::Buffer;
use smallvec::SmallVec;

/// The file's size does not bound padding that a later filter has compressed, so this does.
const MOST_COMPRESSED_PADDING: usize = 16 << 20;

/// Turns a chunk into the bytes to store. The same input always gives the same bytes.
///
/// `planes` above 1 says that `chunk` is already shuffled with that element size.
pub fn encode(mut filters: &[Filter], mut chunk: Buffer, mut planes: usize) -> Result<Buffer> {
    loop {
        (chunk, planes, filters) = match *filters {
            [] => return Ok(chunk),
            [Filter::Fletcher32, Filter::Shuffle { size }, ref rest @ ..] => {
                (fletcher32::encode_and_shuffle(size, &chunk)?, size, rest)
            }
            [Filter::Shuffle { size: 0 | 1 }, ref rest @ ..] => (chunk, planes, rest),
            [filter, ref rest @ ..] => {
                let encoded =
                    (codec::of(filter).encode)(filter.parameters().values(), &chunk, planes)?;
                (encoded, planes_after(filter, planes), rest)
            }
        };
    }
}

/// The byte planes in the output of `filter`, if its input has `planes`.
fn planes_after(filter: Filter, planes: usize) -> usize {
    match filter {
        Filter::Shuffle { size } => size,
        Filter::Fletcher32 => planes,
        _ => 1,
    }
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
                return fletcher32::unshuffle_and_decode(size, &stored, chunk);
            }
            [only] => {
                let len = undo(only, &stored, chunk)?;
                return if len == chunk.len() { Ok(()) } else { Err(CORRUPT) };
            }
            [ref earlier @ .., Filter::Fletcher32] => {
                stored.truncate(fletcher32::verified_len(&stored)?);
                filters = earlier;
            }
            [ref earlier @ .., last] => {
                (stored, filters) = (undo_outer(last, &stored, earlier, chunk.len())?, earlier);
            }
        }
    }
}

/// Undoes `filter`, which was applied to what the `earlier` ones had made of a chunk.
fn undo_outer(
    filter: Filter,
    from: &[u8],
    earlier: &[Filter],
    chunk_bytes: usize,
) -> Result<Buffer> {
    let undo_within = |room: usize| {
        let mut undone = Buffer::new(room)?;
        let len = undo(filter, from, &mut undone)?;
        undone.truncate(len);
        Ok(undone)
    };
    let usual = stored_limit(earlier, chunk_bytes);
    match undo_within(usual) {
        // A codec does not say whether it has met damage or run out of room.
        Err(error) if error == CORRUPT && may_be_padded(earlier) => {
            undo_within(from.len().max(usual.saturating_add(MOST_COMPRESSED_PADDING)))
        }
        outcome => outcome,
    }
}

/// Gives the number of bytes in `to`.
fn undo(filter: Filter, from: &[u8], to: &mut [u8]) -> Result<usize> {
    (codec::of(filter).decode)(filter.parameters().values(), from, to)
}

/// Whether a sound chunk can exceed [`stored_limit`]. A writer may pad a compressed stream, or flush
/// it as often as it likes.
pub fn may_be_padded(filters: &[Filter]) -> bool {
    filters.iter().any(|filter| filter.compresses())
}

/// The largest stored size of a chunk of `chunk_bytes`, unless it is [padded](may_be_padded).
///
/// Each filter's growth is that of the chunk alone, so that a long chain cannot compound it.
pub fn stored_limit(filters: &[Filter], chunk_bytes: usize) -> usize {
    let growths = filters.iter().map(|&filter| (codec::of(filter).growth)(chunk_bytes));
    growths.fold(chunk_bytes, usize::saturating_add)
}
