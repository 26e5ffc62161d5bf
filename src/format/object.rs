//! A group or a dataset, as the blocks of metadata that only it points to: its header, the header's
//! continuations, and the heaps and B-trees in which it keeps many links or attributes.

use super::checksum::Checksum;
use super::{Read, UNDEFINED, address, header, set_address};
use rustc_hash::FxHashSet;

/// No block that libnetcdf makes comes near this, but for an attribute of that size.
const LARGEST: u64 = 64 << 20;

pub struct Block {
    /// Its offset in the file.
    pub at: u64,
    pub bytes: Vec<u8>,
    /// Where it holds the addresses of other blocks.
    pub(super) pointers: Vec<usize>,
    pub(super) contents: Contents,
    checksum: Checksum,
    base: u64,
}

/// What it takes to find the object's [messages](super::message) in a block. Offsets are in it.
#[derive(Clone, Copy)]
pub(super) enum Contents {
    Other,
    /// Part of a header. Each message has `header_len` bytes before its body.
    Messages {
        first: usize,
        header_len: usize,
    },
    /// The start of a fractal heap, whose offsets take so many bytes.
    HeapHeader {
        offset_len: usize,
    },
    /// The part of that heap that starts at its `offset`.
    HeapObjects {
        offset: u64,
    },
    /// One message that is too long for the heap's blocks.
    HugeObject,
    /// A node of the index of names, with the heap's ids for `count` messages of one kind.
    HeapIds {
        kind: u8,
        first: usize,
        step: usize,
        count: usize,
    },
}

impl Block {
    /// Whether `later`, a newer version of this block, has kept each of its pointers.
    pub fn keeps_pointers_in(&self, later: &[u8]) -> bool {
        self.pointers.iter().all(|&field| address(&self.bytes, field) == address(later, field))
    }

    /// The offsets in the file of the blocks that this one points to.
    pub fn targets(&self) -> impl Iterator<Item = u64> {
        self.pointers.iter().filter_map(|&field| self.target(field))
    }

    pub(super) fn target(&self, field: usize) -> Option<u64> {
        address(&self.bytes, field).filter(|&to| to != UNDEFINED)?.checked_add(self.base)
    }

    /// The block as it must be once others have moved to the offsets that `moved` gives.
    pub fn redirected(&self, moved: impl Fn(u64) -> Option<u64>) -> Vec<u8> {
        let mut bytes = self.bytes.clone();
        for &field in &self.pointers {
            if let Some(to) = self.target(field).and_then(&moved) {
                set_address(&mut bytes, field, to - self.base);
            }
        }
        self.checksum.renew(&mut bytes);
        bytes
    }
}

pub struct Object {
    /// The first is the header, whose address is the object's identity: other objects point to it.
    pub blocks: Vec<Block>,
    pub is_group: bool,
}

impl Object {
    /// Reads the object whose header is at offset `at`, in a file whose superblock is at `base`.
    pub fn read(read: Read, base: u64, at: u64) -> Option<Self> {
        let mut walk = Walk::new(read, base);
        let is_group = header::walk(&mut walk, at.checked_sub(base)?)?;
        Some(Self { blocks: walk.blocks, is_group })
    }
}

/// The blocks found so far.
pub(super) struct Walk<'a> {
    read: Read<'a>,
    base: u64,
    pub blocks: Vec<Block>,
    seen: FxHashSet<u64>,
}

impl<'a> Walk<'a> {
    pub fn new(read: Read<'a>, base: u64) -> Self {
        Self { read, base, blocks: Vec::new(), seen: FxHashSet::default() }
    }

    pub fn peek(&self, address: u64, len: u64) -> Option<Vec<u8>> {
        (self.read)(address.checked_add(self.base)?, (len <= LARGEST).then_some(len as usize)?)
    }

    /// Reads a block, and gives its index.
    pub fn add(
        &mut self,
        address: u64,
        len: u64,
        signature: &[u8],
        checksum: Checksum,
    ) -> Option<usize> {
        let bytes = self.peek(address, len)?;
        // Meeting a block twice means that the file is damaged, and may lead in a circle.
        let sound =
            bytes.starts_with(signature) && checksum.holds(&bytes) && self.seen.insert(address);
        let (at, base) = (address + self.base, self.base);
        let block =
            Block { at, bytes, pointers: vec![], contents: Contents::Other, checksum, base };
        self.blocks.push(sound.then_some(block)?);
        Some(self.blocks.len() - 1)
    }

    /// [`Walk::add`] for a block that ends with its checksum.
    pub fn add_summed(&mut self, address: u64, len: u64, signature: &[u8]) -> Option<usize> {
        self.add(address, len, signature, Checksum::After((len as usize).checked_sub(4)?))
    }

    /// Notes that a field of a block is a pointer, and unless it is undefined has `visit` follow it.
    pub fn follow(
        &mut self,
        block: usize,
        field: usize,
        visit: impl FnOnce(&mut Self, u64) -> Option<()>,
    ) -> Option<()> {
        let to = address(&self.blocks[block].bytes, field)?;
        self.blocks[block].pointers.push(field);
        if to == UNDEFINED { Some(()) } else { visit(self, to) }
    }

    /// Notes a pointer to a block that has been visited already.
    pub fn points_back(&mut self, block: usize, field: usize) -> Option<()> {
        self.follow(block, field, |_, _| Some(()))
    }

    pub fn number(&self, block: usize, at: usize, size: usize) -> Option<u64> {
        super::number(&self.blocks[block].bytes, at, size)
    }
}
