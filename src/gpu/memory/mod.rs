//! Ranges of device memory: the program's buffers, and our own scratch.

// Scratch from the arena, and the room that is left for more.
mod buffer;

// Telling the program's device pointers from its host pointers.
mod classify;

// A word of host memory that kernels can write.
mod flag;

// An address and a length on one GPU.
mod span;

pub use buffer::DeviceBuffer;
pub use classify::{classify, host_can_read};
pub use flag::Flag;
pub use span::DeviceSpan;
