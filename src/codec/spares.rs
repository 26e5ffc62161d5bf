//! Codec state that is kept between chunks.

use crate::error::Result;
use crate::sys::lock;
use std::sync::Mutex;

/// Idle states: never more than the threads that worked at once.
///
/// Thread-local storage would not do, because it is gone by the time an exit handler encodes.
pub struct Spares<T>(Mutex<Vec<T>>);

impl<T> Spares<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    /// Lends `work` an idle state or a new one. A state whose work failed is not used again.
    pub fn with<R>(
        &self,
        create: impl FnOnce() -> Result<T>,
        work: impl FnOnce(&mut T) -> Result<R>,
    ) -> Result<R> {
        let idle = lock(&self.0).pop();
        let mut state = idle.map_or_else(create, Ok)?;
        let result = work(&mut state)?;
        lock(&self.0).push(state);
        Ok(result)
    }
}
