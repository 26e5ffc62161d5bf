//! The built-in field: planes of floats with structure at every scale, of four kinds in turn.
//!
//! A smooth wave with white noise would flatter us, since zlib labours over noise and we skip it.
//! Real fields have bytes that are neither noise nor runs, and those take both sides their time.

/// The kind of a plane is the remainder of its number by `KINDS`.
pub const KINDS: usize = 4;
const TEMPERATURE: usize = 0;
pub const WIND: usize = 1;
pub const SEA_TEMPERATURE: usize = 2;

const FILL: f32 = 1e20;
/// A plane is the sum of this many products of a profile in y and one in x.
const TERMS: usize = 4;

/// The SplitMix64 finaliser.
pub fn scramble(index: u64) -> u64 {
    let mixed = index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mixed = (mixed ^ mixed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    mixed ^ mixed >> 31
}

/// Between about -1 and 1. Each wavelength from 64 points to 2 adds in proportion to its length.
fn profile(seed: u64, at: usize) -> f32 {
    let octave = |bits: u32| {
        let knot = |index| {
            let random = scramble(seed ^ u64::from(bits) << 56 ^ index as u64);
            (random >> 48) as i16 as f32 / 32768.0
        };
        let (index, length) = (at >> bits, (1 << bits) as f32);
        let along = (at - (index << bits)) as f32 / length;
        (knot(index) * (1.0 - along) + knot(index + 1) * along) * length / 64.0
    };
    (1..=6).map(octave).sum()
}

/// Writes plane `number` at the points `ys` and `xs`, as floats.
pub fn plane(
    number: usize,
    ys: impl Iterator<Item = usize>,
    xs: impl Iterator<Item = usize>,
    bytes: &mut [u8],
) {
    let profiles = |axis: usize, at| -> [f32; TERMS] {
        let seed = |term| scramble(((number * 2 + axis) * TERMS + term) as u64);
        std::array::from_fn(|term| profile(seed(term), at))
    };
    let columns: Vec<_> = xs.map(|x| profiles(1, x)).collect();
    for (y, row) in ys.zip(bytes.chunks_exact_mut(columns.len() * size_of::<f32>())) {
        let weights = profiles(0, y);
        for (value, column) in row.chunks_exact_mut(size_of::<f32>()).zip(&columns) {
            let anomaly = weights.iter().zip(column).map(|(a, b)| a * b).sum();
            value.copy_from_slice(&quantity(number, anomaly).to_ne_bytes());
        }
    }
}

fn quantity(number: usize, anomaly: f32) -> f32 {
    let packed = |value: f32, steps: f32| (value * steps) as i32 as f32 / steps;
    match number % KINDS {
        // A temperature that has been through GRIB's packing.
        TEMPERATURE => packed(270.0 + 15.0 * anomaly, 256.0),
        // A wind, at full precision and of either sign.
        WIND => 3.0 + 12.0 * anomaly,
        // A sea temperature, with land.
        SEA_TEMPERATURE if anomaly > 0.15 => FILL,
        SEA_TEMPERATURE => 12.0 - 9.0 * anomaly,
        // Rain: mostly none, and otherwise to a tenth of a millimetre.
        _ => packed((40.0 * (anomaly - 0.1)).max(0.0), 10.0),
    }
}
