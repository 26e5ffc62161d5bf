//! The caller's buffer, shared out among the threads of a get.
//!
//! The chunks of one call interleave in that memory, so it cannot be cut into slices. A [`View`] is
//! the right to write the elements of one window, and no two views have an element in common.

use crate::model::{Conversion, Dims, Key, Part, RangeStatus, Slab, Window};
use crate::stages::host;
use crate::sys::HostSpanMut;

pub struct View<'a> {
    buffer: HostSpanMut<'a>,
    window: Window,
    /// Of one of the caller's elements.
    size: usize,
}

impl<'a> View<'a> {
    /// [`Slab::parts`], each with its view. Panics if two of the slab's values share an element.
    pub fn parts(
        buffer: &'a mut HostSpanMut,
        size: usize,
        slab: &'a Slab,
        chunk: &'a [usize],
    ) -> impl Iterator<Item = (Part, Self)> {
        assert!(!slab.may_alias());
        let buffer = buffer.reborrow();
        slab.parts(chunk).map(move |part| {
            // SAFETY: each value is in one part, and has an element of its own.
            let buffer = unsafe { buffer.alias() };
            let view = Self { buffer, window: part.window.clone(), size };
            (part, view)
        })
    }

    /// The views of the slab's parts in some chunks, whose `keys` ascend. It panics as `parts` does.
    pub fn in_chunks(
        buffer: &'a mut HostSpanMut,
        size: usize,
        slab: &Slab,
        chunk: &[usize],
        keys: &[Key],
    ) -> Vec<Self> {
        let is_origin = |key: &Key| key.iter().zip(chunk).all(|(at, length)| at % length == 0);
        assert!(!slab.may_alias() && keys.is_sorted_by(|a, b| a < b) && keys.iter().all(is_origin));
        let buffer = buffer.reborrow();
        let view = |key: &Key| Self {
            // SAFETY: the chunks differ, so each value is in one part, and has an element of its own.
            buffer: unsafe { buffer.alias() },
            window: slab.part_in(key, chunk),
            size,
        };
        keys.iter().map(view).collect()
    }

    /// [`Slab::pieces_of_shape`], each with its view, as [`Slab::window`] has it. It panics as `parts` does.
    pub fn of_pieces(
        buffer: &'a mut HostSpanMut,
        size: usize,
        slab: &'a Slab,
        shape: Dims<usize>,
        steps: &'a [usize],
    ) -> impl Iterator<Item = (Slab, Self)> {
        assert!(!slab.may_alias());
        let buffer = buffer.reborrow();
        slab.pieces_of_shape(shape).map(move |piece| {
            // SAFETY: each value is in one piece, and has an element of its own.
            let buffer = unsafe { buffer.alias() };
            let view = Self { buffer, window: piece.window(steps), size };
            (piece, view)
        })
    }

    pub fn window(&self) -> &Window {
        &self.window
    }

    /// [`Window::pieces`], each on a buffer that starts at its first value, with that value's offset.
    pub fn pieces(self, most: usize, slack: usize) -> impl Iterator<Item = (usize, Self)> {
        let Self { buffer, window, size } = self;
        window.pieces(most, slack).map(move |piece| {
            // SAFETY: this view is given up, and each of its values is in one piece.
            (piece.chunk, Self { buffer: unsafe { buffer.alias() }, window: piece.rebased(), size })
        })
    }

    /// Takes over `next`, if both are runs and it starts where this one ends. Else gives it back.
    pub fn join(&mut self, next: Self) -> Option<Self> {
        let values = self.window.values();
        let continues = self.window.is_run()
            && next.window.is_run()
            && self.window.user + values == next.window.user
            && (self.size, self.buffer.start()) == (next.size, next.buffer.start());
        if continues {
            self.window.axes[0].count += next.window.values();
        }
        (!continues).then_some(next)
    }

    /// The caller's bytes, if they are one run of the stored ones just as they are.
    pub fn verbatim(&mut self, conversion: &Conversion) -> Option<&mut [u8]> {
        let (offset, len) = (self.window.user * self.size, self.window.values() * self.size);
        (conversion.is_copy() && self.window.is_run()).then(|| self.buffer.run_mut(offset, len))
    }

    pub fn scatter(&mut self, conversion: &Conversion, chunk: &[u8]) -> RangeStatus {
        assert_eq!(conversion.memory.size(), self.size);
        host::scatter(conversion, chunk, &self.window, &mut self.buffer)
    }

    /// Gives every element the one stored `value`.
    pub fn fill(&mut self, conversion: &Conversion, value: &[u8]) -> RangeStatus {
        assert_eq!(conversion.memory.size(), self.size);
        host::scatter(conversion, value, &self.window.broadcast(), &mut self.buffer)
    }
}
