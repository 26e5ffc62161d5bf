//! Gives every position an earlier one that is likely to start with the same bytes: six if there is
//! such a one, and else three.
//!
//! It takes a group of positions at a time, in loops that have no branch and never read the earlier
//! bytes. A table's entry is a position plus, in its upper half, more bits of the hash. So the
//! difference of two entries is their distance if those bits agree, and else far beyond the window.

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod avx2;
mod group;
mod portable;

pub use group::{GROUP, LONG_KEY};

use super::effort::Patience;
use super::hash::WRAP;
use crate::sys::simd::equal_bytes;
use group::{Arrivals, Found, Place, SEEN, Steps};

/// So many positions enter a table at once.
const BATCH: usize = 8;
const BATCHES: usize = GROUP / BATCH;
const MOST_BITS: u32 = 16;

fn best_steps() -> &'static Steps {
    #[cfg(target_arch = "x86_64")]
    if let Some(steps) = avx2::steps() {
        return steps;
    }
    &portable::STEPS
}

#[derive(Clone, Copy, bytemuck::Zeroable)]
pub struct Candidates {
    /// The latest entry with each hash of the short key, and of the long one.
    tables: [[u32; 1 << MOST_BITS]; 2],
    arrivals: [Arrivals; 2],
    found: Found,
    /// From each position back to the one before with the same long key.
    links: [[u16; GROUP]; WRAP / GROUP],
    /// Whether a group's links are from this input. Older ones must not show in the stream.
    is_linked: [bool; WRAP / GROUP],
    bits: [u32; 2],
    /// The end of the group that is arriving, or zero.
    arriving_end: usize,
    /// A bit for each of its batches that has yet to enter a table. The short key's are first.
    waiting: u64,
    /// The distance of runs.
    period: usize,
    /// With so many starts in a group, a near match may well hide a longer one in the next. With
    /// fewer, the next does without the long key.
    crowded: u32,
}

impl Candidates {
    /// Forgets everything, for byte planes of `plane` bytes. Small tables are quick to clear.
    pub fn clear(&mut self, plane: usize, period: usize, patience: Patience) {
        (self.period, self.crowded) = (period, patience.crowded);
        let bits = (plane.ilog2() + 1).clamp(patience.fewest_bits, MOST_BITS);
        // Long matches are seldom far, and two whole tables would fill the processor's cache.
        self.bits = [bits, bits.min(MOST_BITS - 1)];
        for (table, bits) in self.tables.iter_mut().zip(self.bits) {
            table[..1 << bits].fill(0);
        }
        self.is_linked.fill(false);
        self.arriving_end = 0;
    }

    /// Takes the group from `base`, a multiple of [`GROUP`].
    pub fn enter(&mut self, bytes: &[u8], base: usize) {
        self.enter_with(best_steps(), bytes, base);
    }

    fn enter_with(&mut self, steps: &Steps, bytes: &[u8], base: usize) {
        if self.arriving_end != base + GROUP {
            self.prepare(steps, bytes, base, true);
        }
        self.enter_rest();
        (steps.choose)(&self.arrivals, &mut self.found, &mut self.links[base % WRAP / GROUP]);
        self.is_linked[base % WRAP / GROUP] = true;
        let starts: u32 = self.found.starts.iter().map(|starts| starts.count_ones()).sum();
        self.prepare(steps, bytes, base + GROUP, starts >= self.crowded);
    }

    /// Has the group from `base` wait to enter the tables.
    fn prepare(&mut self, steps: &Steps, bytes: &[u8], base: usize, with_long_key: bool) {
        let (rest, mut padded) = (&bytes[base.min(bytes.len())..], None);
        let seen = rest.first_chunk().unwrap_or_else(|| {
            let padded = padded.insert([0; SEEN]);
            padded[..rest.len()].copy_from_slice(rest);
            padded
        });
        let keys = 1 + usize::from(with_long_key);
        for key in 0..keys {
            let place =
                Place { base: base as u32, period: self.period as u32, bits: self.bits[key] };
            steps.hash[key](seen, place, &mut self.arrivals[key]);
        }
        if !with_long_key {
            self.arrivals[1].replaced = self.arrivals[1].entries;
        }
        let batches = u64::from(!self.inside_runs(bytes, base));
        self.waiting = if with_long_key { batches << BATCHES | batches } else { batches };
        self.arriving_end = base + GROUP;
    }

    /// A bit for each batch whose keys all equal those a period before. They need no table.
    fn inside_runs(&self, bytes: &[u8], base: usize) -> u32 {
        let Some(both) =
            base.checked_sub(self.period).and_then(|from| bytes.get(from..base + GROUP + 16))
        else {
            return 0;
        };
        // A byte for each batch.
        let mut equal = [0; GROUP / 16 + 1];
        for ((equal, behind), ahead) in
            equal.iter_mut().zip(both.as_chunks().0).zip(both[self.period..].as_chunks::<16>().0)
        {
            *equal = (equal_bytes(ahead, behind) as u16).to_le();
        }
        let equal: [u8; BATCHES + 2] = bytemuck::cast(equal);
        let whole: [u8; BATCHES] =
            std::array::from_fn(|batch| equal[batch] & (equal[batch + 1] | 0xff << (LONG_KEY - 1)));
        equal_bytes(&whole, &[0xff; BATCHES]) as u32
    }

    /// Inlined, it is made into worse code.
    #[inline(never)]
    fn enter_rest(&mut self) {
        let mut waiting = self.waiting;
        while waiting != 0 {
            self.enter_batch(waiting.trailing_zeros() as usize);
            waiting &= waiting - 1;
        }
    }

    /// Does a little of the next group's work. That is free where the caller waits for its own results.
    #[inline(always)]
    pub fn work_ahead(&mut self) {
        if self.waiting != 0 {
            self.enter_batch(self.waiting.trailing_zeros() as usize);
            self.waiting &= self.waiting - 1;
        }
    }

    #[inline(always)]
    fn enter_batch(&mut self, batch: usize) {
        let (key, first) = (batch * BATCH / GROUP % 2, batch * BATCH % GROUP);
        let (table, Arrivals { slots, entries, replaced }) =
            (&mut self.tables[key], &mut self.arrivals[key]);
        for i in first..first + BATCH {
            replaced[i] =
                std::mem::replace(&mut table[slots[i] as usize % (1 << MOST_BITS)], entries[i]);
        }
    }

    /// A bit for each of the 64 aligned positions around `at`: whether a match should start there.
    #[inline(always)]
    pub fn starts(&self, at: usize) -> u64 {
        self.found.starts[at % GROUP / 64]
    }

    /// The distance at a start. It is within the input and the window, but only a guess.
    #[inline(always)]
    pub fn distance(&self, at: usize) -> usize {
        self.found.distances[at % GROUP].into()
    }

    /// Whether the position after `at` seems to go on with a run of one byte.
    #[inline(always)]
    pub fn precedes_run(&self, at: usize) -> bool {
        self.found.distances[at % GROUP + 1] == 1
    }

    /// How far before `at`, which is within the window, its long key seems to occur. Zero is nowhere.
    #[inline(always)]
    pub fn link(&self, at: usize) -> usize {
        usize::from(self.links.as_flattened()[at % WRAP])
            * usize::from(self.is_linked[at % WRAP / GROUP])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_processor_finds_the_same() {
        let patience = Patience { fewest_bits: 9, crowded: 64, links: 0, price: 0 };
        let mut random = fastrand::Rng::with_seed(1);
        for kinds in [2, 5, 30, 255] {
            let bytes: Vec<u8> = (0..150_001).map(|_| random.u8(..=kinds)).collect();
            let mut both: [Box<Candidates>; 2] = [(); 2].map(|()| bytemuck::zeroed_box());
            both.iter_mut().for_each(|it| it.clear(200 * usize::from(kinds), 1, patience));
            for base in (0..bytes.len()).step_by(GROUP) {
                let [best, plain] = &mut both;
                best.enter(&bytes, base);
                plain.enter_with(&portable::STEPS, &bytes, base);
                assert_eq!(best.found.starts, plain.found.starts);
                assert_eq!(best.found.distances, plain.found.distances);
            }
            assert!(both[0].links == both[1].links);
        }
    }
}
