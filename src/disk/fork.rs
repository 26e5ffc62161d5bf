//! Which process writes a file after a `fork`.

use super::committer::Failure;
use super::file::{DiskFile, State};
use super::known::Known;
use crate::sys::lock;
use crate::sys::turn::Turn;
use std::sync::atomic::Ordering::Relaxed;

impl DiskFile {
    fn has_lost_turn(&self) -> bool {
        self.turn.get().is_some_and(Turn::is_lost)
    }

    /// Whether another process relies on the descriptor's lock.
    pub fn shares_lock(&self) -> bool {
        self.inherited.load(Relaxed) || self.has_lost_turn()
    }

    /// Whether it is the parent's, and this process has not changed it.
    pub fn is_inherited(&self) -> bool {
        matches!(*self.state(), State::Inherited)
    }

    /// Whether another process has written the file since the fork, and this one has not changed it.
    pub fn is_left_to_another(&self) -> bool {
        match (&*self.state(), self.turn.get()) {
            (State::Inherited, None) => true,
            (State::Inherited, Some(turn)) => turn.is_lost(),
            (State::Forked, Some(turn)) => turn.is_lost() && !turn.is_abandoned(),
            _ => false,
        }
    }

    /// Processes share a flushed file more safely, but a flush compresses all open chunks again.
    /// So a program that keeps starting helpers, which leave the file alone, gets only the first.
    pub fn wants_flush_before_fork(&self) -> bool {
        let is_needed =
            !self.has_forked.load(Relaxed) || self.turn.get().is_none_or(Turn::has_child_closed);
        is_needed && !self.is_inherited() && !self.is_left_to_another()
    }

    /// Call before `fork`, once no write is under way.
    pub fn prepare_fork(&self) {
        self.limit_scratch(0);
        // What was put since an earlier fork must not be undone by that fork's child.
        self.before_write();
        let state = &mut *self.state_mut();
        lock(&self.held).freeze_spill();
        if !self.commits || !matches!(state, State::Live) {
            return;
        }
        if self.turn.get().is_none() {
            let Some(turn) = Turn::new() else { return };
            let _ = self.turn.set(turn);
        }
        self.has_forked.store(true, Relaxed);
        self.set_state(state, State::Forked);
    }

    /// In a forked child: leave the file to the parent, whatever the library does at exit.
    pub fn disown(&self) {
        self.inherited.store(true, Relaxed);
        self.has_forked.store(false, Relaxed);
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
            (State::Forked, Some(turn)) if !turn.is_abandoned() => {
                turn.save_unless_lost(|| self.write_held()).unwrap_or(Ok(()))
            }
            (State::Live | State::Adopted | State::Forked, turn) => {
                self.take_turn();
                self.write_held().map(|()| turn.map_or((), Turn::note_save))
            }
            _ => Ok(()),
        }
    }

    /// In a child that is done with an inherited file: saves what was unsaved at the fork, as a
    /// daemon expects. If the parent has written since, it has saved that, and must not be undone.
    pub fn commit_if_first(&self) {
        let state = self.state_mut();
        let (State::Inherited, Some(turn)) = (&*state, self.turn.get()) else { return };
        turn.note_child_closed();
        let changes_contents = self.committer.as_ref().is_some_and(|committer| {
            let mut held = lock(&self.held);
            lock(committer).changes_contents(self.pending(&mut held, &mut lock(&self.known)))
        });
        if !changes_contents {
            return;
        }
        let committed = turn.save_unless_lost(|| self.write_held());
        drop(state);
        if let Some(Err(failure)) = committed {
            self.commit_failed(failure);
        }
    }
}
