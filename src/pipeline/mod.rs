//! The data path: from the caller's buffer to chunks in the file, and back.
//!
//! `docs/dev/architecture.md` follows one put through it. Imports point down this list.

// The files and variables of the process.
mod registry;

// One put or get: on a netCDF-4 file of this process alone, on a classic one, and on one that all
// ranks share.
mod call;
pub mod classic;
pub mod ranks;

// Memory for a call's chunks.
mod room;

// From a variable's cache to its file's queue.
mod write_back;

mod variable;

mod queue;

// Where a get finds its values.
mod sources;

mod pattern;
mod prefetch;

mod cache;

// Values that pass the cache by.
mod direct;
pub mod staging;

mod assemble;
mod encode;

mod chunk;
mod transfer;
#[allow(unsafe_code)]
mod view;

pub use call::{transfer, transfer_if_cached};
pub use queue::{allow_background_memory, allow_gpu_thread, encode_in_next_pause, place_encoded};
pub use registry::{
    attach, before_extending, detach, drain_file, expect_freeing_after_queue, forget_closed,
    forget_file, is_attached, let_queue_go_first, prepare_fork, queue_dirty_chunks, yield_to,
};
pub use room::{ask_for_memory_from, release_memory};
pub use transfer::{CallerBuffer, Interruption, Transfer};
pub use variable::Variable;
