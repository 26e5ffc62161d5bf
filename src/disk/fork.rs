//! Which process writes a file after a `fork`.

use super::committer::Failure;
use super::file::{DiskFile, State};
use super::known::Known;
use crate::sys::turn::Turn;
use crate::sys::{lock, process};
use std::sync::atomic::Ordering::Relaxed;

impl DiskFile {
    fn has_lost_turn(&self) -> bool {
        self.turn.get().is_some_and(Turn::is_lost)
    }

    /// Whether another process relies on the descriptor's lock.
    pub fn shares_lock(&self) -> bool {
        self.inherited.load(Relaxed) || self.has_lost_turn()
    }

    /// Whether this process has left the file to another: a child to its parent, or a parent to a
    /// child that has written it.
    pub fn is_parents(&self) -> bool {
        match *self.state() {
            State::Inherited => true,
            State::Forked => self.has_lost_turn(),
            _ => false,
        }
    }

    /// Whether it is a child's, whose parent has ended without writing it since the fork.
    pub fn is_orphaned(&self) -> bool {
        matches!(*self.state(), State::Inherited) && !self.has_lost_turn() && process::is_orphan()
    }

    /// Call before `fork`, once no write is under way.
    pub fn prepare_fork(&self) {
        self.limit_scratch(0);
        let state = &mut *self.state_mut();
        lock(&self.held).freeze_spill();
        if !self.commits || !matches!(state, State::Live | State::Adopted) {
            return;
        }
        if self.turn.get().is_none() {
            let Some(turn) = Turn::new() else { return };
            let _ = self.turn.set(turn);
        }
        self.set_state(state, State::Forked);
    }

    /// In a forked child: leave the file to the parent, whatever the library does at exit.
    pub fn disown(&self) {
        self.inherited.store(true, Relaxed);
        let state = &mut *self.state_mut();
        match state {
            State::Failed { keep, .. } => *keep = u64::MAX,
            _ => self.set_state(state, State::Inherited),
        }
    }

    /// A process that changes a file on purpose after a `fork` takes it over, as under stock.
    #[inline]
    pub fn adopt(&self) {
        if self.troubled.load(Relaxed) && self.commits {
            let state = &mut *self.state_mut();
            if matches!(state, State::Forked | State::Inherited) {
                self.set_state(state, State::Adopted);
            }
        }
    }

    /// Call before a write. Until the file is adopted, that is only of what was put before the fork.
    #[inline]
    pub(super) fn before_write(&self) {
        let takes_over = |state: &State| matches!(state, State::Adopted);
        if self.troubled.load(Relaxed) && takes_over(&self.state()) {
            let state = &mut *self.state_mut();
            if takes_over(state) {
                self.take_turn();
                self.set_state(state, State::Live);
            }
        }
    }

    fn take_turn(&self) {
        // The other process may have committed meanwhile, and to space that is free to us.
        if self.turn.get().map_or(self.inherited.load(Relaxed), Turn::take) {
            self.has_other_writer.store(true, Relaxed);
            if let Some(committer) = &self.committer {
                let (mut committer, mut known) = (lock(committer), lock(&self.known));
                *known = Known::default();
                let len = self.file.metadata().map_or(0, |metadata| metadata.len());
                self.synced.fetch_max(committer.survey(&self.file, len, &mut known), Relaxed);
            }
            self.expect_freeing();
        }
    }

    /// Commits, if the file is this process's to write.
    pub(super) fn commit_in_turn(&self, state: &State) -> Result<(), Failure> {
        match (state, self.turn.get()) {
            (State::Live | State::Adopted, _) => {
                self.take_turn();
                self.write_held()
            }
            (State::Forked, Some(turn)) => turn.unless_lost(|| self.write_held()).unwrap_or(Ok(())),
            _ => Ok(()),
        }
    }

    /// In a child that is done with an inherited file: saves what was unsaved at the fork, as a
    /// daemon expects. If the parent has written since, it has saved that, and must not be undone.
    pub fn commit_if_first(&self) {
        let state = self.state_mut();
        let (State::Inherited, Some(turn)) = (&*state, self.turn.get()) else { return };
        let changes_contents = self.committer.as_ref().is_some_and(|committer| {
            let mut held = lock(&self.held);
            lock(committer).changes_contents(self.pending(&mut held, &mut lock(&self.known)))
        });
        if !changes_contents {
            return;
        }
        let committed = turn.unless_lost(|| self.write_held());
        drop(state);
        if let Some(Err(failure)) = committed {
            self.commit_failed(failure);
        }
    }
}
