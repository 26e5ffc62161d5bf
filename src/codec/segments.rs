//! Cuts a chunk into segments that threads compress at once, and joins the results.
//!
//! The cuts depend on the chunk's length alone, so the number of threads never shows in a file.

use crate::error::Result;
use crate::sys::memory::Buffer;
use crate::sys::workers;
use std::ops::Range;

/// Planes shorter than this are not worth codes of their own.
const SHORTEST_PLANE: usize = 1024;

/// A part of the chunk `bytes`.
pub struct Segment<'a> {
    pub bytes: &'a [u8],
    pub range: Range<usize>,
    /// The length of a byte plane, or of the chunk if it has none to speak of.
    pub plane: usize,
}

impl Segment<'_> {
    pub fn is_last(&self) -> bool {
        self.range.end == self.bytes.len()
    }

    pub fn has_planes(&self) -> bool {
        self.plane < self.bytes.len()
    }

    /// Where the byte plane that holds `at` ends, or the segment if that comes first.
    pub fn plane_end(&self, at: usize) -> usize {
        let end = (at / self.plane + 1) * self.plane;
        if end + SHORTEST_PLANE > self.range.end { self.range.end } else { end }
    }
}

/// Builds `header`, the output of `compress` for each segment, and `trailer` bytes left to fill.
///
/// Segments have about `each` bytes, and at most half as many more.
/// `compress` gives the length that it wrote and a value to pass on. It has room for its input and
/// 1/128 more, plus 128 bytes.
pub fn join<T: Send>(
    header: &[u8],
    bytes: &[u8],
    each: usize,
    planes: usize,
    trailer: usize,
    compress: impl Fn(&Segment, &mut [u8]) -> Result<(usize, T)> + Sync,
) -> Result<(Buffer, Vec<T>)> {
    let count = ((bytes.len() + each / 2) / each).max(1);
    let step = bytes.len().div_ceil(count);
    let room = step + step / 128 + 128;
    let plane = Some(bytes.len() / planes.max(1)).filter(|&plane| plane >= SHORTEST_PLANE);
    let plane = plane.unwrap_or(bytes.len().max(1));

    let mut joined = Buffer::new(header.len() + count * room + trailer)?;
    joined[..header.len()].copy_from_slice(header);
    let rooms = joined[header.len()..].chunks_exact_mut(room).enumerate().collect();
    let threads = if count > 1 { 1 + workers::idle() } else { 1 };
    let results = workers::map(rooms, threads, |(i, out): (usize, &mut [u8])| {
        compress(&Segment { bytes, range: i * step..bytes.len().min((i + 1) * step), plane }, out)
    })?;

    let mut end = header.len() + results[0].0;
    for (i, &(len, _)) in results.iter().enumerate().skip(1) {
        let start = header.len() + i * room;
        joined.copy_within(start..start + len, end);
        end += len;
    }
    joined.truncate(end + trailer);
    Ok((joined, results.into_iter().map(|(_, value)| value).collect()))
}
