//! A global heap, which holds strings and vlens. Values and attributes name them by an index.

use super::field::{address, number};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// The length of the heap's header, and of each object's. Both have a size at offset 8.
pub const HEADER: usize = 16;

/// The length of the heap that starts with these bytes.
pub fn len(start: &[u8]) -> Option<u64> {
    number(start, 8, 8).filter(|_| start.starts_with(b"GCOL\x01"))
}

/// Each object's index and its bytes, with header and padding, from some object on. It ends at the
/// free space, whose index is 0, or at an object that is cut short.
#[derive(Clone)]
struct Objects<'a> {
    rest: &'a [u8],
}

impl<'a> Objects<'a> {
    fn of(heap: &'a [u8]) -> Option<Self> {
        Some(Self { rest: heap.get(HEADER..len(heap)? as usize)? })
    }

    /// Those of two versions of a heap, from the first that differs. A heap mostly grows at its end.
    fn after_common_start(old: &'a [u8], new: &'a [u8]) -> Option<(Self, Self)> {
        const STEP: usize = 256;
        let (mut old, new) = (Self::of(old)?, Self::of(new)?);
        let (all, steps) = (old.rest.len(), old.rest.chunks(STEP).zip(new.rest.chunks(STEP)));
        let common = STEP * steps.take_while(|(old, new)| old.len() == STEP && old == new).count();
        let mut ahead = old.clone();
        while ahead.next().is_some() && all - ahead.rest.len() <= common {
            old = ahead.clone();
        }
        let skipped = all - old.rest.len();
        Some((old, Self { rest: &new.rest[skipped..] }))
    }
}

impl<'a> Iterator for Objects<'a> {
    type Item = (usize, &'a [u8]);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let index = number(self.rest, 0, 2).filter(|&index| index != 0)?;
        let len = (number(self.rest, 8, 8)? as usize).checked_next_multiple_of(8)?;
        let (object, rest) = self.rest.split_at_checked(len.checked_add(HEADER)?)?;
        self.rest = rest;
        Some((index as usize, object))
    }
}

/// By index, where the contents of each object are, with their padding.
pub fn contents(heap: &[u8]) -> Option<FxHashMap<u64, Range<usize>>> {
    let mut end = HEADER;
    let place = |(index, object): (usize, &[u8])| {
        end += object.len();
        (index as u64, end - object.len() + HEADER..end)
    };
    Some(Objects::of(heap)?.map(place).collect())
}

/// The `new` heap, with as many as fit of the objects that only the `old` one has. None if that adds
/// nothing.
pub fn heap_with_both(old: &[u8], new: &[u8]) -> Option<Vec<u8>> {
    let (old, mut kept) = Objects::after_common_start(old, new)?;
    if len(new)? != new.len() as u64 {
        return None;
    }
    // One bit for each index.
    let mut is_kept = [0u64; (1 << 16) / 64];
    kept.by_ref().for_each(|(index, _)| is_kept[index / 64] |= 1 << (index % 64));
    let mut lost = old.filter(|(index, _)| is_kept[index / 64] >> (index % 64) & 1 == 0).peekable();
    lost.peek()?;
    let used = new.len() - kept.rest.len();
    let mut both = Vec::with_capacity(new.len());
    both.extend_from_slice(&new[..used]);
    for (_, object) in lost {
        if both.len() + object.len() <= new.len() {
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
    let (old, new) = Objects::after_common_start(old, new)?;
    let mut addresses: FxHashMap<_, _> =
        old.filter(|(_, object)| number(object, 8, 8) == Some(8)).collect();
    if addresses.is_empty() {
        return Some(vec![]);
    }
    let replaced = |(index, new): (usize, &[u8])| {
        address(addresses.remove(&index).filter(|old| *old != new)?, HEADER)
    };
    Some(new.filter_map(replaced).collect())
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
