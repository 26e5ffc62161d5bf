//! A global heap, which holds strings and vlens. Values and attributes name them by an index.

use super::checksum::Checksum;
use super::object::Walk;
use super::{Block, Read, address, number};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

/// The length of the heap's header, and of each object's. Both have a size at offset 8.
const HEADER: usize = 16;

/// Each object's index, and its bytes with header and padding. Index 0 is the free space at the end.
fn objects(heap: &[u8]) -> Option<Vec<(u64, &[u8])>> {
    let heap = heap.get(..number(heap, 8, 8)? as usize).filter(|it| it.starts_with(b"GCOL\x01"))?;
    let (mut rest, mut objects) = (heap.get(HEADER..)?, Vec::new());
    while rest.len() >= HEADER
        && let index @ 1.. = number(rest, 0, 2)?
    {
        let len = (number(rest, 8, 8)? as usize).checked_next_multiple_of(8)?;
        let (object, after) = rest.split_at_checked(len.checked_add(HEADER)?)?;
        objects.push((index, object));
        rest = after;
    }
    Some(objects)
}

/// Reads the heap at offset `at`, in a file whose superblock is at `base`.
pub(super) fn read(read: Read, base: u64, at: u64) -> Option<Block> {
    let (mut walk, address) = (Walk::new(read, base), at.checked_sub(base)?);
    let len = number(&walk.peek(address, HEADER as u64)?, 8, 8)?;
    walk.add(address, len, b"GCOL", Checksum::None)?;
    walk.blocks.pop()
}

/// Where the contents of an object are, with their padding.
pub(super) fn find(heap: &[u8], index: u64) -> Option<Range<usize>> {
    let mut at = HEADER;
    for (other, object) in objects(heap)? {
        if other == index {
            return Some(at + HEADER..at + object.len());
        }
        at += object.len();
    }
    None
}

/// The `new` heap, with as many as fit of the objects that only the `old` one has. None if that adds
/// nothing.
pub fn heap_with_both(old: &[u8], new: &[u8]) -> Option<Vec<u8>> {
    let (old, kept) = (objects(old)?, objects(new)?);
    if number(new, 8, 8)? != new.len() as u64 {
        return None;
    }
    let indices: FxHashSet<u64> = kept.iter().map(|(index, _)| *index).collect();
    let used = HEADER + kept.iter().map(|(_, object)| object.len()).sum::<usize>();
    let mut both = new[..used].to_vec();
    for (index, object) in old {
        if !indices.contains(&index) && both.len() + object.len() <= new.len() {
            both.extend_from_slice(object);
        }
    }
    let (end, free) = (both.len(), new.len() - both.len());
    both.resize(new.len(), 0);
    if free >= HEADER {
        both[end + 8..end + HEADER].copy_from_slice(&(free as u64).to_le_bytes());
    }
    (end > used).then_some(both)
}

/// What the `old` heap held at each index where the `new` one holds something else, if it was as
/// long as one address. None if either is not whole.
pub fn replaced_addresses(old: &[u8], new: &[u8]) -> Option<Vec<u64>> {
    let mut addresses: FxHashMap<_, _> =
        objects(old)?.into_iter().filter(|(_, object)| number(object, 8, 8) == Some(8)).collect();
    let replaced = |(index, new): (u64, &[u8])| {
        address(addresses.remove(&index).filter(|old| *old != new)?, HEADER)
    };
    Some(objects(new)?.into_iter().filter_map(replaced).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn heap(len: usize, indices: &[u8]) -> Vec<u8> {
        let mut heap = [*b"GCOL\x01\0\0\0", (len as u64).to_le_bytes()].concat();
        for &index in indices {
            heap.extend([u64::from(index).to_le_bytes(), 5u64.to_le_bytes(), [index; 8]].concat());
        }
        let free = (len - heap.len()) as u64;
        heap.extend([0u64.to_le_bytes(), free.to_le_bytes()].concat());
        heap.resize(len, 0);
        heap
    }

    #[test]
    fn lost_objects_are_kept_as_far_as_they_fit() {
        let both = |len| heap_with_both(&heap(len, &[1, 2, 3]), &heap(len, &[2, 4, 5]));
        assert_eq!(both(200), Some(heap(200, &[2, 4, 5, 1, 3])));
        assert_eq!(both(120), Some(heap(120, &[2, 4, 5, 1])));
        assert_eq!(both(104), None);
        assert_eq!(heap_with_both(&heap(200, &[1]), &heap(200, &[1, 2])), None);
        assert_eq!(heap_with_both(&heap(200, &[1])[..50], &heap(200, &[2])), None);
    }
}
