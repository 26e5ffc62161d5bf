//! Fill that libnetcdf has written, and that the file has yet to be given.
//!
//! In fill mode, libnetcdf fills all of a new record before it puts the first value there. Puts
//! usually cover the rest soon, and then none of that need be written.

use crate::disk::plain::Pattern;
use std::collections::BTreeMap;
use std::ops::Range;

/// Runs of bytes that do not overlap: the end and the pattern of each, by its start.
#[derive(Default)]
pub struct OwedFill(BTreeMap<u64, (u64, Pattern)>);

pub type Run = (Range<u64>, Pattern);

impl OwedFill {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn runs(&self) -> usize {
        self.0.len()
    }

    pub fn last(&self) -> Option<Run> {
        self.0.last_key_value().map(|(&start, &(end, pattern))| (start..end, pattern))
    }

    /// From the first byte that is owed to the last.
    pub fn span(&self) -> u64 {
        let start = self.0.first_key_value().map_or(0, |(&start, _)| start);
        self.last().map_or(0, |(last, _)| last.end - start)
    }

    /// Adds a run that lies past all the others.
    pub fn push(&mut self, (range, pattern): Run) {
        match self.0.last_entry() {
            Some(mut last) if *last.get() == (range.start, pattern) => last.get_mut().0 = range.end,
            _ => _ = self.0.insert(range.start, (range.end, pattern)),
        }
    }

    /// The first of what is owed within `range`.
    pub fn first_in(&self, range: &Range<u64>) -> Option<Run> {
        let before = self.0.range(..range.start).next_back().filter(|(_, it)| it.0 > range.start);
        let (&start, &(end, pattern)) = before.or_else(|| self.0.range(range.clone()).next())?;
        Some((start.max(range.start)..end.min(range.end), pattern)).filter(|it| !it.0.is_empty())
    }

    /// Call once `range` has been given other bytes, or these.
    pub fn forget(&mut self, range: &Range<u64>) {
        while let Some((&start, &(end, pattern))) =
            self.0.range(..range.end).next_back().filter(|(_, it)| it.0 > range.start)
        {
            self.0.remove(&start);
            let rests =
                [start..range.start, range.end..end].into_iter().filter(|it| !it.is_empty());
            self.0.extend(rests.map(|rest| (rest.start, (rest.end, pattern))));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_list_of_every_byte() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let (mut owed, mut bytes) = (OwedFill::default(), Vec::new());
            for _ in 0..12 {
                let pattern = Pattern::of(0, &[random.u8(..2); 8]).unwrap();
                bytes.resize(bytes.len() + random.usize(..2), None);
                let start = bytes.len() as u64;
                bytes.resize(bytes.len() + random.usize(1..9), Some(pattern));
                owed.push((start..bytes.len() as u64, pattern));
                let from = random.usize(..bytes.len());
                let to = random.usize(from..bytes.len().min(from + 12));
                owed.forget(&(from as u64..to as u64));
                bytes[from..to].fill(None);
            }
            let mut wanted = random.u64(..20)..random.u64(20..=bytes.len().max(20) as u64);
            let mut found = vec![None; bytes.len().max(20)];
            bytes.resize(found.len(), None);
            bytes[..wanted.start as usize].fill(None);
            bytes[wanted.end as usize..].fill(None);
            while let Some((run, pattern)) = owed.first_in(&wanted) {
                found[run.start as usize..run.end as usize].fill(Some(pattern));
                wanted.start = run.end;
            }
            assert_eq!(found, bytes);
        }
    }
}
