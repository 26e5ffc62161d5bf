//! When a file's writes must wait for a commit, and when one can be made.

use super::claim::Space;
use super::committer::{Committer, Failure, Pending};
use super::file::DiskFile;
use super::held::{self, Held};
use super::known::Known;
use super::ledger::Access;
use super::scratch;
use crate::error::Result;
use crate::sys::lock;
use crate::sys::memory::Buffer;
use std::any::Any;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// While this lives, the library has given out space that is neither written nor claimed, so that a flush
/// would publish addresses with nothing behind them.
pub struct CheckpointBlocker(Arc<DiskFile>);

impl Drop for CheckpointBlocker {
    fn drop(&mut self) {
        self.0.checkpoint_blockers.fetch_sub(1, Relaxed);
    }
}

impl DiskFile {
    /// Call before anything that can make the library free space: rewriting a filtered chunk, or changing
    /// definitions. Until the next commit, new allocations below its end are then held.
    pub fn expect_freeing(&self) {
        self.freed.store(true, Relaxed);
    }

    /// Whether space that the library hands out could still be in use on disk.
    pub fn may_reuse_space(&self) -> bool {
        (self.freed.load(Relaxed) || self.has_guest()) && self.synced() > 0
    }

    /// What lies in space that the library has just handed out.
    pub fn new_space(&self) -> Space {
        // After a fork, the next write may find that another process has used the space.
        let may_be_in_use = self.may_reuse_space() || self.troubled.load(Relaxed);
        if may_be_in_use { Space::Reused } else { Space::Unused }
    }

    /// Holds space that was just allocated, so that later writes into it are held as well.
    pub fn hold_if_reused(self: &Arc<Self>, at: u64, len: u64) -> Result<()> {
        let len = self.synced().saturating_sub(at).min(len) as usize;
        if len == 0 || !self.may_reuse_space() {
            return Ok(());
        }
        let claim = self.claim(at, len, Access { write: true, device: false });
        let mut bytes = Buffer::new(len)?;
        claim.read(at, &mut bytes)?;
        claim.write(at, &bytes, Space::Reused)
    }

    /// Writes zeros over space that was just allocated.
    pub fn clear(self: &Arc<Self>, space: Range<u64>) -> Result<()> {
        const PIECE: usize = 256 << 10;
        space.clone().step_by(PIECE).try_for_each(|at| {
            let zeros = vec![0; PIECE.min((space.end - at) as usize)];
            let claim = self.claim(at, zeros.len(), Access { write: true, device: false });
            claim.write(at, &zeros, self.new_space())
        })
    }

    /// Lends the file's committer, if it has one of that type.
    pub fn with_committer<C: Committer, R>(&self, work: impl FnOnce(&mut C) -> R) -> Option<R> {
        let mut committer = lock(self.committer.as_ref()?);
        (&mut **committer as &mut dyn Any).downcast_mut().map(work)
    }

    pub fn block_checkpoints(self: &Arc<Self>) -> CheckpointBlocker {
        self.checkpoint_blockers.fetch_add(1, Relaxed);
        CheckpointBlocker(self.clone())
    }

    /// Whether libnetcdf has deleted something whose replacement it only makes at its next flush,
    /// as it does for a rename. Until then, no flush of ours may publish the file.
    pub fn is_half_defined(&self) -> bool {
        self.half_defined.load(Relaxed)
    }

    pub fn set_half_defined(&self, half_defined: bool) {
        self.half_defined.store(half_defined, Relaxed);
    }

    /// Counts `len` bytes that are to be written at `at`, if they will have to wait for the commit.
    ///
    /// What is really held depends on how far the workers have got. But a commit changes where later
    /// bytes go, so whether one is due must follow from the calls alone.
    pub fn count_if_held(&self, at: u64, len: u64) {
        /// Its share of the metadata that waits with it, and of the bookkeeping.
        const BYTES_PER_WRITE: u64 = 512;
        if at < self.synced() && self.may_reuse_space() {
            self.bytes_to_hold.fetch_add(len + BYTES_PER_WRITE, Relaxed);
        }
    }

    /// Whether so much waits that the file should be flushed, and now is a time when it can be.
    pub fn needs_checkpoint(&self) -> bool {
        self.bytes_to_hold.load(Relaxed) > held::limit() as u64
            && self.checkpoint_blockers.load(Relaxed) == 0
            && !self.is_half_defined()
            && !self.troubled.load(Relaxed)
    }

    /// The library's truncate: the file must be as long as the space that has been handed out.
    pub fn fit_to_allocation(&self) -> Result<()> {
        self.wait_for_writes();
        let len = self.allocated();
        if self.len.swap(len, Relaxed) == len {
            return Ok(());
        }
        self.changed.store(true, Relaxed);
        if self.for_netcdf {
            return Ok(());
        }
        self.file.set_len(len).map_err(|error| self.write_failed(error))
    }

    /// The library's flush: all that it has written is consistent, and becomes the file on disk.
    pub fn commit(&self) -> Result<()> {
        self.wait_for_writes();
        self.bytes_to_hold.store(0, Relaxed);
        if !self.commits || self.has_failed() || !self.changed.load(Relaxed) {
            self.freed.store(false, Relaxed);
            return Ok(());
        }
        let committed = self.commit_in_turn(&self.state_mut());
        committed.map_err(|failure| self.commit_failed(failure))
    }

    pub(super) fn pending<'a>(&'a self, held: &'a mut Held, known: &'a mut Known) -> Pending<'a> {
        held.forget(self.len()..u64::MAX);
        let is_closing = self.is_closing.load(Relaxed);
        Pending {
            file: &self.file,
            device: &self.device,
            held,
            known,
            scratch: &self.scratch,
            has_direct_writes: self.has_direct_writes.load(Relaxed),
            synced: self.synced(),
            len: self.len(),
            is_closing,
            asks_late_errors: is_closing || self.may_report_late,
            is_forked: self.turn.get().is_some(),
            has_other_writer: self.has_other_writer.load(Relaxed),
        }
    }

    pub(super) fn write_held(&self) -> std::result::Result<(), Failure> {
        let mut held = lock(&self.held);
        if let Some(committer) = &self.committer {
            lock(committer).commit(self.pending(&mut held, &mut lock(&self.known)))?;
        }
        *held = Held::default();
        let others = if self.has_other_writer.load(Relaxed) { self.synced() } else { 0 };
        self.synced.store(self.len().min(self.allocated()).max(others), Relaxed);
        self.changed.store(false, Relaxed);
        self.has_direct_writes.store(false, Relaxed);
        self.freed.store(false, Relaxed);
        Ok(())
    }

    /// See [`scratch::Scratch::cut_off`].
    #[cold]
    pub(super) fn cut_scratch(&self, new_len: impl FnOnce(&Range<u64>) -> Option<u64>) {
        match self.scratch.cut_off(&self.file, new_len) {
            Ok(len) => {
                let mut known = lock(&self.known);
                known.len = known.len.max(len.unwrap_or(0));
            }
            Err(error) => drop(self.write_failed(error)),
        }
    }

    /// Cuts the scratch space off if it reaches past `most`. The library must not be handing out space.
    pub(super) fn limit_scratch(&self, most: u64) {
        if self.scratch.starts_before(u64::MAX) {
            let len = self.len().max(self.allocated()).max(lock(&self.known).len);
            self.cut_scratch(|scratch| (scratch.end > most).then_some(len.min(scratch.start)));
        }
    }

    /// Call after each flush that libnetcdf makes, as for `nc_sync`.
    pub fn note_synced(&self) {
        self.set_half_defined(false);
        self.limit_scratch(scratch::end_after_sync(self.len()));
    }
}
