//! What ties an object to others: links, and the references between variables and their dimensions.

use super::block::{Block, Image};
use super::global_heap;
use super::object::Object;
use super::reference::Referent;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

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
    heap: u64,
    index: u64,
    pub headers: Vec<u64>,
}

/// The global heaps that have been read, by their offsets.
pub(super) type GlobalHeaps = BTreeMap<u64, Block>;

impl Ties {
    /// Of the object whose header is at offset `at`.
    pub fn read(image: Image, at: u64) -> Option<Self> {
        Self::follow(&mut Object::read(image, at)?, image, &mut GlobalHeaps::new())
    }

    /// The object's blocks, and the `heaps` that they lead to, learn where their addresses are.
    pub(super) fn follow(
        object: &mut Object,
        image: Image,
        heaps: &mut GlobalHeaps,
    ) -> Option<Self> {
        let mut ties = Self::default();
        for message in object.load_messages(image)? {
            for (field, referent) in message.references(&object.blocks)? {
                let block = &mut object.blocks[message.block];
                // An empty vlen has no heap.
                let Some(to) = block.target(field).filter(|&to| to != image.base) else { continue };
                block.address_fields.push(field);
                match referent {
                    Referent::Member => ties.members.push(to),
                    Referent::User => {}
                    Referent::InHeap => _ = heap_at(to, image, heaps)?,
                    Referent::ReferencesInHeap { index } => {
                        let heap = heap_at(to, image, heaps)?;
                        let fields = global_heap::find(&heap.bytes, index)?.step_by(8);
                        let headers = fields.clone().filter_map(|it| heap.target(it)).collect();
                        heap.address_fields.extend(fields);
                        ties.dimensions.push(DimensionList { heap: to, index, headers });
                    }
                }
            }
        }
        ties.members.sort_unstable();
        Some(ties)
    }
}

fn heap_at<'a>(at: u64, image: Image, heaps: &'a mut GlobalHeaps) -> Option<&'a mut Block> {
    Some(match heaps.entry(at) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(new) => new.insert(Block::read(image, image.global_heap_at(at)?)?),
    })
}
