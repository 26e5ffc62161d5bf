//! zstd, as one frame that states its content size: netCDF's filter takes nothing else.
//!
//! One thread compresses a chunk. libzstd's stable interface cannot join the work of several but
//! with threads of its own.
//!
//! The format is [RFC 8878](https://www.rfc-editor.org/rfc/rfc8878).

use super::interface::{CORRUPT, Codec, Support, growth_of_a_compressor};
use super::spares::Spares;
use crate::error::{Error, ErrorKind, Result};
use crate::model::{Filter, FilterParameters};
use crate::sys::memory::Buffer;
use zstd::zstd_safe::{CCtx, CParameter, DCtx, ResetDirective, compress_bound};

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

const NO_MEMORY: Error = Error::new(ErrorKind::HostMemory);
/// With these limits the highest levels need about 35 MB a thread, instead of up to 700. Each holds
/// from the level at which zstd's own choice for a large input reaches it.
const LIMITS: [(i32, CParameter); 3] = [
    (12, CParameter::HashLog(22)),
    (12, CParameter::ChainLog(22)),
    (17, CParameter::WindowLog(23)),
];
/// zstd keeps its tables for a chunk of this size within the limits by itself.
const LARGE: usize = 1 << 20;
/// State beyond this size is freed after each use.
const MOST_KEPT: usize = 4 << 20;

fn compress(level: i32, bytes: &[u8]) -> Result<Buffer> {
    static SPARES: Spares<CCtx> = Spares::new();
    let create = || CCtx::try_create().ok_or(NO_MEMORY);
    let limits = LIMITS.into_iter().filter(|&(from, _)| level >= from && bytes.len() > LARGE);
    let mut frame = Buffer::new(compress_bound(bytes.len()))?;
    let len = SPARES.with(create, |context| {
        context.reset(ResetDirective::SessionAndParameters).map_err(|_| NO_MEMORY)?;
        // zstd clamps the level.
        for parameter in limits.map(|(_, it)| it).chain([CParameter::CompressionLevel(level)]) {
            context.set_parameter(parameter).map_err(|_| NO_MEMORY)?;
        }
        let len = context.compress2(&mut frame[..], bytes).map_err(|_| NO_MEMORY)?;
        if context.sizeof() > MOST_KEPT {
            *context = create()?;
        }
        Ok(len)
    })?;
    frame.truncate(len);
    Ok(frame)
}

fn decompress(frame: &[u8], bytes: &mut [u8]) -> Result<usize> {
    static SPARES: Spares<DCtx> = Spares::new();
    SPARES.with(
        || DCtx::try_create().ok_or(NO_MEMORY),
        |context| context.decompress(bytes, frame).map_err(|_| CORRUPT),
    )
}
