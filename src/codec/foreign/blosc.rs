//! blosc, through the calls of c-blosc that keep their context on the stack.
//!
//! The format is [c-blosc's](https://github.com/Blosc/c-blosc/blob/main/README_CHUNK_FORMAT.rst).

use super::interface::{Finder, Foreign, Home, NO_MEMORY, function};
use crate::codec::interface::{CORRUPT, Codec, Support};
use crate::error::Result;
use crate::sys::memory::Buffer;
use std::ffi::{c_char, c_int};
use std::sync::OnceLock;

pub const FILTER: Foreign = Foreign {
    codec: Codec {
        id: 32001,
        compresses: true,
        check: |parameters| match Settings::of(parameters) {
            Some(_) if !is_overridden() => Support::Supported,
            _ => Support::Unsupported,
        },
        encode: |parameters, bytes, _| compress(parameters, bytes),
        decode: |_, stored, bytes| decompress(stored, bytes),
        growth: |_| HEADER,
    },
    home: Home::Plugin,
    bind,
    unit: |_| 1,
    can_grow_much: |_| false,
};

/// What cannot be compressed is copied behind the header.
const HEADER: usize = 16;
const AUTOMATIC_BLOCKS: usize = 0;
const THREADS: c_int = 1;

type Name = *const c_char;

struct Library {
    compress: unsafe extern "C" fn(
        level: c_int,
        shuffle: c_int,
        type_size: usize,
        len: usize,
        from: *const u8,
        to: *mut u8,
        room: usize,
        compressor: Name,
        block_size: usize,
        threads: c_int,
    ) -> c_int,
    decompress: unsafe extern "C" fn(*const u8, *mut u8, usize, c_int) -> c_int,
    validate: unsafe extern "C" fn(*const u8, usize, *mut usize) -> c_int,
    name_of: unsafe extern "C" fn(c_int, *mut Name) -> c_int,
}

static LIBRARY: OnceLock<Library> = OnceLock::new();

fn bind(find: Finder) -> Option<()> {
    if LIBRARY.get().is_none() {
        // SAFETY: the signatures of blosc.h, from 1.16 on.
        let library = unsafe {
            Library {
                compress: function(find, "blosc_compress_ctx")?,
                decompress: function(find, "blosc_decompress_ctx")?,
                validate: function(find, "blosc_cbuffer_validate")?,
                name_of: function(find, "blosc_compcode_to_compname")?,
            }
        };
        LIBRARY.get_or_init(|| library);
    }
    Some(())
}

/// Whether the environment tunes blosc. Only the calls that use its global context obey that.
fn is_overridden() -> bool {
    const NAMES: [&str; 7] =
        ["CLEVEL", "SHUFFLE", "TYPESIZE", "COMPRESSOR", "BLOCKSIZE", "NTHREADS", "SPLITMODE"];
    NAMES.iter().any(|name| std::env::var_os(format!("BLOSC_{name}")).is_some())
}

struct Settings {
    library: &'static Library,
    type_size: usize,
    level: c_int,
    shuffle: c_int,
    compressor: Name,
}

impl Settings {
    /// None if one is out of range, or the library was built without the compressor.
    fn of(parameters: &[u32]) -> Option<Self> {
        let library = LIBRARY.get()?;
        let [_, _, type_size @ 1..=255, _, ref optional @ ..] = *parameters else { return None };
        let value = |index: usize, default, most| {
            let value = optional.get(index).copied().unwrap_or(default);
            (value <= most).then_some(value as c_int)
        };
        let (level, shuffle, code) = (value(0, 5, 9)?, value(1, 1, 2)?, value(2, 0, 5)?);
        let mut compressor = std::ptr::null();
        // SAFETY: it stores a pointer to a static string.
        let is_built = unsafe { (library.name_of)(code, &mut compressor) } >= 0;
        is_built.then_some(Self { library, type_size: type_size as _, level, shuffle, compressor })
    }
}

fn compress(parameters: &[u32], bytes: &[u8]) -> Result<Buffer> {
    let Settings { library, type_size, level, shuffle, compressor } =
        Settings::of(parameters).ok_or(CORRUPT)?;
    let mut stored = Buffer::new(bytes.len() + HEADER)?;
    // SAFETY: each pointer comes with its slice's length, and the name is the library's own.
    let len = unsafe {
        (library.compress)(
            level,
            shuffle,
            type_size,
            bytes.len(),
            bytes.as_ptr(),
            stored.as_mut_ptr(),
            stored.len(),
            compressor,
            AUTOMATIC_BLOCKS,
            THREADS,
        )
    };
    stored.truncate(usize::try_from(len).ok().filter(|&len| len > 0).ok_or(NO_MEMORY)?);
    Ok(stored)
}

fn decompress(stored: &[u8], bytes: &mut [u8]) -> Result<usize> {
    let library = LIBRARY.get().ok_or(CORRUPT)?;
    // The header ends with the length of the whole. The filter ignores any bytes after that.
    let header = stored.first_chunk::<HEADER>().and_then(|header| header.last_chunk());
    let stored = header.and_then(|&len| stored.get(..u32::from_le_bytes(len) as usize));
    let (stored, mut len) = (stored.ok_or(CORRUPT)?, 0);
    // SAFETY: blosc stays within a buffer that it has validated, and within the room that it has.
    let written = unsafe {
        if (library.validate)(stored.as_ptr(), stored.len(), &mut len) != 0 || len > bytes.len() {
            return Err(CORRUPT);
        }
        (library.decompress)(stored.as_ptr(), bytes.as_mut_ptr(), len, THREADS)
    };
    if usize::try_from(written) == Ok(len) { Ok(len) } else { Err(CORRUPT) }
}
