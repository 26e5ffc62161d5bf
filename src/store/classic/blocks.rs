//! The one or two neighbouring blocks of the file that libnetcdf is working on.
//!
//! We hold the very blocks that stock's buffer would. So small calls read and write no more often than
//! under stock, hold nothing back for longer, and see another process's writes as soon. Unlike stock,
//! we write back only from the first byte that has changed to the last.

use super::owed::OwedFill;
use crate::disk::plain::PlainFile;
use crate::error::{Error, ErrorKind, Result};
use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::Arc;

/// A range of the file.
#[derive(Clone, Copy)]
struct Span {
    start: u64,
    end: u64,
}

impl Span {
    /// Joining it to a span gives that span.
    const EMPTY: Self = Self { start: u64::MAX, end: 0 };

    fn of(range: &Range<u64>) -> Self {
        Self { start: range.start, end: range.end }
    }

    fn is_empty(self) -> bool {
        self.start >= self.end
    }

    #[inline]
    fn join(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    fn meet(self, other: Self) -> Self {
        let both = Self { start: self.start.max(other.start), end: self.end.min(other.end) };
        if both.is_empty() { Self::EMPTY } else { both }
    }

    /// What is left without `part`, which is empty or lies at one end.
    fn without(self, part: Self) -> Self {
        match part.is_empty() {
            true => self,
            false if part.start == self.start => Self { start: part.end, ..self },
            false => Self { end: part.start, ..self },
        }
    }

    /// Its indices in memory that starts with the byte at `origin`.
    fn from(self, origin: u64) -> Range<usize> {
        (self.start - origin) as usize..(self.end - origin) as usize
    }
}

/// [`Self::find`] borrows nothing, so a signal handler that interrupts it can still close the file.
pub struct Blocks {
    pub size: usize,
    held: Cell<Span>,
    changed: Cell<Span>,
    /// The address of `memory`, and the offset in the file that its first byte stands for.
    address: Cell<*mut u8>,
    origin: Cell<u64>,
    memory: RefCell<Vec<u8>>,
}

impl Blocks {
    pub fn new(size: usize) -> Self {
        Self {
            size,
            held: Cell::new(Span::EMPTY),
            changed: Cell::new(Span::EMPTY),
            address: Cell::new(std::ptr::null_mut()),
            origin: Cell::new(0),
            memory: RefCell::default(),
        }
    }

    /// The address of `range`, if it is held. It is valid until any other method is called.
    #[inline]
    pub fn find(&self, range: &Range<u64>, will_change: bool) -> Option<*mut u8> {
        let held = self.held.get();
        if range.start < held.start || range.end > held.end {
            return None;
        }
        if will_change {
            self.changed.set(self.changed.get().join(Span::of(range)));
        }
        Some(self.address.get().wrapping_add((range.start - self.origin.get()) as usize))
    }

    /// The end of the bytes that have yet to be written, or 0.
    pub fn end_of_changes(&self) -> u64 {
        self.changed.get().end
    }

    pub fn has_changes_before(&self, end: u64) -> bool {
        self.changed.get().start < end
    }

    /// Makes it hold `range`. Fill that is `owed` in the new blocks is theirs to write from then on.
    pub fn load(
        &self,
        disk: &Arc<PlainFile>,
        owed: &mut OwedFill,
        range: &Range<u64>,
    ) -> Result<()> {
        if self.find(range, false).is_some() {
            return Ok(());
        }
        let (size, held) = (self.size as u64, self.held.get());
        let mut wanted =
            Span { start: range.start / size * size, end: range.end.next_multiple_of(size) };
        if wanted.end - wanted.start > 2 * size {
            return Err(Error::from_status(libc::E2BIG));
        }
        // A step back keeps the block that it came from.
        if wanted.start + size == held.start {
            wanted.end = held.start + size;
        }
        let kept = held.meet(wanted);
        self.keep_only(disk, kept)?;

        let (mut memory, len) = (self.memory.borrow_mut(), wanted.from(wanted.start).len());
        if let Some(missing @ 1..) = len.checked_sub(memory.len()) {
            memory.try_reserve_exact(missing).or(Err(Error::new(ErrorKind::HostMemory)))?;
            memory.resize(len, 0);
        }
        if !kept.is_empty() {
            memory.copy_within(kept.from(self.origin.get()), kept.from(wanted.start).start);
        }
        self.origin.set(wanted.start);
        self.address.set(memory.as_mut_ptr());
        let new = wanted.without(kept);
        disk.read(new.start, &mut memory[new.from(wanted.start)])?;
        while let Some((run, pattern)) = owed.first_in(&(new.start..new.end)) {
            pattern.paint(run.start, &mut memory[Span::of(&run).from(wanted.start)]);
            self.changed.set(self.changed.get().join(Span::of(&run)));
            owed.forget(&run);
        }
        self.held.set(wanted);
        Ok(())
    }

    /// Replaces the bytes at `at`, which must lie within two blocks.
    pub fn write(
        &self,
        disk: &Arc<PlainFile>,
        owed: &mut OwedFill,
        at: u64,
        bytes: &[u8],
    ) -> Result<()> {
        let range = at..at + bytes.len() as u64;
        self.load(disk, owed, &range)?;
        self.memory.borrow_mut()[Span::of(&range).from(self.origin.get())].copy_from_slice(bytes);
        self.changed.set(self.changed.get().join(Span::of(&range)));
        Ok(())
    }

    /// Copies the bytes of `from` to a `distance` further on. Both must lie within two blocks.
    pub fn move_within(
        &self,
        disk: &Arc<PlainFile>,
        owed: &mut OwedFill,
        from: &Range<u64>,
        distance: u64,
    ) -> Result<()> {
        let to = Span { start: from.start + distance, end: from.end + distance };
        self.load(disk, owed, &(from.start..to.end))?;
        let origin = self.origin.get();
        self.memory.borrow_mut().copy_within(Span::of(from).from(origin), to.from(origin).start);
        self.changed.set(self.changed.get().join(to));
        Ok(())
    }

    /// Writes what has changed, and holds nothing from then on.
    pub fn release(&self, disk: &Arc<PlainFile>) -> Result<()> {
        self.keep_only(disk, Span::EMPTY)
    }

    /// Writes what has changed. If nothing has, it lets go, so that another process's writes are seen.
    pub fn sync(&self, disk: &Arc<PlainFile>) -> Result<()> {
        let held = if self.changed.get().is_empty() { Span::EMPTY } else { self.held.get() };
        self.release(disk).map(|()| self.held.set(held))
    }

    /// If the write fails, nothing is let go.
    fn keep_only(&self, disk: &Arc<PlainFile>, kept: Span) -> Result<()> {
        let changed = self.changed.get();
        let leaving = changed.meet(self.held.get().without(kept));
        if !leaving.is_empty() {
            disk.write_bytes(
                leaving.start,
                &self.memory.borrow()[leaving.from(self.origin.get())],
            )?;
        }
        self.changed.set(changed.meet(kept));
        self.held.set(kept);
        Ok(())
    }
}
