//! The chunks that are kept in memory.
//!
//! What is here, and what is evicted, follows from the calls and the budget alone. It never depends on
//! how far the workers have got, because an eviction decides where a chunk comes to lie in its file.
//! Imports point down this list.

mod eviction;

mod chunks;

mod policy;
mod usage;

pub use chunks::{CachedChunk, Chunks, Data};
pub use eviction::{
    CacheOwner, enrol, evict_on_device, evict_on_host, forget_closed, note_thrashing,
};
pub use policy::{Absence, Action, Shape, Stay, Touch};
pub use usage::headroom;
