//! Lays device data out as the file has it, and cuts it at the file's pages.
//!
//! cuFile must only ever be given whole pages to write. With DMA it reads, patches and rewrites a
//! partial page with no lock, and if that page is the last it then cuts the file short.

use super::error::TransferResult;
use crate::gpu::copies::Origin;
use crate::gpu::memory::DeviceSpan;
use crate::gpu::pools::Need;
use crate::gpu::vendor::cufile;
use crate::sys::file::read_vec;
use crate::sys::limits::page_size;
use std::fs::File;
use std::ops::Range;

/// A node of a chunk index is smaller than this.
const MAX_INDEX_NODE_BYTES: usize = 16 << 10;
/// The size of the widest netCDF number.
const MAX_VALUE_BYTES: u64 = 8;

/// Device memory, and the offset in the file at which it belongs.
#[derive(Clone)]
pub struct Placed {
    pub at: u64,
    pub span: DeviceSpan,
}

impl Placed {
    pub fn end(&self) -> u64 {
        self.at + self.span.len() as u64
    }

    pub(super) fn part(&self, range: Range<u64>) -> Self {
        let (offset, len) = ((range.start - self.at) as usize, (range.end - range.start) as usize);
        Self { at: range.start, span: self.span.slice(offset, len) }
    }

    /// Adds the whole pages to `pages`, `most` bytes at a time, and what is left to `rest`, which
    /// must be written first.
    ///
    /// Below `fresh`, a number that lies across a cut is all in the `rest`, so that a kill between
    /// two writes does not leave half of an old value.
    pub(super) fn cut(&self, fresh: u64, most: usize, pages: &mut Vec<Self>, rest: &mut Vec<Self>) {
        let Some(whole) = whole_pages(self.at..self.end(), page_size()) else {
            return rest.push(self.clone());
        };
        let unit = if self.at < fresh { MAX_VALUE_BYTES } else { 1 };
        let down = |at: u64| at - (at - self.at) % unit;
        let up = |at: u64| down(at + unit - 1).min(self.end());
        let starts = whole.clone().step_by(most);
        let seams = starts.clone().skip(1).map(|at| down(at)..up(at));
        let ends = [self.at..up(whole.start), down(whole.end)..self.end()];
        rest.extend(seams.chain(ends).filter(|it| !it.is_empty()).map(|it| self.part(it)));
        pages.extend(starts.map(|at| self.part(at..whole.end.min(at + most as u64))));
    }

    /// Whether it is large enough for cuFile, but the file's page boundaries fall inside pages of
    /// memory. cuFile would then copy it through a buffer of its own.
    fn is_misaligned(&self) -> bool {
        let page = page_size();
        whole_pages(self.at..self.end(), page).is_some()
            && self.span.address() % page as u64 != self.at % page as u64
    }
}

/// The whole pages of a range, if they are worth a call of cuFile's.
fn whole_pages(range: Range<u64>, page: usize) -> Option<Range<u64>> {
    let page = page as u64;
    let whole = range.start.next_multiple_of(page)..range.end / page * page;
    (whole.end >= whole.start + cufile::MIN_TRANSFER_BYTES as u64).then_some(whole)
}

/// Gives the copies that join neighbouring pieces, and adds to `packed` what is to be written once those
/// are done. Pieces stay as they are where the arena has no room.
///
/// From `fresh` on, a small gap does not part neighbours. HDF5 puts index nodes and padding between
/// chunks, and these are written again as `file` has them.
pub(super) fn pack(
    file: &File,
    pieces: &mut [Placed],
    fresh: u64,
    packed: &mut Vec<Placed>,
) -> TransferResult<Vec<(Origin, DeviceSpan)>> {
    let mut copies = Vec::new();
    pieces.sort_unstable_by_key(|piece| piece.at);
    let widest_gap = (MAX_INDEX_NODE_BYTES + page_size()) as u64;
    let are_neighbours = |first: &Placed, next: &Placed| {
        let gap = if first.end() >= fresh { widest_gap } else { 0 };
        (first.end()..=first.end() + gap).contains(&next.at)
    };
    for run in pieces.chunk_by(are_neighbours) {
        let (at, end) = (run[0].at, run[run.len() - 1].end());
        let is_worth_a_copy = run.len() > 1 || (run[0].span.is_scratch() && run[0].is_misaligned());
        let room = is_worth_a_copy
            .then(|| run[0].span.gpu().alloc_like_file(at, (end - at) as usize, Need::Optional));
        let Some(Ok(span)) = room else {
            packed.extend_from_slice(run);
            continue;
        };
        let all = Placed { at, span };
        packed.push(all.clone());
        let mut done = at;
        for piece in run {
            if done < piece.at {
                let gap = all.part(done..piece.at).span;
                copies.push((Origin::Host(read_vec(file, done, gap.len())?), gap));
            }
            copies.push((Origin::Device(piece.span.clone()), all.part(piece.at..piece.end()).span));
            done = piece.end();
        }
    }
    Ok(copies)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_enough_whole_pages_go_to_cufile() {
        assert_eq!(whole_pages(1..40_000, 4096), Some(4096..36_864));
        assert_eq!(whole_pages(4096..20_480, 4096), Some(4096..20_480));
        assert_eq!(whole_pages(4097..20_480, 4096), None);
        assert_eq!(whole_pages(5..9, 4096), None);
        assert_eq!(whole_pages(1..131_071, 65_536), None);
        assert_eq!(whole_pages(1..131_072, 65_536), Some(65_536..131_072));
    }
}
