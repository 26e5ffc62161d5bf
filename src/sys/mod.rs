//! What we need from the operating system, behind safe types.

pub mod file;
pub mod float_env;
pub mod futex;
pub mod guard;
mod host_span;
pub mod library_lock;
pub mod limits;
pub mod memory;
mod pool;
pub mod process;
pub mod signals;
pub mod simd;
pub mod turn;
pub mod workers;

pub use host_span::{HostSpan, HostSpanMut};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks `mutex`. A panic elsewhere has been reported already, so poison is ignored.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
