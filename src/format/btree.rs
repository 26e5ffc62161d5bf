//! A version 2 B-tree, which indexes the links, attributes or huge objects of a fractal heap.
//!
//! A node's parent holds its number of records, and so where its checksum is. No order of writes
//! keeps the two in step.

use super::checksum::Checksum;
use super::message::{ATTRIBUTE, LINK};
use super::object::{Contents, Walk};

/// A node's signature, version and type. With the checksum, it has this much overhead.
const PREFIX: u64 = 6;
const OVERHEAD: u64 = PREFIX + 4;
/// The types of tree whose records start with the address and length of a huge object.
const OF_HUGE_OBJECTS: [u64; 2] = [1, 3];
/// The types of tree that index names.
const OF_LINKS: u64 = 5;
const OF_ATTRIBUTES: u64 = 8;

struct Tree {
    node_len: u64,
    record_len: u64,
    has_objects: bool,
    /// If it indexes names: the kind of message, and where a record has the heap's id for one.
    ids: Option<(u8, usize)>,
    /// The size of a child's count of records.
    count_len: u64,
    /// By depth, the size of a pointer to a child, with its counts.
    child_len: Vec<u64>,
}

fn bytes_for(largest: u64) -> Option<u64> {
    Some(u64::from(largest.checked_ilog2()? / 8 + 1))
}

pub(super) fn walk(walk: &mut Walk, address: u64) -> Option<()> {
    let header = walk.add_summed(address, 38, b"BTHD\0")?;
    let field = |at, size| walk.number(header, at, size);
    let (node_len, record_len, depth) = (field(6, 4)?, field(10, 2)?, field(12, 2)?);
    let (has_objects, records) = (OF_HUGE_OBJECTS.contains(&field(5, 1)?), field(24, 2)?);
    let ids = match field(5, 1)? {
        OF_LINKS => Some((LINK, 4)),
        OF_ATTRIBUTES => Some((ATTRIBUTE, 0)),
        _ => None,
    };

    // Each count is as wide as the most records that it could have to count.
    let mut most_below = node_len.checked_sub(OVERHEAD)?.checked_div(record_len)?;
    let (count_len, mut child_len) = (bytes_for(most_below)?, vec![0]);
    for level in 1..=depth {
        let len = 8 + count_len + if level > 1 { bytes_for(most_below)? } else { 0 };
        let most = (node_len.checked_sub(OVERHEAD + len)? / (record_len + len)).max(1);
        most_below = most_below.checked_mul(most + 1)?.checked_add(most)?;
        child_len.push(len);
    }
    let tree = Tree { node_len, record_len, has_objects, ids, count_len, child_len };
    walk.follow(header, 16, |walk, root| tree.node(walk, root, depth as usize, records))
}

impl Tree {
    fn node(&self, walk: &mut Walk, address: u64, depth: usize, records: u64) -> Option<()> {
        let record_at = |index: u64| (PREFIX + index * self.record_len) as usize;
        let child_at = |index: u64| record_at(records) + (index * self.child_len[depth]) as usize;
        let signature = if depth == 0 { b"BTLF" } else { b"BTIN" };
        let checksum = Checksum::After(child_at(records + 1));
        let node = walk.add(address, self.node_len, signature, checksum)?;
        if let Some((kind, id)) = self.ids {
            let (first, step, count) =
                (record_at(0) + id, self.record_len as usize, records as usize);
            walk.blocks[node].contents = Contents::HeapIds { kind, first, step, count };
        }
        for record in (0..records).filter(|_| self.has_objects).map(record_at) {
            let len = walk.number(node, record + 8, 8)?;
            walk.follow(node, record, |walk, to| {
                let object = walk.add(to, len, b"", Checksum::None)?;
                walk.blocks[object].contents = Contents::HugeObject;
                Some(())
            })?;
        }
        for child in (0..=records).filter(|_| depth > 0).map(child_at) {
            let records = walk.number(node, child + 8, self.count_len as usize)?;
            walk.follow(node, child, |walk, to| self.node(walk, to, depth - 1, records))?;
        }
        Some(())
    }
}
