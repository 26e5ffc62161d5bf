//! Synthetic inputs for the first-use checks.

use crate::model::Number;

/// The same well-mixed words on every call.
fn words() -> impl Iterator<Item = u64> {
    (1..).map(|i: u64| {
        let mixed = i.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9).rotate_left(29)
    })
}

pub fn noise(len: usize) -> Vec<u8> {
    words().flat_map(u64::to_le_bytes).take(len).collect()
}

/// Bytes with skewed frequencies, runs and repeats.
pub fn compressible(len: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    for word in words() {
        if bytes.len() >= len {
            break;
        }
        bytes.push(word.trailing_zeros() as u8);
        if word >> 60 == 0 {
            let distance = 1 + (word >> 8) as usize % bytes.len() % (1 << (word >> 56));
            (0..(word >> 32) % 300).for_each(|_| bytes.push(bytes[bytes.len() - distance]));
        }
    }
    bytes.truncate(len);
    bytes
}

/// Zero, then values on both sides of the limits of every type, then arbitrary bits.
pub fn numbers(number: Number) -> Vec<u8> {
    let powers = [0, 7, 8, 15, 16, 24, 31, 32, 53, 63, 64];
    let reals = powers.map(|power| 2f64.powi(power)).into_iter().flat_map(|x| [x - 1.0, x]);
    let odd_reals = [0.0, 0.1, 273.15, 1e-40, 1e-310, f32::MAX.into(), f64::INFINITY, f64::NAN];
    let reals = reals.chain(odd_reals).flat_map(|x| [x, -x]);
    let edges: Vec<u64> = match number {
        Number::F32 => reals.map(|x| (x as f32).to_bits().into()).collect(),
        Number::F64 => reals.map(f64::to_bits).collect(),
        _ => reals.map(|x| x as i128 as u64).collect(),
    };
    let around =
        edges.into_iter().flat_map(|bits| [bits, bits.wrapping_add(1), bits.wrapping_sub(1)]);
    let values = around.chain(words().take(128));
    values.flat_map(|bits| bits.to_le_bytes().into_iter().take(number.size())).collect()
}
