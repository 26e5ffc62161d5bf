//! CUDA: device pointers, memory, streams, and transfers between a GPU and a file.
//!
//! Imports point down the list of modules below, here and in each folder.
//!
//! # Locks
//!
//! Nothing here needs the library lock or a variable's, and any thread may call it. Each lock of
//! this folder is private, and is released before the function that takes it returns. A function
//! says under "Locks" which it takes. One that says nothing takes none, or only that of a list of
//! idle objects, for one push or pop.
//!
//! A forked child may have inherited these locks while they were held. So whatever makes an object
//! first calls `begin_use`, which fails in such a child, and a `Drop` first asks `forked`.

// What `ncgds doctor` finds out about a machine.
mod survey;

// Transfers between device memory and a file.
mod io;

// Memory that both the host and a GPU use.
mod shared_memory;

// Copies that need no kernel.
mod copies;

// Our streams, with the kernels and copies that we queue on them.
mod stream;

// Ranges of device memory: the program's, and our own scratch.
mod memory;

// `Gpu`: a device, with its context and its pools.
mod device;

// What is slow to make, and so is kept for each GPU.
mod pools;

// Waiting until the program's own GPU work has finished with a buffer.
mod wait;

// NVIDIA's libraries: the CUDA driver and cuFile.
mod vendor;

pub use copies::{Copier, Origin, copy_each};
pub use device::{Gpu, trim_arenas};
pub use io::{CufilePolicy, DeviceFile, Placed, TransferError, Transport, in_loads};
pub use memory::{DeviceBuffer, DeviceSpan, Flag, classify, host_can_read};
pub use pools::{DeviceLimit, Function, Need, Priority, Promise, set_device_limit};
pub use shared_memory::wait_if_kernels_can_reach;
pub use stream::Stream;
pub use survey::{GpuSurvey, Survey, SurveyedTransfer, SurveyedTransport, survey};
pub use vendor::cuda::{cuda_is_loaded, forget_after_fork};
pub use vendor::cufile::{MIN_TRANSFER_BYTES as SHORTEST_FOR_CUFILE, PathCounts, cufile_is_open};
pub use wait::{set_caller_stream, wait_for_host_array, wait_for_named_stream};
