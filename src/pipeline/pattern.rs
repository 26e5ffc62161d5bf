//! Whether each get of a variable starts where the last one ended.

use crate::model::{Dims, Slab};

#[derive(Default)]
pub struct Pattern {
    /// The last get's start, and the index after its last.
    last: Dims<(usize, usize)>,
    /// The dimension along which the gets advance.
    axis: usize,
    pub streak: usize,
}

impl Pattern {
    #[inline]
    pub fn observe(&mut self, slab: &Slab) {
        let moved = slab.axes.iter().zip(&self.last).position(|(axis, last)| axis.start != last.0);
        match moved.filter(|&d| slab.axes[d].start == self.last[d].1) {
            Some(d) => {
                let mut inner = slab.axes.iter().zip(&self.last).enumerate().skip(d + 1);
                match inner.rfind(|(_, (axis, last))| axis.start != last.0) {
                    // A step of `d` alone, or the carry at the end of an inner dimension.
                    None => (self.axis, self.streak) = (d, self.streak + 1),
                    Some((inner, _)) if inner == self.axis && slab.axes[inner].start == 0 => {
                        self.streak += 1
                    }
                    Some(_) => self.streak = 0,
                }
            }
            None => self.streak = 0,
        }
        self.last.clear();
        self.last.extend(
            slab.axes.iter().map(|axis| (axis.start, axis.last().saturating_add(axis.stride))),
        );
    }

    /// Moves `slab` on to the next get that reaches a new chunk. False at the end of the data.
    pub fn advance(&self, slab: &mut Slab, chunk: &[usize], extent: &[usize]) -> bool {
        for d in (0..=self.axis).rev() {
            let axis = &mut slab.axes[d];
            let boundary = (axis.last() / chunk[d] + 1) * chunk[d];
            let step = axis.count.saturating_mul(axis.stride);
            axis.start = axis.start.saturating_add((boundary - axis.last()).next_multiple_of(step));
            if axis.start < extent[d] {
                return true;
            }
            axis.start = 0;
        }
        false
    }
}
