//! The compressors. Each makes one standard stream that stock readers accept.

mod deflate;
mod noise;
mod segments;
mod spares;

pub use deflate::compress as deflate;

use crate::error::{Error, Result, code};
use crate::sys::memory::Buffer;
use libdeflater::Decompressor;
use spares::Spares;
use zstd::zstd_safe::{self, CCtx, DCtx};

/// What HDF5 makes of any chunk that its filters refuse.
pub const CORRUPT: Error = Error::new(code::EHDFERR);
const NO_MEMORY: Error = Error::new(code::ENOMEM);

pub fn inflate(stream: &[u8], bytes: &mut [u8]) -> Result<usize> {
    static SPARES: Spares<Decompressor> = Spares::new();
    SPARES
        .with(|| Ok(Decompressor::new()), |d| d.zlib_decompress(stream, bytes).map_err(|_| CORRUPT))
}

pub fn zstd(level: i32, bytes: &[u8], _planes: usize) -> Result<Buffer> {
    static SPARES: Spares<CCtx> = Spares::new();
    let mut frame = Buffer::new(zstd_safe::compress_bound(bytes.len()))?;
    let len = SPARES.with(
        || CCtx::try_create().ok_or(NO_MEMORY),
        |context| context.compress(&mut *frame, bytes, level).map_err(|_| NO_MEMORY),
    )?;
    frame.truncate(len);
    Ok(frame)
}

pub fn unzstd(frame: &[u8], bytes: &mut [u8]) -> Result<usize> {
    static SPARES: Spares<DCtx> = Spares::new();
    SPARES.with(
        || DCtx::try_create().ok_or(NO_MEMORY),
        |context| context.decompress(bytes, frame).map_err(|_| CORRUPT),
    )
}
