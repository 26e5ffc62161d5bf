//! Which closed files are worth keeping. It works on plain values, and sees no file.
//!
//! A file that is kept in vain costs time as well as memory: the next open must touch fresh pages, which
//! can take longer than the open itself. So beyond a little on trust, the pool grows only as the program
//! comes back to files, and by no more than the time that this has saved would pay for.

use rustc_hash::FxHashMap;
use std::collections::VecDeque;

const BYTES_ON_TRUST: usize = 8 << 20;
/// An open that we could have saved earns its worth, divided by this.
const MISS_DIVISOR: usize = 8;
/// HDF5 compares each file that it opens with all that it has.
const MOST_FILES: usize = 1024;
const MOST_NAMES: usize = 28_000;

/// A file that is being closed.
#[derive(Clone, Copy)]
pub struct Candidate {
    /// A hash of what an open must ask for to get this file.
    pub name: u64,
    pub bytes: usize,
    /// How many bytes of fresh pages take as long to touch as the file takes to open.
    pub worth: usize,
    /// How many others the program has open. One that has many is likely to be closing this one only
    /// to save descriptors, as xarray does.
    pub other_open_files: usize,
}

struct Entry<T> {
    name: u64,
    bytes: usize,
    worth: usize,
    closed_at: u64,
    file: T,
}

pub struct Pool<T> {
    /// In the order of their closes.
    entries: VecDeque<Entry<T>>,
    bytes: usize,
    /// How far the pool may grow, as the program's returns to files have earned it.
    allowance: usize,
    /// Counts the closes.
    clock: u64,
    /// When each of the recent files was last closed, whether it was kept or not.
    last_closes: FxHashMap<u64, u64>,
    /// How long the latest file to come back had been away. The next new one is expected to do alike.
    last_absence: Option<u64>,
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        let (entries, last_closes) = Default::default();
        Self {
            entries,
            bytes: 0,
            allowance: BYTES_ON_TRUST,
            clock: 0,
            last_closes,
            last_absence: None,
        }
    }
}

impl<T> Pool<T> {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Notes a close. If the file is to be kept, within `limit` bytes for all, this gives the files that
    /// have made way for it.
    ///
    /// Only a file that has lain unused for longer than this one was away makes way. So a loop over more
    /// files than fit keeps the same ones, and finds them in each round.
    pub fn make_room(&mut self, file: Candidate, limit: usize) -> Option<Vec<T>> {
        if self.last_closes.len() >= MOST_NAMES {
            self.last_closes.clear();
        }
        self.clock += 1;
        let previous_close = self.last_closes.insert(file.name, self.clock);
        let absence = previous_close.map(|then| self.clock - then);
        let expected_absence = absence.or(std::mem::replace(&mut self.last_absence, absence));
        if absence.is_some() {
            self.earn(file.worth / MISS_DIVISOR);
            // One file alone needs no more pages than its opens would.
            self.allowance = self.allowance.max(file.bytes);
        }
        let rationed = file.worth.saturating_mul(file.other_open_files);
        let room = self.allowance.saturating_add(rationed).min(limit).checked_sub(file.bytes)?;
        let (mut bytes, mut leaving) = (self.bytes, 0);
        while bytes > room || self.entries.len() - leaving >= MOST_FILES {
            let is_idle = |entry: &&Entry<T>| {
                expected_absence.is_some_and(|it| self.clock - entry.closed_at > it)
            };
            bytes -= self.entries.get(leaving).filter(is_idle)?.bytes;
            leaving += 1;
        }
        self.bytes = bytes;
        Some(self.entries.drain(..leaving).map(|entry| entry.file).collect())
    }

    /// Call after [`Self::make_room`].
    pub fn insert(&mut self, Candidate { name, bytes, worth, .. }: Candidate, file: T) {
        self.bytes += bytes;
        self.entries.push_back(Entry { name, bytes, worth, closed_at: self.clock, file });
    }

    /// For an open that has come back to the file.
    pub fn take(&mut self, name: u64) -> Option<T> {
        let index = self.entries.iter().rposition(|entry| entry.name == name)?;
        let Entry { bytes, worth, file, .. } = self.entries.remove(index)?;
        self.bytes -= bytes;
        self.earn(worth);
        Some(file)
    }

    fn earn(&mut self, bytes: usize) {
        self.allowance = self.allowance.saturating_add(bytes);
    }

    /// Takes out the oldest files, until the others have at most `limit` bytes.
    pub fn shrink_to(&mut self, limit: usize) -> Vec<T> {
        let mut files = Vec::new();
        while self.bytes > limit
            && let Some(entry) = self.entries.pop_front()
        {
            self.bytes -= entry.bytes;
            files.push(entry.file);
        }
        files
    }

    pub fn take_all(&mut self, is_wanted: impl Fn(&T) -> bool) -> Vec<T> {
        if !self.entries.iter().any(|entry| is_wanted(&entry.file)) {
            return Vec::new();
        }
        let (wanted, others) = self.entries.drain(..).partition(|entry| is_wanted(&entry.file));
        self.entries = others;
        self.bytes = self.entries.iter().map(|entry| entry.bytes).sum();
        wanted.into_iter().map(|entry| entry.file).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::ops::Range;

    const FILE: usize = 1 << 20;
    const LIMIT: usize = 100 * FILE;

    /// Opens and closes each file, and counts those that were found.
    fn visit(pool: &mut Pool<()>, names: Range<u64>, bytes: usize) -> usize {
        let is_found = |&name: &u64| {
            let file = Candidate { name, bytes, worth: bytes, other_open_files: 0 };
            let found = pool.take(name);
            pool.make_room(file, LIMIT).inspect(|_| pool.insert(file, ()));
            assert!(pool.bytes() <= LIMIT);
            found.is_some()
        };
        names.filter(is_found).count()
    }

    #[test]
    fn files_that_never_come_back_take_only_what_is_on_trust() {
        let pool = &mut Pool::default();
        visit(pool, 0..100_000, FILE);
        assert_eq!(pool.bytes(), BYTES_ON_TRUST);
        assert!(pool.last_closes.len() <= MOST_NAMES);
    }

    #[test]
    fn a_loop_over_more_files_than_fit_finds_as_many_as_fit() {
        let pool = &mut Pool::default();
        let rounds: Vec<_> = (0..6).map(|_| visit(pool, 0..300, FILE)).collect();
        assert_eq!(rounds[3..], [100; 3], "{rounds:?}");
    }

    #[test]
    fn a_new_loop_replaces_the_files_of_the_old_one() {
        let pool = &mut Pool::default();
        (0..6).for_each(|_| _ = visit(pool, 0..300, FILE));
        let rounds: Vec<_> = (0..3).map(|_| visit(pool, 300..380, FILE)).collect();
        assert_eq!(rounds, [0, 0, 80]);
    }

    #[test]
    fn files_that_each_come_back_at_once_are_found_in_a_full_pool_too() {
        let pool = &mut Pool::default();
        for name in 0..1000 {
            assert_eq!([(); 2].map(|()| visit(pool, name..name + 1, FILE)), [0, 1]);
        }
    }

    #[test]
    fn a_large_file_is_kept_from_its_second_close_if_it_fits_the_limit() {
        for (bytes, found) in [(LIMIT, [0, 0, 1]), (LIMIT + 1, [0; 3])] {
            let pool = &mut Pool::default();
            assert_eq!([(); 3].map(|()| visit(pool, 0..1, bytes)), found);
        }
    }
}
