//! Gather, scatter and fill.

use crate::{assert_same, download, noise, seeded, stages, upload, upload_at};
use ncgds::model::{
    Axis, Conversion, Element, Number, Quantize, QuantizeMode, RangeStatus, Window,
};
use ncgds::stages::host;
use ncgds::sys::{HostSpan, HostSpanMut};
use proptest::prelude::*;
use proptest::sample::select;

const MODES: [QuantizeMode; 3] =
    [QuantizeMode::BitGroom, QuantizeMode::BitRound, QuantizeMode::GranularBitRound];

fn between(memory: Number, file: Number) -> Conversion {
    Conversion::between(Element::Number(memory), Element::Number(file))
}

/// Gathers `user` into a chunk for each window. `misalign` moves the buffer off its alignment.
fn gathers_alike(
    conversion: &Conversion,
    user: &[u8],
    windows: &[Window],
    misalign: usize,
) -> bool {
    let (mut parts, mut expected, mut range) = (Vec::new(), Vec::new(), RangeStatus::InRange);
    for window in windows {
        let mut chunk = noise(7, (window.chunk + window.chunk_span() + 1) * conversion.file.size());
        parts.push((upload(&chunk), window));
        range |= host::gather(conversion, HostSpan::reading(user), window, &mut chunk);
        expected.push(chunk);
    }
    let found = stages().gather(conversion, &upload_at(misalign, user), &parts).unwrap();
    for ((chunk, window), expected) in parts.iter().zip(expected) {
        assert_same(&download(chunk), &expected, (conversion, window));
    }
    assert_eq!(found, range, "{conversion:?} of {:02x?}", &user[..user.len().min(8)]);
    found == RangeStatus::OutOfRange
}

fn gathers_run_alike(conversion: &Conversion, user: &[u8]) -> bool {
    gathers_alike(conversion, user, &[Window::run(user.len() / conversion.memory.size())], 0)
}

fn scatters_alike(conversion: &Conversion, mut user: Vec<u8>, windows: &[Window], misalign: usize) {
    let on_device = upload_at(misalign, &user);
    let (mut parts, mut range) = (Vec::new(), RangeStatus::InRange);
    for (seed, window) in (0..).zip(windows) {
        let chunk = noise(seed, (window.chunk + window.chunk_span()) * conversion.file.size());
        parts.push((upload(&chunk), window));
        range |= host::scatter(conversion, &chunk, window, &mut HostSpanMut::writing(&mut user));
    }
    assert_eq!(stages().scatter(conversion, &on_device, &parts).unwrap(), range);
    assert_same(&download(&on_device), &user, (conversion, windows));
}

/// A window with gaps on both sides, whose axes the buffer has in any order and direction. It
/// starts at `*user_len`, which grows to hold it.
fn window_at(user_len: &mut usize, rng: &mut fastrand::Rng) -> Window {
    let rank = rng.usize(1..=5);
    let longest = [40_000, 300, 40, 14, 8][rank - 1] >> rng.usize(0..3);
    let axis =
        |_| Axis { count: rng.usize(1..=longest), user_step: 0, chunk_step: 0, flips: rng.bool() };
    let mut axes: Vec<Axis> = (0..rank).map(axis).collect();
    let mut order: Vec<usize> = (0..rank).rev().collect();
    if rng.bool() {
        rng.shuffle(&mut order);
    }
    let (mut user, mut user_extent, mut chunk_extent) = (*user_len, 1, 1);
    for (inner_first, permuted) in (0..rank).rev().zip(order) {
        let [user_gap, chunk_gap] = [(); 2].map(|()| [0, 0, 1, 4][rng.usize(0..4)]);
        axes[inner_first].chunk_step = chunk_extent + chunk_gap;
        chunk_extent = axes[inner_first].chunk_step * axes[inner_first].count;
        let (axis, step, backwards) =
            (&mut axes[permuted], user_extent + user_gap, rng.u8(..5) == 0);
        axis.user_step = if backwards { -(step as isize) } else { step as isize };
        user += if backwards { step * (axis.count - 1) } else { 0 };
        user_extent = step * axis.count;
    }
    *user_len += user_extent;
    Window::new(user, [0, 1, 16][rng.usize(0..3)], rng.bool(), axes)
}

fn conversions() -> impl Strategy<Value = Conversion> {
    let number = || select(&Number::ALL[..]);
    let quantize = (select(&MODES[..]), 1..8u32)
        .prop_map(|(mode, precision)| Some(Quantize { mode, precision, fill: -999.0 }));
    prop_oneof![
        select(&[1, 2, 3, 4, 6, 8, 12, 16, 24, 33][..]).prop_map(Conversion::copy),
        (number(), number(), any::<bool>())
            .prop_map(|(memory, file, swap)| Conversion { swap, ..between(memory, file) }),
        (number(), select(&[Number::F32, Number::F64][..]), any::<bool>(), quantize).prop_map(
            |(memory, file, swap, quantize)| Conversion { swap, quantize, ..between(memory, file) }
        ),
    ]
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    #[ignore = "needs a GPU or the simulator"]
    fn any_windows_move_as_on_the_host(conversion in conversions(), parts in 1..5, seed: u64) {
        let (mut rng, mut values) = (fastrand::Rng::with_seed(seed), 0);
        let mut windows: Vec<_> = (0..parts).map(|_| window_at(&mut values, &mut rng)).collect();
        let size = conversion.memory.size();
        let misalign = rng.usize(0..4) * if conversion.is_copy() { 1 } else { size };
        let user = noise(seed, values * size);
        scatters_alike(&conversion, user.clone(), &windows, misalign);
        // A put may read one value many times.
        if rng.u8(..4) == 0 && windows[0].axes[0].user_step > 0 {
            windows[0].axes[0].user_step = 0;
        }
        gathers_alike(&conversion, &user, &windows, misalign);
    }

    #[test]
    #[ignore = "needs a GPU or the simulator"]
    fn fill_repeats_any_pattern(
        pattern_len in prop_oneof![0..20usize, 16_000..17_000usize],
        chunks in prop::collection::vec((0..17usize, (0..99usize).prop_union(0..200_000)), 0..4),
    ) {
        let pattern = noise(1, pattern_len);
        let padded = |&(at, len): &(usize, usize)| upload(&vec![9; at + len + 16]);
        let buffers: Vec<_> = chunks.iter().map(padded).collect();
        let spans: Vec<_> =
            buffers.iter().zip(&chunks).map(|(buffer, &(at, len))| buffer.slice(at, len)).collect();
        stages().fill(&spans, &pattern).unwrap();
        for (buffer, (at, len)) in buffers.iter().zip(chunks) {
            let mut expected = vec![9; buffer.len()];
            host::fill(&mut expected[at..at + len], &pattern);
            assert_same(&download(buffer), &expected, (at, len));
        }
    }
}

/// The bits of values at and beside every power of two that limits a type, NaNs and subnormals.
fn edges(number: Number) -> Vec<u8> {
    let powers = [-1074, -150, -149, -127, -126, 0, 7, 8, 15, 16, 24, 31, 32, 53, 63, 64, 65, 128];
    let powers = powers.map(|power| 2f64.powf(power.into()));
    let around_flushing = f64::from_bits(0x380f_ffff_f000_0000);
    let reals = (powers.into_iter().flat_map(|x| [x - 1.0, x - 0.5, x, x + 1.0]))
        .chain([f32::MAX.into(), around_flushing, f64::INFINITY, f64::NAN, -999.0])
        .flat_map(|x| [x, -x]);
    let bits = reals.map(|x| match number {
        Number::F32 => (x as f32).to_bits().into(),
        Number::F64 => x.to_bits(),
        _ => x as i128 as u64,
    });
    let mut bits: Vec<u64> = bits.flat_map(|x| [x.wrapping_sub(1), x, x.wrapping_add(1)]).collect();
    bits.sort_unstable();
    bits.dedup();
    bits.iter().flat_map(|x| x.to_le_bytes().into_iter().take(number.size())).collect()
}

#[test]
#[ignore = "needs a GPU or the simulator"]
fn every_cast_gives_the_hosts_value_and_verdict() {
    let mut verdicts = [0, 0];
    for (from, to) in Number::ALL.into_iter().flat_map(|from| Number::ALL.map(|to| (from, to))) {
        gathers_run_alike(&between(from, to), &noise(3, 80_000));
        for value in edges(from).chunks(from.size()) {
            verdicts[usize::from(gathers_run_alike(&between(from, to), value))] += 1;
        }
    }
    assert!(verdicts.iter().all(|&count| count > 1000), "{verdicts:?}");
}

#[test]
#[ignore = "needs a GPU or the simulator"]
fn one_value_out_of_range_is_noticed_wherever_it_is() {
    for at in (0..20_000).step_by(331) {
        let mut values = vec![0; 20_000];
        values[at] = 200;
        assert!(gathers_run_alike(&between(Number::U8, Number::I8), &values));
    }
}

/// Edges, noise, and the neighbours of each power of ten and of two, where logarithms are whole.
fn values_to_quantize(number: Number) -> Vec<u8> {
    let tens = (-323..=308).map(|power| format!("1e{power}").parse::<f64>().unwrap());
    let twos = (-1074..1024).map(|power| 2f64.powf(power.into()));
    let near = tens.chain(twos).flat_map(|x| {
        let bits = if number == Number::F32 { (x as f32).to_bits().into() } else { x.to_bits() };
        [-900, -300, -99, -30, -9, -2, -1, 0, 1, 2, 9, 30, 99, 300, 900]
            .map(|ulps| bits.wrapping_add_signed(ulps))
    });
    let near = near.flat_map(|bits| bits.to_le_bytes().into_iter().take(number.size()));
    near.chain(edges(number)).chain(noise(5, 160_000)).collect()
}

#[test]
#[ignore = "needs a GPU or the simulator"]
fn quantizing_gives_the_hosts_bits_at_every_precision() {
    for (number, digits, bits) in [(Number::F32, 8, 24), (Number::F64, 17, 53)] {
        let values = values_to_quantize(number);
        for mode in MODES {
            let most = if mode == QuantizeMode::BitRound { bits } else { digits };
            // A file's attribute can hold what `nc_def_var_quantize` refuses.
            for precision in (0..=most).chain([u32::MAX]) {
                let quantize = Some(Quantize { mode, precision, fill: -999.0 });
                gathers_run_alike(&Conversion { quantize, ..between(number, number) }, &values);
            }
        }
    }
}

/// Runs `test` on a thread with these bits of MXCSR set, as a fast-math program has them.
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
fn with_float_mode(bits: u32, test: impl FnOnce() + Send) {
    const DEFAULT: u32 = 0x1f80;
    let run = || {
        // SAFETY: loads a valid MXCSR, on a thread that ends after the test.
        unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &(DEFAULT | bits)) };
        test();
    };
    std::thread::scope(|scope| drop(scope.spawn(run)));
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs a GPU or the simulator"]
fn subnormals_are_flushed_as_the_calling_thread_does() {
    use Number::{F32, F64, U16};
    const FLUSH_INPUTS: u32 = 0x40;
    const FLUSH_RESULTS: u32 = 0x8000;
    const ROUND_UP: u32 = 0x4000;
    for (from, to) in [(F64, F32), (F32, F64), (F32, F32), (F64, F64)] {
        let values = edges(from);
        for bits in [FLUSH_INPUTS, FLUSH_RESULTS, FLUSH_INPUTS | FLUSH_RESULTS] {
            with_float_mode(bits, || {
                for mode in MODES.map(Some).into_iter().chain([None]) {
                    let quantize = mode.map(|mode| Quantize { mode, precision: 3, fill: -999.0 });
                    gathers_run_alike(&Conversion { quantize, ..between(from, to) }, &values);
                }
                for value in values.chunks(from.size()) {
                    gathers_run_alike(&between(from, U16), value);
                }
            });
        }
    }
    with_float_mode(ROUND_UP, || {
        let parts = [(upload(&[0; 4]), &Window::run(1))];
        let error = stages().gather(&between(F64, F32), &upload(&[0; 8]), &parts).unwrap_err();
        assert!(error.to_string().contains("round to nearest"), "{error}");
    });
}

/// A Fortran program that stops with one of these flags raised prints a note.
#[test]
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
#[ignore = "needs a GPU or the simulator"]
fn our_own_arithmetic_raises_no_exception_flag() {
    let quantize = Some(Quantize { mode: MODES[2], precision: 3, fill: 1e300 });
    let conversion = Conversion { quantize, swap: true, ..between(Number::F64, Number::F32) };
    let (stages, user, parts) = (stages(), upload(&[0; 8]), [(upload(&[0; 4]), &Window::run(1))]);
    with_float_mode(0, || {
        assert_eq!(stages.gather(&conversion, &user, &parts).unwrap(), RangeStatus::InRange);
        let mut mxcsr = 0u32;
        // SAFETY: stores MXCSR in a local.
        unsafe { std::arch::asm!("stmxcsr [{}]", in(reg) &raw mut mxcsr) };
        const ALL_BUT_INEXACT: u32 = 0x1f;
        assert_eq!(mxcsr & ALL_BUT_INEXACT, 0);
    });
}

#[test]
#[ignore = "needs a GPU or the simulator"]
fn what_a_kernel_would_get_wrong_is_refused_untouched() {
    let conversion = between(Number::F64, Number::F32);
    let onto_one = Window::new(0, 0, false, [Axis { user_step: 0, ..Window::run(4).row() }]);
    for (misalign, window, cause) in [
        (4, Window::run(4), "not aligned"),
        (0, Window::run(5), "outside"),
        (0, onto_one, "one place"),
    ] {
        let user = upload_at(misalign, &[1; 32]);
        let error =
            stages().scatter(&conversion, &user, &[(upload(&[0; 64]), &window)]).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
        assert_eq!(download(&user), [1; 32]);
    }
}

#[test]
#[ignore = "needs a GPU or the simulator"]
fn a_real_that_fits_is_out_of_range_from_the_magnitude_that_is_asked_for() {
    for (file, from) in [(Number::F64, f32::INFINITY), (Number::I64, 2f32.powi(63))] {
        let plain = between(Number::F32, file);
        let wary = Conversion { out_of_range_from: Some(from.into()), ..plain };
        for (value, is_refused) in
            [(from, true), (-from, true), (from.next_down(), false), (f32::NAN, false)]
        {
            let values = [[0; 4], value.to_ne_bytes(), [0; 4]].concat();
            assert!(!gathers_run_alike(&plain, &values), "{value} to {file:?}");
            assert_eq!(gathers_run_alike(&wary, &values), is_refused, "{value} to {file:?}");
        }
    }
}
