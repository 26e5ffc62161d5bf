//! What each open file's calls need from us. Every call asks, so the answer takes no lock.

use crate::native::{MAX_STACKS, Stack};
use std::ffi::c_int;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// By stack, and by the upper half of the ncid.
static FILES: [[AtomicU8; 1 << 16]; MAX_STACKS] =
    [const { [const { AtomicU8::new(0) }; 1 << 16] }; MAX_STACKS];

/// In a file's slot: it was created or opened with `NC_HDF5GDS`.
const FLAGGED: u8 = 0x80;

/// A file by its stack and the upper half of its ncid.
pub type FileKey = (usize, c_int);

#[inline]
pub fn file_key(stack: &Stack, ncid: c_int) -> FileKey {
    (stack.index, ncid >> 16)
}

/// For calls whose buffer is on the host.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd)]
pub enum Interception {
    /// They are only forwarded. So are those with an ncid that we do not know.
    Forward,
    Classic,
    /// The small ones are forwarded, and the large ones take the classic route.
    ClassicRoute,
    /// Either of the two, but all calls are counted for the report.
    CountedClassic,
    /// They are counted, or take the parallel route.
    Counted,
    Pipeline,
}

impl Interception {
    #[inline]
    pub fn only_forwards(self) -> bool {
        self <= Self::Classic
    }

    /// Whether calls take the file's own lock, and not the library's.
    #[inline]
    pub fn is_classic(self) -> bool {
        matches!(self, Self::Classic | Self::ClassicRoute | Self::CountedClassic)
    }
}

#[inline]
fn slot(stack: &Stack, ncid: c_int) -> &'static AtomicU8 {
    &FILES[stack.index % MAX_STACKS][ncid as u32 as usize >> 16]
}

#[inline]
pub fn of(stack: &Stack, ncid: c_int) -> Interception {
    match slot(stack, ncid).load(Relaxed) & !FLAGGED {
        0 => Interception::Forward,
        1 => Interception::Classic,
        2 => Interception::ClassicRoute,
        3 => Interception::CountedClassic,
        4 => Interception::Counted,
        _ => Interception::Pipeline,
    }
}

pub fn set(stack: &Stack, ncid: c_int, interception: Interception, has_flag: bool) {
    slot(stack, ncid).store(interception as u8 | if has_flag { FLAGGED } else { 0 }, Relaxed);
}

/// Whether the program has asked for the file with `NC_HDF5GDS`, and so knows about GPUs.
#[inline]
pub fn has_flag(stack: &Stack, ncid: c_int) -> bool {
    slot(stack, ncid).load(Relaxed) & FLAGGED != 0
}
