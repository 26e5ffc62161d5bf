//! What one value is, in the caller's memory and in the file.

use std::f64::consts::{LN_2, LN_10};

/// netCDF's numeric types.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Number {
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
}

impl Number {
    pub const ALL: [Self; 10] = {
        use Number::*;
        [I8, U8, I16, U16, I32, U32, I64, U64, F32, F64]
    };

    pub const fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }
}

/// A value of fixed size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Element {
    Number(Number),
    /// Bytes that are only ever copied: text, enums, opaques and compounds without pointers.
    Bytes(usize),
}

impl Element {
    pub const fn size(self) -> usize {
        match self {
            Self::Number(number) => number.size(),
            Self::Bytes(size) => size,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum QuantizeMode {
    BitGroom,
    GranularBitRound,
    BitRound,
}

/// The lossy rounding that `nc_def_var_quantize` asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quantize {
    pub mode: QuantizeMode,
    /// Significant decimal digits, or bits for [`QuantizeMode::BitRound`].
    pub precision: u32,
    /// The variable's fill value, which is left as it is.
    pub fill: f64,
}

impl Quantize {
    pub const BITS_PER_DIGIT: f64 = LN_10 / LN_2;

    /// The mantissa bits to keep. For Granular BitRound, whose bits depend on the value, the digits.
    ///
    /// It can be more than the type has, and the value then stays as it is.
    pub fn keep(&self) -> u32 {
        // A file's attribute can hold any number. This many keep every type whole, in every mode.
        let precision = self.precision.min(u64::BITS);
        match self.mode {
            QuantizeMode::BitGroom => {
                (f64::from(precision) * Self::BITS_PER_DIGIT).ceil() as u32 + 1
            }
            QuantizeMode::BitRound | QuantizeMode::GranularBitRound => precision,
        }
    }

    /// Whether libnetcdf would ruin finite values of a variable whose type is `file`.
    ///
    /// When it is to keep more bits than the mantissa has, it shifts its mask by a negative count.
    /// netCDF 4.10 refuses to define such a variable, but still writes to one that a file has.
    pub fn stock_ruins(&self, file: Element) -> bool {
        let (bits, digits) = match file {
            Element::Number(Number::F32) => (f32::MANTISSA_DIGITS - 1, f32::DIGITS),
            Element::Number(Number::F64) => (f64::MANTISSA_DIGITS - 1, f64::DIGITS),
            _ => return false,
        };
        match self.mode {
            QuantizeMode::BitGroom | QuantizeMode::BitRound => self.keep() > bits,
            QuantizeMode::GranularBitRound => !(1..=digits).contains(&self.precision),
        }
    }
}

/// How a value in the caller's buffer relates to the value in a chunk.
///
/// Writing converts, quantizes, then swaps. Reading swaps, then converts, and never quantizes.
/// The two elements are both numbers, or equal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Conversion {
    pub memory: Element,
    pub file: Element,
    /// The file's byte order is not this machine's. Only set for numbers.
    pub swap: bool,
    /// Only set when the file holds floats or doubles.
    pub quantize: Option<Quantize>,
    /// A real of this magnitude or more counts as out of range, even if it fits. Only set when the
    /// types differ, and the values come from a real one.
    pub out_of_range_from: Option<f64>,
}

impl Conversion {
    /// Changes the type, and nothing else.
    pub const fn between(memory: Element, file: Element) -> Self {
        Self { memory, file, swap: false, quantize: None, out_of_range_from: None }
    }

    /// Copies values of `size` bytes unchanged.
    pub const fn copy(size: usize) -> Self {
        Self::between(Element::Bytes(size), Element::Bytes(size))
    }

    /// Whether the caller's bytes are the file's bytes.
    pub fn is_copy(&self) -> bool {
        self.memory == self.file && !self.swap && self.quantize.is_none()
    }
}
