//! One open file: what libnetcdf asks of its bytes, and what our own transfers do.
//!
//! A byte's latest value is in the [`Blocks`] if they hold it, else in the [`OwedFill`] if that has
//! it, and else in the [`PlainFile`].

use super::blocks::Blocks;
use super::mover::{MoveSource, PIECE_BYTES};
use super::owed::OwedFill;
use super::variables::Variables;
use crate::disk::plain::{Pattern, PlainFile, Write};
use crate::error::{Error, ErrorKind, Result};
use crate::sys::scoped::Meanwhile;
use crate::sys::{limits, signals};
use std::cell::{Cell, RefCell, RefMut};
use std::ops::Range;
use std::sync::Arc;

/// Fewer bytes of fill are not worth leaving for later, unless they continue a run.
pub const LEAST_OWED_BYTES: usize = 8 << 10;
const MOST_OWED_RUNS: usize = 1 << 16;
/// The count of records starts within so many bytes of the file's start.
const RECORD_COUNT_BEFORE: u64 = 8;
/// How much the file may grow before we look at the free space again.
const BETWEEN_LOOKS: u64 = 64 << 20;
/// With less than this to spare, fill is written at once. A full disk then fails the put that adds a
/// record before that record counts, as under stock.
const AMPLE_SPACE: u64 = 512 << 20;

const EVERYTHING: Range<u64> = 0..u64::MAX;

/// What libnetcdf is given for a range that it has asked for.
pub enum Loan {
    /// It can now be found in the blocks.
    Held,
    /// Zeros, of which we want to see what libnetcdf makes.
    Draft(*mut u8),
}

/// Where a get of one value would read.
#[derive(Clone, Copy)]
enum Probe {
    Off,
    Waiting,
    Found(u64),
}

#[derive(Default)]
struct Unwritten {
    owed: OwedFill,
    draft: Vec<u8>,
    /// Up to this offset, the disk is known to have room, or known to be short of it.
    space_known_to: u64,
    has_ample_space: bool,
    move_source: MoveSource,
}

pub struct ClassicFile {
    pub disk: Arc<PlainFile>,
    pub is_writable: bool,
    /// It is CDF-5.
    pub has_unsigned_types: bool,
    pub variables: Variables,
    blocks: Blocks,
    unwritten: RefCell<Unwritten>,
    /// The offset of the draft, while libnetcdf has it.
    draft_at: Cell<Option<u64>>,
    probe: Cell<Probe>,
    may_owe: Cell<bool>,
    /// libnetcdf's close drops some errors.
    close_error: Cell<Option<Error>>,
}

impl ClassicFile {
    pub(super) fn new(
        disk: PlainFile,
        block_bytes: usize,
        is_writable: bool,
        has_unsigned_types: bool,
    ) -> Self {
        Self {
            disk: Arc::new(disk),
            is_writable,
            has_unsigned_types,
            variables: Variables::default(),
            blocks: Blocks::new(block_bytes),
            unwritten: RefCell::default(),
            draft_at: Cell::new(None),
            probe: Cell::new(Probe::Off),
            may_owe: Cell::new(true),
            close_error: Cell::new(None),
        }
    }

    /// It is in use only if a signal handler has interrupted us after all.
    fn unwritten(&self) -> Result<RefMut<'_, Unwritten>> {
        self.unwritten.try_borrow_mut().or(Err(Error::from_status(libc::EBUSY)))
    }

    /// How much libnetcdf moves at a time.
    pub fn block_bytes(&self) -> usize {
        self.blocks.size
    }

    /// The address of `range`, if libnetcdf can have it with nothing more done.
    #[inline]
    pub(super) fn find(&self, range: &Range<u64>, will_change: bool) -> Option<*mut u8> {
        let is_probe = matches!(self.probe.get(), Probe::Waiting);
        if is_probe || self.disk.has_failed() || (will_change && range.start < RECORD_COUNT_BEFORE)
        {
            return None;
        }
        self.find_held(range, will_change)
    }

    /// The address of a range that [`Self::lend`] has said is held, if it still is.
    #[inline]
    pub(super) fn find_held(&self, range: &Range<u64>, will_change: bool) -> Option<*mut u8> {
        self.blocks.find(range, will_change)
    }

    pub(super) fn lend(&self, range: &Range<u64>, will_change: bool) -> Result<Loan> {
        if let Probe::Waiting = self.probe.get() {
            self.probe.set(Probe::Found(range.start));
            return Err(Error::from_status(libc::ECANCELED));
        }
        self.disk.check()?;
        let unwritten = &mut *self.unwritten()?;
        unwritten.move_source = MoveSource::default();
        if will_change && range.start < RECORD_COUNT_BEFORE && !unwritten.owed.is_empty() {
            // The records are counted even if this fails, or the complete ones would be lost. The sync
            // that follows tries again, and returns the error.
            _ = self.write_everything(unwritten);
        } else if will_change && self.may_be_fill(unwritten, range) {
            self.blocks.release(&self.disk)?;
            unwritten.draft.clear();
            unwritten.draft.resize((range.end - range.start) as usize, 0);
            self.draft_at.set(Some(range.start));
            return Ok(Loan::Draft(unwritten.draft.as_mut_ptr()));
        }
        self.blocks.load(&self.disk, &mut unwritten.owed, range).map(|()| Loan::Held)
    }

    /// Whether `range` lies past all that has been written, and could be owed if it proves to be fill.
    fn may_be_fill(&self, unwritten: &mut Unwritten, range: &Range<u64>) -> bool {
        let end_of_owed = unwritten.owed.last().map_or(0, |(last, _)| last.end);
        let is_worth_it =
            range.end - range.start >= LEAST_OWED_BYTES as u64 || range.start == end_of_owed;
        let end = self.disk.end().max(self.blocks.end_of_changes()).max(end_of_owed);
        if !(self.may_owe.get() && is_worth_it && range.start >= end.max(RECORD_COUNT_BEFORE)) {
            return false;
        }
        if range.end > unwritten.space_known_to {
            unwritten.space_known_to = range.end + BETWEEN_LOOKS;
            unwritten.has_ample_space =
                self.disk.free_space() > unwritten.owed.span() + AMPLE_SPACE;
        }
        unwritten.has_ample_space && (end_of_owed > 0 || limits::file_size() == u64::MAX)
    }

    #[inline]
    pub(super) fn has_lent_draft(&self) -> bool {
        self.draft_at.get().is_some()
    }

    /// A draft that repeats one value is owed. Any other is written like any change.
    pub(super) fn take_draft_back(&self) -> Result<()> {
        // libnetcdf does not always look at the status.
        self.store_draft().inspect_err(|error| self.keep_for_close(Err(error.clone())))
    }

    fn store_draft(&self) -> Result<()> {
        let (Some(at), unwritten) = (self.draft_at.take(), &mut *self.unwritten()?) else {
            return Ok(());
        };
        let Unwritten { owed, draft, .. } = unwritten;
        let continues =
            |pattern| owed.last().is_some_and(|last| (last.0.end, last.1) == (at, pattern));
        match Pattern::of(at, draft).filter(|&it| draft.len() >= LEAST_OWED_BYTES || continues(it))
        {
            Some(pattern) => {
                self.blocks.release(&self.disk)?;
                owed.push((at..at + draft.len() as u64, pattern));
                if owed.runs() > MOST_OWED_RUNS { self.pay(owed, EVERYTHING) } else { Ok(()) }
            }
            None => self.blocks.write(&self.disk, owed, at, draft),
        }
    }

    /// Writes the fill that is owed within `range`.
    fn pay(&self, owed: &mut OwedFill, range: Range<u64>) -> Result<()> {
        while let Some((run, pattern)) = owed.first_in(&range) {
            self.disk.write(Write::Repeated(run.clone(), pattern))?;
            owed.forget(&run);
        }
        Ok(())
    }

    /// Fill comes first, since the blocks may have the count of the records that it is in.
    fn write_everything(&self, unwritten: &mut Unwritten) -> Result<()> {
        unwritten.move_source = MoveSource::default();
        let filled = self.pay(&mut unwritten.owed, EVERYTHING);
        filled.and(self.blocks.sync(&self.disk))
    }

    /// Hands all that libnetcdf has written to the file.
    pub(super) fn sync(&self) -> Result<()> {
        // libnetcdf is about to read the header again, and the file may have been created anew.
        if !self.is_writable {
            self.variables.forget();
        }
        self.write_everything(&mut *self.unwritten()?)?;
        // The process is likely to end next.
        if self.disk.has_queue() && signals::in_handler() {
            self.disk.wait();
        }
        self.disk.check()
    }

    /// As `memmove`. libnetcdf only ever moves bytes towards the end of the file.
    pub(super) fn move_bytes(&self, to: u64, from: Range<u64>) -> Result<()> {
        let distance = to.checked_sub(from.start).ok_or(Error::new(ErrorKind::Internal))?;
        let Unwritten { owed, move_source, .. } = &mut *self.unwritten()?;
        self.pay(owed, EVERYTHING)?;
        let read = |at, bytes: &mut [u8]| {
            if self.blocks.has_changes_before(at + bytes.len() as u64) {
                self.blocks.release(&self.disk)?;
            }
            self.disk.read(at, bytes)
        };
        let mut end = from.end;
        while end > from.start {
            let piece = end.saturating_sub(PIECE_BYTES as u64).max(from.start)..end;
            let (len, target) = ((piece.end - piece.start) as usize, piece.start + distance);
            if len as u64 + distance <= self.blocks.size as u64 {
                self.blocks.move_within(&self.disk, owed, &piece, distance)?;
            } else if len <= self.blocks.size {
                let bytes = move_source.get(&piece, self.blocks.size.min(PIECE_BYTES), read)?;
                self.blocks.write(&self.disk, owed, target, bytes)?;
            } else {
                let bytes = move_source.get(&piece, 0, read)?;
                self.blocks.release(&self.disk)?;
                self.disk.write_bytes(target, bytes)?;
            }
            move_source.forget_from(target);
            end = piece.start;
        }
        Ok(())
    }

    /// Makes the file so long, if it is shorter. Only a close does that, which would end half way if
    /// it were told of an error.
    pub(super) fn pad_to(&self, len: u64) {
        self.keep_for_close(self.sync().and_then(|()| match self.disk.len()? < len {
            true => self.disk.write_bytes(len - 1, &[0]),
            false => Ok(()),
        }));
    }

    pub(super) fn close(&self) {
        self.keep_for_close(self.sync());
        self.keep_for_close(self.disk.close());
    }

    fn keep_for_close(&self, outcome: Result<()>) {
        self.close_error.set(self.close_error.take().or(outcome.err()));
    }

    /// Call after libnetcdf's close. It is an error if anything could not be written.
    pub fn outcome_of_close(&self) -> Result<()> {
        self.close_error.take().map_or(Ok(()), Err)
    }

    /// Call before a transfer that passes libnetcdf by.
    pub fn release_blocks(&self) -> Result<()> {
        let _not_interrupted = self.unwritten()?;
        self.blocks.release(&self.disk).and_then(|()| self.disk.check())
    }

    /// Whether libnetcdf would find `range` in memory.
    pub fn holds(&self, range: &Range<u64>) -> bool {
        self.blocks.find(range, false).is_some()
    }

    /// Where libnetcdf reads for a `get` of one value, which is stopped there. None if it refuses.
    pub fn offset_read_by(&self, get: impl FnOnce() -> Result<()>) -> Option<u64> {
        let _probing = Meanwhile::set(&self.probe, Probe::Waiting);
        _ = get();
        if let Probe::Found(offset) = self.probe.get() { Some(offset) } else { None }
    }

    /// Writes the fill that is owed within `range`.
    pub fn write_fill(&self, range: Range<u64>) -> Result<()> {
        self.pay(&mut self.unwritten()?.owed, range)
    }

    /// Call once values have been written all over these `ranges`.
    pub fn forget_fill(&self, ranges: impl Iterator<Item = Range<u64>>) -> Result<()> {
        let owed = &mut self.unwritten()?.owed;
        if !owed.is_empty() {
            ranges.for_each(|range| owed.forget(&range));
        }
        Ok(())
    }

    /// Runs a call of libnetcdf's, whose values must not be taken for fill.
    pub fn without_owing<R>(&self, call: impl FnOnce() -> R) -> R {
        let _never = Meanwhile::set(&self.may_owe, false);
        call()
    }

    /// Call before another process or another open may write the file. It is then on disk as it would
    /// be under stock. What cannot be written now is for a later sync to tell of.
    pub fn catch_up(&self) {
        _ = self.write_fill(EVERYTHING);
        self.disk.wait();
    }

    /// [`Self::catch_up`], and it never falls behind again.
    pub fn share_with_another_open(&self) {
        self.may_owe.set(false);
        self.disk.take_out_of_background();
        self.catch_up();
    }
}
