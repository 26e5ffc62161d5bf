//! The values that one call names, and where each lies in the caller's buffer.

use super::{Axis, Dims, Key, Window};
use crate::error::{Error, Result, code};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlabAxis {
    pub start: usize,
    pub count: usize,
    pub stride: usize,
    /// Elements of the caller's buffer from one index to the next.
    pub step: isize,
    /// As [`Axis::flips`].
    pub flips: bool,
}

impl SlabAxis {
    pub fn last(&self) -> usize {
        self.start + (self.count - 1) * self.stride
    }

    /// Each chunk of that `length` that holds some of the indices: its own index, and how many.
    pub fn by_chunk(self, length: usize) -> impl Iterator<Item = (usize, usize)> {
        let mut done = 0;
        std::iter::from_fn(move || {
            let index = (done < self.count).then(|| (self.start + done * self.stride) / length)?;
            let before = std::mem::replace(&mut done, self.count_below((index + 1) * length));
            Some((index, done - before))
        })
    }

    /// How many of the indices lie below `limit`.
    fn count_below(&self, limit: usize) -> usize {
        limit.saturating_sub(self.start).div_ceil(self.stride).min(self.count)
    }
}

/// Start, count, stride and map of a call, or of a piece of one.
///
/// It holds whatever the caller passed until [`Slab::check`] and [`Slab::anchor`] have accepted it.
/// The other methods need both, and no count of zero.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slab {
    pub axes: Dims<SlabAxis>,
    /// The first value's place in the caller's buffer, as [`Window::user`].
    pub user: usize,
    /// As [`Window::odd`].
    pub odd: bool,
    /// Stock would run the call as many small ones, with the rules of `nc_put_varm`.
    pub mapped: bool,
}

/// The bytes that a call touches on either side of the caller's pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reach {
    pub before: usize,
    pub after: usize,
}

/// What a slab shares with one chunk.
#[derive(Clone, Debug)]
pub struct Part {
    pub key: Key,
    pub window: Window,
}

impl Slab {
    /// `varm` says that the call is of that family, whether or not it has a map.
    pub fn new(
        start: &[usize],
        count: &[usize],
        stride: Option<&[isize]>,
        map: Option<&[isize]>,
        varm: bool,
    ) -> Self {
        let axis = |(i, (&start, &count))| {
            let stride = stride.map_or(1, |stride: &[isize]| stride[i] as usize);
            SlabAxis { start, count, stride, step: 0, flips: false }
        };
        let mut axes: Dims<SlabAxis> = start.iter().zip(count).enumerate().map(axis).collect();
        let mapped =
            varm && !axes.is_empty() && (map.is_some() || axes.iter().any(|a| a.stride != 1));
        let mut dense = 1isize;
        for (i, axis) in axes.iter_mut().enumerate().rev() {
            axis.step = map.map_or(dense, |map| map[i]);
            axis.flips = !mapped && dense % 2 != 0;
            dense = dense.wrapping_mul(axis.count as isize);
        }
        // A mapped call goes a row at a time if rows are plain, and else a value at a time.
        if let Some(row) = axes.last_mut().filter(|_| mapped) {
            row.flips = row.stride == 1 && row.step == 1;
        }
        Self { axes, user: 0, odd: false, mapped }
    }

    pub fn is_empty(&self) -> bool {
        self.axes.iter().any(|axis| axis.count == 0)
    }

    /// Checks the slab against the lengths of its dimensions, in stock's order and without overflow.
    pub fn check(&self, limits: &[usize]) -> Result<()> {
        let longest = if self.mapped { i32::MAX as usize - 1 } else { isize::MAX as usize };
        if self.axes.iter().any(|axis| !(1..=longest).contains(&axis.stride)) {
            return Err(Error::from_status(code::ESTRIDE));
        }
        for (axis, &limit) in self.axes.iter().zip(limits) {
            let limit = limit.min(isize::MAX as usize);
            if axis.start > limit || (axis.start == limit && axis.count > 0) {
                return Err(Error::from_status(code::EINVALCOORDS));
            }
            let distance = axis.count.saturating_sub(1).checked_mul(axis.stride);
            if axis.count > 0 && distance.is_none_or(|distance| distance >= limit - axis.start) {
                return Err(Error::from_status(code::EEDGE));
            }
        }
        Ok(())
    }

    /// Whether the last index of some dimension is more than a number can hold.
    pub fn overflows(&self) -> bool {
        self.axes.iter().filter(|axis| axis.stride as isize > 0).any(|axis| {
            let distance = axis.count.saturating_sub(1).checked_mul(axis.stride);
            let last = distance.and_then(|distance| distance.checked_add(axis.start));
            last.is_none_or(|last| last >= isize::MAX as usize)
        })
    }

    /// Makes buffer offsets count from the lowest address touched. None if no memory is that large.
    pub fn anchor(&mut self, element_size: usize) -> Option<Reach> {
        let (mut before, mut after, mut values) = (0usize, 1usize, 1usize);
        for axis in &self.axes {
            let distance = (axis.count - 1).checked_mul(axis.step.unsigned_abs())?;
            let side = if axis.step < 0 { &mut before } else { &mut after };
            *side = side.checked_add(distance)?;
            values = values.checked_mul(axis.count)?;
        }
        // Converting can widen a value eightfold.
        let widest = before.checked_add(after)?.max(values).checked_mul(element_size.max(8))?;
        isize::try_from(widest).ok()?;
        self.user = before;
        Some(Reach { before: before * element_size, after: after * element_size })
    }

    pub fn values(&self) -> usize {
        self.axes.iter().map(|axis| axis.count).product()
    }

    pub fn start(&self) -> Dims<usize> {
        self.axes.iter().map(|axis| axis.start).collect()
    }

    pub fn last(&self) -> Dims<usize> {
        self.axes.iter().map(SlabAxis::last).collect()
    }

    /// Whether two values may share a place in the caller's buffer.
    pub fn may_alias(&self) -> bool {
        let mut axes: Dims<_> = self.axes.iter().filter(|axis| axis.count > 1).collect();
        axes.sort_unstable_by_key(|axis| axis.step.unsigned_abs());
        let mut covered = 0;
        axes.iter().any(|axis| {
            let inner = covered;
            covered += (axis.count - 1) * axis.step.unsigned_abs();
            axis.step.unsigned_abs() <= inner
        })
    }

    /// Stock makes a mapped call a row at a time if rows are plain, and else a value at a time.
    pub fn is_several_calls_to_stock(&self) -> bool {
        let mut axes = self.axes.iter().rev();
        self.mapped
            && (axes.next().is_some_and(|row| !row.flips && row.count > 1)
                || axes.any(|it| it.count > 1))
    }

    /// How many values at a time are adjacent in an array of this shape.
    pub fn run_in(&self, shape: &[usize]) -> usize {
        let mut run = 1;
        for (axis, &length) in self.axes.iter().zip(shape).rev() {
            run *= if axis.stride == 1 { axis.count } else { 1 };
            if axis.count != length {
                break;
            }
        }
        run
    }

    /// Keeps `count` indices of one dimension, after skipping `skip`.
    fn narrow(&mut self, dimension: usize, skip: usize, count: usize) {
        let axis = &mut self.axes[dimension];
        axis.start += skip * axis.stride;
        axis.count = count;
        self.user = self.user.wrapping_add_signed(axis.step * skip as isize);
        self.odd ^= axis.flips && skip % 2 == 1;
    }

    /// Splits into what lies inside `extent`, if anything, and boxes that cover the rest.
    pub fn clip(&self, extent: &[usize]) -> (Option<Self>, Vec<Self>) {
        let (mut inside, mut outside) = (self.clone(), Vec::new());
        for (dimension, (axis, &limit)) in self.axes.iter().zip(extent).enumerate() {
            let kept = axis.count_below(limit);
            if kept < axis.count {
                let mut rest = inside.clone();
                rest.narrow(dimension, kept, axis.count - kept);
                outside.push(rest);
                if kept == 0 {
                    return (None, outside);
                }
                inside.narrow(dimension, 0, kept);
            }
        }
        (Some(inside), outside)
    }

    /// What lies in the chunk at `key`. Panics if nothing does.
    pub fn within(&self, key: &[usize], chunk: &[usize]) -> Self {
        let mut part = self.clone();
        for (dimension, (axis, (&at, &length))) in
            self.axes.iter().zip(key.iter().zip(chunk)).enumerate()
        {
            let (skip, end) = (axis.count_below(at), axis.count_below(at + length));
            assert!(skip < end);
            part.narrow(dimension, skip, end - skip);
        }
        part
    }

    /// The window that [`Self::parts`] gives for the chunk at `key`. Panics if it gives none.
    pub fn part_in(&self, key: &[usize], chunk: &[usize]) -> Window {
        let part = self.within(key, chunk);
        part.parts(chunk).next().expect("a slab has a part").window
    }

    /// Cuts the slab into boxes at the first and last chunk boundary of each dimension, so that
    /// one of them has all its whole chunks. An edge chunk is whole if it reaches the `limits`.
    pub fn peel(&self, chunk: &[usize], limits: &[usize]) -> Vec<Self> {
        let (mut core, mut boxes) = (self.clone(), Vec::new());
        for (dimension, axis) in self.axes.iter().enumerate() {
            let (length, end) = (chunk[dimension], axis.last() + 1);
            let first = axis.count_below(axis.start.next_multiple_of(length));
            let last =
                axis.count_below(if end == limits[dimension] { end } else { end - end % length });
            if first >= last {
                continue;
            }
            for (skip, count) in [(0, first), (last, axis.count - last)] {
                if count > 0 {
                    boxes.push(core.clone());
                    boxes.last_mut().into_iter().for_each(|it| it.narrow(dimension, skip, count));
                }
            }
            core.narrow(dimension, first, last - first);
        }
        boxes.push(core);
        boxes
    }

    /// Cuts the slab, in order, into pieces of about `most` values at most.
    ///
    /// With `even`, each piece starts at an even index of the call, even if it is larger for that.
    pub fn pieces(&self, most: usize, even: bool) -> impl Iterator<Item = Self> + '_ {
        let (mut room, mut inner) = (most.max(1), 1);
        let mut shape: Dims<usize> = self.axes.iter().map(|axis| axis.count).collect();
        for length in shape.iter_mut().rev() {
            let whole = *length;
            if !(even && inner % 2 == 1) {
                *length = whole.min(room);
            } else if whole % 2 == 0 {
                *length = whole.min(room.next_multiple_of(2));
            }
            room = (room / whole).max(1);
            inner *= whole;
        }
        self.pieces_of_shape(shape)
    }

    /// Cuts the slab, in order, into pieces that have at most so many indices of each dimension.
    pub fn pieces_of_shape(&self, shape: Dims<usize>) -> impl Iterator<Item = Self> + '_ {
        let mut skips = Some(Dims::<usize>::from_elem(0, shape.len()));
        std::iter::from_fn(move || {
            let at = skips.as_mut()?;
            let mut piece = self.clone();
            for (dimension, (&skip, &length)) in at.iter().zip(&shape).enumerate() {
                piece.narrow(dimension, skip, length.min(self.axes[dimension].count - skip));
            }
            if !self.advance(at, |dimension| shape[dimension]) {
                skips = None;
            }
            Some(piece)
        })
    }

    /// [`Self::pieces`], but cut at the edges of chunks as far as that keeps them small enough.
    pub fn pieces_of_chunks(&self, most: usize, chunk: &[usize]) -> Vec<Self> {
        let in_chunk =
            |(axis, &length): (&SlabAxis, &usize)| axis.count.min(length.div_ceil(axis.stride));
        if self.values() <= most {
            return vec![self.clone()];
        }
        let mut room = most / self.axes.iter().zip(chunk).map(in_chunk).product::<usize>();
        let mut block: Dims<usize> = chunk.into();
        for (length, axis) in block.iter_mut().zip(&self.axes).rev() {
            let chunks = axis.by_chunk(*length).count();
            *length = if chunks <= room { axis.last() + 1 } else { *length * room.max(1) };
            room /= chunks;
        }
        let blocks = self.parts(&block).map(|part| self.within(&part.key, &block));
        blocks.flat_map(|it| it.pieces(most, false).collect::<Vec<_>>()).collect()
    }

    /// Turns an odometer of skipped indices. False once it has gone all the way round.
    fn advance(&self, skips: &mut [usize], by: impl Fn(usize) -> usize) -> bool {
        for (dimension, skip) in skips.iter_mut().enumerate().rev() {
            *skip += by(dimension);
            if *skip < self.axes[dimension].count {
                return true;
            }
            *skip = 0;
        }
        false
    }

    /// The same values, for a buffer that holds them in order with no gaps.
    pub fn packed(&self) -> Self {
        let mut packed = Self { user: 0, ..self.clone() };
        let mut step = 1;
        for axis in packed.axes.iter_mut().rev() {
            axis.step = step;
            step *= axis.count as isize;
        }
        packed
    }

    /// The copy between the caller's buffer and the buffer of [`Slab::packed`].
    pub fn packing(&self) -> Window {
        let packed = self.packed();
        let axes = self.axes.iter().zip(&packed.axes).map(|(axis, packed)| Axis {
            count: axis.count,
            user_step: axis.step,
            chunk_step: packed.step as usize,
            flips: axis.flips,
        });
        Window::new(self.user, 0, self.odd, axes)
    }

    /// The copy between the caller's buffer and an array that starts at the slab's first value, and has
    /// so many elements from one index of each dimension to the next.
    pub fn window(&self, steps: &[usize]) -> Window {
        let axes = self.axes.iter().zip(steps).map(|(axis, step)| Axis {
            count: axis.count,
            user_step: axis.step,
            chunk_step: step.wrapping_mul(axis.stride),
            flips: axis.flips,
        });
        Window::new(self.user, 0, self.odd, axes)
    }

    /// The chunks of shape `chunk` that the slab touches, in storage order.
    pub fn parts<'a>(&'a self, chunk: &'a [usize]) -> impl Iterator<Item = Part> + 'a {
        let mut skips: Dims<usize> = smallvec::smallvec![0; chunk.len()];
        let mut more = true;
        std::iter::from_fn(move || {
            if !more {
                return None;
            }
            let mut key: Key = smallvec::smallvec![0; chunk.len()];
            let unit = Axis { count: 1, user_step: 0, chunk_step: 0, flips: false };
            let mut axes: Dims<Axis> = smallvec::smallvec![unit; chunk.len()];
            let (mut user, mut odd, mut offset, mut pitch) = (self.user, self.odd, 0, 1);
            for (d, axis) in self.axes.iter().enumerate().rev() {
                let at = axis.start + skips[d] * axis.stride;
                let within = at % chunk[d];
                let left = axis.count - skips[d];
                key[d] = at - within;
                if left > 1 {
                    let count = left.min((chunk[d] - within).div_ceil(axis.stride));
                    let chunk_step = pitch * axis.stride.min(chunk[d]);
                    axes[d] = Axis { count, user_step: axis.step, chunk_step, flips: axis.flips };
                }
                user = user.wrapping_add_signed(axis.step * skips[d] as isize);
                odd ^= axis.flips && skips[d] % 2 == 1;
                offset += within * pitch;
                pitch *= chunk[d];
            }
            more = self.advance(&mut skips, |dimension| axes[dimension].count);
            Some(Part { key, window: Window::new(user, offset, odd, axes) })
        })
    }
}

#[cfg(test)]
mod tests;
