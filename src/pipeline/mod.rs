//! The data path: from the caller's buffer to chunks in the file, and back.
//!
//! A call works through its chunks in batches, each in three steps:
//!
//! 1. Under the library lock it decides what becomes of each chunk, asks HDF5 where that is, and
//!    borrows it from its [`Variable`].
//! 2. With no lock it reads, decodes, copies and writes, and then gives the chunks back.
//! 3. Under the library lock again it queues those that are complete.
//!
//! The library lock is taken before a variable's, never after. So a thread that holds it can wait
//! for borrowed chunks, which come back without it. Imports point down the list below.

// One call, and the variables of the process.
mod registry;
mod run;

// A get and a put, for each kind of memory, and for a parallel file.
mod get_device;
mod get_host;
pub mod parallel;
mod put_device;
mod put_host;

// What becomes of each chunk of a call.
mod ahead;
mod batch;
mod sources;
mod targets;

// What the variables share: the memory budget, and the workers that write behind.
mod room;

mod behind;
mod shared;

// One variable.
mod variable;

mod chunks;
mod encode;
mod layout;
mod outbound;
mod pattern;
mod policy;

// Moving bytes.
mod runs;
pub mod staging;

mod chunk;
mod transfer;
#[allow(unsafe_code)]
mod view;

// The stages: conversion and filters.
pub mod device;
pub mod host;

pub use registry::{
    attach, detach, drain_file, extend, forget_closed, forget_file, is_attached, yield_to,
};
pub use room::release_memory;
pub use run::{transfer, transfer_if_cached};
pub use transfer::{CallerBuffer, Interruption, Transfer};
pub use variable::Variable;
