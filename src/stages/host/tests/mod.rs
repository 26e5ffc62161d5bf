//! The stages against plain models, fixed values, stock libnetcdf and a real zlib.

mod codecs;
mod filters;
mod kinds;
#[allow(unsafe_code)]
mod stock;
mod values;
mod windows;

use crate::model::{Conversion, Element, Number, Quantize, RangeStatus, Window};
use crate::sys::HostSpan;
use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// SplitMix64, for more bytes than a strategy makes quickly.
struct Random(u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    fn bytes(&mut self, len: usize) -> Vec<u8> {
        (0..len).map(|_| self.next() as u8).collect()
    }
}

/// What a put of adjacent values stores, and whether one was out of range.
fn put(from: Number, to: Number, quantize: Option<Quantize>, values: &[u8]) -> (Vec<u8>, bool) {
    let (memory, file) = (Element::Number(from), Element::Number(to));
    let conversion = Conversion { quantize, ..Conversion::between(memory, file) };
    let window = Window::run(values.len() / from.size());
    let mut stored = vec![0; window.values() * to.size()];
    let range = super::gather(&conversion, HostSpan::reading(values), &window, &mut stored);
    (stored, range == RangeStatus::OutOfRange)
}
