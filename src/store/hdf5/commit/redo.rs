//! A detour for new chunks whose place still holds an old chunk that the file points to.
//!
//! Such a chunk is first written past the end of the file, and the commit is made with its leaf
//! pointing there. That frees its place, so it can be written again, and then its leaf as HDF5
//! wants it. No old chunk is read.

use super::overwrite::{OnDisk, Overwrite, overlapping};
use crate::disk::held::Piece;
use crate::error::Result;
use crate::store::hdf5::format::ChunkNode;
use std::ops::Range;

pub struct Redo {
    /// The writes of the commit, with the detour. Those of the chunks reach up to `end`.
    pub first: Vec<Overwrite>,
    pub end: u64,
    /// What is written after the commit: the chunks in their places, and then their leaves.
    pub chunks: Vec<Overwrite>,
    pub leaves: Vec<Overwrite>,
}

impl Redo {
    pub fn none(writes: &[Overwrite], end: u64) -> Self {
        Self { first: writes.to_vec(), end, chunks: vec![], leaves: vec![] }
    }

    /// With chunks set aside from `end` on.
    pub fn plan(writes: &[Overwrite], end: u64, disk: OnDisk) -> Result<Self> {
        let mut redo = Self::none(writes, end);
        let at_risk = chunks_at_risk(writes, disk);
        if at_risk.is_empty() {
            return Ok(redo);
        }
        let (mut places, mut aside) = (Vec::new(), Vec::new());
        for (index, write) in writes.iter().enumerate() {
            let Some(mut leaf) = leaf_of(write) else { continue };
            let places_before = places.len();
            for child in 0..leaf.children {
                let place = disk.chunk(&leaf, child);
                if !overlaps(&at_risk, &place) {
                    continue;
                }
                let Some(parts) = held_values(writes, &place) else { continue };
                leaf.set_child(child, redo.end - disk.base);
                for part in parts {
                    aside.push(Overwrite { at: redo.end, ..part.clone() });
                    redo.end += part.new.len as u64;
                    redo.chunks.push(part);
                }
                places.push(place);
            }
            if places.len() > places_before {
                redo.first[index].new = Piece::on_host_from(&leaf.bytes, true)?;
                redo.leaves.push(write.clone());
            }
        }
        places.sort_by_key(|place| place.start);
        // Only a damaged index gives two chunks the same bytes.
        if places.windows(2).any(|pair| pair[0].end > pair[1].start) {
            return Ok(Self::none(writes, end));
        }
        redo.chunks.sort_by_key(|write| write.at);
        redo.first = without(redo.first, &places);
        redo.first.extend(aside);
        Ok(redo)
    }
}

fn leaf_of(write: &Overwrite) -> Option<ChunkNode<'_>> {
    let block = write.new.on_host().filter(|_| write.new.is_block)?;
    ChunkNode::parse(block).filter(|node| node.level == 0)
}

/// In the order of their offsets.
fn chunks_at_risk(writes: &[Overwrite], disk: OnDisk) -> Vec<Range<u64>> {
    let mut chunks = Vec::new();
    if writes.iter().any(|write| !write.new.is_block && write.at < disk.synced) {
        for (old, new) in writes.iter().filter_map(Overwrite::nodes).filter(|it| it.0.level == 0) {
            let at_risk = |child| disk.chunk_at_risk((&old, &new), child, writes);
            chunks.extend((0..old.children).filter_map(at_risk));
        }
    }
    chunks.sort_by_key(|chunk| chunk.start);
    chunks
}

fn overlaps(sorted: &[Range<u64>], range: &Range<u64>) -> bool {
    let next = sorted.partition_point(|other| other.end <= range.start);
    sorted.get(next).is_some_and(|other| other.start < range.end)
}

/// The writes of values that make up all of `place`, if there are such.
fn held_values(writes: &[Overwrite], place: &Range<u64>) -> Option<Vec<Overwrite>> {
    let values = writes[overlapping(writes, place)].iter().filter(|write| !write.new.is_block);
    let parts: Vec<_> = values.filter_map(|write| write.within(place.clone())).collect();
    let len: u64 = parts.iter().map(|part| part.new.len as u64).sum();
    (len > 0 && len == place.end - place.start).then_some(parts)
}

/// What is left of `writes` outside `places`, which are in order and hold only values.
fn without(writes: Vec<Overwrite>, places: &[Range<u64>]) -> Vec<Overwrite> {
    let mut left = Vec::new();
    for write in writes {
        if write.new.is_block {
            left.push(write);
            continue;
        }
        let (mut at, next) = (write.at, places.partition_point(|place| place.end <= write.at));
        for place in places[next..].iter().take_while(|place| place.start < write.end()) {
            left.extend(write.within(at..place.start));
            at = place.end;
        }
        left.extend(write.within(at..write.end()));
    }
    left
}
