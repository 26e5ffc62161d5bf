//! Conversion between the numeric types, with the values and range verdicts of stock libnetcdf.
//!
//! Stock uses C casts, which are undefined out of range. These are the results of its x86-64
//! builds, spelled out so that every machine and the GPU give the same:
//!
//! | From | To | Value |
//! |---|---|---|
//! | integer | integer | the low bits |
//! | any | real | rounded in the current mode; too large a double becomes infinite |
//! | real | 8 or 16 bits, `i32` | the low bits of `trunc32` |
//! | real | `u32`, `i64` | the low bits of `trunc64` |
//! | real | `u64` | `trunc64(x)` below 2^63 and for NaN, else `trunc64(x - 2^63) ^ 2^63` |
//!
//! `truncN` rounds towards zero, and gives the lowest `iN` for NaN and whatever does not fit.
//! A real is out of range if it lies beyond the target's limits, themselves rounded to the real's
//! type. So NaN is in range, and so are 2^63 for `i64`, 2^64 for `u64` and the float 2^32 for
//! `u32`; but the float 2^31 is out of range for `i32`.
//!
//! libnetcdf up to 4.9.2 turns every real from 2^63 up into 2^63 for `u64`. We follow 4.9.3.

use crate::model::{Number, RangeStatus};
use crate::sys::simd::widest;
use bytemuck::Pod;

/// Converts adjacent values at any alignment.
pub type Converter = fn(from: &[u8], to: &mut [u8]) -> RangeStatus;

/// Rows shorter than this are not worth the choice of instructions.
const SHORT_ROW: usize = 8;

macro_rules! with_type {
    ($number:expr, $name:ident => $body:expr) => {
        with_type!($number, $name => $body;
            I8 i8, U8 u8, I16 i16, U16 u16, I32 i32, U32 u32, I64 i64, U64 u64, F32 f32, F64 f64)
    };
    ($number:expr, $name:ident => $body:expr; $($variant:ident $type:ty),*) => {
        match $number {
            $(Number::$variant => {
                type $name = $type;
                $body
            })*
        }
    };
}

pub fn converter(from: Number, to: Number) -> Converter {
    with_type!(from, From => with_type!(to, To => convert::<From, To>))
}

fn convert<From: Cast<To> + Pod, To: Pod>(from: &[u8], to: &mut [u8]) -> RangeStatus {
    if from.len() < SHORT_ROW * size_of::<From>() {
        return convert_each::<From, To>(from, to);
    }
    widest(
        #[inline(always)]
        || convert_each::<From, To>(from, to),
    )
}

#[inline(always)]
fn convert_each<From: Cast<To> + Pod, To: Pod>(from: &[u8], to: &mut [u8]) -> RangeStatus {
    let mut out_of_range = false;
    for (from, to) in from.chunks_exact(size_of::<From>()).zip(to.chunks_exact_mut(size_of::<To>()))
    {
        let value: From = bytemuck::pod_read_unaligned(from);
        out_of_range |= value.exceeds();
        to.copy_from_slice(bytemuck::bytes_of(&value.cast()));
    }
    RangeStatus::out_of_range_if(out_of_range)
}

/// Whether any of some adjacent reals of `size` bytes has the `magnitude`, or a greater one.
pub fn any_reaches(magnitude: f64, size: usize, reals: &[u8]) -> bool {
    macro_rules! any_of {
        ($real:ty) => {
            reals.as_chunks().0.iter().fold(false, |found, real| {
                found | (f64::from(<$real>::from_ne_bytes(*real)).abs() >= magnitude)
            })
        };
    }
    widest(
        #[inline(always)]
        || if size == size_of::<f32>() { any_of!(f32) } else { any_of!(f64) },
    )
}

trait Cast<To>: Copy {
    fn cast(self) -> To;
    fn exceeds(self) -> bool;
}

macro_rules! casts {
    ([$($from:ty),*] => $targets:tt, $rule:tt) => { $(casts!($from => $targets, $rule);)* };
    ($from:ty => [$($to:ty),*], $rule:tt) => { $(casts!($from => $to, $rule);)* };
    ($from:ty => $to:ty, { |$x:ident: $target:ident| $cast:expr, $exceeds:expr }) => {
        const _: () = {
            type $target = $to;
            impl Cast<$target> for $from {
                #[inline(always)]
                fn cast(self) -> $target {
                    let $x = self;
                    $cast as $target
                }

                #[inline(always)]
                fn exceeds(self) -> bool {
                    #[allow(unused_variables)]
                    let $x = self;
                    $exceeds
                }
            }
        };
    };
}

casts!([i8, u8, i16, u16, i32, u32, i64, u64] => [i8, u8, i16, u16, i32, u32, i64, u64],
    { |x: To| x, outside::<_, To>(x) });
casts!([i8, u8, i16, u16, i32, u32, i64, u64, f32] => [f32, f64], { |x: To| x, false });
casts!(f64 => f64, { |x: To| x, false });
casts!(f64 => f32, { |x: To| x, x.abs() > f64::from(f32::MAX) });
casts!([f32, f64] => [i8, u8, i16, u16],
    { |x: To| x.trunc32(), (x > To::MAX.into()) | (x < To::MIN.into()) });
casts!(f32 => i32, { |x: To| x.trunc32(), (x >= -(To::MIN as f32)) | (x < To::MIN as f32) });
casts!(f64 => i32, { |x: To| x.trunc32(), (x > To::MAX.into()) | (x < To::MIN.into()) });
casts!([f32, f64] => [u32, i64],
    { |x: To| x.trunc64(), (x > To::MAX as Self) | (x < To::MIN as Self) });
casts!([f32, f64] => [u64], { |x: To| x.trunc64_unsigned(), (x > To::MAX as Self) | (x < 0.0) });

#[inline(always)]
fn outside<From, To: TryFrom<From>>(integer: From) -> bool {
    To::try_from(integer).is_err()
}

trait Real {
    fn trunc32(self) -> i32;
    fn trunc64(self) -> i64;
    fn trunc64_unsigned(self) -> i64;
}

macro_rules! truncation {
    ($name:ident -> $int:ty) => {
        #[inline(always)]
        fn $name(self) -> $int {
            let lowest = <$int>::MIN as Self;
            let fitting = if self.abs() < -lowest { self } else { lowest };
            // SAFETY: the value is finite and fits. A saturating `as` would not be vectorised.
            unsafe { fitting.to_int_unchecked() }
        }
    };
}

macro_rules! real {
    ($real:ty) => {
        impl Real for $real {
            truncation!(trunc32 -> i32);
            truncation!(trunc64 -> i64);

            #[inline(always)]
            fn trunc64_unsigned(self) -> i64 {
                let half = -(i64::MIN as Self);
                if self >= half { (self - half).trunc64() ^ i64::MIN } else { self.trunc64() }
            }
        }
    };
}

real!(f32);
real!(f64);
