//! The part of the caller's buffer that windows touch, in the shapes that a GPU can copy with no kernel.

use super::{Axis, Dims, Window};

/// CUDA takes no longer distance between rows.
const MOST_PITCH: usize = i32::MAX as usize;

/// Planes of rows of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cuboid {
    pub width: usize,
    pub rows: usize,
    pub planes: usize,
    /// The bytes from one row to the next.
    pub pitch: usize,
    /// The pitches from one plane to the next.
    pub rows_between_planes: usize,
}

impl Cuboid {
    pub fn bytes(&self) -> usize {
        self.width * self.rows * self.planes
    }

    /// The bytes from its first to its last, with the gaps.
    pub fn reach(&self) -> usize {
        ((self.planes - 1) * self.rows_between_planes + self.rows - 1) * self.pitch + self.width
    }

    /// The same shape with no gaps.
    pub fn packed(&self) -> Self {
        Self { pitch: self.width, rows_between_planes: self.rows, ..*self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Repeat {
    step: usize,
    count: usize,
}

/// Elements of the caller's buffer, in no particular order.
#[derive(Clone, Debug)]
pub struct Footprint {
    lowest: usize,
    /// The shortest step first.
    repeats: Dims<Repeat>,
}

impl Footprint {
    pub fn of(window: &Window) -> Self {
        let back = |axis: &Axis| (axis.count - 1) * axis.user_step.min(0).unsigned_abs();
        let repeat =
            |axis: &Axis| Repeat { step: axis.user_step.unsigned_abs(), count: axis.count };
        let mut repeats: Dims<Repeat> = window.axes.iter().map(repeat).collect();
        repeats.sort_by_key(|repeat| repeat.step);
        Self { lowest: window.user - window.axes.iter().map(back).sum::<usize>(), repeats }
    }

    /// Those of `windows`, with each row of evenly spaced equal ones made into one.
    pub fn of_all<'a>(windows: impl Iterator<Item = &'a Window>) -> Vec<Self> {
        let mut all: Vec<Self> = windows.map(Self::of).collect();
        all.sort_by_key(|footprint| footprint.lowest);
        loop {
            let joined = join_neighbours(&all);
            if joined.len() == all.len() {
                return all;
            }
            all = joined;
        }
    }

    /// From the lowest element to the highest.
    pub fn reach(&self) -> std::ops::Range<usize> {
        let above: usize = self.repeats.iter().map(|it| (it.count - 1) * it.step).sum();
        self.lowest..self.lowest + above + 1
    }

    /// False only if it has no element twice.
    pub fn may_overlap(&self) -> bool {
        let mut covered = 1;
        self.repeats.iter().filter(|it| it.count > 1).any(|&Repeat { step, count }| {
            let overlaps = step < covered;
            covered += (count - 1) * step;
            overlaps
        })
    }

    /// For elements of `size` bytes: a shape, and each offset in the buffer at which it is repeated.
    pub fn cuboids(&self, size: usize) -> (Cuboid, Vec<usize>) {
        let in_bytes = |it: &Repeat| Repeat { step: it.step * size, ..*it };
        let mut repeats = self.repeats.iter().filter(|it| it.count > 1).map(in_bytes).peekable();
        let mut width = size;
        while let Some(next) = repeats.next_if(|it| it.step == width) {
            width *= next.count;
        }
        let mut shape = Cuboid { width, rows: 1, planes: 1, pitch: width, rows_between_planes: 1 };
        if let Some(rows) = repeats.next_if(|it| (width..=MOST_PITCH).contains(&it.step)) {
            let (pitch, mut rows) = (rows.step, rows.count);
            while let Some(next) = repeats.next_if(|it| it.step == pitch * rows) {
                rows *= next.count;
            }
            let planes = repeats.next_if(|it| it.step % pitch == 0 && it.step / pitch >= rows);
            let (planes, apart) = planes.map_or((1, rows), |it| (it.count, it.step / pitch));
            shape = Cuboid { width, rows, planes, pitch, rows_between_planes: apart };
        }
        let starts = repeats.fold(vec![self.lowest * size], |inner, Repeat { step, count }| {
            (0..count).flat_map(|index| inner.iter().map(move |at| at + index * step)).collect()
        });
        (shape, starts)
    }
}

fn join_neighbours(mut rest: &[Footprint]) -> Vec<Footprint> {
    let mut joined = Vec::new();
    while let [first, others @ ..] = rest {
        let step = others.first().map_or(0, |second| second.lowest - first.lowest);
        let follows = |(index, it): &(usize, &Footprint)| {
            it.repeats == first.repeats && it.lowest == first.lowest + index * step
        };
        let (count, mut all) = (rest.iter().enumerate().take_while(follows).count(), first.clone());
        if count > 1 {
            all.repeats.push(Repeat { step, count });
            all.repeats.sort_by_key(|repeat| repeat.step);
        }
        joined.push(all);
        rest = &rest[count..];
    }
    joined
}

impl Window {
    /// The same values, on a buffer that holds the cuboids of its [`Footprint`] with no gaps.
    pub fn on_packed_cuboids(&self) -> Self {
        let mut packed = Self { user: 0, ..self.clone() };
        let mut axes: Dims<&mut Axis> = packed.axes.iter_mut().collect();
        axes.sort_by_key(|axis| axis.user_step.unsigned_abs());
        let mut step = 1;
        for axis in axes {
            let is_backwards = axis.user_step < 0;
            packed.user += if is_backwards { (axis.count - 1) * step } else { 0 };
            axis.user_step = if is_backwards { -(step as isize) } else { step as isize };
            step *= axis.count;
        }
        packed
    }

    /// Its earlier values and its later ones. It must have two or more.
    pub fn halves(&self) -> [Self; 2] {
        let (outer, inner) = (self.axes[0], &self.axes[1..]);
        let part = |skip: usize, count: usize| {
            Self::new(
                self.user.wrapping_add_signed(outer.user_step * skip as isize),
                self.chunk + outer.chunk_step * skip,
                self.odd ^ (outer.flips && skip % 2 == 1),
                [Axis { count, ..outer }].into_iter().chain(inner.iter().copied()),
            )
        };
        let half = outer.count / 2;
        [part(0, half), part(half, outer.count - half)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn elements_of(window: &Window) -> Vec<usize> {
        let (row, mut all) = (window.row(), Vec::new());
        window.for_each_row(|user, _, _| {
            all.extend((0..row.count).map(|i| user.wrapping_add_signed(row.user_step * i as isize)))
        });
        all
    }

    /// In the order in which a packed copy has them.
    fn elements_in(footprint: &Footprint) -> Vec<usize> {
        let ((shape, starts), mut all) = (footprint.cuboids(1), Vec::new());
        assert!(shape.pitch >= shape.width && shape.rows_between_planes >= shape.rows);
        for (start, plane) in starts.iter().flat_map(|at| (0..shape.planes).map(move |z| (at, z))) {
            for row in 0..shape.rows {
                let first = start + (plane * shape.rows_between_planes + row) * shape.pitch;
                all.extend(first..first + shape.width);
            }
        }
        all
    }

    fn axis(count: usize, user_step: isize) -> Axis {
        Axis { count, user_step, chunk_step: 1, flips: false }
    }

    #[test]
    fn the_packed_cuboids_have_each_value_where_the_packed_window_looks_for_it() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let axes: Vec<_> = (0..random.usize(1..5))
                .map(|_| axis(random.usize(1..5), random.isize(-2..3) << random.u32(0..6)))
                .collect();
            let window = Window::new(1000, 0, false, axes);
            let (footprint, expected) = (Footprint::of(&window), elements_of(&window));
            let packed = elements_in(&footprint);
            let found = elements_of(&window.on_packed_cuboids()).into_iter().map(|at| packed[at]);
            assert_eq!(found.collect::<Vec<_>>(), expected, "{window:?}");

            let distinct: std::collections::BTreeSet<_> = expected.iter().collect();
            assert!(footprint.may_overlap() || distinct.len() == expected.len());
            if window.values() > 1 {
                assert_eq!(
                    window.halves().iter().flat_map(elements_of).collect::<Vec<_>>(),
                    expected
                );
            }
        }
    }

    #[test]
    fn the_tiles_of_an_interior_are_one_cuboid() {
        let corners = (0..3).flat_map(|z| (0..4).map(move |tile| (z, tile / 2, tile % 2)));
        let tile = |(z, y, x): (usize, usize, usize)| {
            Window::new(21 + 200 * z + 80 * y + 8 * x, 0, false, [axis(4, 20), axis(8, 1)])
        };
        let tiles: Vec<_> = corners.map(tile).collect();
        let [all] = &Footprint::of_all(tiles.iter())[..] else { panic!("not joined") };
        let shape = Cuboid { width: 64, rows: 8, planes: 3, pitch: 80, rows_between_planes: 10 };
        assert_eq!(all.cuboids(4), (shape, vec![84]));
    }
}
