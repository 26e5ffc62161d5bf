//! A version 2 B-tree, which indexes the links, attributes or huge objects of a fractal heap.
//!
//! A node's parent holds its number of records, and so where its checksum is. No order of writes
//! keeps the two in step.

use super::checksum::Checksum;
use super::field::number;
use super::pointer::{AddressField, Kind, Stored, TreeShape};
use std::slice::ChunksExact;

/// A node's signature, version and type. With the checksum, it has this much overhead.
const PREFIX: u64 = 6;
const OVERHEAD: u64 = PREFIX + 4;

/// The types of record. Those of huge objects start with an address and a length.
const HUGE_OBJECTS: [u8; 2] = [1, 3];
const LINK_BY_NAME: u8 = 5;
const LINK_BY_CREATION: u8 = 6;
const ATTRIBUTE_BY_NAME: u8 = 8;
const ATTRIBUTE_BY_CREATION: u8 = 9;

/// An entry in one of the indexes of an object's links or attributes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Record<'a> {
    record_type: u8,
    bytes: &'a [u8],
}

impl<'a> Record<'a> {
    /// The heap's id for the link or attribute, if this is its entry in the index of names.
    pub fn heap_id(&self) -> Option<&'a [u8]> {
        match self.record_type {
            LINK_BY_NAME => self.bytes.get(4..),
            ATTRIBUTE_BY_NAME => self.bytes.get(..8),
            _ => None,
        }
    }

    pub fn attribute_name_hash(&self) -> Option<&'a [u8]> {
        self.bytes.get(13..17).filter(|_| self.record_type == ATTRIBUTE_BY_NAME)
    }
}

/// The records of one node.
#[derive(Clone)]
pub struct Records<'a> {
    record_type: u8,
    each: ChunksExact<'a, u8>,
}

impl Records<'_> {
    /// Drops the records that two versions of a node both start or end with.
    pub fn drop_common_ends(&mut self, other: &mut Self) {
        if self.record_type != other.record_type {
            return;
        }
        let (ours, theirs) = (&mut self.each, &mut other.each);
        while ours.clone().next().is_some_and(|first| Some(first) == theirs.clone().next()) {
            _ = (ours.next(), theirs.next());
        }
        while ours.clone().next_back().is_some_and(|last| Some(last) == theirs.clone().next_back())
        {
            _ = (ours.next_back(), theirs.next_back());
        }
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Record<'a>;

    fn next(&mut self) -> Option<Record<'a>> {
        Some(Record { record_type: self.record_type, bytes: self.each.next()? })
    }
}

pub fn header_fields(bytes: &[u8]) -> Option<Vec<AddressField>> {
    let field = |at, size| number(bytes, at, size);
    let (node_len, record_len) = (field(6, 4)?, field(10, 2)?);
    let tree = TreeShape { record_type: *bytes.get(5)?, node_len, record_len };
    let root = Kind::TreeNode { tree, depth: field(12, 2)?, records: field(24, 2)? };
    Some(vec![AddressField::Child(16, node_len, root)])
}

fn bytes_to_count(largest: u64) -> Option<u64> {
    Some(u64::from(largest.checked_ilog2()? / 8 + 1))
}

impl TreeShape {
    /// The heap whose contents the tree indexes.
    pub(super) fn indexes(&self) -> Option<Stored> {
        match self.record_type {
            LINK_BY_NAME | LINK_BY_CREATION => Some(Stored::Links),
            ATTRIBUTE_BY_NAME | ATTRIBUTE_BY_CREATION => Some(Stored::Attributes),
            _ => None,
        }
    }

    /// Of a node that has been parsed.
    pub(super) fn records(self, node: &[u8], count: u64) -> Records<'_> {
        let bytes = &node[PREFIX as usize..][..(count * self.record_len) as usize];
        Records {
            record_type: self.record_type,
            each: bytes.chunks_exact(self.record_len as usize),
        }
    }

    /// The size of a child's count of records, and of all that a node at `depth` says of a child.
    /// Each count is as wide as the most records that it could have to count.
    fn child_sizes(&self, depth: u64) -> Option<(u64, u64)> {
        let mut most_below = self.node_len.checked_sub(OVERHEAD)?.checked_div(self.record_len)?;
        let (count_len, mut len) = (bytes_to_count(most_below)?, 0);
        for level in 1..=depth {
            len = 8 + count_len + if level > 1 { bytes_to_count(most_below)? } else { 0 };
            let most = self.node_len.checked_sub(OVERHEAD + len)? / (self.record_len + len);
            most_below = most_below.checked_mul(most.max(1) + 1)?.checked_add(most.max(1))?;
        }
        Some((count_len, len))
    }

    pub(super) fn parse_node(
        self,
        bytes: &[u8],
        depth: u64,
        records: u64,
    ) -> Option<(Checksum, Vec<AddressField>)> {
        let (count_len, child_len) = self.child_sizes(depth)?;
        let record_at = |index: u64| (PREFIX + index * self.record_len) as usize;
        let child_at = |index: u64| record_at(records) + (index * child_len) as usize;
        let mut fields = Vec::with_capacity(if depth > 0 { records as usize + 1 } else { 0 });
        if HUGE_OBJECTS.contains(&self.record_type) {
            for record in (0..records).map(record_at) {
                let len = number(bytes, record + 8, 8)?;
                fields.push(AddressField::Child(record, len, Kind::HugeObject));
            }
        }
        if depth > 0 {
            for child in (0..=records).map(child_at) {
                let records = number(bytes, child + 8, count_len as usize)?;
                let node = Kind::TreeNode { tree: self, depth: depth - 1, records };
                fields.push(AddressField::Child(child, self.node_len, node));
            }
        }
        Some((Checksum::After(child_at(records + 1)), fields))
    }
}
