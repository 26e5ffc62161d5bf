//! What ties an object to others: links, and the references between variables and their dimensions.

use super::block::{Block, Image};
use super::global_heap;
use super::object::Object;
use super::reference::Referent;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;

/// The other objects that one cannot be read without, by their offsets in the file.
#[derive(Default, PartialEq, Eq)]
pub struct Ties {
    /// The headers of a group's members, in order.
    pub(super) members: Vec<u64>,
    pub(super) dimensions: Vec<DimensionList>,
}

/// The datasets that stand for one dimension of a variable. The list lies in a global heap.
#[derive(PartialEq, Eq)]
pub(super) struct DimensionList {
    pub heap: u64,
    pub index: u64,
    pub headers: Vec<u64>,
}

pub(super) struct GlobalHeap {
    pub block: Block,
    contents: FxHashMap<u64, Range<usize>>,
}

impl GlobalHeap {
    pub fn read(image: Image, at: u64) -> Option<Self> {
        let block = Block::read(image, image.global_heap_at(at)?)?;
        Some(Self { contents: global_heap::contents(&block.bytes)?, block })
    }

    pub fn object(&self, index: u64) -> Option<&[u8]> {
        Some(&self.block.bytes[self.contents.get(&index)?.clone()])
    }
}

/// The global heaps that have been read, by their offsets.
pub(super) type GlobalHeaps = BTreeMap<u64, GlobalHeap>;

/// What [`Ties::follow`] finds out about where an object's ties are.
#[derive(Default)]
pub(super) struct Holders {
    /// For each list of dimensions, the offset of the block that names it.
    pub of_dimensions: Vec<u64>,
    /// The offsets of a block and of a global heap in which it has a string or another vlen.
    pub of_values: Vec<(u64, u64)>,
}

impl Ties {
    /// Of the object whose header is at offset `at`.
    pub fn read(image: Image, at: u64) -> Option<Self> {
        Some(Self::follow(&mut Object::read(image, at)?, image, &mut GlobalHeaps::new())?.0)
    }

    /// The object's blocks, and the `heaps` that they lead to, learn where their addresses are.
    pub(super) fn follow(
        object: &mut Object,
        image: Image,
        heaps: &mut GlobalHeaps,
    ) -> Option<(Self, Holders)> {
        let (mut ties, mut holders) = (Self::default(), Holders::default());
        for message in object.load_messages(image)? {
            for (field, referent) in message.references(&object.blocks)? {
                let block = &mut object.blocks[message.block];
                // An empty vlen has no heap.
                let Some(to) = block.target(field).filter(|&to| to != image.base) else { continue };
                block.address_fields.push(field);
                match referent {
                    Referent::Member => ties.members.push(to),
                    Referent::User => {}
                    Referent::InHeap => {
                        heap_at(to, image, heaps)?;
                        holders.of_values.push((block.at(), to));
                    }
                    Referent::ReferencesInHeap { index } => {
                        let heap = heap_at(to, image, heaps)?;
                        let fields = heap.contents.get(&index)?.clone().step_by(8);
                        let headers =
                            fields.clone().filter_map(|it| heap.block.target(it)).collect();
                        heap.block.address_fields.extend(fields);
                        holders.of_dimensions.push(block.at());
                        ties.dimensions.push(DimensionList { heap: to, index, headers });
                    }
                }
            }
        }
        ties.members.sort_unstable();
        Some((ties, holders))
    }
}

fn heap_at<'a>(at: u64, image: Image, heaps: &'a mut GlobalHeaps) -> Option<&'a mut GlobalHeap> {
    Some(match heaps.entry(at) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(new) => new.insert(GlobalHeap::read(image, at)?),
    })
}
