//! Pieces between host memory and the file. Each thread takes a piece through all of its steps, so
//! that it stays in that core's cache.

use super::pieces::{Pieces, Stop};
use super::rules::may_skip_values;
use crate::disk::plain::{PlainFile, Write};
use crate::model::Conversion;
use crate::pipeline::direct::threads_for;
use crate::pipeline::view::View;
use crate::stages::host;
use crate::sys::memory::Buffer;
use crate::sys::{HostSpan, HostSpanMut, lock, workers};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

const PIECE_BYTES: usize = 128 << 10;
/// In the background no piece stays in a cache, and each is a write to keep track of.
const QUEUED_PIECE_BYTES: usize = 256 << 10;
/// File systems let one buffered write into a file at a time, so more threads would only spin.
const MOST_WRITERS: usize = 3;

pub fn piece_bytes(is_queued: bool) -> usize {
    if is_queued { QUEUED_PIECE_BYTES } else { PIECE_BYTES }
}

pub fn put(
    disk: &Arc<PlainFile>,
    pieces: &Pieces,
    conversion: &Conversion,
    user: HostSpan,
) -> Result<(), Stop> {
    let is_queued = disk.is_in_background();
    let threads = if is_queued { threads(pieces) } else { threads(pieces).min(MOST_WRITERS) };
    if is_queued && threads > 1 {
        workers::reserve_for_puts();
    }
    let most = piece_bytes(is_queued);
    on_threads(
        threads,
        pieces.for_writes(most, conversion.file.size()),
        |(range, window), spare| {
            let (at, len) = (range.start, (range.end - range.start) as usize);
            let mut bytes = spare.take().map_or_else(
                || Buffer::new(if is_queued { len } else { most.max(pieces.span) }),
                Ok,
            )?;
            if pieces.has_gaps {
                disk.read(at, &mut bytes[..len])?;
            }
            Stop::unless_in_range(host::gather(conversion, user, &window, &mut bytes))?;
            if is_queued {
                return Ok(disk.write(Write::Bytes(at, bytes))?);
            }
            Ok(disk.write_bytes(at, &spare.insert(bytes)[..len])?)
        },
    )
}

pub fn get(
    disk: &PlainFile,
    pieces: &Pieces,
    conversion: &Conversion,
    user: &mut HostSpanMut,
) -> Result<(), Stop> {
    let size = conversion.memory.size();
    let views = View::of_pieces(user, size, pieces.slab, pieces.shape.clone(), &pieces.steps);
    on_threads(threads(pieces), views, |(piece, mut view), spare| {
        let range = pieces.layout.range_of(&piece);
        if let Some(target) = view.verbatim(conversion) {
            return Ok(disk.read(range.start, target)?);
        }
        let bytes = spare.take().map_or_else(|| Buffer::new(pieces.span), Ok)?;
        let bytes = &mut spare.insert(bytes)[..(range.end - range.start) as usize];
        disk.read(range.start, bytes)?;
        if may_skip_values(conversion) {
            let (mut trial, window) =
                (Buffer::new(piece.values() * size)?, pieces.window(&piece.packed()));
            let trial = &mut HostSpanMut::writing(&mut trial);
            Stop::unless_in_range(host::scatter(conversion, bytes, &window, trial))?;
        }
        Stop::unless_in_range(view.scatter(conversion, bytes))
    })
}

fn threads(pieces: &Pieces) -> usize {
    threads_for(pieces.span.saturating_mul(pieces.count()))
        .min(pieces.count())
        .min(workers::threads())
}

/// Has the pieces moved, until one stops. Each thread has a place to keep a buffer for its next piece.
fn on_threads<T>(
    threads: usize,
    pieces: impl Iterator<Item = T> + Send,
    move_piece: impl Fn(T, &mut Option<Buffer>) -> Result<(), Stop> + Sync,
) -> Result<(), Stop> {
    let (pieces, has_stopped) = (Mutex::new(pieces), AtomicBool::new(false));
    let next = || (!has_stopped.load(Relaxed)).then(|| lock(&pieces).next())?;
    let outcomes = workers::map(vec![(); threads.max(1)], threads, |()| {
        let mut spare = None;
        let outcome = std::iter::from_fn(next).try_for_each(|piece| move_piece(piece, &mut spare));
        Ok(outcome.inspect_err(|_| has_stopped.store(true, Relaxed)))
    })?;
    outcomes.into_iter().collect()
}
