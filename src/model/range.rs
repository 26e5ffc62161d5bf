//! The verdict on the values of a conversion.

use std::ops::{BitOr, BitOrAssign};

/// Whether every value fitted the type that it was converted to.
///
/// A value that does not fit is still stored, and the call goes on: it ends with `NC_ERANGE`.
/// The verdicts on the parts of a call are joined with `|`, or collected.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub enum RangeStatus {
    #[default]
    InRange,
    OutOfRange,
}

impl RangeStatus {
    #[inline]
    pub const fn out_of_range_if(exceeded: bool) -> Self {
        if exceeded { Self::OutOfRange } else { Self::InRange }
    }
}

impl BitOr for RangeStatus {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self::out_of_range_if((self == Self::OutOfRange) | (other == Self::OutOfRange))
    }
}

impl BitOrAssign for RangeStatus {
    #[inline]
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

/// Runs the whole iterator, since the parts after a value out of range must still be converted.
impl FromIterator<Self> for RangeStatus {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        parts.into_iter().fold(Self::InRange, BitOr::bitor)
    }
}

#[cfg(test)]
mod tests {
    use super::RangeStatus::{self, *};

    #[test]
    fn one_part_out_of_range_decides_and_stops_nothing() {
        let mut parts = [InRange, OutOfRange, InRange].into_iter();
        assert_eq!(parts.by_ref().collect::<RangeStatus>(), OutOfRange);
        assert_eq!(parts.len(), 0);
        assert_eq!(RangeStatus::from_iter([InRange; 2]), InRange);
    }
}
