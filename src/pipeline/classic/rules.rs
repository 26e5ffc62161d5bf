//! Where libnetcdf converts for a classic file otherwise than for netCDF-4, whose rules the stages have.

use crate::model::{Conversion, Direction, Element, Number::*};

const SWAPS: bool = cfg!(target_endian = "little");

/// A conversion that gives stock's values whenever it finds them all in range.
pub fn conversion(direction: Direction, memory: Element, file: Element) -> Conversion {
    let (Element::Number(in_memory), Element::Number(in_file)) = (memory, file) else {
        return Conversion::between(memory, file);
    };
    let out_of_range_from = match (direction, in_memory, in_file) {
        (Direction::Put, F32, F64) => Some(f64::INFINITY),
        (Direction::Put, F32, U32) | (Direction::Get, U32, F32) => Some(2f64.powi(32)),
        (Direction::Get, I64, F32 | F64) => Some(2f64.powi(63)),
        (Direction::Get, U64, F32 | F64) => Some(2f64.powi(64)),
        _ => None,
    };
    Conversion {
        swap: SWAPS && in_file.size() > 1,
        out_of_range_from,
        ..Conversion::between(memory, file)
    }
}

/// Whether a get of a value that is out of range may leave the caller's element as it was. We must
/// then know that a piece has none before we store any.
pub fn may_skip_values(conversion: &Conversion) -> bool {
    let is_real = |element| matches!(element, Element::Number(F32 | F64));
    is_real(conversion.file) && !is_real(conversion.memory)
}
