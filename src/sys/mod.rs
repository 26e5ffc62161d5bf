//! What we need from the operating system, behind safe types.

pub mod biased_lock;
pub mod closing_mark;
mod cpu_set;
pub mod departures;
pub mod diversion;
pub mod file;
pub mod float_env;
pub mod futex;
pub mod guard;
mod host_span;
pub mod imports;
mod initial_cpus;
pub mod json_lines;
pub mod library;
pub mod library_lock;
pub mod limits;
pub mod loader;
pub mod loading;
pub mod memory;
mod owned_lock;
pub mod per_process;
mod pool;
pub mod process;
pub mod procfs;
pub mod residence;
pub mod scoped;
pub mod scoreboard;
mod shared_log;
mod shared_words;
pub mod signals;
pub mod simd;
pub mod spool;
mod thread_use;
pub mod turn;
pub mod workers;

pub use cpu_set::CpuSet;
pub use host_span::{HostSpan, HostSpanMut};
pub use initial_cpus::initial_cpus;
pub use pool::bind_workers;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks `mutex`. A panic elsewhere has been reported already, so poison is ignored.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
