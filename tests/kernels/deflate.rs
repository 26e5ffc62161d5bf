//! The deflate encoder, judged by zlib.

#[path = "../../src/stages/host/tests/kinds.rs"]
mod kinds;

use crate::{assert_same, download, noise, seeded, stages, upload, upload_at};
use flate2::bufread::{ZlibDecoder, ZlibEncoder};
use ncgds::model::Filter;
use ncgds::stages::device::{AT_ONCE, Pace};
use ncgds::stages::host;
use proptest::prelude::*;
use std::cell::Cell;
use std::io::Read;

/// What one thread parses, and what one block compresses.
const LANE: usize = 129;
const SEGMENT: usize = 256 * LANE;

/// zlib's reading of `stream`, which must be exactly one stream with the right Adler-32.
pub fn inflate(stream: &[u8]) -> Vec<u8> {
    let (mut decoder, mut bytes) = (ZlibDecoder::new(stream), Vec::new());
    decoder.read_to_end(&mut bytes).unwrap();
    assert_eq!(decoder.total_in(), stream.len() as u64, "bytes follow the stream");
    bytes
}

fn zlib_length(bytes: &[u8]) -> usize {
    let mut encoder = ZlibEncoder::new(bytes, flate2::Compression::new(1));
    encoder.read_to_end(&mut Vec::new()).unwrap()
}

/// Compresses `bytes`, and checks that zlib and the host stage both give them back.
fn round_trip(level: u32, bytes: &[u8]) -> Vec<u8> {
    let filters = [Filter::Deflate { level }];
    let stream = download(&stages().encode(&filters, &[upload(bytes)]).unwrap()[0].span());
    assert_same(&inflate(&stream), bytes, (level, bytes.len()));
    let mut stored = ncgds::sys::memory::Buffer::new(stream.len()).unwrap();
    stored.copy_from_slice(&stream);
    let mut decoded = vec![0; bytes.len()];
    host::decode(&filters, 0, stored, &mut decoded).unwrap();
    assert_same(&decoded, bytes, "on the host");
    stream
}

/// Literals from an alphabet of `bits`, runs, and copies of every length and distance.
fn mixture(seed: u64, len: usize, bits: u32) -> Vec<u8> {
    let (mut rng, mut bytes) = (fastrand::Rng::with_seed(seed), vec![0]);
    while bytes.len() < len {
        let [length, distance] =
            [10, 17].map(|log| 1 << rng.u32(0..log)).map(|most| rng.usize(1..=most));
        let (copies, distance) = (rng.bool(), distance.min(bytes.len()));
        for _ in 0..length {
            bytes.push(if copies {
                bytes[bytes.len() - distance]
            } else {
                rng.u8(..) >> (8 - bits)
            });
        }
    }
    bytes.truncate(len);
    bytes
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    #[ignore = "needs a GPU or the simulator"]
    fn any_mixture_inflates(seed: u64, len in 0..4 * SEGMENT, bits in 1..=8u32, level in 0..10u32) {
        round_trip(level, &mixture(seed, len, bits));
    }
}

#[test]
#[ignore = "needs a GPU or the simulator"]
fn every_size_around_a_boundary_inflates() {
    let around = |boundary: usize| boundary - 9..=boundary + 9;
    // A block gets its second warp, and lanes get longer.
    let shapes = [32 * LANE / 3, SEGMENT / 3, 2 * SEGMENT / 3];
    let boundaries =
        [6 * LANE, 32768, SEGMENT - 2 * LANE, SEGMENT, SEGMENT + 2 * LANE, 2 * SEGMENT];
    for len in (0..4 * LANE + 9).chain(shapes.into_iter().chain(boundaries).flat_map(around)) {
        for bytes in [vec![7; len], noise(1, len), mixture(len as u64, len, 3)] {
            round_trip(1, &bytes);
        }
        round_trip(0, &noise(2, len));
    }
}

#[test]
#[ignore = "needs a GPU or the simulator"]
fn constants_shrink_as_with_zlib_and_noise_is_stored() {
    const LEN: usize = 100 * SEGMENT;
    for pattern in [&[0][..], &[255], &9.96921e36f32.to_le_bytes(), &9.96921e36f64.to_le_bytes()] {
        let bytes = pattern.repeat(LEN / pattern.len());
        let (ours, zlibs) = (round_trip(1, &bytes).len(), zlib_length(&bytes));
        assert!(ours * 10 <= zlibs * 11, "{pattern:?}: {ours} against {zlibs}");
    }
    let stored = 2 + LEN + 100 * 5 + 4;
    assert_eq!(round_trip(1, &noise(1, LEN)).len(), stored);
    assert_eq!(round_trip(0, &vec![0; LEN]).len(), stored);
}

#[test]
#[ignore = "needs a GPU or the simulator"]
fn a_repeat_just_inside_or_outside_the_window_inflates() {
    for distance in 32766..=32770 {
        let mut bytes = vec![0; SEGMENT];
        bytes[..200].copy_from_slice(&noise(1, 200));
        bytes.copy_within(..200, distance);
        let alone = round_trip(1, &bytes[..distance]).len();
        let cost = round_trip(1, &bytes).len() - alone;
        assert_eq!(cost < 50, distance <= 32768, "{cost} bytes at distance {distance}");
    }
}

/// Whether the first block of a zlib stream has dynamic codes, and one of them has 15 bits.
fn has_a_code_of_15_bits(stream: &[u8]) -> bool {
    let header = u32::from_le_bytes(stream[2..6].try_into().unwrap());
    // The header lists the code for length 15 last of 19, and only if it is used.
    header >> 1 & 3 == 2 && 4 + (header >> 13 & 15) == 19
}

/// Fibonacci frequencies make the deepest tree. Here 15 rare symbols and the end of the block
/// form a chain 15 deep, several levels below the root.
#[test]
#[ignore = "needs a GPU or the simulator"]
fn codes_that_would_exceed_15_bits_are_limited() {
    for seed in 0..20 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let counts = std::iter::successors(Some((1, 2)), |&(a, b)| Some((b, a + b)));
        let rare = (0..15).zip(counts).flat_map(|(symbol, (count, _))| vec![symbol; count]);
        let mut rest: Vec<u8> = rare.collect();
        rest.resize(SEGMENT / 3, 255);
        rng.shuffle(&mut rest);
        // Each comes with a different pair of common symbols, which leaves nothing to match.
        let mut bytes = Vec::new();
        for (i, symbol) in rest.into_iter().enumerate() {
            let symbol = if symbol == 255 { 16 + rng.u8(..16) } else { symbol };
            bytes.extend([symbol, 32 + (i % 107) as u8, 140 + (i % 109) as u8]);
        }
        assert!(has_a_code_of_15_bits(&round_trip(1, &bytes)), "seed {seed}");
    }
}

#[test]
#[ignore = "needs a GPU or the simulator"]
fn the_output_does_not_depend_on_the_order_of_threads() {
    let bytes = mixture(1, 3 * SEGMENT, 2);
    let first = round_trip(1, &bytes);
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| assert_same(&round_trip(1, &bytes), &first, "another run"));
        }
    });
}

#[test]
#[ignore = "needs a GPU or the simulator"]
fn the_output_does_not_depend_on_how_a_batch_is_split_into_launches() {
    let filters = [Filter::Fletcher32, Filter::Shuffle { size: 4 }, Filter::Deflate { level: 1 }];
    // Three segments each.
    let chunks = [1, 2, 3].map(|seed| upload(&mixture(seed, 2 * SEGMENT + 1000, 4)));
    let at_once = stages().encode(&filters, &chunks).unwrap();
    for (blocks, launches) in [(0, 9), (2, 5), (4, 3), (9, 1)] {
        let asked = Cell::new(0);
        let pace = || {
            asked.set(asked.get() + 1);
            blocks
        };
        let split = stages().encode_at(&pace, &filters, &chunks).unwrap();
        assert_eq!((asked.get(), split.len()), (launches, chunks.len()));
        for (found, expected) in split.iter().zip(&at_once) {
            assert_same(&download(&found.span()), &download(&expected.span()), blocks);
        }
    }
}

#[test]
#[ignore = "needs a GPU or the simulator"]
fn the_output_does_not_depend_on_the_alignment_of_a_chunk() {
    let bytes = mixture(1, SEGMENT + 5008, 5);
    for size in [1, 2, 4, 8] {
        let filters = [Filter::Shuffle { size }, Filter::Deflate { level: 1 }];
        let chunks = [0, 1, 2, 4, 8].map(|offset| upload_at(offset, &bytes));
        let results = stages().encode(&filters, &chunks).unwrap();
        for result in &results[1..] {
            assert_same(&download(&result.span()), &download(&results[0].span()), size);
        }
    }
}

/// Its histogram is that of noise, and most of its matches start in the segment before.
#[test]
#[ignore = "needs a GPU or the simulator"]
fn noise_that_repeats_shrinks_as_with_zlib() {
    for period in [700, 4096, 5003, 16_384, 24_000, 32_001] {
        let bytes: Vec<u8> = noise(period as u64, period).repeat(30 * SEGMENT / period / 4 * 4);
        for size in [1, 4] {
            let Lengths { ours, zlibs } = lengths_of(&bytes, bytes.len(), size, AT_ONCE);
            assert!(ours * 100 <= zlibs * 110, "{period}, {size}: {ours} against {zlibs}");
        }
    }
}

/// Neither the histogram nor the runs between them must hide these.
#[test]
#[ignore = "needs a GPU or the simulator"]
fn runs_in_noise_shrink_as_with_zlib() {
    for (value, copies) in [(1, 4), (1, 8), (1, 100), (2, 2), (4, 3), (8, 40), (16, 300)] {
        let mut values = noise(1, SEGMENT / copies / value * value);
        // Like the corners of a cell: a, a, b, b.
        for corners in values.chunks_exact_mut(16).filter(|_| value == 16) {
            corners.copy_within(0..4, 4);
            corners.copy_within(8..12, 12);
        }
        let bytes: Vec<u8> = values.chunks(value).flat_map(|it| it.repeat(copies)).collect();
        let Lengths { ours, zlibs } = lengths_of(&bytes, bytes.len(), 1, AT_ONCE);
        assert!(ours * 100 <= zlibs * 110, "{copies} of {value}: {ours} against {zlibs}");
    }
}

/// Prints the figures of `docs/dev/kernels.md`.
#[test]
#[ignore = "needs a GPU or the simulator"]
fn every_kind_of_variable_is_within_the_stated_limit() {
    let mut ratios = vec![Vec::new(); kinds::KINDS.len()];
    for seed in 0..16 * ratios.len() {
        let kinds::Variable { kind, size, bytes } = kinds::variable(seed as u64, 1000, 1_000_000);
        for size in [1, size] {
            let Lengths { ours, zlibs } = lengths_of(&bytes, bytes.len(), size, AT_ONCE);
            assert!(ours * 100 <= zlibs * 115, "{kind} {seed}: {ours} against {zlibs}");
            ratios[seed % kinds::KINDS.len()].push(ours as f64 / zlibs as f64);
        }
    }
    for ((kind, _), ratios) in kinds::KINDS.iter().zip(&mut ratios) {
        ratios.sort_by(f64::total_cmp);
        let (median, worst) = (ratios[ratios.len() / 2], ratios[ratios.len() - 1]);
        println!("| {kind} | {median:.2} | {worst:.2} |");
        assert!(median <= 1.02, "{kind}");
    }
}

/// The compressed length of a variable with our encoder, and with zlib's.
pub struct Lengths {
    pub ours: usize,
    pub zlibs: usize,
}

pub fn lengths_of(bytes: &[u8], chunk_bytes: usize, size: usize, pace: Pace) -> Lengths {
    let filters = [Filter::Shuffle { size }, Filter::Deflate { level: 1 }];
    let all = upload(bytes);
    let spans: Vec<_> =
        (0..bytes.len()).step_by(chunk_bytes).map(|at| all.slice(at, chunk_bytes)).collect();
    let (mut ours, mut zlibs, mut shuffled) = (0, 0, vec![0; chunk_bytes]);
    let results = stages().encode_at(pace, &filters, &spans).unwrap();
    for (chunk, result) in bytes.chunks(chunk_bytes).zip(results) {
        host::shuffle(size, chunk, &mut shuffled);
        assert_same(&inflate(&download(&result.span())), &shuffled, filters);
        ours += result.len();
        zlibs += zlib_length(&shuffled);
    }
    Lengths { ours, zlibs }
}
