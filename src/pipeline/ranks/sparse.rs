//! A get of few unfiltered values, for which a rank reads only the bytes near them.
//!
//! HDF5 would load whole chunks into its cache for an independent get, and in a collective one MPI-IO
//! may read all that lies between the first value and the last. Each rank chooses by itself, since it
//! makes HDF5's call either way.

use super::cache_model::Cost;
use super::datasets::SharedVariable;
use super::file::{LEAST_READ_COST, SharedCall};
use crate::error::Result;
use crate::model::{Conversion, Key, Part, Plan, Slab, Window};
use crate::pipeline::view::View;
use crate::store::Store;
use crate::sys::HostSpanMut;
use crate::sys::memory::Buffer;

/// The most bytes that are read at once, if they need a buffer.
const LONGEST_BUFFERED: usize = 1 << 20;
/// HDF5 loads a smaller chunk about as fast as we find it and read a part of it.
const SMALLEST_CHUNK: usize = 8 * LEAST_READ_COST;

#[derive(Clone, Copy)]
pub struct SparseGet<'a> {
    call: SharedCall<'a>,
    plan: &'a Plan,
    slab: &'a Slab,
}

impl<'a> SparseGet<'a> {
    /// None if the slab is better left to HDF5. Call it once for each get.
    pub fn choose(
        call: SharedCall<'a>,
        variable: &'a SharedVariable,
        slab: &'a Slab,
    ) -> Option<Self> {
        let plan = &variable.plan;
        if plan.storage_bytes() < SMALLEST_CHUNK as u64 {
            return None;
        }
        let get = Self { call, plan, slab };
        // HDF5 may make a collective get of swapped values independently, and so through its cache.
        let is_better = match call.comm.filter(|_| !plan.swap) {
            Some(comm) => get.beats_collective_read(comm.size()),
            None => {
                let costs = get.parts().map(|part| (part.key, get.cost(&part.window)));
                variable.cache_model(call)?.should_bypass(costs)
            }
        };
        is_better.then_some(get)
    }

    /// MPI-IO shares the bytes from the first value to the last among the ranks, and reads each once.
    /// That is the better way if together they may want much of them.
    fn beats_collective_read(self, ranks: usize) -> bool {
        let (mut chunks, mut spans, mut cost) = (0, 0, 0);
        for Part { window, .. } in self.parts() {
            chunks += 1;
            spans += window.chunk_span() * self.plan.element.size();
            cost += self.cost(&window).total;
        }
        let first_to_last = (chunks - 1) * self.plan.chunk_bytes() + spans / chunks;
        cost.saturating_mul(ranks) < first_to_last
    }

    /// The chunks, or all of contiguous storage as one.
    fn grid(self) -> &'a [usize] {
        if self.plan.contiguous { &self.plan.limits } else { &self.plan.chunk }
    }

    fn parts(self) -> impl Iterator<Item = Part> + 'a {
        self.slab.parts(self.grid())
    }

    /// How many of a window's values one read has, and how many elements it spans. It takes in the
    /// gaps that cost less than another read.
    fn one_read(self, window: &Window) -> (usize, usize) {
        let longest_gap = self.call.file.read_cost() / self.plan.element.size();
        let (mut values, mut span) = (1, 1);
        for axis in window.axes.iter().rev() {
            if axis.chunk_step > span + longest_gap {
                break;
            }
            (values, span) = (values * axis.count, span + (axis.count - 1) * axis.chunk_step);
        }
        (values, span)
    }

    fn cost(self, window: &Window) -> Cost {
        let ((values, span), size) = (self.one_read(window), self.plan.element.size());
        let total = window.values() / values * (span * size + self.call.file.read_cost());
        Cost { total, values: window.values() * size }
    }

    /// Gives what HDF5 would: the values in order, and in this machine's byte order.
    ///
    /// Call it just after HDF5's call with nothing. That has opened the index of chunks, which HDF5
    /// does on all ranks at once.
    pub fn read(self, packed: &mut [u8]) -> Result<()> {
        let (plan, slab) = (self.plan, self.slab.packed());
        let (conversion, size) = (plan.conversion(plan.element, None), plan.element.size());
        let mut packed = HostSpanMut::writing(packed);
        for (Part { key, window }, mut view) in View::parts(&mut packed, size, &slab, self.grid()) {
            let Some(base) = self.address(&key)? else {
                _ = plan.fill.as_ref().map(|fill| view.fill(&conversion, fill));
                continue;
            };
            let most = match self.one_read(&window) {
                (_, span) if conversion.is_copy() && window.is_run() => span,
                (_, span) => span.min((LONGEST_BUFFERED / size).max(1)),
            };
            for (offset, piece) in view.pieces(most, usize::MAX) {
                self.read_piece(base + (offset * size) as u64, piece, &conversion)?;
            }
        }
        Ok(())
    }

    /// None if the chunk, or the contiguous storage, was never written.
    fn address(self, key: &Key) -> Result<Option<u64>> {
        match self.plan.contiguous {
            true => Ok(self.call.io.dataset.contiguous_address()),
            false => Ok(self.call.store(self.plan).locate(key)?.map(|extent| extent.at)),
        }
    }

    fn read_piece(self, at: u64, mut piece: View, conversion: &Conversion) -> Result<()> {
        let file = &self.call.file.mpi;
        if let Some(bytes) = piece.verbatim(conversion) {
            return file.read_or_zero(at, bytes);
        }
        let mut stored = Buffer::new(piece.window().chunk_span() * conversion.file.size())?;
        file.read_or_zero(at, &mut stored)?;
        _ = piece.scatter(conversion, &stored);
        Ok(())
    }
}
