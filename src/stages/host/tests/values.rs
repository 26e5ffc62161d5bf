//! Right values that do not depend on which libnetcdf is installed.

use super::put;
use crate::model::Number::{self, *};
use crate::model::{Quantize, QuantizeMode};
use bytemuck::{Pod, bytes_of, cast_slice};

#[track_caller]
fn check(from: Number, value: impl Pod, to: Number, stored: impl Pod, out_of_range: bool) {
    assert_eq!(put(from, to, None, bytes_of(&value)), (bytes_of(&stored).to_vec(), out_of_range));
}

#[test]
fn values_out_of_range_are_still_stored() {
    check(F64, 1e300, F32, f32::INFINITY, true);
    check(I32, 40000, I16, -25536i16, true);
    check(U8, 200u8, I8, -56i8, true);
    check(F64, 3e9, I32, i32::MIN, true);
    check(F64, 5e9, U32, 705_032_704u32, true);
    check(F64, -0.5, U8, 0u8, true);
    check(F32, 2_147_483_648f32, I32, i32::MIN, true);
    check(F64, f64::INFINITY, U64, 0u64, true);
}

#[test]
fn nan_and_rounded_limits_are_in_range() {
    check(F32, f32::NAN, I16, 0i16, false);
    check(F32, f32::NAN, I32, i32::MIN, false);
    check(F64, f64::NAN, U64, 1u64 << 63, false);
    check(F32, 4_294_967_296f32, U32, 0u32, false);
    check(F64, 2f64.powi(63), I64, i64::MIN, false);
}

#[test]
fn large_reals_fit_in_uint64() {
    check(F64, 1e19, U64, 10_000_000_000_000_000_000u64, false);
}

#[test]
fn quantizing_spares_zeros_nan_and_fill() {
    use QuantizeMode::*;
    let pi = std::f32::consts::PI;
    let spared = [0.0, -0.0, -0.0, f32::NAN, f32::from_bits(0x7fc0_1234), -999.9, -999.9];
    for (mode, rounded) in [
        (BitGroom, [0x4049_0000u32, 0x4049_0fff]),
        (GranularBitRound, [0x4049_0000; 2]),
        (BitRound, [0x4050_0000; 2]),
    ] {
        let how = Some(Quantize { mode, precision: 3, fill: (-999.9f32).into() });
        assert_eq!(put(F32, F32, how, cast_slice(&[pi, pi])).0, cast_slice::<_, u8>(&rounded));
        assert_eq!(put(F32, F32, how, cast_slice(&spared)).0, cast_slice::<_, u8>(&spared));
    }
}

#[test]
fn a_precision_that_the_type_cannot_exceed_keeps_the_values() {
    use QuantizeMode::*;
    let doubles = [1.0 / 3.0, 1.0 / 3.0, -9.876_543_21e20, 7.7e-41, f64::INFINITY, -f64::INFINITY];
    let floats = doubles.map(|value| value as f32);
    for (number, values, limits) in [
        (F32, cast_slice(&floats), [(BitGroom, 7), (GranularBitRound, 9), (BitRound, 23)]),
        (F64, cast_slice(&doubles), [(BitGroom, 16), (GranularBitRound, 17), (BitRound, 52)]),
    ] {
        for (mode, least) in limits {
            for precision in (least..200).chain([i32::MAX, i32::MIN, -3, -1].map(|n| n as u32)) {
                let how = Some(Quantize { mode, precision, fill: 0.0 });
                assert_eq!(put(number, number, how, values).0, values, "{number:?} {how:?}");
            }
        }
    }
}
