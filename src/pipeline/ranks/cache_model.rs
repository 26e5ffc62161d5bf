//! When a rank's own reads beat HDF5's chunk cache. Plain values: it sees no file and no memory.
//!
//! HDF5 loads all of an unfiltered chunk to give one row of it, which pays only if many more gets
//! follow while it is cached. So we follow which chunks stock would have in its cache, and read by
//! ourselves until that has cost a fraction of loading them. From then on HDF5 has the gets. A chunk
//! that stock would have evicted starts afresh, so gets that go round many chunks never load one.

use crate::model::Key;
use rustc_hash::FxHashMap;

/// What we may spend on a chunk that could yet be loaded: one part in so many of its size.
const CAUTIOUS: usize = 16;
/// The same, while gets do not come back to their chunks.
const BOLD: usize = 2;

/// What our reads in one chunk cost, in bytes.
#[derive(Clone, Copy)]
pub struct Cost {
    pub total: usize,
    /// The part of it that is the values, which HDF5 has to copy too.
    pub values: usize,
}

struct Visited {
    /// [`CacheModel::misses`] at its last get.
    last_use: usize,
    /// The cost of its gets since stock would have loaded it, up to that of loading it.
    spent: usize,
}

pub struct CacheModel {
    chunk_bytes: usize,
    /// How many chunks HDF5's cache holds.
    capacity: usize,
    /// How many it would have loaded so far under stock.
    misses: usize,
    chunks: FxHashMap<Key, Visited>,
    did_last_get_hit: bool,
}

impl CacheModel {
    pub fn new(chunk_bytes: usize, capacity: usize) -> Self {
        let chunks = FxHashMap::default();
        Self { chunk_bytes, capacity, misses: 0, chunks, did_last_get_hit: false }
    }

    /// Notes a get from these chunks. True if it is better done without HDF5.
    pub fn should_bypass(&mut self, chunks: impl Iterator<Item = (Key, Cost)>) -> bool {
        let (mut whole, mut total, mut values, mut spent_before) = (0, 0, 0, 0);
        for (key, cost) in chunks {
            spent_before += self.visit(key, cost.total);
            whole += self.chunk_bytes;
            total += cost.total;
            values += cost.values;
        }
        let is_hit = spent_before > 0;
        let expects_returns = std::mem::replace(&mut self.did_last_get_hit, is_hit) || is_hit;
        match expects_returns {
            // All that we read may then be read again.
            true => spent_before + total <= whole / CAUTIOUS,
            false => total < whole && total - values <= whole / BOLD,
        }
    }

    /// Gives what the chunk has cost before. That is nothing if stock would load it now.
    fn visit(&mut self, key: Key, cost: usize) -> usize {
        let Self { chunk_bytes, capacity, misses, .. } = *self;
        let is_cached = |chunk: &Visited| misses - chunk.last_use < capacity;
        let before = self.chunks.get(&key).filter(|it| is_cached(it)).map_or(0, |it| it.spent);
        if before == 0 {
            self.misses += 1;
            if self.misses.is_multiple_of(capacity) {
                self.chunks.retain(|_, chunk| is_cached(chunk));
            }
        }
        let spent = chunk_bytes.min(before + cost);
        self.chunks.insert(key, Visited { last_use: self.misses, spent });
        before
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHUNK: usize = 1000;
    const ROW: Cost = Cost { total: 10, values: 2 };

    fn get(model: &mut CacheModel, chunk: usize, cost: Cost) -> bool {
        model.should_bypass([([chunk][..].into(), cost)].into_iter())
    }

    #[test]
    fn a_chunk_that_keeps_being_asked_for_goes_to_hdf5_for_good() {
        let mut model = CacheModel::new(CHUNK, 2);
        let bypassed: Vec<bool> = (0..1000).map(|i| get(&mut model, i % 2, ROW)).collect();
        let count = bypassed.iter().take_while(|&&it| it).count();
        assert!(count > 2 && count * ROW.total <= 2 * CHUNK / CAUTIOUS);
        assert!(!bypassed[count..].contains(&true));
    }

    #[test]
    fn gets_that_go_round_more_chunks_than_the_cache_holds_never_load_one() {
        for (capacity, chunks) in [(1, 2), (4, 5), (4, 10_000)] {
            let mut model = CacheModel::new(CHUNK, capacity);
            assert!((0..20_000).all(|i| get(&mut model, i % chunks, ROW)));
            assert!(model.chunks.len() <= 2 * capacity);
        }
    }

    #[test]
    fn chunks_that_are_read_in_two_large_parts_are_read_once() {
        let (mut model, half) = (CacheModel::new(CHUNK, 1), Cost { total: 508, values: 500 });
        let bypassed = (0..200).filter(|i| get(&mut model, i / 2, half));
        assert_eq!(bypassed.count(), 1);
    }

    #[test]
    fn costly_reads_are_only_risked_while_no_chunk_comes_back() {
        let (mut model, costly) = (CacheModel::new(CHUNK, 1), Cost { total: 400, values: 10 });
        let bypassed = [0, 1, 1, 2, 2, 3, 4].map(|chunk| get(&mut model, chunk, costly));
        assert_eq!(bypassed, [true, true, false, false, false, false, true]);
        assert!(!get(&mut model, 5, Cost { total: CHUNK + 8, values: CHUNK }));
    }
}
