//! A version 2 object header: a list of messages, which may continue in other blocks.

use super::message::LINK;
use super::object::{Contents, Walk};
use super::{Read, address, btree, heap, number};

const LINK_INFO: u8 = 0x02;
const DATATYPE: u8 = 0x03;
const GROUP_INFO: u8 = 0x0a;
const CONTINUATION: u8 = 0x10;
const ATTRIBUTE_INFO: u8 = 0x15;

/// What a pointer in a header leads to.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Target {
    Continuation { len: u64 },
    Heap,
    Btree,
}

/// What one block of a header says about the rest of its object.
#[derive(Default, PartialEq, Eq)]
pub struct Outline {
    pub is_group: bool,
    /// Each pointer's offset in the block, its value, and its kind.
    pointers: Vec<(usize, u64, Target)>,
}

/// The start of a header.
struct Prefix {
    /// The offset of the first message, and the length of the whole first block.
    messages: usize,
    len: u64,
    message_header: usize,
}

impl Prefix {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let flags = *bytes.strip_prefix(b"OHDR\x02")?.first()?;
        let has = |bit: u8, size: usize| if flags & bit != 0 { size } else { 0 };
        let (times, limits, creation_order) = (has(0x20, 16), has(0x10, 4), has(0x04, 2));
        let (size_field, width) = (6 + times + limits, 1 << (flags & 3));
        let messages = size_field + width;
        let len = number(bytes, size_field, width)?.checked_add(messages as u64 + 4)?;
        Some(Self { messages, len, message_header: 4 + creation_order })
    }
}

impl Outline {
    /// Of the first block of a header.
    pub fn of_header(bytes: &[u8]) -> Option<Self> {
        let prefix = Prefix::parse(bytes)?;
        Self::parse(bytes.get(..prefix.len as usize)?, prefix.messages, prefix.message_header)
    }

    fn parse(bytes: &[u8], first: usize, message_header: usize) -> Option<Self> {
        let mut outline = Self::default();
        for (kind, body) in messages(bytes, first, message_header) {
            let mut points = |field, target| {
                outline.pointers.push((field, address(bytes, field)?, target));
                Some(())
            };
            if kind == CONTINUATION {
                points(body, Target::Continuation { len: number(bytes, body + 8, 8)? })?;
            } else if kind == LINK_INFO || kind == ATTRIBUTE_INFO {
                let flags = *bytes.get(body + 1)?;
                let (tracks_order, indexes_order) = (flags & 1 != 0, flags & 2 != 0);
                let counter = if kind == LINK_INFO { 8 } else { 2 };
                let heap = body + 2 + if tracks_order { counter } else { 0 };
                points(heap, Target::Heap)?;
                points(heap + 8, Target::Btree)?;
                if indexes_order {
                    points(heap + 16, Target::Btree)?;
                }
            }
            outline.is_group |= [LINK_INFO, LINK, GROUP_INFO].contains(&kind);
        }
        Some(outline)
    }
}

/// The kind of each message in one block of a header, and the offset of its body.
pub(super) fn messages(
    bytes: &[u8],
    mut at: usize,
    message_header: usize,
) -> impl Iterator<Item = (u8, usize)> {
    std::iter::from_fn(move || {
        let body = Some(at + message_header).filter(|body| body + 4 <= bytes.len())?;
        let kind = bytes[at];
        at = body + number(bytes, at + 1, 2)? as usize;
        Some((kind, body))
    })
}

/// Whether the header at offset `at` is that of a named type, as older netCDF wrote it. Its groups
/// and datasets have version 2.
pub(super) fn is_version_1_type(read: Read, at: u64) -> bool {
    const FIRST_MESSAGE: usize = 16;
    read(at, FIRST_MESSAGE + 2).is_some_and(|it| matches!(it[..], [1, .., DATATYPE, 0]))
}

/// Visits a header and all that it leads to. True if it is a group's.
pub(super) fn walk(walk: &mut Walk, header: u64) -> Option<bool> {
    const LONGEST_PREFIX: u64 = 34;
    let prefix = Prefix::parse(&walk.peek(header, LONGEST_PREFIX)?)?;
    let mut blocks = vec![(walk.add_summed(header, prefix.len, b"OHDR")?, prefix.messages)];
    let mut is_group = false;
    while let Some((block, first)) = blocks.pop() {
        let header_len = prefix.message_header;
        walk.blocks[block].contents = Contents::Messages { first, header_len };
        let outline = Outline::parse(&walk.blocks[block].bytes, first, header_len)?;
        is_group |= outline.is_group;
        for (field, _, target) in outline.pointers {
            walk.follow(block, field, |walk, to| match target {
                Target::Continuation { len } => {
                    walk.add_summed(to, len, b"OCHK").map(|next| blocks.push((next, 4)))
                }
                Target::Heap => heap::walk(walk, to),
                Target::Btree => btree::walk(walk, to),
            })?;
        }
    }
    Some(is_group)
}
