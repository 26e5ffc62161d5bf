//! Fletcher32 and shuffle, alone and ahead of deflate.

use crate::deflate::inflate;
use crate::{assert_same, download, noise, seeded, stages, upload, upload_at};
use ncgds::codec::zstandard;
use ncgds::gpu::DeviceBuffer;
use ncgds::model::Filter::{self, Deflate, Fletcher32, Shuffle};
use ncgds::stages::device::Stages;
use ncgds::stages::host;
use ncgds::sys::memory::Buffer;
use proptest::prelude::*;

fn encoded_on_host(filters: &[Filter], chunk: &[u8]) -> Buffer {
    let mut buffer = Buffer::new(chunk.len()).unwrap();
    buffer.copy_from_slice(chunk);
    host::encode(filters, buffer, 1).unwrap()
}

fn lengths() -> impl Strategy<Value = usize> {
    prop_oneof![1..40usize, 1..5000usize, 32_760..33_030usize, 1..150_000usize]
}

fn sizes() -> impl Strategy<Value = usize> {
    prop::sample::select(&[0, 1, 2, 3, 4, 4, 8, 8, 13, 700][..])
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    #[ignore = "needs a GPU or the simulator"]
    fn any_chain_gives_the_hosts_bytes(
        (len, size, order) in (lengths(), sizes(), 0..5usize),
        level in prop::option::of(0..10u32),
        (count, misalign, mask) in (1..4u64, 0..3usize, prop_oneof![Just(3u8), Just(255)]),
    ) {
        let shuffle = Shuffle { size };
        let orders =
            [&[][..], &[shuffle], &[Fletcher32], &[Fletcher32, shuffle], &[shuffle, Fletcher32]];
        let earlier = orders[order];
        let filters = [earlier, level.map(|level| Deflate { level }).as_slice()].concat();
        let masked = |seed| noise(seed, len).iter().map(|byte| byte & mask).collect();
        let chunks: Vec<Vec<u8>> = (0..count).map(masked).collect();
        let spans: Vec<_> = chunks.iter().map(|chunk| upload_at(misalign, chunk)).collect();

        let results = stages().encode(&filters, &spans).unwrap();
        prop_assert_eq!(results.len(), chunks.len());
        for ((result, span), chunk) in results.iter().zip(&spans).zip(&chunks) {
            let stored = download(&result.span());
            let found = if level.is_some() { inflate(&stored) } else { stored };
            assert_same(&found, &encoded_on_host(earlier, chunk), &filters);
            assert_same(&download(span), chunk, "the input");
            prop_assert!(DeviceBuffer::cost(result.len()) < Stages::encode_scratch(&filters, len));
        }
    }

    #[test]
    #[ignore = "needs a GPU or the simulator"]
    fn unshuffle_undoes_the_hosts_shuffle(len in lengths(), size in sizes(), count in 0..4u64) {
        let chunks: Vec<_> = (0..count).map(|seed| noise(seed, len)).collect();
        let shuffled = |chunk: &Vec<u8>| upload(&encoded_on_host(&[Shuffle { size }], chunk));
        let spans: Vec<_> = chunks.iter().map(shuffled).collect();
        let results = stages().unshuffle(size, &spans).unwrap();
        prop_assert_eq!(results.len(), chunks.len());
        for (result, chunk) in results.iter().zip(&chunks) {
            assert_same(&download(&result.span()), chunk, size);
        }
    }
}

/// A sum that is a multiple of 65535 is stored as 65535, unless all bytes are zero.
#[test]
#[ignore = "needs a GPU or the simulator"]
fn fletcher32_folds_its_sums_as_the_host_does() {
    for (byte, len) in [(0, 100), (255, 2), (255, 131_070), (255, 5_000_001), (1, 131_070)] {
        let chunk = vec![byte; len];
        let results = stages().encode(&[Fletcher32], &[upload(&chunk)]).unwrap();
        let sum = download(&results[0].span().slice(len, 4));
        assert_eq!(sum, host::fletcher32(&chunk).to_le_bytes(), "{len} bytes of {byte}");
    }
}

#[test]
fn other_chains_are_left_to_the_host() {
    let (shuffle, deflate) = (Shuffle { size: 4 }, Deflate { level: 1 });
    assert!(Stages::supports(&[Fletcher32, shuffle, deflate]));
    for filters in [[shuffle, zstandard::filter(1)], [deflate, Fletcher32], [shuffle, shuffle]] {
        assert!(!Stages::supports(&filters), "{filters:?}");
    }
}
