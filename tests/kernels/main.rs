//! Every kernel against its host stage, and the encoder against zlib.
//!
//! These need CUDA, so `cargo test` ignores them. ctest runs them on the simulator, and on a GPU
//! if there is one.

mod damaged_ptx;
mod deflate;
mod filters;
mod instructions;
mod sample_data;
mod self_check;
mod transfer;

use ncgds::gpu::{DeviceSpan, Gpu};
use ncgds::stages::device::Stages;
use proptest::test_runner::{Config, RngSeed};

fn gpu() -> Gpu {
    Gpu::open(0).expect("a GPU or the simulator")
}

fn stages() -> Stages {
    Stages::of(&gpu()).unwrap()
}

fn upload(bytes: &[u8]) -> DeviceSpan {
    upload_at(0, bytes)
}

/// Puts `bytes` this far past an aligned address.
fn upload_at(offset: usize, bytes: &[u8]) -> DeviceSpan {
    let span = gpu().alloc(offset + bytes.len()).unwrap().span().slice(offset, bytes.len());
    span.copy_from_host(bytes).unwrap();
    span
}

fn download(span: &DeviceSpan) -> Vec<u8> {
    let mut bytes = vec![0; span.len()];
    span.copy_to_host(&mut bytes).unwrap();
    bytes
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// Like `assert_eq`, but shows only where long buffers first differ.
#[track_caller]
fn assert_same(found: &[u8], expected: &[u8], what: impl std::fmt::Debug) {
    assert_eq!(found.len(), expected.len(), "{what:?}");
    if let Some(at) = found.iter().zip(expected).position(|(a, b)| a != b) {
        let near = at / 8 * 8..found.len().min(at / 8 * 8 + 8);
        panic!("{what:?}: byte {at}: {:02x?}, not {:02x?}", &found[near.clone()], &expected[near]);
    }
}
