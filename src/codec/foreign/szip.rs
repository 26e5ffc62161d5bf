//! szip, through libaec, which keeps no state outside a stream. No other library is trusted to.
//!
//! A chunk is its length, in four bytes, and then the stream. HDF5 defines that by
//! [its source](https://github.com/HDFGroup/hdf5/blob/develop/src/H5Zszip.c).

use super::{Finder, Foreign, Home, NO_MEMORY, function};
use crate::codec::interface::{CORRUPT, Codec, Support};
use crate::error::Result;
use crate::sys::memory::Buffer;
use std::ffi::c_int;
use std::sync::OnceLock;

pub const FILTER: Foreign = Foreign {
    codec: Codec {
        id: 4,
        compresses: true,
        // Versions of libaec differ in the block sizes that they take.
        check: |parameters| match compress(parameters, &[0; 8]) {
            Ok(_) => Support::Supported,
            Err(_) => Support::Unsupported,
        },
        encode: |parameters, bytes, _| compress(parameters, bytes),
        decode: decompress,
        growth,
    },
    home: Home::Hdf5,
    bind,
    unit: |parameters| parameters[2] as usize / 8,
};

const HEADER: usize = size_of::<u32>();
const LONGEST_SCANLINE: u32 = 4096;
const SZ_OK: c_int = 0;

/// `SZ_com_t`.
#[repr(C)]
struct Settings {
    options: c_int,
    bits_per_pixel: c_int,
    pixels_per_block: c_int,
    pixels_per_scanline: c_int,
}

type Coder = unsafe extern "C" fn(*mut u8, *mut usize, *const u8, usize, *mut Settings) -> c_int;

struct Library {
    compress: Coder,
    decompress: Coder,
}

static LIBRARY: OnceLock<Library> = OnceLock::new();

fn bind(find: Finder) -> Option<()> {
    if LIBRARY.get().is_none() {
        find("aec_buffer_encode")?;
        // SAFETY: the signatures of szlib.h.
        let library = unsafe {
            Library {
                compress: function(find, "SZ_BufftoBuffCompress")?,
                decompress: function(find, "SZ_BufftoBuffDecompress")?,
            }
        };
        LIBRARY.get_or_init(|| library);
    }
    Some(())
}

/// Each scanline is padded to whole blocks, which can nearly double it, and the last to its full
/// length. Each block of noise then gains a few bits.
fn growth(chunk_bytes: usize) -> usize {
    chunk_bytes + chunk_bytes / 2 + 4 * LONGEST_SCANLINE as usize
}

/// Gives the number of bytes in `to`. None if the library refuses, or the parameters are not such
/// as HDF5 makes for whole bytes.
fn run(coder: Coder, parameters: &[u32], from: &[u8], to: &mut [u8]) -> Option<usize> {
    let [options, block @ 2..=32, bits @ (8 | 16 | 32 | 64), scanline] = *parameters else {
        return None;
    };
    if block % 2 == 1 || !(block..=LONGEST_SCANLINE).contains(&scanline) {
        return None;
    }
    let mut settings = Settings {
        options: options as c_int,
        bits_per_pixel: bits as c_int,
        pixels_per_block: block as c_int,
        pixels_per_scanline: scanline as c_int,
    };
    let mut len = to.len();
    // SAFETY: each pointer comes with its slice's length.
    let status =
        unsafe { coder(to.as_mut_ptr(), &mut len, from.as_ptr(), from.len(), &mut settings) };
    (status == SZ_OK).then_some(len)
}

fn compress(parameters: &[u32], bytes: &[u8]) -> Result<Buffer> {
    let library = LIBRARY.get().ok_or(CORRUPT)?;
    let header = u32::try_from(bytes.len()).map_err(|_| CORRUPT)?.to_le_bytes();
    for room in [bytes.len() + bytes.len() / 16 + 64, bytes.len() + growth(bytes.len())] {
        let mut stored = Buffer::new(HEADER + room)?;
        stored[..HEADER].copy_from_slice(&header);
        // A stream that fills its room may have been cut off.
        let len = run(library.compress, parameters, bytes, &mut stored[HEADER..]);
        if let Some(len) = len.filter(|&len| len < room) {
            stored.truncate(HEADER + len);
            return Ok(stored);
        }
    }
    Err(NO_MEMORY)
}

fn decompress(parameters: &[u32], stored: &[u8], bytes: &mut [u8]) -> Result<usize> {
    let library = LIBRARY.get().ok_or(CORRUPT)?;
    let (&header, stream) = stored.split_first_chunk::<HEADER>().ok_or(CORRUPT)?;
    let bytes = bytes.get_mut(..u32::from_le_bytes(header) as usize).ok_or(CORRUPT)?;
    let len = run(library.decompress, parameters, stream, bytes);
    len.filter(|&len| len == bytes.len()).ok_or(CORRUPT)
}
