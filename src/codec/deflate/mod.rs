//! HDF5's deflate filter: one zlib stream ([RFC 1950]) of deflate blocks ([RFC 1951]). libdeflate
//! decodes it. The encoder is our own, made for arrays of numbers.
//!
//! It searches only as hard as zlib's size demands, starts a block with each byte plane, and works
//! in segments that join into one zlib stream. `encoder.rs` is the place to start.
//!
//! [RFC 1950]: https://www.rfc-editor.org/rfc/rfc1950
//! [RFC 1951]: https://www.rfc-editor.org/rfc/rfc1951

mod bits;
mod block;
mod candidates;
mod coding;
mod effort;
mod encoder;
mod gain;
mod hash;
mod header;
mod huffman;
mod noise;
mod planes;
mod quick;
mod risk;
mod runs;
mod sizes;
mod stake;
mod survey;
mod symbols;
mod thorough;
mod tokens;

use super::interface::{CORRUPT, Codec, Support, growth_of_a_compressor};
use super::segments::{self, Segment};
use super::spares::Spares;
use crate::error::Result;
use crate::model::Filter;
use crate::sys::memory::Buffer;
use bits::Bits;
use effort::Effort;
use encoder::Encoder;
use libdeflater::Decompressor;
use sizes::SEGMENT;

const ADLER_MODULUS: u64 = 65521;
const CHECKSUM: usize = 4;

pub const CODEC: Codec = Codec {
    id: Filter::DEFLATE_ID,
    compresses: true,
    check: |parameters| match parameters {
        [0..=9] => Support::Supported,
        _ => Support::Invalid,
    },
    encode: |parameters, bytes, planes| compress(parameters[0], bytes, planes),
    decode: |_, stream, bytes| inflate(stream, bytes),
    growth: growth_of_a_compressor,
};

/// What follows the stream's checksum is ignored, as by HDF5.
fn inflate(stream: &[u8], bytes: &mut [u8]) -> Result<usize> {
    static SPARES: Spares<Decompressor> = Spares::new();
    SPARES
        .with(|| Ok(Decompressor::new()), |d| d.zlib_decompress(stream, bytes).map_err(|_| CORRUPT))
}

/// One zlib stream of `bytes`, which consist of `planes` byte planes.
fn compress(level: u32, bytes: &[u8], planes: usize) -> Result<Buffer> {
    // The second byte names the level as zlib does, and makes the pair a multiple of 31.
    let header = [0x78, [0x01, 0x01, 0x5e, 0x5e, 0x5e, 0x5e, 0x9c, 0xda][level.min(7) as usize]];
    let (mut stream, sums) =
        segments::join(&header, bytes, SEGMENT, planes, CHECKSUM, |segment, out| {
            let len = compress_segment(level, segment, out)?;
            let own = &bytes[segment.range.clone()];
            Ok((len, (libdeflater::adler32(own), own.len())))
        })?;
    let at = stream.len() - CHECKSUM;
    stream[at..].copy_from_slice(&sums.into_iter().fold(1, append_adler32).to_be_bytes());
    Ok(stream)
}

/// Writes whole bytes of blocks to `out`, and gives their number.
fn compress_segment(level: u32, segment: &Segment, out: &mut [u8]) -> Result<usize> {
    static SPARES: Spares<Encoder> = Spares::new();
    let mut bits = Bits::new(out);
    match Effort::of(level, segment.has_planes()) {
        None => bits.store(&segment.bytes[segment.range.clone()], segment.is_last()),
        Some(effort) => SPARES.with(
            || Ok(Encoder::new()),
            |encoder| {
                encoder.compress(segment, effort, &mut bits);
                Ok(())
            },
        )?,
    }
    if !segment.is_last() && !bits.is_aligned() {
        bits.store(&[], false);
    }
    Ok(bits.bytes())
}

/// The Adler-32 of two pieces, from that of the first, and that and the length of the second.
fn append_adler32(first: u32, (second, len): (u32, usize)) -> u32 {
    let halves = |sum: u32| (u64::from(sum & 0xffff), u64::from(sum >> 16));
    let ((a1, b1), (a2, b2)) = (halves(first), halves(second));
    let carried = a1 + ADLER_MODULUS - 1;
    let (a, b) = (carried + a2, b1 + b2 + carried * len as u64);
    (((b % ADLER_MODULUS) << 16) | (a % ADLER_MODULUS)) as u32
}
