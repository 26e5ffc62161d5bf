//! Write-behind. Each file has one queue, in which chunks take their places in the order of the calls.
//!
//! A worker encodes a batch of chunks, some later call has the store place it, and a worker writes it.
//! Batches that a GPU compresses are encoded together, and written together.
//!
//! Nothing else takes space in a file while its queue has a batch. So it does not matter when a step
//! runs, nor on which thread: moving a queue on, or waiting for it, never changes the file's bytes.
//!
//! The puts have returned by then, so any failure here fails the file. Imports point down this list.

mod pacing;

mod placing;

mod file;

mod backlog;
mod batch;
mod gathering;

mod frame;

pub use backlog::{
    WORTH_ENCODING_ELSEWHERE, allow_background_memory, end_frame, has_held_up_a_put,
    has_time_to_spare, keeps_buffers, note_drained, note_put,
};
pub use batch::{Destination, NewBatch};
pub use file::{Queue, are_all_empty};
pub use gathering::{DeviceCall, allow_gpu_thread, encode_in_next_pause};
pub use pacing::{
    finish_all, keep_short, place_encoded, poll, wait_for_device_memory, wait_for_host_memory,
};
pub use placing::WORTH_WRITING_ELSEWHERE;
