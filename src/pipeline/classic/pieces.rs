//! One call's values, cut into pieces.

use super::layout::Layout;
use crate::error::Result;
use crate::model::{Dims, Direction, Slab, Window};
use crate::store::classic::{ClassicFile, LEAST_OWED_BYTES};
use std::ops::Range;

/// To copy a gap of this size costs about as much as one more system call.
const WIDEST_GAP: usize = 8 << 10;

pub struct Pieces<'a> {
    pub layout: &'a Layout,
    pub slab: &'a Slab,
    pub shape: Dims<usize>,
    /// As [`Layout::steps`].
    pub steps: Dims<usize>,
    /// The bytes that a whole piece spans, and whether some of those are not its values'.
    pub span: usize,
    pub has_gaps: bool,
}

impl<'a> Pieces<'a> {
    /// Each spans at most `most` bytes.
    pub fn new(file: &ClassicFile, layout: &'a Layout, slab: &'a Slab, most: usize) -> Self {
        let widest_gap = WIDEST_GAP.min(file.block_bytes());
        let (shape, steps) =
            (layout.piece_shape(slab, most as u64, widest_gap as u64), layout.steps());
        let first = slab.pieces_of_shape(shape.clone()).next().expect("a slab has a piece");
        let (Range { start, end }, has_gaps) =
            (layout.range_of(&first), !first.window(&steps).is_solid());
        Self { layout, slab, shape, steps, span: (end - start) as usize, has_gaps }
    }

    pub fn all(&self) -> impl Iterator<Item = Slab> + Send + use<'a> {
        self.slab.pieces_of_shape(self.shape.clone())
    }

    pub fn count(&self) -> usize {
        self.slab
            .axes
            .iter()
            .zip(&self.shape)
            .map(|(axis, &length)| axis.count.div_ceil(length))
            .product()
    }

    /// The copy between the caller's buffer and the bytes that a piece spans.
    pub fn window(&self, piece: &Slab) -> Window {
        piece.window(&self.steps)
    }

    /// Runs `transfer`, which moves `some` of the pieces past libnetcdf, and sees to the fill that is
    /// owed there. If `transfer` succeeds, those that it has not moved must be moved next.
    pub fn past_libnetcdf<T>(
        &self,
        file: &ClassicFile,
        direction: Direction,
        some: impl Iterator<Item = Slab>,
        transfer: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        file.release_blocks()?;
        // Short pieces would leave the fill between them to many short writes.
        if direction == Direction::Get || self.has_gaps || self.span < LEAST_OWED_BYTES {
            return file.write_fill(self.layout.range_of(self.slab)).and_then(|()| transfer());
        }
        let outcome = transfer()?;
        file.forget_fill(some.map(|piece| self.layout.range_of(&piece))).map(|()| outcome)
    }
}
