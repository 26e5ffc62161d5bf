//! The space past the end of the file in which a commit makes its detours.
//!
//! To lengthen a file and cut it again costs the system several times as much as to write the same
//! bytes over old ones. So the space is left for the next commit, at a distance that gives the file
//! room to grow. It is cut off before the file reaches it, since the library takes new space to be zeros.

use crate::sys::lock;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

/// Where new scratch space starts, if it is to outlast its commit, in a file of `len` bytes.
pub fn start_after(len: u64) -> u64 {
    len + (len / 128).max(32 << 10)
}

/// How far scratch space may reach after the program's sync of a file of `len` bytes.
pub fn end_after_sync(len: u64) -> u64 {
    len + (len / 25).max(128 << 10)
}

/// What the last commit has left. Nothing in the file points to it.
pub struct Scratch {
    range: Mutex<Option<Range<u64>>>,
    /// The range's start, or `u64::MAX`. Every transfer asks, so it takes no lock.
    start: AtomicU64,
}

impl Default for Scratch {
    fn default() -> Self {
        Self { range: Mutex::new(None), start: AtomicU64::new(u64::MAX) }
    }
}

impl Scratch {
    #[inline]
    pub fn starts_before(&self, offset: u64) -> bool {
        self.start.load(Ordering::Acquire) < offset
    }

    pub fn replace(&self, new: Option<Range<u64>>) -> Option<Range<u64>> {
        let mut range = lock(&self.range);
        self.start.store(new.as_ref().map_or(u64::MAX, |it| it.start), Ordering::Release);
        std::mem::replace(&mut range, new)
    }

    /// If there is scratch space and `new_len` gives a length for it, cuts the file to that.
    pub fn cut_off(
        &self,
        file: &File,
        new_len: impl FnOnce(&Range<u64>) -> Option<u64>,
    ) -> io::Result<Option<u64>> {
        let mut range = lock(&self.range);
        let Some(len) = range.as_ref().and_then(new_len) else { return Ok(None) };
        // No transfer may pass the start before this has happened.
        file.set_len(len)?;
        *range = None;
        self.start.store(u64::MAX, Ordering::Release);
        Ok(Some(len))
    }
}
