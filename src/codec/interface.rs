//! What each codec's file fills in.

use crate::error::{Error, ErrorKind, Result};
use crate::sys::memory::Buffer;

/// What HDF5 makes of any chunk that its filters refuse.
pub const CORRUPT: Error = Error::new(ErrorKind::File);

/// One HDF5 filter, on host memory. Any number of threads may call its functions at once.
///
/// `encode` and `decode` only get parameters that `check` has accepted.
pub struct Codec {
    /// The filter's number in HDF5's registry.
    pub id: u32,
    /// Whether it is there to shrink chunks. Undoing that is slow enough to be done ahead.
    pub compresses: bool,
    pub check: fn(parameters: &[u32]) -> Support,
    pub encode: Encode,
    pub decode: Decode,
    /// The most bytes that any encoder of the format adds to a chunk.
    pub growth: fn(chunk_bytes: usize) -> usize,
}

/// The same input must always give the same bytes. `planes` above 1 says that `bytes` are shuffled
/// with that element size, which a codec may ignore.
type Encode = fn(parameters: &[u32], bytes: &[u8], planes: usize) -> Result<Buffer>;

/// Gives the number of bytes that it wrote to `bytes`. `stored` can be anything, and what is
/// damaged or does not fit is [`CORRUPT`].
type Decode = fn(parameters: &[u32], stored: &[u8], bytes: &mut [u8]) -> Result<usize>;

/// A codec's verdict on the parameters that a file gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    Supported,
    /// HDF5's own filter may understand them, so the variable is left to libnetcdf.
    Unsupported,
    /// The file is damaged, and the call fails.
    Invalid,
}

/// A poor deflate encoder spends nine bits on a byte. A compressor is allowed twice that growth.
pub fn growth_of_a_compressor(chunk_bytes: usize) -> usize {
    chunk_bytes / 4 + 4096
}
