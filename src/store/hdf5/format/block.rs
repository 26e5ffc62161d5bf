//! One block of metadata, with the places where it points to others.

use super::checksum::Checksum;
use super::field::{Read, UNDEFINED, address, set_address};
use super::header::{self, Messages};
use super::pointer::{AddressField, Kind, Pointer};
use super::{btree, fractal_heap, global_heap};
use std::sync::Arc;

/// No block that libnetcdf makes comes near this, but for an attribute of that size.
const LARGEST: u64 = 64 << 20;

/// One version of the file: as it is on disk, or as a commit will leave it.
#[derive(Clone, Copy)]
pub struct Image<'a> {
    pub read: Read<'a>,
    /// The offset of the superblock.
    pub base: u64,
}

impl Image<'_> {
    pub(super) fn bytes(&self, at: u64, len: u64) -> Option<Arc<[u8]>> {
        (self.read)(at, (len <= LARGEST).then_some(len as usize)?)
    }

    /// The first block of the object header at offset `at`.
    pub fn header_at(&self, at: u64) -> Option<Pointer> {
        let len = header::len(&(self.read)(at, header::LONGEST_PREFIX)?)?;
        Some(Pointer { at, len, kind: Kind::Header })
    }

    pub(super) fn global_heap_at(&self, at: u64) -> Option<Pointer> {
        let len = global_heap::len(&(self.read)(at, global_heap::HEADER)?)?;
        Some(Pointer { at, len, kind: Kind::GlobalHeap })
    }
}

pub struct Block {
    pub pointer: Pointer,
    /// Empty for a huge object, which is only read if the addresses in it are wanted.
    pub bytes: Arc<[u8]>,
    /// The blocks of the same object that it leads down to.
    pub children: Vec<Pointer>,
    /// The offsets in it of all the addresses that are known.
    pub(super) address_fields: Vec<usize>,
    checksum: Checksum,
    base: u64,
}

impl Block {
    /// Leaves the checksum to [`Block::is_intact`].
    pub fn read(image: Image, pointer: Pointer) -> Option<Self> {
        let bytes = match pointer.kind {
            Kind::HugeObject => Arc::default(),
            _ => image.bytes(pointer.at, pointer.len)?,
        };
        let (checksum, fields) = parse(&bytes, pointer.kind)?;
        let mut children = Vec::with_capacity(fields.len());
        let mut address_fields = Vec::with_capacity(fields.len());
        for field in fields {
            let to = address(&bytes, field.offset())?;
            if to == UNDEFINED {
                continue;
            }
            address_fields.push(field.offset());
            if let AddressField::Child(_, len, kind) = field {
                children.push(Pointer { at: to.checked_add(image.base)?, len, kind });
            }
        }
        Some(Self { pointer, bytes, children, address_fields, checksum, base: image.base })
    }

    /// Its offset in the file.
    pub fn at(&self) -> u64 {
        self.pointer.at
    }

    pub fn is_intact(&self) -> bool {
        self.checksum.holds(&self.bytes)
    }

    pub(super) fn header_messages(&self) -> Option<Messages<'_>> {
        Messages::of(&self.bytes, self.pointer.kind)
    }

    /// Whether it is part of a header, and has a message that only a group has.
    pub fn belongs_to_group(&self) -> bool {
        self.header_messages().is_some_and(Messages::belong_to_group)
    }

    /// Whether `later`, a newer version of this block, has kept each of its addresses.
    pub fn keeps_addresses_in(&self, later: &[u8]) -> bool {
        self.address_fields.iter().all(|&at| address(&self.bytes, at) == address(later, at))
    }

    /// The offsets in the file of the blocks that this one points to.
    pub fn targets(&self) -> impl Iterator<Item = u64> {
        self.address_fields.iter().filter_map(|&field| self.target(field))
    }

    pub(super) fn target(&self, field: usize) -> Option<u64> {
        address(&self.bytes, field).filter(|&to| to != UNDEFINED)?.checked_add(self.base)
    }

    /// The block as it must be once others have moved to the offsets that `moved` gives.
    pub fn redirected(&self, moved: impl Fn(u64) -> Option<u64>) -> Vec<u8> {
        let (mut bytes, mut has_changed) = (self.bytes.to_vec(), false);
        for &field in &self.address_fields {
            if let Some(to) = self.target(field).and_then(&moved) {
                set_address(&mut bytes, field, to - self.base);
                has_changed = true;
            }
        }
        if has_changed {
            self.checksum.renew(&mut bytes);
        }
        bytes
    }
}

fn signature(kind: Kind) -> &'static [u8] {
    match kind {
        Kind::Header => b"OHDR",
        Kind::Continuation { .. } => b"OCHK",
        Kind::HeapHeader(_) => b"FRHP\0",
        Kind::DirectBlock(_) => b"FHDB",
        Kind::IndirectBlock { .. } => b"FHIB",
        Kind::HugeObject => b"",
        Kind::FreeSpaceHeader => b"FSHD\0",
        Kind::FreeSpaceList { .. } => b"FSSE",
        Kind::TreeHeader => b"BTHD\0",
        Kind::TreeNode { depth: 0, .. } => b"BTLF",
        Kind::TreeNode { .. } => b"BTIN",
        Kind::GlobalHeap => b"GCOL",
    }
}

fn parse(bytes: &[u8], kind: Kind) -> Option<(Checksum, Vec<AddressField>)> {
    bytes.strip_prefix(signature(kind))?;
    let at_end = Checksum::After(bytes.len().saturating_sub(4));
    let only_owner = || vec![AddressField::Owner(fractal_heap::OWNER)];
    let (checksum, fields) = match kind {
        Kind::Header | Kind::Continuation { .. } => {
            (at_end, Messages::of(bytes, kind)?.address_fields()?)
        }
        Kind::HeapHeader(stored) => (at_end, fractal_heap::header_fields(bytes, stored)?),
        Kind::DirectBlock(heap) => (heap.direct_checksum(), only_owner()),
        Kind::IndirectBlock { heap, rows } => (at_end, heap.indirect_fields(rows)?),
        Kind::FreeSpaceHeader => (at_end, fractal_heap::free_space_fields(bytes)?),
        Kind::FreeSpaceList { used } => (Checksum::After(used.saturating_sub(4)), only_owner()),
        Kind::TreeHeader => (at_end, btree::header_fields(bytes)?),
        Kind::TreeNode { tree, depth, records } => tree.parse_node(bytes, depth, records)?,
        Kind::HugeObject | Kind::GlobalHeap => (Checksum::None, vec![]),
    };
    checksum.fits(bytes.len()).then_some((checksum, fields))
}
