//! Read-ahead: when each get starts where the last one ended, workers decode the next chunks.
//!
//! Only compressed chunks are worth it, since the system reads ahead in the file by itself. A reader
//! that jumps about never builds up a streak, and so never pays for a chunk that it does not use.

use super::cache::{Cache, StoreId};
use super::chunk::{Data, Entry, HostChunk};
use super::get_host::claim_read;
use crate::model::{Dims, Key, Slab, Window};
use crate::sys::memory::{self, Buffer};
use crate::sys::workers::{self, Task};

/// Smaller chunks are decoded faster than they are handed to a thread.
const SMALLEST: usize = 16 << 10;

#[derive(Default)]
pub struct Pattern {
    /// The last get's start, and the index after its last.
    last: Dims<(usize, usize)>,
    /// The dimension along which the gets advance.
    axis: usize,
    streak: usize,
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
    fn advance(&self, slab: &mut Slab, chunk: &[usize], extent: &[usize]) -> bool {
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

impl Cache {
    /// Starts decoding the chunks that the gets after `slab` will want, but for those in `busy`.
    /// `lazy` says whether a get will unshuffle a window by itself, as it copies it out.
    pub(super) fn read_ahead(
        &mut self,
        id: StoreId,
        slab: &Slab,
        busy: &[Key],
        lazy: impl Fn(&Window) -> bool,
    ) {
        let store = &self.stores[id.0];
        let (plan, bytes) = (store.plan.clone(), store.plan.chunk_bytes());
        let worthwhile = plan.filters.iter().any(|filter| filter.compresses()) && bytes >= SMALLEST;
        if !worthwhile || store.pattern.streak == 0 || workers::threads() == 1 {
            return;
        }
        let depth = (2 * store.pattern.streak).min(3 * workers::threads()).max(busy.len());
        let depth = depth.min(memory::budget() / 8 / bytes);
        let (mut next, mut wanted) = (slab.clone(), Vec::new());
        for _ in 0..depth {
            if wanted.len() == depth
                || !store.pattern.advance(&mut next, &plan.chunk, &store.extent)
            {
                break;
            }
            let Some(inside) = next.clip(&store.extent).0 else { break };
            wanted.extend(inside.parts(&plan.chunk).take(depth - wanted.len()));
        }
        for part in wanted.into_iter().filter(|part| !busy.contains(&part.key)) {
            let store = &mut self.stores[id.0];
            if store.entries.contains_key(&part.key) || store.encoding.contains_key(&part.key) {
                continue;
            }
            // A fault in this chunk is for the get that wants it to find.
            let Ok(Some(extent)) = store.locate(&part.key) else { continue };
            let values = plan.values_within(&part.key, &store.extent);
            let (claim, plan, lazy) =
                (claim_read(&store.file, extent), plan.clone(), lazy(&part.window));
            let task = Task::spawn(move || HostChunk::load(&plan, claim, extent, bytes, lazy));
            self.keep(
                id,
                part.key,
                Entry { used: true, ..Entry::new(Data::Loading(task), values) },
            );
        }
        self.make_room(depth * Buffer::cost(bytes), bytes);
    }
}
