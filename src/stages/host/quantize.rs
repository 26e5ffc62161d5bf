//! BitGroom, BitRound and Granular BitRound, bit for bit as libnetcdf 4.10.1 does them.
//!
//! They work on values already converted to the file's type, and leave zeros, NaNs and the fill
//! value alone. So they do a value that has no more bits than are to be kept, which stock ruins:
//! see [`Quantize::stock_ruins`].

use crate::model::{Quantize, QuantizeMode};
use crate::sys::simd::widest;
use std::f64::consts::{LN_2, LN_10};

const BITS_PER_DIGIT: f64 = Quantize::BITS_PER_DIGIT;
const DIGITS_PER_BIT: f64 = LN_2 / LN_10;

/// The parity of the index within the call, along a row of values.
#[derive(Clone, Copy)]
pub struct Parity {
    pub first_odd: bool,
    pub flips: bool,
}

/// Quantizes adjacent reals of `size` bytes in place.
pub fn quantize(settings: &Quantize, size: usize, values: &mut [u8], parity: Parity) {
    widest(
        #[inline(always)]
        || match size {
            4 => floats(settings, values.as_chunks_mut().0, parity),
            _ => doubles(settings, values.as_chunks_mut().0, parity),
        },
    );
}

macro_rules! quantizer {
    ($name:ident, $real:ty, $bits:ty) => {
        #[inline(always)]
        fn $name(settings: &Quantize, values: &mut [[u8; size_of::<$real>()]], parity: Parity) {
            let (fill, keep) = (settings.fill as $real, settings.keep());
            let keeping = |bits: u32| -> $bits {
                <$bits>::MAX << (<$real>::MANTISSA_DIGITS - 1).saturating_sub(bits)
            };
            let round = |bits: $bits, kept: $bits| bits.wrapping_add(!kept & (kept >> 1)) & kept;
            macro_rules! change_each {
                (|$i:pat_param, $value:ident| $changed:expr) => {
                    for ($i, bytes) in values.iter_mut().enumerate() {
                        let $value = <$real>::from_ne_bytes(*bytes);
                        let exempt = ($value == fill) | ($value == 0.0) | $value.is_nan();
                        *bytes = if exempt { $value.to_bits() } else { $changed }.to_ne_bytes();
                    }
                };
            }
            match settings.mode {
                QuantizeMode::BitGroom => {
                    let kept = keeping(keep);
                    let (first, step) = (parity.first_odd as $bits, parity.flips as $bits);
                    change_each!(|i, value| {
                        let odd = first ^ (i as $bits & step);
                        value.to_bits() & kept | odd.wrapping_neg() & !kept
                    });
                }
                QuantizeMode::BitRound => {
                    let kept = keeping(keep);
                    change_each!(|_, value| round(value.to_bits(), kept));
                }
                QuantizeMode::GranularBitRound => change_each!(|_, value| {
                    round(value.to_bits(), keeping(granular_bits(value.into(), keep)))
                }),
            }
        }
    };
}

quantizer!(floats, f32, u32);
quantizer!(doubles, f64, u64);

/// How many mantissa bits keep `digits` decimal digits of `value`, which is not zero or NaN.
/// This is the rule of Delaunay et al. (2019), less one bit.
fn granular_bits(value: f64, digits: u32) -> u32 {
    let (whole_digits, top_bit) = granular_terms(value.abs());
    let quantum = floor(BITS_PER_DIGIT * f64::from(whole_digits.wrapping_sub(digits as i32)));
    top_bit.wrapping_sub(quantum).unsigned_abs().wrapping_sub(1)
}

/// The two terms of Granular BitRound that need a logarithm: the digits before the decimal point,
/// and the power of two that bits are counted from.
///
/// The order of the operations matters, as the floors fall on whole numbers at powers of 2 and 10.
pub fn granular_terms(magnitude: f64) -> (i32, i32) {
    let (mantissa, exponent) = split(magnitude);
    let log = mantissa.log10();
    (floor(exponent * DIGITS_PER_BIT + log).wrapping_add(1), floor(exponent - BITS_PER_DIGIT * log))
}

/// `frexp`: a mantissa in [0.5, 1) and its power of two. Infinity is its own mantissa.
fn split(magnitude: f64) -> (f64, f64) {
    const FRACTION: u64 = (1 << 52) - 1;
    if magnitude.is_infinite() {
        return (magnitude, 0.0);
    }
    let (normal, scale) =
        if magnitude.is_normal() { (magnitude, 0) } else { (magnitude * 2f64.powi(64), 64) };
    let mantissa = f64::from_bits(normal.to_bits() & FRACTION | 0.5f64.to_bits());
    (mantissa, f64::from((normal.to_bits() >> 52) as i32 - 1022 - scale))
}

/// `(int)floor(x)` as x86-64 does it: what does not fit becomes the lowest `int`.
fn floor(x: f64) -> i32 {
    if x.abs() < -f64::from(i32::MIN) { x.floor() as i32 } else { i32::MIN }
}
