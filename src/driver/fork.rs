//! Which process writes a file after a `fork`.

use super::file::{DiskFile, State, synced_end};
use crate::sys::lock;
use crate::sys::turn::Turn;
use std::sync::atomic::Ordering::Relaxed;

impl DiskFile {
    pub(super) fn is_inherited(&self) -> bool {
        self.inherited.load(Relaxed)
    }

    /// Whether this is a child that has left the file to its parent.
    pub fn is_parents(&self) -> bool {
        matches!(*self.state(), State::Inherited(_))
    }

    /// Call before `fork`, once the file has been flushed.
    pub fn prepare_fork(&self) {
        let state = &mut *self.state_mut();
        if matches!(state, State::Live)
            && self.commits
            && let Some(turn) = Turn::new()
        {
            self.set_state(state, State::Forked(turn));
        }
    }

    /// In a forked child: leave the file to the parent, whatever HDF5 does at exit.
    pub fn disown(&self) {
        self.inherited.store(true, Relaxed);
        let state = &mut *self.state_mut();
        let new = match std::mem::replace(state, State::Live) {
            State::Live => State::Inherited(None),
            State::Forked(turn) => State::Inherited(Some(turn)),
            State::Failed { error, .. } => State::Failed { error, keep: u64::MAX },
            inherited @ State::Inherited(_) => inherited,
        };
        self.set_state(state, new);
    }

    /// In a parent, before it writes.
    #[inline]
    pub(super) fn take_turn(&self) {
        if self.troubled.load(Relaxed) && matches!(*self.state(), State::Forked(_)) {
            self.adopt();
        }
    }

    /// A process that changes a file on purpose after a `fork` takes it over, as under stock.
    #[inline]
    pub fn adopt(&self) {
        if !self.troubled.load(Relaxed) || !self.commits {
            return;
        }
        let state = &mut *self.state_mut();
        if matches!(state, State::Live | State::Failed { .. }) {
            return;
        }
        if let State::Forked(turn) | State::Inherited(Some(turn)) =
            self.set_state(state, State::Live)
        {
            turn.take();
        }
        // The other process may have committed meanwhile, and to space that is free to us.
        self.synced.fetch_max(synced_end(&self.file).unwrap_or(0), Relaxed);
        self.expect_freeing();
    }

    /// In a child that has closed an inherited file: saves what was defined before the fork, as a
    /// daemon expects. If the parent has written since, it has saved that, and must not be undone.
    pub fn commit_if_first(&self) {
        let state = self.state_mut();
        let State::Inherited(Some(turn)) = &*state else { return };
        if !self.is_closed() || !self.commit_of(&mut lock(&self.held)).changes_contents() {
            return;
        }
        let committed = turn.if_first(|| self.write_held());
        drop(state);
        if let Some(Err(failure)) = committed {
            self.commit_failed(failure);
        }
    }
}
