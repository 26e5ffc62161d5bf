//! Any other plugin, if the user vouches for it: its own function is called, on any thread.
//!
//! The contract is that of
//! [`H5Z_func_t`](https://github.com/HDFGroup/hdf5/blob/develop/src/H5Zdevelop.h). The function gets
//! a block from `malloc`, which it may change, or free and replace.

use super::interface::NO_MEMORY;
use crate::codec::interface::{CORRUPT, Codec, Support};
use crate::error::{Error, ErrorKind, Result};
use crate::model::{Filter, FilterParameters};
use crate::sys::lock;
use crate::sys::memory::Buffer;
use std::cell::Cell;
use std::ffi::{c_uint, c_void};
use std::sync::{Mutex, OnceLock};

/// `H5Z_func_t`.
pub type Function = unsafe extern "C" fn(
    flags: c_uint,
    count: usize,
    parameters: *const c_uint,
    len: usize,
    capacity: *mut usize,
    bytes: *mut *mut c_void,
) -> usize;

/// How many plugins a process can trust.
const MOST: usize = 8;
const FORWARD: c_uint = 0;
const REVERSE: c_uint = 0x100;

/// The numbers of the filters that the user vouches for.
static TRUSTED: Mutex<Vec<u32>> = Mutex::new(Vec::new());
/// Each number and function that has been used, and the codec that calls it.
static PLUGINS: [OnceLock<(u32, Function)>; MOST] = [const { OnceLock::new() }; MOST];
static CODECS: [Codec; MOST] = [
    codec::<0>(),
    codec::<1>(),
    codec::<2>(),
    codec::<3>(),
    codec::<4>(),
    codec::<5>(),
    codec::<6>(),
    codec::<7>(),
];

thread_local! {
    static IS_RUNNING: Cell<bool> = const { Cell::new(false) };
}

/// It holds for the variables that are first used from now on.
pub fn trust(ids: &[u32]) {
    ids.clone_into(&mut lock(&TRUSTED));
}

pub fn is_trusted(id: u32) -> bool {
    lock(&TRUSTED).contains(&id)
}

/// Whether it is we, and not HDF5, who are running a plugin on this thread.
pub fn is_running() -> bool {
    IS_RUNNING.get()
}

pub(super) fn with_id(id: u32) -> Option<&'static Codec> {
    let slot = PLUGINS.iter().position(|plugin| plugin.get().is_some_and(|it| it.0 == id))?;
    Some(&CODECS[slot])
}

/// Takes on `function` for `id`, once `prepare` has made it fit. False if that fails, if no slot is
/// left, or if `id` already has another function.
///
/// # Safety
/// Once prepared, the function is never unloaded, can run on several threads at once, and while
/// [`is_running`] allocates with `malloc`.
pub unsafe fn bind(id: u32, function: Function, prepare: impl FnOnce() -> bool) -> bool {
    match PLUGINS.iter().filter_map(OnceLock::get).find(|plugin| plugin.0 == id) {
        Some(&(_, known)) => std::ptr::fn_addr_eq(known, function),
        None => prepare() && PLUGINS.iter().any(|slot| slot.get_or_init(|| (id, function)).0 == id),
    }
}

/// The filter of a plugin that is bound. None if it has more parameters than we keep.
pub fn parse(id: u32, parameters: &[u32]) -> Option<Filter> {
    with_id(id)?;
    Some(Filter::Foreign { id, parameters: FilterParameters::new(parameters)? })
}

const fn codec<const SLOT: usize>() -> Codec {
    Codec {
        id: 0,
        compresses: true,
        check: |_| Support::Supported,
        encode: |parameters, bytes, _| encode(SLOT, parameters, bytes),
        decode: |parameters, stored, bytes| decode(SLOT, parameters, stored, bytes),
        growth: |chunk_bytes| chunk_bytes.saturating_add(4096),
    }
}

fn encode(slot: usize, parameters: &[u32], bytes: &[u8]) -> Result<Buffer> {
    let &(id, function) = PLUGINS[slot].get().ok_or(CORRUPT)?;
    let block = Block::copy_of(bytes)?.through(function, FORWARD, parameters).ok_or_else(|| {
        let cause = format!("filter {id} refused a chunk; take it out of NCGDS_TRUSTED_FILTERS");
        Error::because(ErrorKind::File, cause)
    })?;
    let mut stored = Buffer::new(block.len)?;
    stored.copy_from_slice(block.bytes());
    Ok(stored)
}

fn decode(slot: usize, parameters: &[u32], stored: &[u8], bytes: &mut [u8]) -> Result<usize> {
    let &(_, function) = PLUGINS[slot].get().ok_or(CORRUPT)?;
    let block = Block::copy_of(stored)?.through(function, REVERSE, parameters).ok_or(CORRUPT)?;
    // Some plugins count their padding, which HDF5 ignores.
    let len = block.len.min(bytes.len());
    bytes[..len].copy_from_slice(&block.bytes()[..len]);
    Ok(len)
}

/// Bytes from `malloc`.
struct Block {
    start: *mut c_void,
    len: usize,
}

impl Block {
    fn copy_of(bytes: &[u8]) -> Result<Self> {
        // SAFETY: an allocation, which is checked and then filled.
        unsafe {
            let start = libc::malloc(bytes.len().max(1));
            if start.is_null() {
                return Err(NO_MEMORY);
            }
            start.cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            Ok(Self { start, len: bytes.len() })
        }
    }

    /// None if the function fails, which may also take the block away.
    fn through(mut self, function: Function, flags: c_uint, parameters: &[u32]) -> Option<Self> {
        let (count, len, mut capacity) = (parameters.len(), self.len, self.len);
        IS_RUNNING.set(true);
        // SAFETY: the arguments are such as HDF5 gives it, and `bind` was promised the rest.
        self.len = unsafe {
            function(flags, count, parameters.as_ptr(), len, &mut capacity, &mut self.start)
        };
        IS_RUNNING.set(false);
        (self.len > 0 && !self.start.is_null()).then_some(self)
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: it holds as many as were copied in, or as the function has said.
        unsafe { std::slice::from_raw_parts(self.start.cast(), self.len) }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: it is null, or ours.
        unsafe { libc::free(self.start) };
    }
}
