//! The few structures of the HDF5 file format that a safe commit has to follow or redirect.
//!
//! They are described in the HDF Group's "HDF5 File Format Specification Version 3.0". Only what
//! libnetcdf creates is known: 8-byte addresses, version 2 object headers, and version 1 B-trees
//! for chunks. Anything else, and anything damaged, parses as `None`.

mod btree;
mod checksum;
mod chunk_node;
mod gain;
mod global_heap;
mod header;
mod heap;
mod hierarchy;
mod message;
mod object;
mod reference;
mod superblock;

pub use chunk_node::ChunkNode;
pub use gain::Gain;
pub use global_heap::{heap_with_both, replaced_addresses};
pub use header::Outline;
pub use hierarchy::{Hierarchy, Ties};
pub use message::changes_only_storage;
pub use object::{Block, Object};
pub use superblock::{SIGNATURE, Superblock};

/// Gives so many bytes from an offset of the file.
pub type Read<'a> = &'a dyn Fn(u64, usize) -> Option<Vec<u8>>;

const UNDEFINED: u64 = u64::MAX;

/// The little-endian number of `size` bytes at `at`.
fn number(bytes: &[u8], at: usize, size: usize) -> Option<u64> {
    let field = bytes.get(at..at.checked_add(size)?).filter(|_| size <= 8)?;
    Some(field.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
}

fn address(bytes: &[u8], at: usize) -> Option<u64> {
    number(bytes, at, 8)
}

fn set_address(bytes: &mut [u8], at: usize, address: u64) {
    bytes[at..at + 8].copy_from_slice(&address.to_le_bytes());
}
