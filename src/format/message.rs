//! The messages of an object: those in its header, and the links and attributes in its heaps.

use super::object::{Block, Contents, Object};
use super::{header, number};

pub(super) const DATASPACE: u8 = 0x01;
pub(super) const LINK: u8 = 0x06;
pub(super) const LAYOUT: u8 = 0x08;
pub(super) const ATTRIBUTE: u8 = 0x0c;

/// The bits of a heap id's first byte that say where its object is, and their value if that is in
/// a direct block.
const ID_TYPE: u8 = 0x30;
const MANAGED: u8 = 0;

pub(super) struct Message {
    pub kind: u8,
    /// The index of its block in the object, and the offset of its body in that block.
    pub block: usize,
    pub body: usize,
}

pub(super) fn messages(object: &Object) -> Option<Vec<Message>> {
    let mut messages = Vec::new();
    // The direct blocks of the last heap, by their rising offsets in it. Its index follows them.
    let (mut direct_blocks, mut offset_len) = (Vec::<(u64, usize)>::new(), 0);
    for (block, it) in object.blocks.iter().enumerate() {
        match it.contents {
            Contents::Other => {}
            Contents::Messages { first, header_len } => messages.extend(
                header::messages(&it.bytes, first, header_len).map(|(kind, body)| Message {
                    kind,
                    block,
                    body,
                }),
            ),
            Contents::HeapHeader { offset_len: len } => (direct_blocks, offset_len) = (vec![], len),
            Contents::HeapObjects { offset } => direct_blocks.push((offset, block)),
            // No link of netCDF's is that long.
            Contents::HugeObject => messages.push(Message { kind: ATTRIBUTE, block, body: 0 }),
            Contents::HeapIds { kind, first, step, count } => {
                for id in (0..count).map(|record| first + record * step) {
                    if it.bytes.get(id)? & ID_TYPE == MANAGED {
                        let offset = number(&it.bytes, id + 1, offset_len)?;
                        let next = direct_blocks.partition_point(|&(start, _)| start <= offset);
                        let (start, block) = direct_blocks[next.checked_sub(1)?];
                        messages.push(Message { kind, block, body: (offset - start) as usize });
                    }
                }
            }
        }
    }
    Some(messages)
}

/// Whether `later`, a newer version of the block, differs only as a put makes it: in a dataset's
/// lengths, and in where its values are.
pub fn changes_only_storage(block: &Block, later: &[u8]) -> bool {
    let Contents::Messages { first, header_len } = block.contents else {
        return block.bytes == later;
    };
    header::messages(&block.bytes, first, header_len).all(|(kind, body)| {
        let start = body - header_len;
        let len = number(&block.bytes, start + 1, 2).unwrap_or(0) as usize;
        let end = if [DATASPACE, LAYOUT].contains(&kind) { body } else { body + len };
        block.bytes.get(start..end) == later.get(start..end)
    })
}
