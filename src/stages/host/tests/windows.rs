//! Strided windows against a model that moves one value at a time.

use super::{Random, put, seeded};
use crate::model::{
    Axis, Conversion, Element, Number, Quantize, QuantizeMode, RangeStatus, Window,
};
use crate::stages::host::{fill, gather, scatter};
use crate::sys::{HostSpan, HostSpanMut};
use proptest::prelude::*;
use proptest::sample::select;

fn conversions() -> impl Strategy<Value = Conversion> {
    use QuantizeMode::*;
    let modes = select(vec![None, None, Some(BitGroom), Some(GranularBitRound), Some(BitRound)]);
    let numbers = (select(&Number::ALL), select(&Number::ALL), any::<bool>(), modes);
    prop_oneof![
        1 => (1..20usize).prop_map(Conversion::copy),
        3 => numbers.prop_map(|(memory, file, swap, mode)| Conversion {
            swap,
            quantize: mode
                .filter(|_| matches!(file, Number::F32 | Number::F64))
                .map(|mode| Quantize { mode, precision: 3, fill: 1.0 }),
            ..Conversion::between(Element::Number(memory), Element::Number(file))
        }),
    ]
}

fn axes() -> impl Strategy<Value = Vec<Axis>> {
    let axis = |(count, user_step, chunk_step, flips)| Axis { count, user_step, chunk_step, flips };
    let outer = (1..4usize, -40..40isize, 0..40usize, any::<bool>()).prop_map(axis);
    let count = prop_oneof![1..12usize, 1..1200usize];
    let user_step = prop_oneof![Just(1), -3..4isize];
    let row = (count, user_step, prop_oneof![Just(1), 0..4usize], any::<bool>()).prop_map(axis);
    (prop::collection::vec(outer, 0..3), row).prop_map(|(outer, row)| [outer, vec![row]].concat())
}

/// The position in the buffer, the position in the chunk, and the parity of every value.
fn places(user: usize, chunk: usize, odd: bool, axes: &[Axis]) -> Vec<(usize, usize, bool)> {
    let Some((axis, inner)) = axes.split_first() else { return vec![(user, chunk, odd)] };
    let at = |i: usize| {
        let user = user.wrapping_add_signed(axis.user_step * i as isize);
        places(user, chunk + axis.chunk_step * i, odd ^ (axis.flips && i % 2 == 1), inner)
    };
    (0..axis.count).flat_map(at).collect()
}

/// Converts one value, as the second of a pair if its index is odd.
fn one(
    from: Element,
    to: Element,
    how: Option<Quantize>,
    value: &[u8],
    odd: bool,
) -> (Vec<u8>, bool) {
    let (Element::Number(from), Element::Number(to)) = (from, to) else {
        return (value.to_vec(), false);
    };
    let (pair, out_of_range) = put(from, to, how, &value.repeat(2));
    (pair[usize::from(odd) * to.size()..][..to.size()].to_vec(), out_of_range)
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn windows_move_their_values_and_nothing_else(
        conversion in conversions(), axes in axes(), odd: bool, seed: u64, misalign in 0..8usize,
    ) {
        let Conversion { memory, file, swap, quantize, .. } = conversion;
        let reach = |axis: &Axis| (axis.count - 1) * axis.user_step.min(0).unsigned_abs();
        let first = axes.iter().map(reach).sum();
        let places = places(first, 3, odd, &axes);
        let window = Window::new(first, 3, odd, axes);
        let (user_size, file_size) = (memory.size(), file.size());
        let mut random = Random(seed);
        let user = random.bytes((places.iter().map(|p| p.0).max().unwrap() + 1) * user_size);
        let chunk = random.bytes((3 + window.chunk_span()) * file_size);
        let ordered = |mut value: Vec<u8>| { if swap { value.reverse() } value };

        let (mut written, mut read) = ((chunk.clone(), false), (user.clone(), false));
        for (at_user, at_chunk, odd) in places {
            let in_user = at_user * user_size..(at_user + 1) * user_size;
            let in_chunk = at_chunk * file_size..(at_chunk + 1) * file_size;
            let (value, out_of_range) = one(memory, file, quantize, &user[in_user.clone()], odd);
            written.0[in_chunk.clone()].copy_from_slice(&ordered(value));
            written.1 |= out_of_range;
            let (value, out_of_range) = one(file, memory, None, &ordered(chunk[in_chunk].to_vec()), odd);
            read.0[in_user].copy_from_slice(&value);
            read.1 |= out_of_range;
        }

        let mut shifted = [vec![0; misalign], user].concat();
        let (user, mut target) = (&mut shifted[misalign..], chunk.clone());
        let range = gather(&conversion, HostSpan::reading(user), &window, &mut target);
        prop_assert_eq!((target, range == RangeStatus::OutOfRange), written);
        let range = scatter(&conversion, &chunk, &window, &mut HostSpanMut::writing(user));
        prop_assert_eq!((user.to_vec(), range == RangeStatus::OutOfRange), read);
    }

    #[test]
    fn fill_repeats_its_pattern(pattern in prop::collection::vec(0..3u8, 1..13), len in 0..40_000usize) {
        let mut chunk = vec![9; len];
        fill(&mut chunk, &pattern);
        prop_assert!(chunk.iter().eq(pattern.iter().cycle().take(len)));
    }
}
