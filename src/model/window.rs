//! A strided copy between the caller's buffer and one chunk.

use super::Dims;

/// One loop of a [`Window`]. Steps count elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    pub count: usize,
    /// May be zero or negative, as an `imap` may.
    pub user_step: isize,
    pub chunk_step: usize,
    /// Whether a step along this axis flips the parity of a value's index within the call.
    /// BitGroom shaves values of even index and sets those of odd index.
    pub flips: bool,
}

/// The values that one call shares with one chunk, as nested loops with the innermost last.
///
/// Offsets count elements: `user` from the lowest address that the call touches, `chunk` from the
/// start of the chunk. A window has at least one axis, and no count is zero.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window {
    pub user: usize,
    pub chunk: usize,
    /// Whether the first value has an odd index within the call.
    pub odd: bool,
    pub axes: Dims<Axis>,
}

impl Window {
    /// Builds a window with as few and as long loops as `axes` allow.
    pub fn new(user: usize, chunk: usize, odd: bool, axes: impl IntoIterator<Item = Axis>) -> Self {
        let mut merged = Dims::<Axis>::new();
        for axis in axes.into_iter().filter(|axis| axis.count != 1) {
            match merged.last_mut() {
                Some(outer) if outer.continues(&axis) => {
                    *outer = Axis { count: outer.count * axis.count, ..axis };
                }
                _ => merged.push(axis),
            }
        }
        if merged.is_empty() {
            merged.push(Axis { count: 1, user_step: 1, chunk_step: 1, flips: true });
        }
        Self { user, chunk, odd, axes: merged }
    }

    /// `count` adjacent values at the start of both sides.
    pub fn run(count: usize) -> Self {
        Self::new(0, 0, false, [Axis { count, user_step: 1, chunk_step: 1, flips: true }])
    }

    pub fn values(&self) -> usize {
        self.axes.iter().map(|axis| axis.count).product()
    }

    /// The innermost loop.
    pub fn row(&self) -> Axis {
        self.axes[self.axes.len() - 1]
    }

    /// Whether the values are adjacent and in the same order on both sides.
    pub fn is_run(&self) -> bool {
        matches!(self.axes[..], [Axis { user_step: 1, chunk_step: 1, .. }])
    }

    /// The number of chunk elements from the first value to the last, both included.
    pub fn chunk_span(&self) -> usize {
        1 + self.axes.iter().map(|axis| (axis.count - 1) * axis.chunk_step).sum::<usize>()
    }

    /// Whether the values are adjacent in the chunk.
    pub fn is_solid(&self) -> bool {
        self.values() == self.chunk_span()
    }

    /// The same window on a buffer that starts at its first chunk element.
    pub fn rebased(&self) -> Self {
        Self { chunk: 0, ..self.clone() }
    }

    /// The same values of the caller, all paired with the first element of the chunk.
    pub fn broadcast(&self) -> Self {
        let axes = self.axes.iter().map(|axis| Axis { chunk_step: 0, flips: false, ..*axis });
        Self::new(self.user, 0, false, axes)
    }

    /// Cuts the window, in order, into pieces that span at most `most` elements of the chunk, and at
    /// most `slack` times as many as they have values.
    pub fn pieces(&self, most: usize, slack: usize) -> impl Iterator<Item = Self> + use<> {
        let mut shape: Dims<usize> = smallvec::smallvec![1; self.axes.len()];
        let (mut values, mut span) = (1usize, 1);
        for (axis, length) in self.axes.iter().zip(&mut shape).rev() {
            let count = axis.count.min((most - span) / axis.chunk_step.max(1) + 1);
            (values, span) = (values * count, span + (count - 1) * axis.chunk_step);
            if span <= values.saturating_mul(slack) {
                *length = count;
            }
            if *length < axis.count {
                break;
            }
        }
        let (whole, mut skips) = (self.clone(), Some(Dims::<usize>::from_elem(0, shape.len())));
        std::iter::from_fn(move || {
            let at = skips.as_mut()?;
            let (mut user, mut chunk, mut odd) = (whole.user, whole.chunk, whole.odd);
            let mut axes = whole.axes.clone();
            for ((axis, &skip), &length) in axes.iter_mut().zip(&*at).zip(&shape) {
                user = user.wrapping_add_signed(axis.user_step * skip as isize);
                chunk += axis.chunk_step * skip;
                odd ^= axis.flips && skip % 2 == 1;
                axis.count = length.min(axis.count - skip);
            }
            let more =
                at.iter_mut().zip(&shape).zip(&whole.axes).rev().any(|((skip, length), axis)| {
                    *skip = Some(*skip + length).filter(|&next| next < axis.count).unwrap_or(0);
                    *skip > 0
                });
            if !more {
                skips = None;
            }
            Some(Self::new(user, chunk, odd, axes))
        })
    }

    /// Calls `visit(user, chunk, odd)` with the start of each pass through the innermost loop.
    #[inline]
    pub fn for_each_row(&self, mut visit: impl FnMut(usize, usize, bool)) {
        let outer = &self.axes[..self.axes.len() - 1];
        let mut index: Dims<usize> = smallvec::smallvec![0; outer.len()];
        let (mut user, mut chunk, mut odd) = (self.user, self.chunk, self.odd);
        'rows: loop {
            visit(user, chunk, odd);
            for (axis, i) in outer.iter().zip(&mut index).rev() {
                if *i + 1 < axis.count {
                    *i += 1;
                    user = user.wrapping_add_signed(axis.user_step);
                    chunk += axis.chunk_step;
                    odd ^= axis.flips;
                    continue 'rows;
                }
                user = user.wrapping_add_signed(-axis.user_step * *i as isize);
                chunk -= axis.chunk_step * *i;
                odd ^= axis.flips && *i % 2 == 1;
                *i = 0;
            }
            return;
        }
    }
}

impl Axis {
    /// Whether one step of `self` is the same as running `inner` past its end.
    fn continues(&self, inner: &Axis) -> bool {
        inner.user_step.checked_mul(inner.count as isize) == Some(self.user_step)
            && inner.chunk_step.checked_mul(inner.count) == Some(self.chunk_step)
            && self.flips == (inner.flips && inner.count % 2 == 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each value's place on both sides, and its parity.
    fn values_of(window: &Window) -> Vec<(usize, usize, bool)> {
        let (row, mut values) = (window.row(), Vec::new());
        window.for_each_row(|user, chunk, odd| {
            values.extend((0..row.count).map(|i| {
                let user = user.wrapping_add_signed(row.user_step * i as isize);
                (user, chunk + i * row.chunk_step, odd ^ (row.flips && i % 2 == 1))
            }));
        });
        values
    }

    #[test]
    fn pieces_have_each_value_once_and_keep_their_bounds() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (mut axes, mut pitch) = (Vec::new(), 1);
            for _ in 0..random.usize(1..4) {
                let (count, chunk_step) = (random.usize(1..7), pitch * random.usize(1..4));
                let user_step = random.isize(-9..10);
                axes.insert(0, Axis { count, user_step, chunk_step, flips: random.bool() });
                pitch = count * chunk_step + random.usize(..2);
            }
            let window = Window::new(1000, 5, random.bool(), axes);
            let (most, slack) = (random.usize(1..80), random.usize(1..4));
            let pieces: Vec<Window> = window.pieces(most, slack).collect();
            assert_eq!(pieces.iter().flat_map(values_of).collect::<Vec<_>>(), values_of(&window));
            assert!(pieces.iter().all(|it| it.chunk_span() <= most.min(slack * it.values())));
        }
    }
}
