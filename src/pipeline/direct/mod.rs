//! Bytes that go between memory and places that the file has for them. Imports point down this list.

mod inbound;
mod outbound;

mod runs;
mod uploads;
mod write;

pub use inbound::Inbound;
pub use outbound::{Outbound, Piece, load_bytes, scratch_for};
pub use runs::{Runs, TASK_BYTES, piece_bytes, place_within, threads_for};
pub use uploads::Uploads;
pub use write::{joined, start_write};
