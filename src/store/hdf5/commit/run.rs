//! One commit.
//!
//! Between commits, nothing that the file points to is overwritten, but for unfiltered values that
//! are replaced where they lie. Within one, [`Redo`] and [`Order`] keep the file valid after each
//! write, and a failure takes the writes back.

use super::order::{Change, Copy, Order};
use super::overwrite::{OnDisk, Overwrite};
use super::owners::Owners;
use super::redo::Redo;
use super::writer::{BATCH, Bytes, Old, Result, Step, Writer};
use crate::disk::{Failure, Pending, scratch};
use crate::gpu::TransferError;
use crate::store::hdf5::format::Superblock;
use crate::sys::file::{free_space, late_error, read_vec};
use crate::sys::limits;
use std::io;
use std::sync::Arc;

pub struct Commit<'a> {
    pub pending: Pending<'a>,
    /// As the last commit left it, if that is known.
    pub superblock: Option<Superblock>,
    /// HDF5 has written values itself. Those can point into a heap, or be filtered in place.
    pub has_hdf5_values: bool,
}

/// With less free space than this, a commit gives its scratch space back to the file system.
const AMPLE_SPACE: u64 = 1 << 30;

/// Where a commit makes its detours.
struct Room {
    start: u64,
    /// No write may pass this offset.
    size_limit: u64,
    /// It can be left as [`Scratch`] for the next commit.
    may_stay: bool,
}

struct Plan {
    redo: Redo,
    /// For the writes of [`Redo::first`] that lie below the end of the last commit.
    order: Order,
}

impl Plan {
    /// The first writes, below the end of the last commit and past it.
    fn writes(&self) -> (&[Overwrite], &[Overwrite]) {
        self.redo.first.split_at(self.order.stages.len())
    }
}

impl Commit<'_> {
    /// Gives the superblock that the file then has.
    pub fn run(mut self, owners: &mut Owners) -> std::result::Result<Option<Superblock>, Failure> {
        let mut writer =
            Writer::new(self.pending.file, self.pending.device, self.pending.known.len);
        match self.write(&mut writer, owners) {
            Ok(superblock) => {
                let has_scratch = self.pending.scratch.starts_before(u64::MAX);
                self.note_written(
                    superblock.as_ref(),
                    if has_scratch { self.pending.len } else { writer.len },
                );
                Ok(superblock)
            }
            Err(error) => Err(Failure { error, undone: writer.undo() }),
        }
    }

    /// Whether the commit would change more than the superblock.
    pub fn changes_contents(&self) -> bool {
        let superblock = self.superblock().map(|superblock| superblock.at);
        let mut writes = self.writes(|_| false).unwrap_or_default().into_iter();
        writes.any(|it| {
            it.at < self.pending.synced && Some(it.at) != superblock && !it.is_unchanged()
        })
    }

    fn late_error(&self) -> io::Result<()> {
        if self.pending.asks_late_errors { late_error(self.pending.file) } else { Ok(()) }
    }

    fn read(&self, at: u64, len: usize) -> io::Result<Arc<[u8]>> {
        self.pending.known.read(self.pending.file, at, len)
    }

    /// Reads the file as this commit will leave it.
    fn read_new(&self, at: u64, len: usize) -> Option<Arc<[u8]>> {
        let piece = self.pending.held.starting_at(at).filter(|piece| piece.len >= len);
        if let Some(bytes) = piece.and_then(|piece| piece.part(0..len).shared()) {
            return Some(bytes);
        }
        let mut bytes = self.read(at, len).ok()?;
        if self.pending.held.within(at..at.checked_add(len as u64)?).next().is_some() {
            self.pending.held.read(at, Arc::make_mut(&mut bytes)).ok()?;
        }
        Some(bytes)
    }

    fn superblock(&self) -> Option<Superblock> {
        let find = || Superblock::find(&|at, len| self.read(at, len).ok(), self.pending.synced);
        self.superblock.clone().or_else(find)
    }

    /// What a held block replaces. That of the blocks just behind it is read in the same call, and
    /// waits in `run` with its offset.
    fn old(&self, at: u64, len: usize, run: &mut (u64, Vec<u8>)) -> io::Result<Arc<[u8]>> {
        const LONGEST_RUN: u64 = 64 << 10;
        if let Some(known) = self.pending.known.shared(at, len) {
            return Ok(known);
        }
        let mut end = at + len as u64;
        if end > run.0 + run.1.len() as u64 {
            for (next, piece) in
                self.pending.held.within(end..self.pending.synced.min(at + LONGEST_RUN).max(end))
            {
                if next != end
                    || !piece.is_block
                    || self.pending.known.get(next, piece.len).is_some()
                {
                    break;
                }
                end += piece.len as u64;
            }
            *run = (at, read_vec(self.pending.file, at, (end - at) as usize)?);
        }
        Ok(run.1[(at - run.0) as usize..][..len].into())
    }

    /// All that is held. Only a block lies on both sides of the end of the last commit.
    /// `is_deleted` knows the offsets of the headers whose objects are gone.
    fn writes(&self, is_deleted: impl Fn(u64) -> bool) -> io::Result<Vec<Overwrite>> {
        let (mut writes, mut run) = (Vec::new(), (0, Vec::new()));
        for (at, new) in self.pending.held.iter() {
            let mut write = Overwrite { at, new: new.clone(), old: None };
            if new.is_block {
                write.old = (at < self.pending.synced)
                    .then(|| self.old(at, new.len, &mut run))
                    .transpose()?;
                if !write.is_unchanged() || Order::needs_unchanged(&write, &is_deleted) {
                    writes.push(write);
                }
            } else {
                writes.extend(write.within(0..self.pending.synced));
                writes.extend(write.within(self.pending.synced..u64::MAX));
            }
        }
        Ok(writes)
    }

    /// Gives the superblock that the file then has.
    fn write(&self, writer: &mut Writer, owners: &mut Owners) -> Result<Option<Superblock>> {
        if self.pending.has_other_writer {
            owners.distrust_blocks();
        }
        let mut superblock = self.superblock();
        let base = superblock.as_ref().map_or(0, |superblock| superblock.at);
        let mut writes = self.writes(|at| owners.is_deleted(at.wrapping_sub(base)))?;
        let last_superblock = superblock.as_ref().map(|old| {
            let new =
                writes.iter().position(|write| write.at == old.at).map(|it| writes.remove(it));
            let new = new.as_ref().and_then(|write| write.new.on_host()).unwrap_or(&old.bytes);
            old.replaced_by(new, if self.pending.has_other_writer { old.end() } else { 0 })
        });
        if self.pending.is_forked {
            writer.len = self.pending.file.metadata()?.len();
        }
        let len = if self.pending.is_forked {
            self.pending.len.max(writer.len)
        } else {
            self.pending.len
        };

        let room = self.room_for_detours(writer, len)?;
        let len_before = writer.len;
        let plan = self.prepare(writer, &writes, &room, superblock.as_ref(), owners)?;
        let has_detours = plan.order.end > room.start;
        let end = if has_detours { plan.order.end } else { self.pending.len };
        if writer.len < end {
            writer.set_len(end)?;
        }
        // Nothing may point to new bytes that a network file system is about to refuse.
        if self.pending.has_direct_writes || writer.has_written {
            self.late_error()?;
        }

        if let Some(superblock) = superblock.as_mut().filter(|old| old.end() < end) {
            replace(writer, superblock, superblock.with_end(end))?;
        }
        plan.order.steps(plan.writes().0).try_for_each(|step| writer.write(step))?;
        if !plan.redo.chunks.is_empty() {
            self.redo(writer, &plan.redo)?;
        }
        if let Some((superblock, last)) = superblock.as_mut().zip(last_superblock) {
            replace(writer, superblock, last)?;
        }
        writer.flush()?;
        self.late_error()?;
        // The commit is complete, and a file that is too long does no harm.
        let can_spare = || writer.len <= len_before || free_space(self.pending.file) >= AMPLE_SPACE;
        if room.may_stay && writer.len > room.start && can_spare() {
            self.pending.scratch.replace(Some(room.start..writer.len));
        } else if writer.len > len {
            let _ = writer.set_len(len);
        }
        Ok(superblock)
    }

    /// Takes over the scratch space of the last commit, for a file that is to have `len` bytes.
    fn room_for_detours(&self, writer: &mut Writer, len: u64) -> Result<Room> {
        let (end, size_limit) = (len.max(self.pending.synced), limits::file_size());
        // Only zeros may lie between the file and scratch space that stays.
        let may_stay = !self.pending.is_closing
            && !self.pending.is_forked
            && size_limit == u64::MAX
            && writer.len <= len;
        let mut start = if may_stay { scratch::start_after(end) } else { end };
        match self.pending.scratch.replace(None) {
            Some(left) if left.start < end => writer.set_len(left.start)?,
            Some(left) => {
                writer.len = left.end;
                start = if size_limit == u64::MAX { left.start } else { start };
            }
            None => {}
        }
        Ok(Room { start, size_limit, may_stay })
    }

    /// Plans the commit, and writes all that lies past the end of the last. If the file fits but
    /// the detours do not, it goes without them.
    fn prepare(
        &self,
        writer: &mut Writer,
        writes: &[Overwrite],
        &Room { start, size_limit, .. }: &Room,
        superblock: Option<&Superblock>,
        owners: &mut Owners,
    ) -> Result<Plan> {
        let below =
            |writes: &[Overwrite]| writes.partition_point(|write| write.at < self.pending.synced);
        if let Some(superblock) = superblock {
            let read = &|at, len| self.read(at, len).ok();
            let disk = OnDisk { read, base: superblock.at, synced: self.pending.synced };
            let redo = Redo::plan(writes, start, disk)?;
            let writes = &redo.first[..below(&redo.first)];
            let change =
                Change { writes, disk, superblock, read_new: &|at, len| self.read_new(at, len) };
            let mut order = Order::safe(change, redo.end, owners);
            if self.has_hdf5_values {
                order.needs_undo.fill(true);
            }
            let plan = Plan { redo, order };
            let detours = plan.order.end - start;
            if detours == 0 || plan.order.end <= size_limit {
                let Err(error) = write_past_end(writer, &plan) else { return Ok(plan) };
                if detours == 0 {
                    return Err(error);
                }
                writer.set_len(start)?;
                if !self.is_short_of_room(&error, detours) {
                    return Err(error);
                }
            }
        }
        let order = Order::direct(&writes[..below(writes)], start);
        let plan = Plan { redo: Redo::none(writes, start), order };
        write_past_end(writer, &plan).map(|()| plan)
    }

    fn is_short_of_room(&self, error: &TransferError, wanted: u64) -> bool {
        let TransferError::File(error) = error else { return false };
        match error.raw_os_error() {
            Some(libc::ENOSPC) => free_space(self.pending.file) < wanted + BATCH as u64,
            Some(libc::EDQUOT | libc::EFBIG) => true,
            _ => false,
        }
    }

    /// Once the new state is complete, moves the chunks that were set aside to their places.
    fn redo(&self, writer: &mut Writer, redo: &Redo) -> Result {
        writer.flush()?;
        self.late_error()?;
        writer.give_up_undo();
        for writes in [&redo.chunks, &redo.leaves] {
            write_for_good(writer, writes)?;
            writer.flush()?;
            self.late_error()?;
        }
        Ok(())
    }

    fn note_written(&mut self, superblock: Option<&Superblock>, len: u64) {
        let mut bytes = 0;
        for (at, piece) in self.pending.held.iter() {
            self.pending.known.forget(at..at + piece.len as u64);
            bytes += if piece.is_block { piece.len } else { 0 };
        }
        self.pending.known.make_room(bytes);
        for (at, piece) in self.pending.held.iter().filter(|(_, piece)| piece.is_block) {
            if let Some(block) = piece.shared() {
                self.pending.known.keep(at, block);
            }
        }
        self.pending.known.forget(self.pending.len..u64::MAX);
        superblock.inspect(|it| self.pending.known.replace(it.at, &it.bytes));
        self.pending.known.len = len;
    }
}

fn replace(writer: &mut Writer, superblock: &mut Superblock, new: Vec<u8>) -> Result {
    if new != superblock.bytes {
        let (at, old) = (superblock.at, Old::Known(&superblock.bytes));
        writer.write(Step { at, new: Bytes::Plain(&new), old })?;
        superblock.bytes = new;
    }
    Ok(())
}

fn write_for_good(writer: &mut Writer, writes: &[Overwrite]) -> Result {
    writer.write_for_good(writes.iter().map(|write| (write.at, &write.new)))
}

fn write_past_end(writer: &mut Writer, plan: &Plan) -> Result {
    write_for_good(writer, plan.writes().1)?;
    let mut at = plan.redo.end;
    for copy in &plan.order.copies {
        match copy {
            Copy::Of(from) => writer.copy(from, at)?,
            Copy::Bytes(bytes) => {
                writer.write(Step { at, new: Bytes::Plain(bytes), old: Old::NotNeeded })?;
            }
        }
        at += copy.len();
    }
    writer.flush()
}
