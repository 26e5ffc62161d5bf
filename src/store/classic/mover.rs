//! The source of the moves that `nc_enddef` makes when a header or a record has grown.
//!
//! libnetcdf moves one variable of one record at a time, from the end of the file backwards. Those may
//! be a few bytes each, so what lies before a small one is read with it.

use crate::error::Result;
use crate::sys::memory::Buffer;
use std::ops::Range;

/// How much is moved at a time. It stays in the processor's cache.
pub const PIECE_BYTES: usize = 128 << 10;

#[derive(Default)]
pub struct MoveSource {
    /// What the file has from `start` on.
    bytes: Option<Buffer>,
    start: u64,
}

impl MoveSource {
    /// The bytes of a `range` of at most a piece. If they are not at hand, they are `read` with as
    /// many as `ahead` of those before them.
    pub fn get(
        &mut self,
        range: &Range<u64>,
        ahead: usize,
        read: impl FnOnce(u64, &mut [u8]) -> Result<()>,
    ) -> Result<&[u8]> {
        let has_them = |bytes: &Buffer| {
            self.start <= range.start && range.end <= self.start + bytes.len() as u64
        };
        let bytes = match self.bytes.take().filter(has_them) {
            Some(bytes) => bytes,
            None => {
                self.start = range.start.saturating_sub(ahead as u64);
                let mut bytes = Buffer::new((range.end - self.start) as usize)?;
                read(self.start, &mut bytes).map(|()| bytes)?
            }
        };
        Ok(&self.bytes.insert(bytes)
            [(range.start - self.start) as usize..(range.end - self.start) as usize])
    }

    /// Call once the file has changed from `at` on.
    pub fn forget_from(&mut self, at: u64) {
        if let Some(bytes) = &mut self.bytes {
            bytes.truncate(at.saturating_sub(self.start) as usize);
        }
    }
}
