//! The compressors' sizes against zlib's and zstd's, and chunks large enough for threads.

use super::filters::{encoded, patchwork, stock_decoded, stock_encoded};
use super::{Random, kinds};
use crate::codec::zstandard;
use crate::model::Filter::{self, *};
use crate::sys::workers;
use bytemuck::cast_slice;

/// The kinds of data that netCDF files hold, with the size of their elements.
fn samples() -> Vec<(&'static str, usize, Vec<u8>)> {
    let mut random = Random(3);
    let mut noise = || (random.next() >> 40) as f32 / (1 << 24) as f32;
    let wave = |i: usize| (0.02 * (i % 360) as f32).sin() * (0.03 * (i / 360) as f32).cos();
    let floats = |value: &mut dyn FnMut(usize) -> f32| -> Vec<u8> {
        (0..360 * 128).flat_map(|i| value(i).to_le_bytes()).collect()
    };
    let row: Vec<f32> = (0..360).map(|_| noise()).collect();
    let packed: Vec<i16> = (0..90_000).map(|i| (900.0 * wave(i) + 9.0 * noise()) as i16).collect();
    let noisy = floats(&mut |i| 280.0 + 20.0 * wave(i) + 0.05 * noise());
    let rounded = noisy.iter().zip([0, 0xf0, 0xff, 0xff].repeat(noisy.len())).map(|(a, b)| a & b);
    vec![
        ("quantized", 4, rounded.collect()),
        ("small", 4, noisy[..1968].to_vec()),
        ("noisy", 4, noisy),
        ("smooth", 4, floats(&mut |i| 280.0 + 20.0 * wave(i))),
        ("ocean", 4, floats(&mut |i| if wave(i) > 0.2 { 1e20 } else { noise() })),
        ("sparse", 4, floats(&mut |_| if noise() < 0.02 { noise() } else { 0.0 })),
        ("longitudes", 4, floats(&mut |i| row[i % 360])),
        ("packed", 2, cast_slice(&packed).to_vec()),
        ("mask", 1, (0..200_000).map(|i| u8::from(wave(i) > 0.2)).collect()),
        ("constant", 4, floats(&mut |_| 1e20)),
    ]
}

/// What a block header or two may differ by, which shows in the smallest streams.
const SLACK: usize = 16;

/// Adds a line to `too_large` for each chain that stores `chunk` in more than the promised size.
fn check_size(name: &str, size: usize, chunk: &[u8], codec: Filter, too_large: &mut Vec<String>) {
    let percent = if codec == (Deflate { level: 1 }) { 105 } else { 102 };
    for filters in [&[codec][..], &[Shuffle { size }, codec]] {
        let (ours, stock) = (encoded(filters, chunk), stock_encoded(filters, chunk));
        assert!(stock_decoded(filters, &ours) == chunk, "{name} {filters:?}");
        if ours.len() > stock.len() * percent / 100 + SLACK {
            too_large.push(format!("{name} {filters:?}: {} > {}", ours.len(), stock.len()));
        }
    }
}

#[test]
fn speed_is_not_bought_with_size() {
    let codecs = (1..=9).map(|level| Deflate { level }).chain([1, 3, 9].map(zstandard::filter));
    let mut too_large = Vec::new();
    for (name, size, chunk) in samples() {
        codecs.clone().for_each(|codec| check_size(name, size, &chunk, codec, &mut too_large));
    }
    assert!(too_large.is_empty(), "{too_large:#?}");
}

/// `NCGDS_TEST_SEEDS=FIRST-LAST` takes other variables of up to a megabyte, at levels 1, 2, 4 and 6.
#[test]
fn every_kind_of_variable_keeps_to_the_size_of_zlib() {
    let kinds = kinds::KINDS.len() as u64;
    let plans = match std::env::var("NCGDS_TEST_SEEDS") {
        Ok(seeds) => {
            let (first, last) = seeds.split_once('-').expect("a range of seeds");
            let seeds = first.parse().unwrap()..last.parse::<u64>().unwrap() + 1;
            vec![(seeds, 1000, 1_000_000, &[1, 2, 4, 6][..])]
        }
        Err(_) => vec![
            (0..16 * kinds, 1000, 1_000_000, &[1, 2, 4][..]),
            (16 * kinds..20 * kinds, 1000, 200_000, &[3, 5, 6, 7, 8, 9]),
            (20 * kinds..21 * kinds, 3 << 20, 5 << 20, &[1, 4]),
        ],
    };
    let mut too_large = Vec::new();
    for (seeds, shortest, longest, levels) in plans {
        for seed in seeds {
            let kinds::Variable { kind, size, bytes } = kinds::variable(seed, shortest, longest);
            for &level in levels {
                let name = format!("{kind} {seed}");
                check_size(&name, size, &bytes, Deflate { level }, &mut too_large);
            }
        }
    }
    assert!(too_large.is_empty(), "{too_large:#?}");
}

/// Elements that differ from their neighbour in one byte, few kinds of bytes that repeat only in
/// threes, and long repeats of which a survey sees just a part.
#[test]
fn variables_that_can_mislead_the_survey_keep_to_the_size_of_zlib() {
    let mut too_large = Vec::new();
    for seed in [316, 748, 2949, 4790, 5984, 6140, 6732, 7636] {
        let kinds::Variable { kind, size, bytes } = kinds::variable(seed, 1000, 1_000_000);
        check_size(&format!("{kind} {seed}"), size, &bytes, Deflate { level: 1 }, &mut too_large);
    }
    assert!(too_large.is_empty(), "{too_large:#?}");
}

/// Coarse cells, short runs, steps that follow each other without a literal, and regular distances.
#[test]
fn variables_that_can_mislead_the_quick_search_keep_to_the_size_of_zlib() {
    let mut too_large = Vec::new();
    for seed in [172, 1173, 1678, 1776, 1816, 2040, 2526, 2608, 2660, 2949, 3477, 3852] {
        let kinds::Variable { kind, size, bytes } = kinds::variable(seed, 1000, 200_000);
        for level in [1, 4] {
            check_size(&format!("{kind} {seed}"), size, &bytes, Deflate { level }, &mut too_large);
        }
    }
    assert!(too_large.is_empty(), "{too_large:#?}");
}

#[test]
fn the_sign_of_a_small_integer_is_stored_once() {
    let mut random = Random(9);
    let values: Vec<i64> = (0..2000).map(|_| i64::from(random.next() as i8)).collect();
    for level in 1..=3 {
        let filters = [Shuffle { size: 8 }, Deflate { level }];
        let stored = encoded(&filters, cast_slice(&values));
        assert!(stock_decoded(&filters, &stored) == cast_slice::<_, u8>(&values));
        assert!(stored.len() < values.len() * 14 / 10, "level {level}: {}", stored.len());
    }
}

/// As in a field whose steps, or wide rows, are each written twice.
#[test]
fn noise_that_comes_twice_is_stored_once() {
    let (mut random, mut too_large) = (Random(8), Vec::new());
    for len in [9_000, 17_000, 22_000, 28_000, 32_000] {
        let chunk: Vec<u8> = (0..20).flat_map(|_| random.bytes(len).repeat(2)).collect();
        for level in [1, 4] {
            check_size(&format!("pieces of {len}"), 1, &chunk, Deflate { level }, &mut too_large);
        }
    }
    assert!(too_large.is_empty(), "{too_large:#?}");
}

#[test]
fn zstd_takes_the_limits_on_its_tables() {
    let (chunk, mut too_large) = (patchwork(9, 1_100_000, 100_000), Vec::new());
    for level in [12, 17] {
        check_size("patchwork", 1, &chunk, zstandard::filter(level), &mut too_large);
    }
    assert!(too_large.is_empty(), "{too_large:#?}");
}

#[test]
fn a_large_chunk_is_one_stream_whatever_the_threads() {
    // The runs of one byte put a repeat offset, and a long match, across every cut.
    let mut runs = patchwork(2, 9 << 20, 300);
    runs.chunks_mut(1 << 19).for_each(|part| part[..1000].fill(7));
    runs.chunks_mut(1 << 19).for_each(|part| part[(1 << 19) - 1000..].fill(7));
    for chunk in [patchwork(1, (7 << 20) + 3, 100_000), runs, Random(4).bytes(7 << 20)] {
        let codecs: [Filter; 4] = [
            Deflate { level: 0 },
            Deflate { level: 1 },
            Deflate { level: 4 },
            zstandard::filter(1),
        ];
        for codec in codecs {
            let [alone, together] = [1, 3].map(|threads| {
                workers::set_threads(threads);
                encoded(&[codec], &chunk)
            });
            assert!(alone == together, "{codec:?}");
            assert!(stock_decoded(&[codec], &alone) == chunk, "{codec:?}");
        }
    }
}

#[test]
fn a_stream_does_not_depend_on_the_one_before() {
    let chunk = patchwork(5, 200_000, 3000);
    for level in 1..=9 {
        let [first, second] = [6, 7].map(|seed| {
            encoded(&[Deflate { level }], &patchwork(seed, 100_000, 50));
            encoded(&[Deflate { level }], &chunk)
        });
        assert!(first == second, "level {level}");
    }
}
