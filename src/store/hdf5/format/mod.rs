//! The few structures of the HDF5 file format that a safe commit has to follow or redirect.
//!
//! They are described in the HDF Group's "HDF5 File Format Specification Version 3.0". Only what
//! libnetcdf creates is known: 8-byte addresses, version 2 object headers, and version 1 B-trees
//! for chunks. Anything else, and anything damaged, parses as `None`.
//!
//! An *offset* counts from the start of the file. An *address*, which is what the structures hold,
//! counts from the superblock. A file imports only from the groups below its own.

// Several objects.
mod hierarchy;
mod new_members;

// What ties one object to others, and how a commit changes an object.
mod revision;
mod ties;

// All the blocks of one group or dataset.
mod object;

// The links and attributes in some blocks.
mod message;

// One block, of any kind.
mod block;

// The layout of each structure.
mod btree;
mod chunk_node;
mod fractal_heap;
mod global_heap;
mod header;
mod reference;
mod superblock;

// What all structures are made of.
mod checksum;
mod field;
mod pointer;

pub use block::{Block, Image};
pub use chunk_node::ChunkNode;
pub use field::Read;
pub use global_heap::{heap_with_both, replaced_addresses};
pub use header::{Outline, len as header_len};
pub use hierarchy::Hierarchy;
pub use new_members::NewMembers;
pub use object::Object;
pub use pointer::{Kind, Pointer};
pub use revision::{Growth, MemberChange, Revision};
pub use superblock::{SIGNATURE, Superblock};
pub use ties::Ties;
