//! Pieces between host memory and the file. Each thread takes a piece through all of its steps, so
//! that it stays in that core's cache.

use super::pieces::Pieces;
use super::rules::may_skip_values;
use crate::disk::plain::{PlainFile, Write};
use crate::error::Result;
use crate::model::{Conversion, RangeStatus, Slab};
use crate::pipeline::direct::threads_for;
use crate::pipeline::view::View;
use crate::stages::host;
use crate::sys::memory::Buffer;
use crate::sys::{HostSpan, HostSpanMut, lock, workers};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

const PIECE_BYTES: usize = 128 << 10;
/// In the background no piece stays in a cache, and each is a write to keep track of.
const QUEUED_PIECE_BYTES: usize = 1 << 20;
/// File systems let one buffered write into a file at a time, so more threads would only spin.
const MOST_WRITERS: usize = 3;

pub fn piece_bytes(is_queued: bool) -> usize {
    if is_queued { QUEUED_PIECE_BYTES } else { PIECE_BYTES }
}

/// The pieces that have not been moved, because one of them has a value that is out of range.
pub type Leftovers<'a> = Box<dyn Iterator<Item = Slab> + 'a>;

pub fn put<'a>(
    disk: &Arc<PlainFile>,
    pieces: &Pieces<'a>,
    conversion: &Conversion,
    user: HostSpan,
) -> Result<Leftovers<'a>> {
    let (is_queued, mut rest) = (disk.is_in_background(), pieces.all().map(|piece| (piece, ())));
    let threads = if is_queued { threads(pieces) } else { threads(pieces).min(MOST_WRITERS) };
    let refused = on_threads(threads, &mut rest, |piece, (), spare| {
        let range = pieces.layout.range_of(piece);
        let (at, len) = (range.start, (range.end - range.start) as usize);
        let mut bytes = spare.take().map_or_else(|| Buffer::new(pieces.span), Ok)?;
        if pieces.has_gaps {
            disk.read(at, &mut bytes[..len])?;
        }
        let verdict = host::gather(conversion, user, &pieces.window(piece), &mut bytes);
        match verdict {
            RangeStatus::OutOfRange => {}
            RangeStatus::InRange if is_queued => {
                bytes.truncate(len);
                disk.write(Write::Bytes(at, bytes))?;
            }
            RangeStatus::InRange => disk.write_bytes(at, &spare.insert(bytes)[..len])?,
        }
        Ok(verdict)
    })?;
    Ok(Box::new(refused.into_iter().chain(rest.map(|(piece, ())| piece))))
}

pub fn get<'a>(
    disk: &PlainFile,
    pieces: &Pieces<'a>,
    conversion: &Conversion,
    user: &mut HostSpanMut,
) -> Result<Leftovers<'a>> {
    let size = conversion.memory.size();
    let mut rest = View::of_pieces(user, size, pieces.slab, pieces.shape.clone(), &pieces.steps);
    let refused = on_threads(threads(pieces), &mut rest, |piece, mut view, spare| {
        let range = pieces.layout.range_of(piece);
        if let Some(target) = view.verbatim(conversion) {
            return disk.read(range.start, target).map(|()| RangeStatus::InRange);
        }
        let bytes = spare.take().map_or_else(|| Buffer::new(pieces.span), Ok)?;
        let bytes = &mut spare.insert(bytes)[..(range.end - range.start) as usize];
        disk.read(range.start, bytes)?;
        if may_skip_values(conversion) {
            let (mut trial, window) =
                (Buffer::new(piece.values() * size)?, pieces.window(&piece.packed()));
            let verdict =
                host::scatter(conversion, bytes, &window, &mut HostSpanMut::writing(&mut trial));
            if verdict == RangeStatus::OutOfRange {
                return Ok(verdict);
            }
        }
        Ok(view.scatter(conversion, bytes))
    })?;
    let unstarted = rest.count();
    let rest = (unstarted > 0).then(|| pieces.all().skip(pieces.count() - unstarted));
    Ok(Box::new(refused.into_iter().chain(rest.into_iter().flatten())))
}

fn threads(pieces: &Pieces) -> usize {
    threads_for(pieces.span.saturating_mul(pieces.count()))
        .min(pieces.count())
        .min(workers::threads())
}

/// Takes pieces from `rest` and has them moved, until one fails or is out of range. Gives those that
/// were out of range. Each thread has a place to keep a buffer for its next piece.
fn on_threads<T>(
    threads: usize,
    rest: &mut (impl Iterator<Item = (Slab, T)> + Send),
    move_piece: impl Fn(&Slab, T, &mut Option<Buffer>) -> Result<RangeStatus> + Sync,
) -> Result<Vec<Slab>> {
    let (rest, has_stopped) = (Mutex::new(rest), AtomicBool::new(false));
    let next = || (!has_stopped.load(Relaxed)).then(|| lock(&rest).next())?;
    let refused = workers::map(vec![(); threads.max(1)], threads, |()| {
        let mut spare = None;
        while let Some((piece, item)) = next() {
            let verdict = move_piece(&piece, item, &mut spare);
            if verdict != Ok(RangeStatus::InRange) {
                has_stopped.store(true, Relaxed);
                return verdict.map(|_| Some(piece));
            }
        }
        Ok(None)
    })?;
    Ok(refused.into_iter().flatten().collect())
}
