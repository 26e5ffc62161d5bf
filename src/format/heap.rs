//! A fractal heap, where an object keeps its links or its attributes once it has more than eight.
//!
//! Its blocks form a table whose rows double in size. Each names the heap's header, so they all
//! move if that does.

use super::btree;
use super::checksum::Checksum;
use super::object::{Contents, Walk};

/// Where a block, or a list of free space, names its header.
const OWNER: usize = 5;
/// Where a block gives its own offset in the heap.
const OFFSET: usize = OWNER + 8;

struct Table {
    width: u64,
    first_size: u64,
    /// Larger blocks are indirect: they hold a table of their own.
    largest_direct: u64,
    /// The size of the fields that every block starts with.
    prefix: usize,
    has_checksums: bool,
}

pub(super) fn walk(walk: &mut Walk, address: u64) -> Option<()> {
    // A filtered heap has a longer header, and so fails its checksum here.
    let header = walk.add_summed(address, 146, b"FRHP\0")?;
    let field = |at, size| walk.number(header, at, size);
    let table = Table {
        width: field(110, 2)?,
        first_size: field(112, 8)?,
        largest_direct: field(120, 8)?,
        prefix: OFFSET + field(128, 2)?.div_ceil(8) as usize,
        has_checksums: field(9, 1)? & 2 != 0,
    };
    let rows = field(140, 2)?;
    walk.blocks[header].contents = Contents::HeapHeader { offset_len: table.prefix - OFFSET };
    walk.follow(header, 22, btree::walk)?;
    walk.follow(header, 38, free_space)?;
    walk.follow(header, 132, |walk, root| match rows {
        0 => table.direct(walk, root, table.first_size),
        _ => table.indirect(walk, root, rows),
    })
}

fn free_space(walk: &mut Walk, address: u64) -> Option<()> {
    let header = walk.add_summed(address, 82, b"FSHD\0")?;
    let (used, allocated) = (walk.number(header, 62, 8)?, walk.number(header, 70, 8)?);
    let checksum = Checksum::After((used as usize).saturating_sub(4));
    walk.follow(header, 54, |walk, to| {
        let list = walk.add(to, allocated, b"FSSE", checksum)?;
        walk.points_back(list, OWNER)
    })
}

impl Table {
    fn direct(&self, walk: &mut Walk, address: u64, size: u64) -> Option<()> {
        let checksum =
            if self.has_checksums { Checksum::Within(self.prefix) } else { Checksum::None };
        let block = walk.add(address, size, b"FHDB", checksum)?;
        let offset = walk.number(block, OFFSET, self.prefix - OFFSET)?;
        walk.blocks[block].contents = Contents::HeapObjects { offset };
        walk.points_back(block, OWNER)
    }

    fn indirect(&self, walk: &mut Walk, address: u64, rows: u64) -> Option<()> {
        let entries = rows * self.width;
        let block = walk.add_summed(address, self.prefix as u64 + 8 * entries + 4, b"FHIB")?;
        walk.points_back(block, OWNER)?;
        let first_row = self.first_size.checked_mul(self.width)?;
        for entry in 0..entries {
            let doublings = (entry / self.width).saturating_sub(1) as u32;
            let size = self.first_size.checked_mul(1u64.checked_shl(doublings)?)?;
            walk.follow(block, self.prefix + 8 * entry as usize, |walk, to| {
                if size <= self.largest_direct {
                    return self.direct(walk, to, size);
                }
                let inner = u64::from(size.checked_div(first_row)?.checked_ilog2()? + 1);
                self.indirect(walk, to, (inner < rows).then_some(inner)?)
            })?;
        }
        Some(())
    }
}
