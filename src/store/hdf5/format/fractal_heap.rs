//! A fractal heap, where an object keeps its links or its attributes once it has more than eight.
//!
//! Its blocks form a table whose rows double in size. Each names the heap's header, so they all
//! move if that does.

use super::checksum::Checksum;
use super::field::number;
use super::pointer::AddressField::{self, Child, Owner};
use super::pointer::{HeapShape, Kind, Stored, TREE_HEADER_LEN};

const FREE_SPACE_HEADER_LEN: u64 = 82;
/// Where a block, or a list of free space, names its header.
pub const OWNER: usize = 5;
/// Where a block gives its own offset in the heap.
const OFFSET: usize = OWNER + 8;

/// The bits of an id's first byte that say where its object is, and their value if that is in a
/// direct block.
const ID_TYPE: u8 = 0x30;
const IN_DIRECT_BLOCK: u8 = 0;

pub fn header_fields(bytes: &[u8], stored: Stored) -> Option<Vec<AddressField>> {
    let field = |at, size| number(bytes, at, size);
    let heap = HeapShape {
        stored,
        width: field(110, 2)?,
        first_size: field(112, 8)?,
        largest_direct: field(120, 8)?,
        offset_len: field(128, 2)?.div_ceil(8) as usize,
        has_checksums: field(9, 1)? & 2 != 0,
    };
    let root = match field(140, 2)? {
        0 => Child(132, heap.first_size, Kind::DirectBlock(heap)),
        rows => heap.indirect_block(132, rows),
    };
    let huge_objects = Child(22, TREE_HEADER_LEN, Kind::TreeHeader);
    Some(vec![huge_objects, Child(38, FREE_SPACE_HEADER_LEN, Kind::FreeSpaceHeader), root])
}

pub fn free_space_fields(header: &[u8]) -> Option<Vec<AddressField>> {
    let (used, allocated) = (number(header, 62, 8)? as usize, number(header, 70, 8)?);
    Some(vec![Child(54, allocated, Kind::FreeSpaceList { used })])
}

pub fn is_in_direct_block(id: &[u8]) -> bool {
    id.first().is_some_and(|flags| flags & ID_TYPE == IN_DIRECT_BLOCK)
}

impl HeapShape {
    /// The size of the fields that every block starts with.
    fn prefix(&self) -> usize {
        OFFSET + self.offset_len
    }

    fn indirect_block(self, field: usize, rows: u64) -> AddressField {
        let len = self.prefix() as u64 + 8 * rows * self.width + 4;
        Child(field, len, Kind::IndirectBlock { heap: self, rows })
    }

    pub(super) fn direct_checksum(&self) -> Checksum {
        if self.has_checksums { Checksum::Within(self.prefix()) } else { Checksum::None }
    }

    /// Where in the heap a block starts.
    pub(super) fn offset_of_block(&self, block: &[u8]) -> Option<u64> {
        number(block, OFFSET, self.offset_len)
    }

    /// Where in the heap an object is that lies in a direct block.
    pub(super) fn offset_of_id(&self, id: &[u8]) -> Option<u64> {
        number(id, 1, self.offset_len)
    }

    pub(super) fn indirect_fields(self, rows: u64) -> Option<Vec<AddressField>> {
        let first_row = self.first_size.checked_mul(self.width)?;
        let child = |entry: u64| {
            let doublings = (entry / self.width).saturating_sub(1) as u32;
            let size = self.first_size.checked_mul(1u64.checked_shl(doublings)?)?;
            let field = self.prefix() + 8 * entry as usize;
            if size <= self.largest_direct {
                return Some(Child(field, size, Kind::DirectBlock(self)));
            }
            let inner_rows = u64::from(size.checked_div(first_row)?.checked_ilog2()? + 1);
            (inner_rows < rows).then(|| self.indirect_block(field, inner_rows))
        };
        let mut fields = Vec::with_capacity((rows * self.width) as usize + 1);
        fields.push(Owner(OWNER));
        for entry in 0..rows * self.width {
            fields.push(child(entry)?);
        }
        Some(fields)
    }
}
