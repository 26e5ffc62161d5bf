//! Granular BitRound's logarithms as thresholds, so that the GPU gives the host's very bits.
//!
//! Between two powers of two, each of the host's two terms changes at most once, and by one. This
//! finds where by asking the host stage, and the kernel only compares.

use super::float_mode::FloatMode;
use super::jobs::Binade;
use super::launch::declined;
use crate::error::Result;
use crate::stages::host::granular_terms;
use once_cell::race::OnceBox;

/// One step of a mantissa moves its logarithm by about one unit in the last place, so the error
/// of `log10` can make a term waver only this close to a threshold.
const WAVERING: u64 = 16;

/// One entry for each power of two, from the smallest subnormal double to infinity.
pub fn binades(mode: FloatMode) -> Result<&'static [Binade]> {
    // A thread that flushes subnormals cannot work out their entries, and never needs them.
    static TABLES: [OnceBox<Option<Vec<Binade>>>; 2] = [const { OnceBox::new() }; 2];
    let table = TABLES[usize::from(mode.flushes_inputs)].get_or_init(|| {
        let infinity = f64::INFINITY.to_bits();
        let subnormal = (0..52).map(|bit| (1 << bit, (2 << bit) - 1));
        let normal = (1..2047).map(|exponent| (exponent << 52, ((exponent + 1) << 52) - 1));
        Box::new(subnormal.chain(normal).chain([(infinity, infinity)]).map(binade).collect())
    });
    table.as_deref().ok_or_else(|| declined("this C library's log10 is not monotonic"))
}

fn binade((first, last): (u64, u64)) -> Option<Binade> {
    let terms = |bits| granular_terms(f64::from_bits(bits));
    let (digits, bits) = terms(first);
    Some(Binade {
        one_more_digit_from: threshold(first, last, |at| terms(at).0.wrapping_sub(digits))?,
        one_bit_less_from: threshold(first, last, |at| bits.wrapping_sub(terms(at).1))?,
        digits,
        bits,
    })
}

/// Where `step` goes from 0 to 1, or `last + 1` if it stays 0. `None` if it does anything else.
fn threshold(first: u64, last: u64, step: impl Fn(u64) -> i32) -> Option<u64> {
    let (mut below, mut above) = (first, last + 1);
    if step(last) == 0 {
        below = last;
    }
    while above - below > 1 {
        let middle = below.midpoint(above);
        *if step(middle) == 0 { &mut below } else { &mut above } = middle;
    }
    let near = above.saturating_sub(WAVERING).max(first)..=(above + WAVERING).min(last);
    near.chain([last]).all(|at| step(at) == i32::from(at >= above)).then_some(above)
}

#[cfg(test)]
mod tests {
    use super::threshold;

    #[test]
    fn a_term_that_wavers_gives_no_threshold() {
        assert_eq!(threshold(0, 999, |at| (at >= 300).into()), Some(300));
        assert_eq!(threshold(0, 999, |_| 0), Some(1000));
        assert_eq!(threshold(0, 999, |at| (at >= 300 || at == 297).into()), None);
        assert_eq!(threshold(0, 999, |at| (at / 400) as i32), None);
    }
}
