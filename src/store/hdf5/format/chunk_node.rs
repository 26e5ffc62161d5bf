//! A node of a dataset's index of chunks: a version 1 B-tree. The root never moves.

use super::field::{UNDEFINED, address, number, set_address};
use std::borrow::Cow;

/// Where the addresses of the neighbours are, and the first key.
const LEFT: usize = 8;
const RIGHT: usize = 16;
const PREFIX: usize = 24;
/// HDF5's default, which libnetcdf never changes.
const MOST_CHILDREN: usize = 64;

#[derive(Clone)]
pub struct ChunkNode<'a> {
    /// They are owned once a child has been set.
    pub bytes: Cow<'a, [u8]>,
    /// The children of a node of level 0 are chunks.
    pub level: u8,
    pub children: usize,
    /// A key is a chunk's stored size, its filter mask and its coordinates.
    key_len: usize,
}

impl<'a> ChunkNode<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let keys = bytes.len().checked_sub(PREFIX + 8 * MOST_CHILDREN)?;
        let (key_len, children) = (keys / (MOST_CHILDREN + 1), number(bytes, 6, 2)? as usize);
        let known = bytes.starts_with(b"TREE\x01")
            && keys.is_multiple_of(8 * (MOST_CHILDREN + 1))
            && key_len > 8
            && children <= MOST_CHILDREN;
        known.then(|| Self { bytes: bytes.into(), level: bytes[5], children, key_len })
    }

    fn key_at(&self, index: usize) -> usize {
        PREFIX + index * (self.key_len + 8)
    }

    fn coordinates(&self, index: usize) -> &[u8] {
        &self.bytes[self.key_at(index)..][8..self.key_len]
    }

    /// A child's address and, if it is a chunk, its stored size.
    pub fn child(&self, index: usize) -> (u64, u64) {
        let key = self.key_at(index);
        let address = address(&self.bytes, key + self.key_len);
        (address.unwrap_or(0), number(&self.bytes, key, 4).unwrap_or(0))
    }

    /// Whether `later` gives the child at `index` the same key and address.
    pub fn has_same_entry(&self, later: &Self, index: usize) -> bool {
        let entry = self.key_at(index)..self.key_at(index + 1);
        (self.level, self.key_len) == (later.level, later.key_len)
            && index < later.children
            && self.bytes[entry.clone()] == later.bytes[entry]
    }

    pub fn set_child(&mut self, index: usize, address: u64) {
        let field = self.key_at(index) + self.key_len;
        set_address(self.bytes.to_mut(), field, address);
    }

    /// Whether `later`, a newer version of this node, has moved a border with a neighbour, as a
    /// split does. The parent holds the same key, and the tree is only sound while the two agree.
    pub fn moves_border_in(&self, later: &Self) -> bool {
        let has_neighbour = |field| address(&later.bytes, field) != Some(UNDEFINED);
        (has_neighbour(LEFT) && self.coordinates(0) != later.coordinates(0))
            || (has_neighbour(RIGHT)
                && (self.coordinates(self.children) != later.coordinates(later.children)
                    || address(&self.bytes, RIGHT) != address(&later.bytes, RIGHT)))
    }
}
