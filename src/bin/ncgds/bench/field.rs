//! The benchmark's values: a smooth temperature in kelvin, with noise in the low mantissa bits.
//! Shuffle and deflate about halve it.

use super::job::{Call, Layout};

/// The noise spans about 1,600 steps of a float at these temperatures.
const NOISE: f32 = 0.05;

/// The SplitMix64 finaliser.
pub fn scramble(index: u64) -> u64 {
    let mixed = index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mixed = (mixed ^ mixed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    mixed ^ mixed >> 31
}

/// Sets `values` to what `call` covers.
pub fn fill(layout: &Layout, call: &Call, values: &mut [f32]) {
    let [_, levels, ny, nx] = layout.shape;
    let Call { variable, start, count, step, .. } = *call;
    let planes = values.chunks_exact_mut(count[2] * count[3]).take(count[0] * count[1]);
    for (i, plane) in planes.enumerate() {
        let record = (start[0] + i / count[1]) % layout.distinct_records();
        let level = start[1] + i % count[1];
        let phase = 0.3 * record as f32 + 0.1 * level as f32 + variable as f32;
        let xs = || (0..count[3]).map(|x| start[3] + x * step);
        let waves: Vec<f32> = xs().map(|x| (0.02 * x as f32 + phase).sin()).collect();
        for (y, row) in plane.chunks_exact_mut(count[3]).enumerate() {
            let y = start[2] + y * step;
            let (mean, swing) = (280.0 - 0.5 * level as f32, 20.0 * (0.03 * y as f32).cos());
            let first = (((record * layout.variables + variable) * levels + level) * ny + y) * nx;
            for ((value, wave), x) in row.iter_mut().zip(&waves).zip(xs()) {
                let noise = (scramble((first + x) as u64) >> 48) as i32 as f32 / 65536.0;
                *value = mean + swing * wave + NOISE * noise;
            }
        }
    }
}

/// A buffer with the values of every call in its place, and zeros where no call has one.
pub fn buffer(layout: &Layout, calls: &[Call]) -> Vec<f32> {
    let mut values = vec![0.0; calls.iter().map(|c| c.offset + c.values()).max().unwrap_or(0)];
    for call in calls.iter().filter(|call| call.start[0] < layout.distinct_records()) {
        fill(layout, call, &mut values[call.offset..]);
    }
    values
}
