//! Gives every position an earlier one that is likely to start with the same bytes: six if there is
//! such a one, and else three.
//!
//! It takes a group of positions at a time, in loops that have no branch and never read the earlier
//! bytes. A table's entry is a position plus, in its upper half, more bits of the hash. So the
//! difference of two entries is their distance if those bits agree, and else far beyond the window.

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod avx2;
mod portable;

use super::hash::WRAP;
use crate::sys::simd::equal_bytes;

pub const GROUP: usize = 256;
pub const LONG_KEY: usize = 6;
/// The bytes that the positions of one group see.
const SEEN: usize = GROUP + 8;
/// So many positions enter a table at once.
const BATCH: usize = 8;
const BATCHES: usize = GROUP / BATCH;
const FEWEST_BITS: u32 = 13;
const MOST_BITS: u32 = 16;
/// A short match yields to one at the next position that is nearer by so many bits.
const FAR_NEARER: i32 = 7;

/// The last byte of a word has no part in a product with this.
const SHORT_FACTOR: u32 = 0x9e37_7900;
/// For the first and the last four bytes of a long key.
const LONG_FACTORS: [u32; 2] = [0x85eb_ca6b, 0xc2b2_ae35];

type Seen = [u8; SEEN];

/// A group on its way into a table.
#[repr(C, align(64))]
#[derive(Clone, Copy, bytemuck::Zeroable)]
struct Arrivals {
    slots: [u32; GROUP],
    entries: [u32; GROUP],
    /// The entries that those took the place of.
    replaced: [u32; GROUP],
}

/// What the positions of a group have found. A distance of zero is none.
#[repr(C, align(64))]
#[derive(Clone, Copy, bytemuck::Zeroable)]
struct Found {
    /// Nothing is found after the group.
    distances: [u16; GROUP + 32],
    /// A bit for each position at which a match should start.
    starts: [u64; GROUP / 64],
}

#[derive(Clone, Copy)]
struct Place {
    /// The first position of a group.
    base: u32,
    period: u32,
    /// Of a slot's number.
    bits: u32,
}

/// The two steps that vector instructions can take. Every processor gives the same results.
struct Steps {
    /// For the short key, and for the long one. What they replace is at first what a run would.
    hash: [fn(&Seen, Place, &mut Arrivals); 2],
    /// Also gives the distances by the long key alone.
    choose: fn(&[Arrivals; 2], &mut Found, &mut [u16; GROUP]),
}

impl Steps {
    fn best() -> &'static Self {
        #[cfg(target_arch = "x86_64")]
        if let Some(steps) = avx2::steps() {
            return steps;
        }
        &portable::STEPS
    }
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
    bits: u32,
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
    pub fn clear(&mut self, plane: usize, period: usize, crowded: u32) {
        (self.period, self.crowded) = (period, crowded);
        self.bits = (plane.ilog2() + 1).clamp(FEWEST_BITS, MOST_BITS);
        self.tables.iter_mut().for_each(|table| table[..1 << self.bits].fill(0));
        self.is_linked.fill(false);
        self.arriving_end = 0;
    }

    /// Takes the group from `base`, a multiple of [`GROUP`].
    pub fn enter(&mut self, bytes: &[u8], base: usize) {
        self.enter_with(Steps::best(), bytes, base);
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
        for (hash, arrivals) in steps.hash.iter().zip(&mut self.arrivals).take(keys) {
            hash(
                seen,
                Place { base: base as u32, period: self.period as u32, bits: self.bits },
                arrivals,
            );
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
        let mut random = fastrand::Rng::with_seed(1);
        for kinds in [2, 5, 30, 255] {
            let bytes: Vec<u8> = (0..150_001).map(|_| random.u8(..=kinds)).collect();
            let mut both: [Box<Candidates>; 2] = [(); 2].map(|()| bytemuck::zeroed_box());
            both.iter_mut().for_each(|it| it.clear(200 * usize::from(kinds), 1, 64));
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
