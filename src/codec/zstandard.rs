//! zstd, as one frame that states its content size: netCDF's filter takes nothing else.
//!
//! A large chunk is cut into segments whose blocks follow one another in the frame, as in zstd's
//! own threaded mode. That mode would start threads of its own and copy the input.
//!
//! The format is [RFC 8878](https://www.rfc-editor.org/rfc/rfc8878).

use super::interface::{CORRUPT, Codec, Support, growth_of_a_compressor};
use super::segments::{self, Segment};
use super::spares::Spares;
use crate::error::{Error, Result, code};
use crate::model::{Filter, FilterParameters};
use crate::sys::memory::Buffer;
use smallvec::SmallVec;
use std::ptr::NonNull;
use zstd::zstd_safe::{DCtx, zstd_sys as sys};

pub const CODEC: Codec = Codec {
    id: 32015,
    compresses: true,
    check: |parameters| match parameters {
        [_level] => Support::Supported,
        _ => Support::Unsupported,
    },
    encode: |parameters, bytes, _| compress(parameters[0] as i32, bytes),
    decode: |_, frame, bytes| decompress(frame, bytes),
    growth: growth_of_a_compressor,
};

/// What `nc_def_var_zstandard` defines.
pub fn filter(level: i32) -> Filter {
    Filter::new(CODEC.id, FilterParameters::one(level as u32), CODEC.compresses)
}

const NO_MEMORY: Error = Error::new(code::ENOMEM);
const SHORTEST_SEGMENT: usize = 4 << 20;
/// With these limits the highest levels need about 35 MB a thread, instead of up to 700.
const MOST_TABLE_BITS: u32 = 22;
const MOST_WINDOW_BITS: u32 = 23;
/// State beyond this size is freed after each use.
const MOST_KEPT: usize = 4 << 20;

unsafe extern "C" {
    /// Keeps a context from using the initial repeat offsets, which only hold at the start of a
    /// frame. zstd's threaded mode calls this for the same reason, but no header declares it.
    fn ZSTD_invalidateRepCodes(context: *mut sys::ZSTD_CCtx);
}

fn compress(level: i32, bytes: &[u8]) -> Result<Buffer> {
    static SPARES: Spares<Context> = Spares::new();
    // SAFETY: a table lookup, which clamps the level.
    let mut parameters = unsafe { sys::ZSTD_getParams(level, bytes.len() as u64, 0) };
    let limits = &mut parameters.cParams;
    limits.hashLog = limits.hashLog.min(MOST_TABLE_BITS);
    limits.chainLog = limits.chainLog.min(MOST_TABLE_BITS);
    limits.windowLog = limits.windowLog.min(MOST_WINDOW_BITS);
    // A match may reach a whole window into the segment before, from anywhere in the first window.
    let reach_bits = limits.windowLog + 1;

    let header = header(bytes.len() as u64, reach_bits);
    let each = SHORTEST_SEGMENT.max(1 << reach_bits);
    let (frame, _) = segments::join(&header, bytes, each, 1, 0, |segment, out| {
        let work = |context: &mut Context| {
            let len = context.compress(parameters, segment, out)?;
            if context.size() > MOST_KEPT {
                *context = Context::new()?;
            }
            Ok((len, ()))
        };
        SPARES.with(Context::new, work)
    })?;
    Ok(frame)
}

fn decompress(frame: &[u8], bytes: &mut [u8]) -> Result<usize> {
    static SPARES: Spares<DCtx> = Spares::new();
    SPARES.with(
        || DCtx::try_create().ok_or(NO_MEMORY),
        |context| context.decompress(bytes, frame).map_err(|_| CORRUPT),
    )
}

/// The frame header of RFC 8878, without checksum or dictionary.
fn header(len: u64, window_bits: u32) -> SmallVec<[u8; 16]> {
    const WINDOW_IS_CONTENT: u8 = 0x20;
    let (field, size) = match len {
        ..0x100 => (0, len),
        0x100..0x1_0100 => (1, len - 0x100),
        0x1_0100..0x1_0000_0000 => (2, len),
        _ => (3, len),
    };
    let mut header = SmallVec::from_slice(&sys::ZSTD_MAGICNUMBER.to_le_bytes());
    if len <= 1 << window_bits {
        header.push(field << 6 | WINDOW_IS_CONTENT);
    } else {
        header.extend([field << 6, (window_bits as u8 - 10) << 3]);
    }
    header.extend_from_slice(&size.to_le_bytes()[..1 << field]);
    header
}

struct Context(NonNull<sys::ZSTD_CCtx>);

// SAFETY: a context belongs to no thread.
unsafe impl Send for Context {}

impl Context {
    fn new() -> Result<Self> {
        // SAFETY: an allocation, which is checked.
        NonNull::new(unsafe { sys::ZSTD_createCCtx() }).map(Self).ok_or(NO_MEMORY)
    }

    fn size(&self) -> usize {
        // SAFETY: the context is alive.
        unsafe { sys::ZSTD_sizeof_CCtx(self.0.as_ptr()) }
    }

    /// Writes the blocks of `segment` to `out`, and gives their length.
    fn compress(
        &mut self,
        parameters: sys::ZSTD_parameters,
        segment: &Segment,
        out: &mut [u8],
    ) -> Result<usize> {
        let (start, own) = (segment.range.start, &segment.bytes[segment.range.clone()]);
        let mut before =
            &segment.bytes[start.saturating_sub(1 << parameters.cParams.windowLog)..start];
        if before.starts_with(&sys::ZSTD_MAGIC_DICTIONARY.to_le_bytes()) {
            // It would be parsed as a dictionary.
            before = &before[1..];
        }
        let (context, len) = (self.0.as_ptr(), own.len() as u64);
        let (to, room) = (out.as_mut_ptr().cast(), out.len());
        // SAFETY: every pointer comes with its slice's length. The context keeps pointers into the
        // chunk, but forgets them when it begins again.
        unsafe {
            let checked = |len| if sys::ZSTD_isError(len) == 0 { Ok(len) } else { Err(NO_MEMORY) };
            let prefix = before.as_ptr().cast();
            checked(sys::ZSTD_compressBegin_advanced(
                context,
                prefix,
                before.len(),
                parameters,
                len,
            ))?;
            // No input yields the context's own header, which the blocks then overwrite.
            checked(sys::ZSTD_compressContinue(context, to, room, own.as_ptr().cast(), 0))?;
            if start > 0 {
                ZSTD_invalidateRepCodes(context);
            }
            let blocks =
                if segment.is_last() { sys::ZSTD_compressEnd } else { sys::ZSTD_compressContinue };
            checked(blocks(context, to, room, own.as_ptr().cast(), own.len()))
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: the context is ours, and is not used again.
        unsafe { sys::ZSTD_freeCCtx(self.0.as_ptr()) };
    }
}
