//! HDF5's deflate filter: one zlib stream ([RFC 1950]) of deflate blocks ([RFC 1951]). libdeflate
//! decodes it. The encoder is our own, made for arrays of numbers.
//!
//! The general-purpose libraries each miss something that we need. ISA-L is up to 11% larger than
//! zlib on real fields; libdeflate searches noise as hard as anything else, and its streams cannot
//! be joined, so one chunk cannot use several threads. This encoder strides over noise and stores
//! it, starts a block with each byte plane, and works in segments that join into one zlib stream.
//!
//! [RFC 1950]: https://www.rfc-editor.org/rfc/rfc1950
//! [RFC 1951]: https://www.rfc-editor.org/rfc/rfc1951

mod bits;
mod block;
mod effort;
mod huffman;
#[allow(unsafe_code)]
mod index;
mod matcher;
mod noise;
mod search;
mod sizes;
mod symbols;
mod tokens;

use super::interface::{CORRUPT, Codec, Support, growth_of_a_compressor};
use super::segments::{self, Segment};
use super::spares::Spares;
use crate::error::Result;
use crate::model::Filter;
use crate::sys::memory::Buffer;
use bits::Bits;
use block::Block;
use effort::Effort;
use libdeflater::Decompressor;
use matcher::Matcher;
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
    static SPARES: Spares<(Matcher, Block)> = Spares::new();
    // The second byte names the level as zlib does, and makes the pair a multiple of 31.
    let header = [0x78, [0x01, 0x01, 0x5e, 0x5e, 0x5e, 0x5e, 0x9c, 0xda][level.min(7) as usize]];
    let (mut stream, sums) =
        segments::join(&header, bytes, SEGMENT, planes, CHECKSUM, |segment, out| {
            let len = SPARES.with(
                || Ok((Matcher::new(), Block::new())),
                |(matcher, block)| Ok(compress_segment(level, segment, matcher, block, out)),
            )?;
            let own = &bytes[segment.range.clone()];
            Ok((len, (libdeflater::adler32(own), own.len())))
        })?;
    let at = stream.len() - CHECKSUM;
    stream[at..].copy_from_slice(&sums.into_iter().fold(1, append_adler32).to_be_bytes());
    Ok(stream)
}

/// Writes whole bytes of blocks to `out`, and gives their number.
fn compress_segment(
    level: u32,
    segment: &Segment,
    matcher: &mut Matcher,
    block: &mut Block,
    out: &mut [u8],
) -> usize {
    let mut bits = Bits::new(out);
    let last = segment.is_last();
    let Some(effort) = Effort::of(level) else {
        bits.store(&segment.bytes[segment.range.clone()], last);
        return bits.bytes();
    };
    // Matches may reach back into the segment before, as the reader has that by then.
    let origin = segment.range.start.saturating_sub(symbols::WINDOW);
    let bytes = &segment.bytes[origin..segment.range.end];
    block.start_at(segment.range.start - origin);
    matcher.start(bytes, block.end(), effort);
    loop {
        let plane_end = segment.plane_end(origin + block.end()) - origin;
        while block.end() < plane_end && !block.is_full() {
            matcher.advance(bytes, plane_end, block);
        }
        if block.end() == bytes.len() {
            block.flush(bytes, effort.noise, last, &mut bits);
            break;
        }
        if block.is_worth_a_header() {
            block.flush(bytes, effort.noise, false, &mut bits);
        }
        if block.end() >= plane_end {
            let noisy = 4 * bits.bytes() >= 7 * segment.plane;
            let only_noise = 32 * bits.bytes() >= 31 * (origin + block.end() - segment.range.start);
            matcher.start_plane(match (noisy, only_noise) {
                (true, _) => effort.after_noise(),
                (false, true) => effort.at_edge_of_noise(),
                (false, false) => effort,
            });
        }
    }
    if !last && !bits.is_aligned() {
        bits.store(&[], false);
    }
    bits.bytes()
}

/// The Adler-32 of two pieces, from that of the first, and that and the length of the second.
fn append_adler32(first: u32, (second, len): (u32, usize)) -> u32 {
    let halves = |sum: u32| (u64::from(sum & 0xffff), u64::from(sum >> 16));
    let ((a1, b1), (a2, b2)) = (halves(first), halves(second));
    let carried = a1 + ADLER_MODULUS - 1;
    let (a, b) = (carried + a2, b1 + b2 + carried * len as u64);
    (((b % ADLER_MODULUS) << 16) | (a % ADLER_MODULUS)) as u32
}
