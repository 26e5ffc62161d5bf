//! Keeps what was synced when a write fails, and keeps a forked child off its parent's file.
//!
//! Reserving space is not enough for the first: HDF5 reuses the space of a rewritten chunk before
//! the index on disk stops pointing at it. So bytes that existed at the last sync are saved before
//! they are overwritten, and put back on failure. HDF5 is never told, because 1.10 crashes at exit
//! after a failed write. From then on it works on an overlay in memory, and we fail the calls.

use super::patches::Patches;
use crate::error::Error;
use crate::sys::file::read_or_zero;
use crate::sys::{lock, memory};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Mutex;

/// What is owed to the bytes that a write replaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overwrite {
    Undo,
    /// HDF5's own raw data. One call can write any amount, so memory comes first.
    UndoIfRoom,
    /// New values of the same elements: the file is valid with either.
    InPlace,
}

pub enum State {
    /// Writes reach the file. `undo` has the original of everything overwritten below `synced`.
    Live { synced: u64, undo: Mutex<Patches> },
    /// The file is back at its last sync. `overlay` has what HDF5 believes it holds.
    Failed { error: Error, synced: u64, overlay: Mutex<Patches> },
    /// The file is the parent's. `overlay` has what this process would have written.
    Inherited { overlay: Mutex<Patches> },
}

/// Beyond this, the pipeline flushes the file, which starts a new undo log.
fn undo_limit() -> usize {
    (memory::budget() / 16).max(1 << 20)
}

impl State {
    pub fn live(synced: u64) -> Self {
        Self::Live { synced, undo: Mutex::default() }
    }

    pub fn overlay(&self) -> Option<&Mutex<Patches>> {
        match self {
            Self::Live { .. } => None,
            Self::Failed { overlay, .. } | Self::Inherited { overlay } => Some(overlay),
        }
    }

    pub fn undo_is_full(&self) -> bool {
        matches!(self, Self::Live { undo, .. } if lock(undo).bytes() > undo_limit())
    }

    /// Saves what a write of `len` bytes is about to replace.
    pub fn save(&self, file: &File, at: u64, len: usize, overwrite: Overwrite) -> io::Result<()> {
        let Self::Live { synced, undo } = self else { return Ok(()) };
        if at >= *synced || overwrite == Overwrite::InPlace {
            return Ok(());
        }
        let end = (at + len as u64).min(*synced);
        let mut undo = lock(undo);
        if overwrite == Overwrite::UndoIfRoom
            && undo.bytes() + (end - at) as usize > 2 * undo_limit()
        {
            return Ok(());
        }
        for gap in undo.gaps(at..end) {
            let (mut old, len) = (Vec::new(), (gap.end - gap.start) as usize);
            old.try_reserve_exact(len)?;
            old.resize(len, 0);
            read_or_zero(file, gap.start, &mut old)?;
            undo.insert(gap.start, old);
        }
        Ok(())
    }

    /// Puts the file back to its last sync. Only the first error is kept.
    pub fn fail(&mut self, file: &File, error: Error) {
        let (synced, overlay) = match self {
            Self::Failed { .. } => return,
            Self::Inherited { overlay } => (u64::MAX, std::mem::take(overlay)),
            Self::Live { synced, undo } => {
                let mut overlay = Patches::default();
                for (at, old) in lock(undo).iter() {
                    let mut new = vec![0; old.len()];
                    // There is no better course if these fail too.
                    let _ = read_or_zero(file, at, &mut new);
                    let _ = file.write_all_at(old, at);
                    overlay.insert(at, new);
                }
                (*synced, Mutex::new(overlay))
            }
        };
        *self = Self::Failed { error, synced, overlay };
    }
}
