//! The built-in fields: planes of floats with structure at every scale. Those of the ordinary field
//! are of four kinds in turn.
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
    fill(number, ys, xs, bytes, |anomaly, _| quantity(number, anomaly));
}

/// Writes plane `number` of the hard field: a cloud model's potential temperature around one storm.
///
/// Away from the storm, values differ only in their last bits, in patterns that repeat. So no byte is
/// noise, and all that is not a run must be searched.
pub fn storm(number: usize, [ny, nx]: [usize; 2], bytes: &mut [u8]) {
    let (level, strength) = ((number % 40) as f32, 0.5f32.powi((number % 9) as i32));
    fill(number, 0..ny, 0..nx, bytes, |anomaly, [y, x]| {
        let from_middle = |at: usize, len: usize| (at as f32 / len as f32 - 0.5).powi(2);
        let nearness = 1.0 / (1.0 + 200.0 * (from_middle(y, ny) + from_middle(x, nx)));
        300.0 + 2.7 * level + strength * anomaly * (0.002 + 8.0 * nearness.powi(2))
    });
}

/// `value` gets the anomaly at a point, and the point.
fn fill(
    number: usize,
    ys: impl Iterator<Item = usize>,
    xs: impl Iterator<Item = usize>,
    bytes: &mut [u8],
    value: impl Fn(f32, [usize; 2]) -> f32,
) {
    let profiles = |axis: usize, at| -> [f32; TERMS] {
        let seed = |term| scramble(((number * 2 + axis) * TERMS + term) as u64);
        std::array::from_fn(|term| profile(seed(term), at))
    };
    let columns: Vec<_> = xs.map(|x| (x, profiles(1, x))).collect();
    for (y, row) in ys.zip(bytes.chunks_exact_mut(columns.len() * size_of::<f32>())) {
        let weights = profiles(0, y);
        for (place, (x, column)) in row.chunks_exact_mut(size_of::<f32>()).zip(&columns) {
            let anomaly = weights.iter().zip(column).map(|(a, b)| a * b).sum();
            place.copy_from_slice(&value(anomaly, [y, *x]).to_ne_bytes());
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
