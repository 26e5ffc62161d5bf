//! What is slow to make, and so is kept for each GPU. Each pool has a lock of its own, and none
//! imports another.

// Device memory.
mod arena;

// Compiled kernels.
mod modules;

// Page-locked host buffers.
mod pinned;

// Idle streams.
mod streams;

pub use arena::{Allocation, Arena, DeviceLimit, Need, Promise, set_device_limit};
pub use modules::{Function, ModuleCache};
pub use pinned::{PINNED_BYTES, PinnedBuffer, PinnedPool};
pub use streams::{Priority, StreamHandles, StreamPool};
