//! bzip2, as one stream. libbz2 keeps no state outside a stream.
//!
//! Its calls are in [its manual](https://sourceware.org/bzip2/manual/manual.html).

use super::interface::{Finder, Foreign, Home, NO_MEMORY, function};
use crate::codec::interface::{CORRUPT, Codec, Support, growth_of_a_compressor};
use crate::error::Result;
use crate::sys::memory::Buffer;
use std::ffi::{c_int, c_uint};
use std::sync::OnceLock;

pub const FILTER: Foreign = Foreign {
    codec: Codec {
        id: 307,
        compresses: true,
        check: |parameters| match parameters {
            [] | [1..=9] if LIBRARY.get().is_some() => Support::Supported,
            _ => Support::Unsupported,
        },
        encode: |parameters, bytes, _| compress(*parameters.first().unwrap_or(&9), bytes),
        decode: |_, stored, bytes| decompress(stored, bytes),
        growth: growth_of_a_compressor,
    },
    home: Home::Plugin,
    bind,
    unit: |_| 1,
    can_grow_much: |_| false,
};

const BZ_OK: c_int = 0;
const BZ_MEM_ERROR: c_int = -3;

struct Library {
    compress:
        unsafe extern "C" fn(*mut u8, *mut c_uint, *const u8, c_uint, c_int, c_int, c_int) -> c_int,
    decompress:
        unsafe extern "C" fn(*mut u8, *mut c_uint, *const u8, c_uint, c_int, c_int) -> c_int,
}

static LIBRARY: OnceLock<Library> = OnceLock::new();

fn bind(find: Finder) -> Option<()> {
    if LIBRARY.get().is_none() {
        // SAFETY: the signatures of bzlib.h.
        let library = unsafe {
            Library {
                compress: function(find, "BZ2_bzBuffToBuffCompress")?,
                decompress: function(find, "BZ2_bzBuffToBuffDecompress")?,
            }
        };
        LIBRARY.get_or_init(|| library);
    }
    Some(())
}

fn length(bytes: &[u8]) -> Result<c_uint> {
    bytes.len().try_into().map_err(|_| CORRUPT)
}

fn compress(level: u32, bytes: &[u8]) -> Result<Buffer> {
    let library = LIBRARY.get().ok_or(CORRUPT)?;
    // The manual promises that this is enough.
    let mut stored = Buffer::new(bytes.len() + bytes.len().div_ceil(100) + 600)?;
    let (len, mut room) = (length(bytes)?, length(&stored)?);
    // SAFETY: each pointer comes with its slice's length, and the input is only read.
    let status = unsafe {
        (library.compress)(stored.as_mut_ptr(), &mut room, bytes.as_ptr(), len, level as _, 0, 0)
    };
    stored.truncate(room as usize);
    if status == BZ_OK { Ok(stored) } else { Err(NO_MEMORY) }
}

fn decompress(stored: &[u8], bytes: &mut [u8]) -> Result<usize> {
    let library = LIBRARY.get().ok_or(CORRUPT)?;
    let (len, mut room) = (length(stored)?, length(bytes)?);
    // SAFETY: as in `compress`.
    match unsafe { (library.decompress)(bytes.as_mut_ptr(), &mut room, stored.as_ptr(), len, 0, 0) }
    {
        BZ_OK => Ok(room as usize),
        BZ_MEM_ERROR => Err(NO_MEMORY),
        _ => Err(CORRUPT),
    }
}
