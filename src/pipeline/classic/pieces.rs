//! One call's values, cut into pieces.

use super::layout::Layout;
use crate::error::Error;
use crate::model::{Dims, Direction, RangeStatus, Slab, Window};
use crate::store::classic::{ClassicFile, LEAST_OWED_BYTES};
use std::ops::Range;

/// To copy a gap of this size costs about as much as one more system call.
const WIDEST_GAP: usize = 8 << 10;

/// Why not all the pieces have been moved.
#[derive(Debug)]
pub enum Stop {
    /// One of them has such a value.
    OutOfRange,
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Stop {
    pub(super) fn unless_in_range(range: RangeStatus) -> Result<(), Self> {
        if range == RangeStatus::InRange { Ok(()) } else { Err(Self::OutOfRange) }
    }
}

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

    /// Each piece's bytes in the file, and its window on those. If the call is one run, on both sides,
    /// it is instead cut where the file's offset is a multiple of `most`, which is a power of two: Linux
    /// then caches each piece as one large page, and a write takes a fifth less time.
    pub fn for_writes(
        &self,
        most: usize,
        size: usize,
    ) -> Box<dyn Iterator<Item = (Range<u64>, Window)> + Send + '_> {
        let (all, Range { start, end }) = (self.window(self.slab), self.layout.range_of(self.slab));
        // A window cannot show a gap that is shorter than a value.
        let is_run = all.is_run() && end - start == (self.slab.values() * size) as u64;
        if !is_run || self.count() == 1 {
            return Box::new(
                self.all().map(|piece| (self.layout.range_of(&piece), self.window(&piece))),
            );
        }
        let (most, size) = (most as u64, size as u64);
        let values_before = move |at: u64| (at.clamp(start, end) - start).div_ceil(size);
        let runs = (start / most..end.div_ceil(most))
            .map(move |index| values_before(index * most)..values_before((index + 1) * most));
        Box::new(runs.filter(|run| !run.is_empty()).map(move |run| {
            let window = Window {
                user: all.user + run.start as usize,
                ..Window::run((run.end - run.start) as usize)
            };
            (start + run.start * size..start + run.end * size, window)
        }))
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

    /// Runs `transfer`, which moves the pieces past libnetcdf, and sees to the fill that is owed there.
    pub fn past_libnetcdf(
        &self,
        file: &ClassicFile,
        direction: Direction,
        transfer: impl FnOnce() -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        file.release_blocks()?;
        // Short pieces would leave the fill between them to many short writes.
        if direction == Direction::Get || self.has_gaps || self.span < LEAST_OWED_BYTES {
            file.write_fill(self.layout.range_of(self.slab))?;
            return transfer();
        }
        transfer()?;
        Ok(file.forget_fill(self.all().map(|piece| self.layout.range_of(&piece)))?)
    }
}
