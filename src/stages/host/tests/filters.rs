//! Filter chains against plain models of HDF5's filters, with the real zlib for deflate.

use super::{Random, seeded};
use crate::codec::zstandard;
use crate::error::{Error, ErrorKind, Result};
use crate::model::Filter::{self, *};
use crate::stages::host::{decode, encode, fletcher32, stored_limit};
use crate::sys::memory::Buffer;
use flate2::{Compression, read::ZlibDecoder, read::ZlibEncoder};
use proptest::prelude::*;
use std::io::Read;

const ZSTD: u32 = 32015;
const CORRUPT: Result<Vec<u8>> = Err(Error::new(ErrorKind::File));

fn buffer(bytes: &[u8]) -> Buffer {
    let mut buffer = Buffer::new(bytes.len()).unwrap();
    buffer.copy_from_slice(bytes);
    buffer
}

pub fn encoded(filters: &[Filter], chunk: &[u8]) -> Vec<u8> {
    encode(filters, buffer(chunk), 1).unwrap().to_vec()
}

fn decoded(filters: &[Filter], skipped: u32, stored: &[u8], len: usize) -> Result<Vec<u8>> {
    let mut chunk = vec![0xa5; len];
    decode(filters, skipped, buffer(stored), &mut chunk).map(|()| chunk)
}

fn all_of(mut reader: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}

fn plain_fletcher32(bytes: &[u8]) -> u32 {
    let add = |a: u32, b: u32| ((a + b) & 0xffff) + ((a + b) >> 16);
    let (first, second) = bytes.chunks(2).fold((0, 0), |(first, second), word| {
        let first = add(first, u32::from(word[0]) << 8 | u32::from(*word.get(1).unwrap_or(&0)));
        (first, add(second, first))
    });
    second << 16 | first
}

fn transposed(bytes: &[u8], rows: usize, columns: usize) -> Vec<u8> {
    let whole = (0..rows * columns).map(|i| bytes[i % rows * columns + i / rows]);
    whole.chain(bytes[rows * columns..].iter().copied()).collect()
}

pub fn stock_encoded(filters: &[Filter], chunk: &[u8]) -> Vec<u8> {
    filters.iter().fold(chunk.to_vec(), |bytes, filter| match *filter {
        Fletcher32 => [&bytes[..], &plain_fletcher32(&bytes).to_le_bytes()].concat(),
        Shuffle { size } => transposed(&bytes, bytes.len() / size, size),
        Deflate { level } => all_of(ZlibEncoder::new(&bytes[..], Compression::new(level))),
        Plugin { id: ZSTD, parameters, .. } => {
            zstd::bulk::compress(&bytes, parameters.values()[0] as i32).unwrap()
        }
        Plugin { id, .. } | Filter::Foreign { id, .. } => panic!("no model of filter {id}"),
    })
}

pub fn stock_decoded(filters: &[Filter], stored: &[u8]) -> Vec<u8> {
    filters.iter().rev().fold(stored.to_vec(), |bytes, filter| match *filter {
        Fletcher32 => {
            let (bytes, sum) = bytes.split_last_chunk().unwrap();
            assert_eq!(plain_fletcher32(bytes), u32::from_le_bytes(*sum));
            bytes.to_vec()
        }
        Shuffle { size } => transposed(&bytes, size, bytes.len() / size),
        Deflate { .. } => all_of(ZlibDecoder::new(&bytes[..])),
        Plugin { id: ZSTD, .. } => {
            assert_eq!(zstd::zstd_safe::find_frame_compressed_size(&bytes), Ok(bytes.len()));
            let len = zstd::zstd_safe::get_frame_content_size(&bytes).unwrap().unwrap();
            zstd::bulk::decompress(&bytes, len as usize).unwrap()
        }
        Plugin { id, .. } | Filter::Foreign { id, .. } => panic!("no model of filter {id}"),
    })
}

/// Stretches of noise, of few symbols, of one byte and of earlier bytes, up to `longest` each.
pub fn patchwork(seed: u64, len: usize, longest: usize) -> Vec<u8> {
    let (mut random, mut bytes) = (Random(seed), Vec::new());
    while bytes.len() < len {
        let (count, choice) = (1 + random.next() as usize % longest, random.next() as usize);
        match random.next() % 5 {
            0 => bytes.extend(random.bytes(count)),
            1 => bytes.extend((0..count).map(|_| random.next().trailing_zeros() as u8)),
            2 => {
                bytes.extend((0..count).map(|_| (random.next() % (1 + choice as u64 % 256)) as u8))
            }
            3 if !bytes.is_empty() => {
                let distance = 1 + choice % bytes.len().min(40_000);
                (0..count).for_each(|_| bytes.push(bytes[bytes.len() - distance]));
            }
            _ => bytes.resize(bytes.len() + count, choice as u8),
        }
    }
    bytes.truncate(len);
    bytes
}

fn chains() -> impl Strategy<Value = Vec<Filter>> {
    let filter = prop_oneof![
        Just(Fletcher32),
        prop::sample::select(vec![1, 2, 3, 4, 8, 12, 5000]).prop_map(|size| Shuffle { size }),
        (0..10u32).prop_map(|level| Deflate { level }),
        (-3..8).prop_map(zstandard::filter),
    ];
    prop::collection::vec(filter, 0..4)
}

fn chunks() -> impl Strategy<Value = Vec<u8>> {
    let len = prop_oneof![3 => 1..40usize, 3 => 1..5000usize, 1 => 1..300_000usize];
    (any::<u64>(), len, 0..18usize)
        .prop_map(|(seed, len, scale)| patchwork(seed, len, 1usize << scale))
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn stock_reads_ours_and_we_read_stock(filters in chains(), chunk in chunks()) {
        let ours = encoded(&filters, &chunk);
        prop_assert!(ours.len() <= stored_limit(&filters, chunk.len()));
        prop_assert!(stock_decoded(&filters, &ours) == chunk);
        for stored in [ours, stock_encoded(&filters, &chunk)] {
            prop_assert!(decoded(&filters, 0, &stored, chunk.len()).unwrap() == chunk);
        }
    }

    #[test]
    fn masked_filters_are_skipped(filters in chains(), chunk in chunks(), mask in 0..8u32) {
        let kept = filters.iter().enumerate().filter(|(i, _)| mask >> i & 1 == 0);
        let stored = stock_encoded(&kept.map(|(_, &filter)| filter).collect::<Vec<_>>(), &chunk);
        prop_assert!(decoded(&filters, mask, &stored, chunk.len()).unwrap() == chunk);
    }

    #[test]
    fn a_chunk_of_another_size_is_corrupt(filters in chains(), chunk in chunks()) {
        let stored = stock_encoded(&filters, &chunk);
        for len in [chunk.len() - 1, chunk.len() + 1] {
            prop_assert_eq!(decoded(&filters, 0, &stored, len), CORRUPT);
        }
    }
}

#[test]
fn damage_is_refused_wherever_it_is() {
    let chunk = patchwork(7, 600, 40);
    let (shuffle, deflate) = (Shuffle { size: 4 }, Deflate { level: 4 });
    for filters in
        [&[Fletcher32, shuffle][..], &[shuffle, deflate], &[Fletcher32, zstandard::filter(3)]]
    {
        let stored = stock_encoded(filters, &chunk);
        for at in 0..stored.len() {
            assert_eq!(decoded(filters, 0, &stored[..at], chunk.len()), CORRUPT);
            let mut damaged = stored.clone();
            damaged[at] ^= 0x04;
            // A stream has a few bits that mean nothing.
            let result = decoded(filters, 0, &damaged, chunk.len());
            assert!(result == CORRUPT || result.as_ref() == Ok(&chunk), "{filters:?} at {at}");
        }
    }
}

#[test]
fn what_hdf5_tolerates_is_accepted() {
    let filters = [Deflate { level: 1 }];
    let padded = [stock_encoded(&filters, b"abcde"), vec![0xff; 9]].concat();
    assert_eq!(decoded(&filters, 0, &padded, 5).unwrap(), b"abcde");
    for stored in [b"abcde\xc7\x29\xf0\x4f", b"abcde\x29\xc7\x4f\xf0"] {
        assert_eq!(decoded(&[Fletcher32], 0, stored, 5).unwrap(), b"abcde");
    }
}

#[test]
fn a_padded_stream_may_go_through_more_filters() {
    let deflate = Deflate { level: 1 };
    let padded = [stock_encoded(&[deflate], b"abcde"), vec![0; 100_000]].concat();
    for outer in [Shuffle { size: 4 }, Fletcher32, deflate, zstandard::filter(3)] {
        let (filters, stored) = ([deflate, outer], stock_encoded(&[outer], &padded));
        assert_eq!(stock_decoded(&filters, &stored), b"abcde");
        assert_eq!(decoded(&filters, 0, &stored, 5).unwrap(), b"abcde", "{outer:?}");
    }
}

#[test]
fn the_checksum_tells_zeros_from_ones() {
    assert_eq!(fletcher32(&[0; 100_000]), 0);
    assert_eq!(fletcher32(&[0xff; 100_000]), 0xffff_ffff);
}
