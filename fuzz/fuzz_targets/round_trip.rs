//! Any chunk comes back from any chain, always as the same bytes, and the real zlib reads them.
#![no_main]

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use ncgds::model::Filter;
use ncgds::stages::host::{decode, encode, stored_limit};
use ncgds_fuzz::{buffer, filters};
use std::io::Read;

/// Several windows and blocks of deflate.
const LARGEST: usize = 200_000;

/// Reads the input as a recipe, so that a short one reaches the encoder's states for long data.
fn chunk(input: &mut Unstructured) -> Result<Vec<u8>> {
    let (mut bytes, mut state) = (Vec::new(), 1u64);
    while !input.is_empty() && bytes.len() < LARGEST {
        let (kind, count, setting): (u8, u8, u16) = input.arbitrary()?;
        let count = usize::from(count) << (kind / 32);
        match kind % 4 {
            0 => bytes.extend(input.bytes(count.min(input.len()))?),
            1 => bytes.extend((0..count).map(|_| {
                state = state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
                (state >> 56) as u8 >> (setting % 8)
            })),
            2 if !bytes.is_empty() => {
                let distance = 1 + usize::from(setting) % bytes.len();
                (0..count).for_each(|_| bytes.push(bytes[bytes.len() - distance]));
            }
            _ => bytes.resize(bytes.len() + count, setting as u8),
        }
    }
    Ok(bytes)
}

fn run(mut input: Unstructured) -> Result<()> {
    let (filters, planes) = (filters(&mut input)?, input.int_in_range(1..=8)?);
    let chunk = chunk(&mut input)?;
    let stored = encode(&filters, buffer(&chunk), planes).unwrap();
    assert!(stored.len() <= stored_limit(&filters, chunk.len()));
    assert!(*stored == *encode(&filters, buffer(&chunk), planes).unwrap(), "state leaked");
    if let [Filter::Deflate { .. }] = filters[..] {
        let mut inflated = Vec::new();
        flate2::read::ZlibDecoder::new(&*stored).read_to_end(&mut inflated).unwrap();
        assert!(inflated == chunk);
    }
    let mut decoded = vec![0xa5; chunk.len()];
    decode(&filters, 0, stored, &mut decoded).unwrap();
    assert!(decoded == chunk);
    Ok(())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = run(Unstructured::new(bytes));
});
