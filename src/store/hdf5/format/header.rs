//! A version 2 object header: a list of messages, which may continue in other blocks.

use super::field::{Read, address, number};
use super::pointer::AddressField::{self, Child};
use super::pointer::{HEAP_HEADER_LEN, Kind, Stored, TREE_HEADER_LEN};

/// The types of message.
pub const DATASPACE: u8 = 0x01;
const LINK_INFO: u8 = 0x02;
const DATATYPE: u8 = 0x03;
pub const LINK: u8 = 0x06;
pub const LAYOUT: u8 = 0x08;
const GROUP_INFO: u8 = 0x0a;
pub const ATTRIBUTE: u8 = 0x0c;
const CONTINUATION: u8 = 0x10;
const ATTRIBUTE_INFO: u8 = 0x15;

/// So many bytes of a header give the length of its first block.
pub const LONGEST_PREFIX: usize = 34;

/// The start of a header.
struct Prefix {
    first_message: usize,
    /// The bytes before the body of each message.
    message_prefix: usize,
    /// The length of the whole first block.
    len: u64,
}

impl Prefix {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let flags = *bytes.strip_prefix(b"OHDR\x02")?.first()?;
        let has = |bit: u8, size: usize| if flags & bit != 0 { size } else { 0 };
        let (times, limits, creation_order) = (has(0x20, 16), has(0x10, 4), has(0x04, 2));
        let (size_field, width) = (6 + times + limits, 1 << (flags & 3));
        let first_message = size_field + width;
        let len = number(bytes, size_field, width)?.checked_add(first_message as u64 + 4)?;
        Some(Self { first_message, message_prefix: 4 + creation_order, len })
    }
}

/// The length of the first block of the header that starts with these bytes.
pub fn len(start: &[u8]) -> Option<u64> {
    Some(Prefix::parse(start)?.len)
}

/// The type of each message in one block of a header, and the offset of its body.
pub struct Messages<'a> {
    block: &'a [u8],
    next: usize,
    message_prefix: usize,
}

impl<'a> Messages<'a> {
    /// None if the block is no part of a header.
    pub fn of(block: &'a [u8], kind: Kind) -> Option<Self> {
        let (next, message_prefix) = match kind {
            Kind::Header => Prefix::parse(block).map(|it| (it.first_message, it.message_prefix))?,
            Kind::Continuation { message_prefix } => (4, message_prefix),
            _ => return None,
        };
        Some(Self { block, next, message_prefix })
    }

    pub fn belong_to_group(mut self) -> bool {
        self.any(|(message_type, _)| [LINK_INFO, LINK, GROUP_INFO].contains(&message_type))
    }

    pub fn address_fields(self) -> Option<Vec<AddressField>> {
        let (block, message_prefix, mut fields) = (self.block, self.message_prefix, Vec::new());
        for (message_type, body) in self {
            let (stored, counter_len) = match message_type {
                LINK_INFO => (Stored::Links, 8),
                ATTRIBUTE_INFO => (Stored::Attributes, 2),
                CONTINUATION => {
                    let len = number(block, body + 8, 8)?;
                    fields.push(Child(body, len, Kind::Continuation { message_prefix }));
                    continue;
                }
                _ => continue,
            };
            let flags = *block.get(body + 1)?;
            let (tracks_order, indexes_order) = (flags & 1 != 0, flags & 2 != 0);
            let heap = body + 2 + if tracks_order { counter_len } else { 0 };
            fields.push(Child(heap, HEAP_HEADER_LEN, Kind::HeapHeader(stored)));
            fields.push(Child(heap + 8, TREE_HEADER_LEN, Kind::TreeHeader));
            fields.extend(indexes_order.then_some(Child(
                heap + 16,
                TREE_HEADER_LEN,
                Kind::TreeHeader,
            )));
        }
        Some(fields)
    }
}

impl Iterator for Messages<'_> {
    type Item = (u8, usize);

    fn next(&mut self) -> Option<Self::Item> {
        let (start, body) = (self.next, self.next + self.message_prefix);
        // The block ends with a checksum.
        self.block.get(body + 3)?;
        self.next = body + number(self.block, start + 1, 2)? as usize;
        Some((self.block[start], body))
    }
}

/// What the first block of a header says about where its object's blocks are.
#[derive(PartialEq, Eq)]
pub struct Outline {
    pub is_group: bool,
    len: u64,
    /// Each with the address that it holds.
    fields: Vec<(AddressField, u64)>,
}

impl Outline {
    pub fn of_header(bytes: &[u8]) -> Option<Self> {
        let len = len(bytes)?;
        let messages = || Messages::of(bytes.get(..len as usize)?, Kind::Header);
        let with_address = |field: AddressField| Some((field, address(bytes, field.offset())?));
        let fields = messages()?.address_fields()?.into_iter().map(with_address);
        let fields = fields.collect::<Option<_>>()?;
        Some(Self { is_group: messages()?.belong_to_group(), len, fields })
    }
}

/// Whether the header at offset `at` is that of a named type, as older netCDF wrote it. Its groups
/// and datasets have version 2.
pub fn is_version_1_type(read: Read, at: u64) -> bool {
    const FIRST_MESSAGE: usize = 16;
    read(at, FIRST_MESSAGE + 2).is_some_and(|it| matches!(it[..], [1, .., DATATYPE, 0]))
}
