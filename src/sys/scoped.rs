//! A value that a cell has only for a while.

use std::cell::Cell;

/// Puts the cell's old value back when it is dropped, after a panic too.
pub struct Meanwhile<'a, T: Copy>(&'a Cell<T>, T);

impl<'a, T: Copy> Meanwhile<'a, T> {
    pub fn set(cell: &'a Cell<T>, value: T) -> Self {
        Self(cell, cell.replace(value))
    }
}

impl<T: Copy> Drop for Meanwhile<'_, T> {
    fn drop(&mut self) {
        self.0.set(self.1);
    }
}

/// Runs `work` while a variable of this thread has `value`.
pub fn with_value<T: Copy, R>(
    variable: &'static std::thread::LocalKey<Cell<T>>,
    value: T,
    work: impl FnOnce() -> R,
) -> R {
    variable.with(|cell| {
        let _meanwhile = Meanwhile::set(cell, value);
        work()
    })
}
