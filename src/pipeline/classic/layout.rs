//! Where a variable's values lie in a classic file.

use crate::model::{Dims, Slab};
use std::ops::Range;

/// Offsets must stay well below this, so that no sum of them overflows.
const LARGEST_OFFSET: u64 = 1 << 62;

/// It holds for the values of one call.
pub struct Layout {
    /// The index of the call's first value, and its offset.
    first: (Dims<usize>, u64),
    /// The bytes from one index of each dimension to the next.
    pitches: Dims<u64>,
    value_bytes: u64,
}

impl Layout {
    /// For a `slab` whose first and last values libnetcdf has at `offsets`. `limits` are the lengths of
    /// the dimensions, with `usize::MAX` for that of the records. None unless all of this agrees.
    pub fn new(
        slab: &Slab,
        limits: &[usize],
        value_bytes: usize,
        offsets: [u64; 2],
    ) -> Option<Self> {
        let (mut pitches, mut pitch) = (Dims::from_elem(0, limits.len()), value_bytes as u64);
        let mut rest =
            offsets[1].checked_sub(offsets[0]).filter(|_| offsets[1] < LARGEST_OFFSET)?;
        for ((axis, &limit), own) in slab.axes.iter().zip(limits).zip(&mut pitches).rev() {
            let distance = (axis.last() - axis.start) as u64;
            // Other variables lie between its records.
            if limit == usize::MAX {
                pitch = pitch.max(rest.checked_div(distance).unwrap_or(0));
            }
            rest = rest.checked_sub(distance.checked_mul(pitch)?)?;
            (*own, pitch) = (pitch, pitch.saturating_mul(limit as u64));
        }
        (rest == 0).then(|| Self {
            first: (slab.start(), offsets[0]),
            pitches,
            value_bytes: value_bytes as u64,
        })
    }

    /// From the first byte of a part of the call to its last.
    pub fn range_of(&self, part: &Slab) -> Range<u64> {
        let (mut start, mut len) = (self.first.1, self.value_bytes);
        for ((axis, first), pitch) in part.axes.iter().zip(&self.first.0).zip(&self.pitches) {
            start += (axis.start - first) as u64 * pitch;
            len += (axis.last() - axis.start) as u64 * pitch;
        }
        start..start + len
    }

    /// The pitches in values. That of the records is only right if a piece can span several.
    pub fn steps(&self) -> Dims<usize> {
        self.pitches.iter().map(|pitch| (pitch / self.value_bytes) as usize).collect()
    }

    /// The counts of the largest pieces of `slab` that span at most `most` bytes, and have no gap of
    /// more than `widest_gap`. The pieces along a dimension come out about equal.
    pub fn piece_shape(&self, slab: &Slab, most: u64, widest_gap: u64) -> Dims<usize> {
        let (mut shape, mut span) = (Dims::from_elem(1, slab.axes.len()), self.value_bytes);
        let axes = slab.axes.iter().zip(&self.pitches).zip(&mut shape).rev();
        for ((axis, pitch), length) in axes.filter(|((axis, _), _)| axis.count > 1) {
            let step = pitch * axis.stride as u64;
            if step - span > widest_gap || !pitch.is_multiple_of(self.value_bytes) {
                break;
            }
            let pieces = axis.count.div_ceil((most.saturating_sub(span) / step + 1) as usize);
            *length = axis.count.div_ceil(pieces);
            span += (*length as u64 - 1) * step;
            if pieces > 1 {
                break;
            }
        }
        shape
    }

    /// Whether `slab` has records that are less than `short` apart, and no whole number of its values.
    /// No piece can span two of those, so libnetcdf's blocks serve it better.
    pub fn has_short_uneven_records(&self, slab: &Slab, short: u64) -> bool {
        slab.axes.first().zip(self.pitches.first()).is_some_and(|(records, &pitch)| {
            records.count > 1
                && !pitch.is_multiple_of(self.value_bytes)
                && pitch * (records.stride as u64) < short
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_hold_each_value_where_the_format_has_it() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (size, begin, shape) = (1 << random.usize(..4), random.u64(..99), [9, 4, 11]);
            let record = (44 * size + 4 * random.usize(..9)) as u64;
            let offset =
                |at: &[usize]| begin + at[0] as u64 * record + ((at[1] * 11 + at[2]) * size) as u64;
            let start = shape.map(|length| random.usize(..length));
            let stride = shape.map(|_| random.isize(1..4));
            let count = [0, 1, 2]
                .map(|d| random.usize(1..=(shape[d] - start[d]).div_ceil(stride[d] as usize)));
            let slab = Slab::new(&start, &count, Some(&stride), None, false);
            let ends = [offset(&start), offset(&slab.last())];
            let layout = Layout::new(&slab, &[usize::MAX, 4, 11], size, ends).unwrap();

            let (most, mut found) = (random.u64(8..900), Vec::new());
            for piece in slab.pieces_of_shape(layout.piece_shape(&slab, most, random.u64(..99))) {
                let (range, window) = (layout.range_of(&piece), piece.window(&layout.steps()));
                assert_eq!(range.end - range.start, (window.chunk_span() * size) as u64);
                assert!(range.end - range.start <= most);
                let row = window.row();
                window.for_each_row(|_, first, _| {
                    let values = (0..row.count).map(|i| first + i * row.chunk_step);
                    found.extend(values.map(|value| range.start + (value * size) as u64));
                });
            }
            let expected: Vec<_> = slab.pieces(1, false).map(|one| offset(&one.start())).collect();
            assert_eq!(found, expected);
        }
    }

    #[test]
    fn offsets_that_the_shape_does_not_explain_are_refused() {
        let slab = Slab::new(&[0, 0], &[3, 5], None, None, false);
        let is_taken = |limits: [usize; 2], ends| Layout::new(&slab, &limits, 4, ends).is_some();
        assert!(is_taken([3, 5], [8, 64]) && is_taken([usize::MAX, 5], [8, 224]));
        for ends in [[8, 60], [64, 8], [8, 225], [1 << 63, (1 << 63) + 56]] {
            assert!(!is_taken([3, 5], ends) && !is_taken([usize::MAX, 5], ends), "{ends:?}");
        }
    }
}
