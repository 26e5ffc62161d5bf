//! The summary's advice: adding it up, and choosing what is worth showing.

use crate::note::Note;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;

const TIME_REMEDIES_SHOWN: usize = 3;
/// A note can quote an error, so there is no end to how many may differ.
const REMEDIES_KEPT: usize = 64;
/// Less output than this is not worth a change of its format.
const LEAST_BYTES_TO_COMPRESS: u64 = 1 << 20;

/// A note, and the bytes that it is about: those that its remedy, if it has one, would speed up or
/// compress.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Remedy {
    pub note: String,
    pub bytes: u64,
    /// The remedy is for the size of the files, and may save no time.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub saves_space: bool,
}

impl Remedy {
    pub fn new(note: impl Into<String>, bytes: u64) -> Self {
        Self { note: note.into(), bytes, saves_space: false }
    }

    pub fn for_space(note: impl Into<String>, bytes: u64) -> Self {
        Self { saves_space: true, ..Self::new(note, bytes) }
    }

    /// For output that `NCGDS_COMPRESS` would have compressed.
    pub fn for_uncompressed(bytes: u64) -> Self {
        Self::for_space(Note::Uncompressed.text(true), bytes)
    }

    /// Adds its bytes to those of the same note in `remedies`.
    pub fn add_to(self, remedies: &mut Vec<Self>) {
        if let Some(known) = remedies.iter_mut().find(|known| known.note == self.note) {
            known.bytes += self.bytes;
        } else if remedies.len() < REMEDIES_KEPT {
            remedies.push(self);
        }
    }
}

/// Those that save time and then those that save space, each with the most bytes first.
pub fn rank(remedies: &mut [Remedy]) {
    remedies.sort_by_key(|remedy| (remedy.saves_space, Reverse(remedy.bytes)));
}

/// The best few that save time, and then one that saves space. That one has a place of its own,
/// because it is often for all of the output, and would always come first.
pub fn worth_showing(remedies: &[Remedy]) -> Vec<Remedy> {
    let mut ranked = remedies.to_vec();
    rank(&mut ranked);
    let (for_space, for_time): (Vec<_>, Vec<_>) = ranked.into_iter().partition(|it| it.saves_space);
    let is_trifle = |remedy: &Remedy| {
        remedy.bytes < LEAST_BYTES_TO_COMPRESS && *remedy == Remedy::for_uncompressed(remedy.bytes)
    };
    let for_space = for_space.into_iter().find(|remedy| !is_trifle(remedy));
    for_time.into_iter().take(TIME_REMEDIES_SHOWN).chain(for_space).collect()
}
