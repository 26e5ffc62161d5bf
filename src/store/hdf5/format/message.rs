//! The messages of an object: those in its header, and the links and attributes in its heaps.

use super::block::Block;
use super::btree::{Record, Records};
use super::fractal_heap::is_in_direct_block;
use super::header::{ATTRIBUTE, LINK};
use super::pointer::{Kind, Stored};
use super::reference::{self, Referent};

pub struct Message {
    pub message_type: u8,
    /// The index of its block, and the offset of its body in that block.
    pub block: usize,
    pub body: usize,
}

impl Message {
    /// The offsets in its block of the addresses that it holds, and what they lead to.
    pub fn references(&self, blocks: &[Block]) -> Option<Vec<(usize, Referent)>> {
        let body = blocks[self.block].bytes.get(self.body..)?;
        let mut found = match self.message_type {
            LINK => reference::of_link(body)?,
            ATTRIBUTE => reference::of_attribute(body)?,
            _ => vec![],
        };
        for (field, _) in &mut found {
            *field = (*field + 8 <= body.len()).then_some(self.body + *field)?;
        }
        Some(found)
    }
}

/// The messages in those of `blocks` that are part of a header.
pub fn in_header(blocks: &[Block]) -> impl Iterator<Item = Message> {
    blocks.iter().enumerate().flat_map(|(block, it)| {
        let messages = it.header_messages().into_iter().flatten();
        messages.map(move |(message_type, body)| Message { message_type, block, body })
    })
}

/// The records of `block`, if it is a node that indexes the heap of what is `stored`.
pub fn records_of_node(block: &Block, stored: Stored) -> Option<Records<'_>> {
    let Kind::TreeNode { tree, records, .. } = block.pointer.kind else { return None };
    (tree.indexes() == Some(stored)).then(|| tree.records(&block.bytes, records))
}

/// The records in those of `blocks` that index the heap of what is `stored`.
pub fn records(blocks: &[Block], stored: Stored) -> impl Iterator<Item = Record<'_>> {
    blocks.iter().filter_map(move |block| records_of_node(block, stored)).flatten()
}

/// The messages that `records` name in the heap of what is `stored`, but for huge ones. None unless
/// they all lie in `blocks`.
pub fn in_heap<'a>(
    blocks: &[Block],
    stored: Stored,
    records: impl Iterator<Item = Record<'a>>,
) -> Option<Vec<Message>> {
    // Where in the heap each direct block starts, and its index.
    let (mut direct_blocks, mut shape) = (Vec::new(), None);
    for (index, block) in blocks.iter().enumerate() {
        if let Kind::DirectBlock(heap) = block.pointer.kind
            && heap.stored == stored
        {
            direct_blocks.push((heap.offset_of_block(&block.bytes)?, index));
            shape = Some(heap);
        }
    }
    direct_blocks.sort_unstable();
    let message_type = if stored == Stored::Links { LINK } else { ATTRIBUTE };
    let find = |id| {
        let offset = shape?.offset_of_id(id)?;
        let next = direct_blocks.partition_point(|&(start, _)| start <= offset);
        let (start, block) = direct_blocks[next.checked_sub(1)?];
        let body = (offset - start) as usize;
        (body < blocks[block].bytes.len()).then_some(Message { message_type, block, body })
    };
    records.filter_map(|it| it.heap_id()).filter(|id| is_in_direct_block(id)).map(find).collect()
}
