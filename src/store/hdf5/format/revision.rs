//! How a commit changes one group or dataset, judged from the blocks that differ and no others.

use super::block::Block;
use super::btree::Record;
use super::checksum::lookup3;
use super::header::{ATTRIBUTE, LINK};
use super::message::{self, Message};
use super::pointer::{Kind, Stored};
use super::reference::{DIMENSION_LIST, dimension_list, search_dimension_lists};
use rustc_hash::FxHashSet;

/// Two versions of an object, less the parts that they share. Each starts with its header, and has
/// every block on the way from there to a change.
pub struct Revision {
    pub old: Vec<Block>,
    /// Empty if the object is gone, or has become something that we cannot read.
    pub new: Vec<Block>,
}

/// How the set of links or attributes in a heap changes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Growth {
    /// The new heap has all that the old index names, in the same places.
    LosesNone,
    /// The old heap has all that the new index names.
    GainsNone,
}

pub enum MemberChange {
    None,
    /// The group loses no member, and gains those whose headers are at these offsets.
    Gains(Vec<u64>),
    Other,
}

impl Revision {
    pub fn header(&self) -> &Block {
        &self.old[0]
    }

    /// The records of a heap's indexes that only the old version has, and those of only the new.
    fn differing_records<'a>(&'a self, stored: Stored) -> (FxHashSet<Record<'a>>, Vec<Record<'a>>) {
        let node = |block: &'a Block| Some((block.at(), message::records_of_node(block, stored)?));
        let mut new_nodes: Vec<_> = self.new.iter().filter_map(node).collect();
        new_nodes.sort_unstable_by_key(|(at, _)| *at);
        let mut lost = FxHashSet::default();
        for (at, mut old) in self.old.iter().filter_map(node) {
            if let Ok(same_place) = new_nodes.binary_search_by_key(&at, |(at, _)| *at) {
                old.drop_common_ends(&mut new_nodes[same_place].1);
            }
            lost.extend(old);
        }
        let new = new_nodes.into_iter().flat_map(|(_, records)| records);
        let gained = new.filter(|record| !lost.remove(record)).collect();
        (lost, gained)
    }

    /// For `heap`, one of the old blocks. None unless it is the header of a heap that stays where it
    /// is, and either only gains or only loses.
    pub fn growth_of(&self, heap: &Block) -> Option<Growth> {
        let Kind::HeapHeader(stored) = heap.pointer.kind else { return None };
        self.new.iter().find(|block| block.pointer == heap.pointer)?;
        let (lost, gained) = self.differing_records(stored);
        match (lost.is_empty(), gained.is_empty()) {
            (true, _) => Some(Growth::LosesNone),
            (_, true) => Some(Growth::GainsNone),
            _ => None,
        }
    }

    /// Whether `block`, one of the old ones, holds messages of `heap` and is in the new version too.
    pub fn keeps_direct_block(&self, heap: &Block, block: &Block) -> bool {
        let is_of_heap = match block.pointer.kind {
            Kind::DirectBlock(shape) => heap.pointer.kind == Kind::HeapHeader(shape.stored),
            _ => false,
        };
        let offset = |it: &Block| match it.pointer.kind {
            Kind::DirectBlock(shape) => shape.offset_of_block(&it.bytes),
            _ => None,
        };
        is_of_heap
            && self.new.iter().any(|it| it.pointer == block.pointer && offset(it) == offset(block))
    }

    /// False if a dataset is sure to name the same lists of dimensions as before.
    pub fn may_change_dimensions(&self) -> bool {
        let hash = lookup3(DIMENSION_LIST);
        let record = |blocks| {
            message::records(blocks, Stored::Attributes)
                .find(|record| record.attribute_name_hash() == Some(&hash))
        };
        self.new.is_empty()
            || record(&self.old) != record(&self.new)
            || dimension_lists(&self.old) != dimension_lists(&self.new)
    }

    /// What becomes of a group's members.
    pub fn member_change(&self) -> MemberChange {
        match self.gained_members() {
            Some(gained) if gained.is_empty() => MemberChange::None,
            Some(gained) => MemberChange::Gains(gained),
            None => MemberChange::Other,
        }
    }

    /// None if it loses any, or if we cannot tell.
    fn gained_members(&self) -> Option<Vec<u64>> {
        let (lost, gained) = self.differing_records(Stored::Links);
        if self.new.is_empty() || !lost.is_empty() {
            return None;
        }
        let in_heap = message::in_heap(&self.new, Stored::Links, gained.into_iter())?;
        let old = members(&self.old, message::in_header(&self.old))?;
        let mut new = members(&self.new, message::in_header(&self.new).chain(in_heap))?;
        let loses_none = old.iter().all(|member| new.contains(member));
        new.retain(|member| !old.contains(member));
        loses_none.then_some(new)
    }
}

/// The values of each attribute in `blocks` that may list a variable's dimensions, in order.
fn dimension_lists(blocks: &[Block]) -> Vec<&[u8]> {
    let attributes = message::in_header(blocks).filter(|it| it.message_type == ATTRIBUTE);
    let mut lists: Vec<_> =
        attributes.filter_map(|it| dimension_list(&blocks[it.block].bytes[it.body..])).collect();
    for block in blocks.iter().filter(|block| matches!(block.pointer.kind, Kind::DirectBlock(_))) {
        lists.extend(search_dimension_lists(&block.bytes));
    }
    lists.sort_unstable();
    lists
}

/// The offsets of the headers that the links among `messages` lead to.
fn members(blocks: &[Block], messages: impl Iterator<Item = Message>) -> Option<Vec<u64>> {
    let mut members = Vec::new();
    for link in messages.filter(|message| message.message_type == LINK) {
        let fields = link.references(blocks)?.into_iter();
        members.extend(fields.filter_map(|(field, _)| blocks[link.block].target(field)));
    }
    Some(members)
}
