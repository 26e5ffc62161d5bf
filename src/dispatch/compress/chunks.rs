//! The chunks of a variable for which the program has chosen none.

use crate::model::Dims;

/// A plane is cut up only if it is larger than this.
const MOST_BYTES: usize = 4 << 20;
/// Smaller planes are joined, up to this size. Larger chunks compress no better, and leave fewer for
/// the threads to share.
const JOINED_BYTES: usize = 1 << 20;
/// A last chunk that is part padding costs more than a whole one. So chunks may be as small as this, if
/// they then divide their dimension.
const LEAST_DIVIDING_BYTES: usize = 64 << 10;
/// Tiny records are joined, up to this size. A sync compresses the last such chunk again.
const RECORDS_BYTES: usize = 8 << 10;
const MOST_RECORDS: usize = 1024;

/// How many of a dimension's `length` indices, of so many `bytes` each, a chunk of at most `most` has.
fn part_of(length: usize, bytes: usize, most: usize) -> usize {
    let even = length.div_ceil(length.div_ceil((most / bytes).max(1)));
    let mut smaller = (LEAST_DIVIDING_BYTES.div_ceil(bytes)..=even).rev();
    smaller.find(|&part| length.is_multiple_of(part)).unwrap_or(even)
}

/// `limits` are the lengths of the dimensions, with `usize::MAX` for one that is unlimited.
pub fn chunk_shape(limits: &[usize], value_bytes: usize) -> Dims<usize> {
    let (mut chunk, mut bytes) = (Dims::from_elem(1, limits.len()), value_bytes);
    let fixed = limits.iter().zip(&mut chunk).rev().filter(|(limit, _)| **limit != usize::MAX);
    for (from_last, (&limit, length)) in fixed.enumerate() {
        let most = if from_last < 2 { MOST_BYTES } else { JOINED_BYTES };
        *length = part_of(limit.max(1), bytes, most);
        bytes *= *length;
        if *length < limit {
            return chunk;
        }
    }
    if let Some(records) = limits.iter().rposition(|&limit| limit == usize::MAX) {
        chunk[records] = (RECORDS_BYTES / bytes).clamp(1, MOST_RECORDS);
    }
    chunk
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIME: usize = usize::MAX;

    #[test]
    fn a_chunk_is_whole_planes_of_one_record() {
        assert_eq!(chunk_shape(&[TIME, 17, 96, 192], 4)[..], [1, 1, 96, 192]);
        assert_eq!(chunk_shape(&[TIME, 137, 721, 1440], 4)[..], [1, 1, 721, 1440]);
        assert_eq!(chunk_shape(&[TIME, 40, 96, 192], 4)[..], [1, 10, 96, 192]);
        assert_eq!(chunk_shape(&[TIME, 1009, 20, 20], 4)[..], [1, 505, 20, 20]);
        assert_eq!(chunk_shape(&[TIME, 192, 384], 4)[..], [1, 192, 384]);
        assert_eq!(chunk_shape(&[365, 3, 50, 100], 8)[..], [5, 3, 50, 100]);
    }

    #[test]
    fn a_huge_plane_is_cut_into_equal_bands() {
        assert_eq!(chunk_shape(&[TIME, 3600, 7200], 4)[..], [1, 144, 7200]);
        assert_eq!(chunk_shape(&[TIME, 90, 20_971_520], 4)[..], [1, 1, 1 << 20]);
    }

    #[test]
    fn a_tiny_variable_has_many_records_in_a_chunk() {
        assert_eq!(chunk_shape(&[TIME], 8)[..], [1024]);
        assert_eq!(chunk_shape(&[TIME, 40], 4)[..], [51, 40]);
        assert_eq!(chunk_shape(&[TIME, TIME], 4)[..], [1, 1024]);
        assert_eq!(chunk_shape(&[40], 4)[..], [40]);
    }
}
