//! Conversion and quantizing against `nc4_convert_type` of the libnetcdf that the loader finds.
//! Set `LD_LIBRARY_PATH` to compare with another stack.
#![cfg(target_arch = "x86_64")]

use super::{Random, put};
use crate::model::{Element, Number, Quantize, QuantizeMode};
use std::ffi::{CStr, c_char, c_int, c_void};

type ConvertType = unsafe extern "C" fn(
    *const u64,
    *mut u64,
    c_int,
    c_int,
    usize,
    *mut c_int,
    *const c_void,
    c_int,
    c_int,
    c_int,
) -> c_int;

struct Stock {
    convert_type: ConvertType,
    version: Vec<u32>,
}

impl Stock {
    fn load() -> Self {
        // SAFETY: the symbols have had these signatures since 4.9.0, and the library stays loaded.
        unsafe {
            let library = libc::dlopen(c"libnetcdf.so".as_ptr(), libc::RTLD_NOW);
            assert!(
                !library.is_null(),
                "this test needs libnetcdf 4.9 or later: run scripts/setup"
            );
            let symbol = |name: &CStr| std::ptr::NonNull::new(libc::dlsym(library, name.as_ptr()));
            let version: extern "C" fn() -> *const c_char =
                std::mem::transmute(symbol(c"nc_inq_libvers").unwrap());
            let convert_type: ConvertType =
                std::mem::transmute(symbol(c"nc4_convert_type").unwrap());
            let text = CStr::from_ptr(version()).to_str().unwrap();
            let numbers = text.split(['.', ' ', '-']).map_while(|part| part.parse().ok());
            Self { convert_type, version: numbers.collect() }
        }
    }

    fn before(&self, version: [u32; 3]) -> bool {
        self.version[..] < version[..]
    }

    fn put(
        &self,
        from: Number,
        to: Number,
        how: Option<Quantize>,
        bytes: &[u8],
    ) -> (Vec<u8>, bool) {
        use Number::*;
        let order = [I8, I8, I16, I32, F32, F64, U8, U16, U32, I64, U64];
        let id = |number| 1 + order.iter().position(|&n| n == number).unwrap() as c_int;
        let count = bytes.len() / from.size();
        let (mut source, mut target, mut errors) = (vec![0u64; count], vec![0u64; count], 0);
        bytemuck::cast_slice_mut(&mut source)[..bytes.len()].copy_from_slice(bytes);
        let (mode, precision, fill) =
            how.map_or((0, 0, 0.0), |q| (q.mode as c_int + 1, q.precision as c_int, q.fill));
        let float_fill = fill as f32;
        let fill =
            if to == F32 { (&raw const float_fill).cast() } else { (&raw const fill).cast() };
        let (source, out) = (source.as_ptr(), target.as_mut_ptr());
        // SAFETY: both arrays hold `count` values of any type.
        let status = unsafe {
            let convert = self.convert_type;
            convert(source, out, id(from), id(to), count, &mut errors, fill, 0, mode, precision)
        };
        assert_eq!(status, 0);
        (bytemuck::cast_slice(&target)[..count * to.size()].to_vec(), errors > 0)
    }
}

/// Values of `number` around every power of two and of ten, with the special reals.
fn edges(number: Number) -> Vec<Vec<u8>> {
    let mut reals = vec![0.0, f64::NAN, f64::INFINITY, f64::MAX, f32::MAX.into(), 5e-324, 1e-42];
    reals.extend((-3..66).flat_map(|n| [-1.0, -0.5, 0.0, 0.5, 1.0].map(|d| 2f64.powi(n) + d)));
    reals.extend((-46..40).chain([-308, -200, 200, 308]).map(|n| 10f64.powi(n)));
    let reals = reals.into_iter().flat_map(|real| [real, -real]);
    let exact: Vec<u64> = match number {
        Number::F32 => reals.map(|real| (real as f32).to_bits().into()).collect(),
        Number::F64 => reals.map(f64::to_bits).collect(),
        _ => (0..64).flat_map(|n| [1 << n, (1u64 << n).wrapping_neg()]).collect(),
    };
    let mut random = Random(number as u64);
    let near = exact.into_iter().flat_map(|bits| [-1, 0, 1].map(|d| bits.wrapping_add_signed(d)));
    let all = near.chain((0..500).map(|_| random.next()));
    all.map(|bits| bits.to_le_bytes()[..number.size()].to_vec()).collect()
}

fn as_double(number: Number, value: &[u8]) -> f64 {
    bytemuck::pod_read_unaligned(&put(number, Number::F64, None, value).0)
}

#[test]
fn every_pair_of_types_converts_as_stock_does() {
    let stock = Stock::load();
    for from in Number::ALL {
        for to in Number::ALL {
            let real = matches!(from, Number::F32 | Number::F64);
            let clamps = real && to == Number::U64 && stock.before([4, 9, 3]);
            for value in edges(from) {
                if clamps && as_double(from, &value) > 2f64.powi(63) {
                    continue;
                }
                // Once alone, and once in a row long enough for vectors.
                for row in [value.clone(), value.repeat(67)] {
                    let expected = stock.put(from, to, None, &row);
                    assert_eq!(put(from, to, None, &row), expected, "{from:?} {value:x?} {to:?}");
                }
            }
        }
    }
}

/// Whether stock has changed a value by more than the precision allows.
fn is_ruined(how: Quantize, value: f64, stored: f64) -> bool {
    let base: f64 = if how.mode == QuantizeMode::BitRound { 2.0 } else { 10.0 };
    let allowed = value.abs() * base.powi(1 - how.precision as i32);
    stored.is_nan() || (stored - value).abs() > allowed
}

#[test]
fn every_precision_quantizes_as_stock_does_or_keeps_what_stock_ruins() {
    use QuantizeMode::*;
    let stock = Stock::load();
    for (to, digits, bits) in [(Number::F32, 8, 24), (Number::F64, 17, 53)] {
        for from in [Number::F32, Number::F64, Number::I32, Number::U64] {
            let mut values = edges(from);
            if stock.before([4, 10, 0]) {
                // These versions alter NaN and -0.0.
                values.retain(|value| as_double(to, &put(from, to, None, value).0).abs() > 0.0);
            }
            let row = values.concat();
            let plain = put(from, to, None, &row).0;
            for (mode, most) in [(BitGroom, digits), (GranularBitRound, digits), (BitRound, bits)] {
                for precision in 1..=most {
                    let how = Quantize { mode, precision, fill: 1025.0 };
                    let ours = put(from, to, Some(how), &row);
                    let theirs = stock.put(from, to, Some(how), &row);
                    assert_eq!(ours.1, theirs.1);
                    let (expected, mut ruins) = (how.stock_ruins(Element::Number(to)), false);
                    for at in (0..plain.len()).step_by(to.size()) {
                        let [plain, ours, theirs] =
                            [&plain, &ours.0, &theirs.0].map(|all| &all[at..at + to.size()]);
                        if ours != theirs {
                            let (value, stored) = (as_double(to, plain), as_double(to, theirs));
                            // Stock's Granular BitRound makes zeros of infinities.
                            let infinite = mode == GranularBitRound && value.is_infinite();
                            assert!(expected || infinite, "{from:?} {value:e} {to:?} {how:?}");
                            assert_eq!(ours, plain, "{from:?} {value:e} {to:?} {how:?}");
                            ruins |= value.is_finite() && is_ruined(how, value, stored);
                        }
                    }
                    // The other types' samples do not reach every case.
                    if from == to {
                        assert_eq!(ruins, expected, "{to:?} {how:?}");
                    }
                }
            }
        }
    }
}
