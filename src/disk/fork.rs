//! Which process writes a file after a `fork`.
//!
//! Each process has its own copy of the library's state, and of all that was unsaved. One that only
//! saves that leaves the others an [`undo`] record, so that any of them can still go on.

use super::committer::Failure;
use super::file::{DiskFile, FileId, State};
use super::known::Known;
use super::undo;
use crate::gpu::TransferError;
use crate::sys::lock;
use crate::sys::turn::{Turn, TurnGuard};
use std::io;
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

    /// Whether this process has not changed the file since the fork, and must not save it either.
    pub fn is_left_to_another(&self) -> bool {
        self.must_leave(&self.state())
    }

    fn must_leave(&self, state: &State) -> bool {
        // A child that is about to start a program closes our descriptor, and may reuse its number.
        let is_open = || self.file.metadata().is_ok_and(|it| FileId::from(&it) == self.id);
        match (state, self.turn.get()) {
            (State::Inherited, turn) => turn.is_none_or(Turn::is_lost) || !is_open(),
            (State::Forked, Some(turn)) => turn.is_claimed(),
            _ => false,
        }
    }

    /// Processes share a flushed file most simply, but a flush compresses all open chunks again.
    /// So a program that keeps starting helpers, which leave the file alone, gets only the first.
    pub fn wants_flush_before_fork(&self) -> bool {
        let has_helpers = |turn: &Turn| turn.has_log() && !turn.has_child_flushed();
        let can_wait = self.has_forked.load(Relaxed) && self.turn.get().is_some_and(has_helpers);
        !can_wait && !self.is_inherited() && !self.is_left_to_another()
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
        if self.troubled.load(Relaxed) && matches!(*self.state(), State::Adopted) {
            let _ = self.take_over().map_err(|error| self.write_failed(error));
        }
    }

    fn take_over(&self) -> io::Result<()> {
        let state = &mut *self.state_mut();
        if matches!(state, State::Adopted) {
            self.claim_turn(self.turn.get().map(Turn::lock).as_mut())?;
            self.set_state(state, State::Live);
        }
        Ok(())
    }

    fn claim_turn(&self, mut guard: Option<&mut TurnGuard>) -> io::Result<()> {
        self.take_turn(guard.as_deref_mut())?;
        if let Some(guard) = guard {
            guard.claim();
            guard.clear_log();
        }
        Ok(())
    }

    fn take_turn(&self, guard: Option<&mut TurnGuard>) -> io::Result<()> {
        let was_lost = self.turn.get().map_or(self.inherited.load(Relaxed), Turn::is_lost);
        if let Some(guard) = guard {
            undo::apply(guard, &mut lock(&self.held), &self.file)?;
            guard.take();
        }
        // The other process may have committed meanwhile, and to space that is free to us.
        if was_lost {
            self.has_other_writer.store(true, Relaxed);
            if let Some(committer) = &self.committer {
                let (mut committer, mut known) = (lock(committer), lock(&self.known));
                *known = Known::default();
                let len = self.file.metadata().map_or(0, |metadata| metadata.len());
                self.synced.fetch_max(committer.survey(&self.file, len, &mut known), Relaxed);
            }
            self.expect_freeing();
        }
        Ok(())
    }

    /// Call after a read of the file itself, and before a look at what is held. That then covers all
    /// that another process's save has overwritten.
    #[inline]
    pub(super) fn undo_others_saves(&self) -> io::Result<()> {
        let Some(turn) = self.turn.get().filter(|turn| turn.has_news()) else { return Ok(()) };
        undo::apply(&mut turn.lock(), &mut lock(&self.held), &self.file)
    }

    /// Commits, if the file is this process's to write.
    pub(super) fn commit_in_turn(&self, state: &State) -> Result<(), Failure> {
        if matches!(state, State::Inherited | State::Failed { .. }) {
            return Ok(());
        }
        let mut guard = self.turn.get().map(Turn::lock);
        match (state, &mut guard) {
            (State::Forked, _) if self.must_leave(state) => Ok(()),
            (State::Forked, Some(guard)) => self.save_undoably(guard),
            _ => {
                self.claim_turn(guard.as_mut()).map_err(before_any_write)?;
                self.write_held().map(|()| guard.map_or((), |guard| guard.note_save()))
            }
        }
    }

    /// Call once a sync or close is done, and at exit. A child then saves what was unsaved at the fork,
    /// unless that would undo what another process has written.
    pub fn commit_if_first(&self, is_closed_complete: bool) {
        if !self.troubled.load(Relaxed) {
            return;
        }
        let state = self.state_mut();
        let (State::Inherited, Some(turn)) = (&*state, self.turn.get()) else { return };
        turn.note_child_flushed();
        let mut guard = turn.lock();
        if self.must_leave(&state) || !self.changes_contents() {
            return;
        }
        match self.save_undoably(&mut guard) {
            // It may be opened again, and written, while the parent's state grows stale.
            Ok(()) if is_closed_complete => guard.claim(),
            Ok(()) => {}
            Err(failure) => {
                drop((guard, state));
                self.commit_failed(failure);
            }
        }
    }

    fn changes_contents(&self) -> bool {
        self.committer.as_ref().is_some_and(|committer| {
            let mut held = lock(&self.held);
            lock(committer).changes_contents(self.pending(&mut held, &mut lock(&self.known)))
        })
    }

    fn save_undoably(&self, guard: &mut TurnGuard) -> Result<(), Failure> {
        self.take_turn(Some(guard)).map_err(before_any_write)?;
        // Without the record, the others are no worse off than under stock.
        let _ = undo::record(guard, &lock(&self.held), &self.file);
        self.write_held().map(|()| guard.note_save())
    }
}

fn before_any_write(error: io::Error) -> Failure {
    Failure { error: TransferError::File(error), undone: true }
}
