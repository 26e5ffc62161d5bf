//! CUDA: pointers, contexts, buffers and cuFile.
//!
//! Both libraries are bound by hand, at run time. The `cudarc` crate panics on a missing library
//! or symbol, loads libcuda where we must only look for it, never tries `libcufile.so.0`, and holds
//! status codes in enums, which makes a newer driver's code undefined behaviour. So only the
//! `ncgds` command uses it, and `tests/cuda_bindings` holds our declarations against its own.
//! Every driver call used here is in CUDA 12.0.

mod arena;
mod context;
mod cufile;
mod cufile_abi;
mod cufile_config;
mod cufile_counters;
mod dma;
mod driver;
mod file;
mod loaded;
mod loads;
mod pages;
mod pinned;
mod registered;
mod scratch;
mod span;
mod staging;
mod stream;
mod survey;

pub use arena::{DeviceLimit, Need, set_device_limit};
pub use context::{Gpu, set_caller_stream, trim_arenas, wait_for_named_stream};
pub use cufile::cufile_is_open;
pub use cufile_counters::PathCounts;
pub use driver::forget_after_fork;
pub use file::{CufilePolicy, DeviceFile, TransferError, Transport};
pub use loaded::cuda_is_loaded;
pub use loads::in_loads;
pub use pages::Placed;
pub use pinned::Flag;
pub use scratch::{DeviceBuffer, Promise};
pub use span::{DeviceSpan, classify, host_can_read, wait_for_host_array};
pub use stream::{Function, Priority, Stream};
pub use survey::{GpuSurvey, Survey, SurveyedTransfer, SurveyedTransport, survey};
