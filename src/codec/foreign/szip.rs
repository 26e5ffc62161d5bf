//! szip, through libaec, which keeps no state outside a stream. No other library is trusted to.
//!
//! A chunk is its length, in four bytes, and then the stream. HDF5 defines that by
//! [its source](https://github.com/HDFGroup/hdf5/blob/develop/src/H5Zszip.c).

use super::interface::{Finder, Foreign, Home, NO_MEMORY, function};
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
    can_grow_much: |parameters| Settings::of(parameters).is_some_and(|it| it.pads_much()),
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

impl Settings {
    /// None if the parameters are not such as HDF5 makes for whole bytes.
    fn of(parameters: &[u32]) -> Option<Self> {
        let [options, block @ 2..=32, bits @ (8 | 16 | 32 | 64), scanline] = *parameters else {
            return None;
        };
        (block % 2 == 0 && (block..=LONGEST_SCANLINE).contains(&scanline)).then_some(Self {
            options: options as c_int,
            bits_per_pixel: bits as c_int,
            pixels_per_block: block as c_int,
            pixels_per_scanline: scanline as c_int,
        })
    }

    /// Whether padding each scanline to whole blocks adds more than an eighth. Noise grows by about
    /// as much, and so takes that much more room and time than under stock, which gives up on it.
    fn pads_much(&self) -> bool {
        let (block, scanline) = (self.pixels_per_block as usize, self.pixels_per_scanline as usize);
        scanline.next_multiple_of(block) - scanline > scanline / 8
    }

    /// More than the longest stream for `len` bytes, in which every block is stored as it is.
    fn room_for(&self, len: usize) -> usize {
        // libaec splits wider pixels into their bytes.
        let sample_bytes = if self.bits_per_pixel == 16 { 2 } else { 1 };
        let (block, scanline) = (self.pixels_per_block as usize, self.pixels_per_scanline as usize);
        let blocks = len.div_ceil(scanline * sample_bytes) * scanline.div_ceil(block);
        // Each block starts with up to four bits that say how it is coded.
        blocks * block * sample_bytes + blocks.div_ceil(2) + 64
    }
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

/// Gives the number of bytes in `to`. None if the library refuses.
fn run(coder: Coder, mut settings: Settings, from: &[u8], to: &mut [u8]) -> Option<usize> {
    let mut len = to.len();
    // SAFETY: each pointer comes with its slice's length.
    let status =
        unsafe { coder(to.as_mut_ptr(), &mut len, from.as_ptr(), from.len(), &mut settings) };
    (status == SZ_OK).then_some(len)
}

fn compress(parameters: &[u32], bytes: &[u8]) -> Result<Buffer> {
    let library = LIBRARY.get().ok_or(CORRUPT)?;
    let header = u32::try_from(bytes.len()).map_err(|_| CORRUPT)?.to_le_bytes();
    let settings = Settings::of(parameters).ok_or(CORRUPT)?;
    let room = settings.room_for(bytes.len());
    let mut stored = Buffer::new(HEADER + room)?;
    stored[..HEADER].copy_from_slice(&header);
    let len = run(library.compress, settings, bytes, &mut stored[HEADER..]);
    // A stream that fills its room may have been cut off.
    stored.truncate(HEADER + len.filter(|&len| len < room).ok_or(NO_MEMORY)?);
    Ok(stored)
}

fn decompress(parameters: &[u32], stored: &[u8], bytes: &mut [u8]) -> Result<usize> {
    let library = LIBRARY.get().ok_or(CORRUPT)?;
    let (&header, stream) = stored.split_first_chunk::<HEADER>().ok_or(CORRUPT)?;
    let bytes = bytes.get_mut(..u32::from_le_bytes(header) as usize).ok_or(CORRUPT)?;
    let len = run(library.decompress, Settings::of(parameters).ok_or(CORRUPT)?, stream, bytes);
    len.filter(|&len| len == bytes.len()).ok_or(CORRUPT)
}
