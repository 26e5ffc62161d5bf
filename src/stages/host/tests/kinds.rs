//! Seeded variables of the kinds that netCDF files hold. The tests of the GPU's encoder use them too.

use fastrand::Rng;

pub struct Variable {
    pub kind: &'static str,
    /// The size of an element.
    pub size: usize,
    pub bytes: Vec<u8>,
}

type Values = Box<dyn FnMut(usize) -> f64>;
type Recipe = fn(Rng) -> Values;

pub const KINDS: [(&str, Recipe); 16] = [
    ("time axis", time_axis),
    ("time bounds", |random| {
        let mut time = time_axis(random);
        Box::new(move |i| time(i.div_ceil(2)))
    }),
    ("grid coordinate", grid_coordinate),
    ("cubed sphere", cubed_sphere),
    ("connectivity", |mut random| {
        let (corners, row) = (random.usize(3..7), between(&mut random, 8, 3000));
        Box::new(move |i| (i / corners + i % corners / 2 * row + i % corners % 2) as f64)
    }),
    ("regridded", |mut random| {
        let (row, field) = field(&mut random, 1.0);
        let [x, y] =
            [(); 2].map(|()| pick(&mut random, &[1.0, 1.0, 1.25, 2.0, 2.5, 3.0, 4.0, 8.0]));
        Box::new(move |i| {
            field(((i / row) as f64 / y) as usize * row + ((i % row) as f64 / x) as usize)
        })
    }),
    ("few values", |mut random| {
        let (count, skew) = (between(&mut random, 2, 30_000) as f64, random.i32(1..4));
        Box::new(move |_| 100.0 * (random.f64().powi(skew) * count).floor().sin())
    }),
    ("steps", |mut random| {
        let (count, run) = (between(&mut random, 2, 5000), between(&mut random, 2, 2000));
        let mut value = 0.0;
        Box::new(move |_| {
            if random.usize(..run) == 0 {
                value = 100.0 * (random.usize(..count) as f64).sin();
            }
            value
        })
    }),
    ("periodic", |mut random| {
        let (period, (_, field)) = (between(&mut random, 2, 40_000), field(&mut random, 1.0));
        let flaws = pick(&mut random, &[0.0, 0.0, 0.001, 0.02, 0.2]);
        Box::new(move |i| field(if random.f64() < flaws { i } else { i % period }))
    }),
    ("sparse", |mut random| {
        let (gap, (_, field)) = (between(&mut random, 2, 3000), field(&mut random, 1.0));
        Box::new(move |i| if random.usize(..gap) == 0 { field(i) } else { 0.0 })
    }),
    ("masked", |mut random| {
        let ((row, field), fill) =
            (field(&mut random, 0.1), pick(&mut random, &[0.0, -999.0, 1e20, f64::NAN]));
        let (coast, scale) = (1.6 * random.f64() - 0.8, 0.2 + 8.0 * random.f64());
        Box::new(move |i| if wave(i, row, scale) > coast { fill } else { field(i) })
    }),
    ("clipped", |mut random| {
        let ((row, _), gain) = (field(&mut random, 0.0), between(&mut random, 50, 2000) as f64);
        Box::new(move |i| (gain * (wave(i, row, 1.0) + 0.05 * random.f64())).clamp(0.0, 100.0))
    }),
    ("packed", |mut random| {
        let ((_, field), step) =
            (field(&mut random, 0.1), pick(&mut random, &[1.0, 0.5, 0.1, 0.01, 0.0137, 0.002]));
        let unpacked = if random.bool() { step } else { 1.0 };
        Box::new(move |i| ((field(i) - 280.0) / step).round() * unpacked)
    }),
    ("quantized", |mut random| {
        let ((_, field), dropped) = (field(&mut random, 0.1), random.u32(32..46));
        Box::new(move |i| f64::from_bits(field(i).to_bits() >> dropped << dropped))
    }),
    ("smooth", |mut random| Box::new(field(&mut random, 0.0).1)),
    ("noisy", |mut random| {
        let ((_, field), mean) = (field(&mut random, 10.0), pick(&mut random, &[0.0, 280.0]));
        Box::new(move |i| field(i) - mean)
    }),
];

/// A variable of `shortest` to `longest` bytes. Successive seeds go through the kinds in turn.
pub fn variable(seed: u64, shortest: usize, longest: usize) -> Variable {
    let mut random = Rng::with_seed(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let (kind, recipe) = KINDS[seed as usize % KINDS.len()];
    let (size, real) = pick(
        &mut random,
        &[
            (4, true),
            (4, true),
            (8, true),
            (8, true),
            (1, false),
            (2, false),
            (4, false),
            (8, false),
        ],
    );
    let count = between(&mut random, shortest, longest) / size;
    let (mut values, mut bytes) = (recipe(random), Vec::with_capacity(count * size));
    for value in (0..count).map(&mut values) {
        let bits = match (size, real) {
            (4, true) => (value as f32).to_bits().into(),
            (_, true) => value.to_bits(),
            _ => value as i64 as u64,
        };
        bytes.extend_from_slice(&bits.to_le_bytes()[..size]);
    }
    Variable { kind, size, bytes }
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

/// Each order of magnitude is as likely as the others.
fn between(random: &mut Rng, least: usize, most: usize) -> usize {
    (least as f64 * (most as f64 / least as f64).powf(random.f64())) as usize
}

fn wave(i: usize, row: usize, scale: f64) -> f64 {
    let (x, y) = (scale * (i % row) as f64, scale * (i / row) as f64);
    (0.02 * x + (0.011 * y).sin()).sin() * (0.03 * y + 0.4).cos()
}

/// The length of a row, and a temperature whose noise is at most `roughest`.
fn field(random: &mut Rng, roughest: f64) -> (usize, impl Fn(usize) -> f64 + use<>) {
    let (row, salt, scale) = (between(random, 48, 3000), random.u64(..), 0.1 + random.f64());
    let noise = roughest * pick(random, &[1.0, 1.0, 0.1, 0.01]);
    let scatter = move |i: usize| Rng::with_seed(salt ^ i as u64).f64();
    (row, move |i| 280.0 + 20.0 * wave(i, row, scale) + noise * scatter(i))
}

fn time_axis(mut random: Rng) -> Values {
    let start = pick(&mut random, &[0.0, 0.5, 36_524.0, 876_576.0, 1e9, 1.7e9]);
    let steps =
        [1.0, 6.0, 0.25, 0.1, 1.0 / 24.0, 1.0 / 1440.0, 30.4375, 60.0, 3600.0, 86_400.0, 3.6e12];
    let (step, jitter) = (pick(&mut random, &steps), pick(&mut random, &[0.0, 0.0, 0.0, 0.01]));
    Box::new(move |i| start + step * (i as f64 + jitter * random.f64()))
}

/// The longitudes or latitudes of a grid that is regular, or rotated, or bent near a pole.
fn grid_coordinate(mut random: Rng) -> Values {
    let (row, along_rows) = (between(&mut random, 20, 5000), random.bool());
    let (tilt, bend) = pick(&mut random, &[(0.0, 0.0), (0.0, 0.0), (0.1, 0.0), (0.0, 1e-3)]);
    Box::new(move |i| {
        let (x, y) = ((i % row) as f64, (i / row) as f64);
        let (main, other) = if along_rows { (x, y) } else { (y, x) };
        let bent = bend * (y - 60.0).max(0.0) * (x / row as f64 - 0.5).abs().cos();
        360.0 / row as f64 * (main + tilt * other) + bent - 90.0
    })
}

/// The latitudes or longitudes of spectral elements, whose symmetries repeat values far apart.
fn cubed_sphere(mut random: Rng) -> Values {
    let (edge, latitude) = (between(&mut random, 4, 120), random.bool());
    Box::new(move |i| {
        let (element, nodes) = (i / 9, [0.0, 0.276_393_202_250_021, 0.723_606_797_749_979]);
        let tangent = |element: usize, node: usize| {
            let fraction = ((element % edge) as f64 + nodes[node % 3]) / edge as f64;
            ((fraction - 0.5) * std::f64::consts::FRAC_PI_2).tan()
        };
        let (a, b) = (tangent(element, i), tangent(element / edge, i / 3));
        let faces =
            [[1.0, a, b], [-a, 1.0, b], [-1.0, -a, b], [a, -1.0, b], [b, a, -1.0], [-b, a, 1.0]];
        let [x, y, z] = faces[element / (edge * edge) % 6];
        if latitude { z.atan2(x.hypot(y)) } else { y.atan2(x) }.to_degrees()
    })
}
