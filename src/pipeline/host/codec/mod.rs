//! The compressors. Each makes one standard stream that stock readers accept.

mod deflate;
mod noise;
mod segments;
mod spares;
#[allow(unsafe_code)]
mod zstandard;

pub use deflate::compress as deflate;
pub use zstandard::{compress as zstd, decompress as unzstd};

use crate::error::{Error, Result, code};
use libdeflater::Decompressor;
use spares::Spares;

/// What HDF5 makes of any chunk that its filters refuse.
pub const CORRUPT: Error = Error::new(code::EHDFERR);
const NO_MEMORY: Error = Error::new(code::ENOMEM);

/// Gives the number of bytes in the stream. What follows its checksum is ignored, as by HDF5.
pub fn inflate(stream: &[u8], bytes: &mut [u8]) -> Result<usize> {
    static SPARES: Spares<Decompressor> = Spares::new();
    SPARES
        .with(|| Ok(Decompressor::new()), |d| d.zlib_decompress(stream, bytes).map_err(|_| CORRUPT))
}
