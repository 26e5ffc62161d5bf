use super::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

/// Every value as (coordinates, place in the buffer, odd), sorted.
type Values = Vec<(Vec<usize>, usize, bool)>;

fn by_definition(slab: &Slab) -> Values {
    let mut values = vec![(vec![], slab.user, slab.odd)];
    for axis in &slab.axes {
        let along = |(at, user, odd): (Vec<usize>, usize, bool)| {
            (0..axis.count).map(move |i| {
                let at = [&at[..], &[axis.start + i * axis.stride]].concat();
                let user = user.wrapping_add_signed(axis.step * i as isize);
                (at, user, odd ^ (axis.flips && i % 2 == 1))
            })
        };
        values = values.into_iter().flat_map(along).collect();
    }
    values
}

fn by_parts(slab: &Slab, chunk: &[usize]) -> Values {
    let mut values = Values::new();
    for Part { key, window } in slab.parts(chunk) {
        let row = window.row();
        window.for_each_row(|user, offset, odd| {
            for i in 0..row.count {
                let (mut rest, mut at) = (offset + i * row.chunk_step, key.to_vec());
                for (at, length) in at.iter_mut().zip(chunk).rev() {
                    *at += rest % length;
                    rest /= length;
                }
                let user = user.wrapping_add_signed(row.user_step * i as isize);
                values.push((at, user, odd ^ (row.flips && i % 2 == 1)));
            }
        });
    }
    values.sort();
    values
}

/// A slab and one small number for each of its dimensions.
fn slabs() -> impl Strategy<Value = (Slab, Vec<usize>)> {
    let axis = (0..6usize, 1..6usize, 1..4isize, -9..9isize, 1..9usize);
    (prop::collection::vec(axis, 0..4), any::<bool>()).prop_map(|(axes, mapped)| {
        let start: Vec<_> = axes.iter().map(|axis| axis.0).collect();
        let count: Vec<_> = axes.iter().map(|axis| axis.1).collect();
        let stride: Vec<_> = axes.iter().map(|axis| axis.2).collect();
        let map: Vec<_> = axes.iter().map(|axis| axis.3).collect();
        let mut slab = Slab::new(&start, &count, Some(&stride), mapped.then_some(&map), mapped);
        slab.anchor(4).unwrap();
        (slab, axes.iter().map(|axis| axis.4).collect())
    })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn parts_hold_each_value_once((slab, chunk) in slabs()) {
        prop_assert_eq!(by_parts(&slab, &chunk), by_definition(&slab));
    }

    #[test]
    fn pieces_hold_each_value_in_order((slab, _) in slabs(), most in 1..30usize, even: bool) {
        let pieces: Vec<_> = slab.pieces(most, even).collect();
        prop_assert_eq!(pieces.iter().flat_map(by_definition).collect::<Values>(), by_definition(&slab));
        for piece in pieces {
            let kept = if even { slab.mapped || !piece.odd } else { piece.values() <= most };
            prop_assert!(kept);
        }
    }

    #[test]
    fn clipping_separates_inside_from_outside((slab, extent) in slabs()) {
        let (inside, outside) = slab.clip(&extent);
        let (near, far): (Values, Values) = by_definition(&slab)
            .into_iter()
            .partition(|(at, ..)| at.iter().zip(&extent).all(|(at, length)| at < length));
        let mut rest: Values = outside.iter().flat_map(by_definition).collect();
        rest.sort();
        prop_assert_eq!(inside.iter().flat_map(by_definition).collect::<Values>(), near);
        prop_assert_eq!(rest, far);
    }
}

#[test]
fn arithmetic_that_would_wrap_is_refused() {
    let status = |start, count, stride| {
        let slab = Slab::new(&[start], &[count], Some(&[stride]), None, false);
        (slab.check(&[usize::MAX]).map_err(|error| error.status()), slab.overflows())
    };
    assert_eq!(status(2, usize::MAX, 1), (Err(code::EEDGE), true));
    assert_eq!(status(0, 5, 1 << 62), (Err(code::EEDGE), true));
    assert_eq!(status(usize::MAX, 1, 1), (Err(code::EINVALCOORDS), true));
    assert_eq!(status(0, 2, -1), (Err(code::ESTRIDE), false));
    assert_eq!(Slab::new(&[0, 0], &[1 << 40, 1 << 40], None, None, false).anchor(1), None);
}

#[test]
fn boxes_and_pieces_have_each_value_once_and_keep_chunks_whole() {
    let indices = |slabs: &[Slab]| {
        let each = slabs.iter().flat_map(|slab| slab.pieces(1, false).collect::<Vec<_>>());
        let mut all: Vec<_> = each.map(|value| (value.start(), value.user)).collect();
        all.sort();
        all
    };
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let mut draw =
            |range: std::ops::Range<usize>| [(); 3].map(|()| random.usize(range.clone()));
        let (start, count, chunk) = (draw(0..9), draw(1..9), draw(1..5));
        let stride = draw(0..3).map(|stride| stride.max(1) as isize);
        let slab = Slab::new(&start, &count, Some(&stride), None, false);
        let (all, most) = (indices(std::slice::from_ref(&slab)), random.usize(1..200));
        assert_eq!(indices(&slab.peel(&chunk, &[30; 3])), all);

        let pieces = slab.pieces_of_chunks(most, &chunk);
        assert_eq!(indices(&pieces), all);
        assert!(pieces.iter().all(|piece| piece.values() <= most));
        if chunk.iter().product::<usize>() <= most {
            let parts: usize = pieces.iter().map(|piece| piece.parts(&chunk).count()).sum();
            assert_eq!(parts, slab.parts(&chunk).count());
        }
    }
}
