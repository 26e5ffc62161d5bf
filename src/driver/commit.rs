//! Takes the file on disk from one sync to the next.
//!
//! Between commits, nothing that the file points to is overwritten, but for unfiltered values that
//! are replaced where they lie. Within one, [`Order`] keeps the file valid after each write, and a
//! failure puts back what has been overwritten.

use super::held::{self, Held, Piece};
use super::order::{Copy, OnDisk, Order, Overwrite, Stage};
use super::owners::Owners;
use crate::format::Superblock;
use crate::gpu::{DeviceFile, TransferError};
use crate::sys::file::{free_space, late_error, read_or_zero, read_vec};
use crate::sys::limits;
use crate::sys::memory::Buffer;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

/// Adjacent small writes are joined up to this size, and large copies are cut into it.
const BATCH: usize = 1 << 20;

type Result<T = ()> = std::result::Result<T, TransferError>;

pub struct Commit<'a> {
    pub file: &'a File,
    pub device: &'a DeviceFile,
    pub held: &'a Held,
    /// The end of what the last commit left.
    pub synced: u64,
    /// The length that the file is to have.
    pub len: u64,
    pub asks_late_errors: bool,
    /// Bytes past that length may be another process's.
    pub is_forked: bool,
    /// So may be those up to the end that the superblock gives.
    pub has_other_writer: bool,
}

pub struct Failure {
    pub error: TransferError,
    /// The file is as the last commit left it. Otherwise it is valid, but needs its whole length.
    pub undone: bool,
}

/// One write, and the bytes under it if they are known.
struct Step<'a> {
    at: u64,
    new: Bytes<'a>,
    old: Option<&'a [u8]>,
}

enum Bytes<'a> {
    Plain(&'a [u8]),
    Held(&'a Piece),
}

impl Commit<'_> {
    pub fn run(&self, owners: &mut Owners) -> std::result::Result<(), Failure> {
        let mut writer = Writer::new(self);
        self.write(&mut writer, owners).map_err(|error| Failure { error, undone: writer.undo() })
    }

    /// Whether the commit would change more than the superblock.
    pub fn changes_contents(&self) -> bool {
        let superblock = self.superblock().map(|superblock| superblock.at);
        let writes = self.overwrites().unwrap_or_default();
        writes.iter().any(|write| Some(write.at) != superblock)
    }

    fn late_error(&self) -> io::Result<()> {
        if self.asks_late_errors { late_error(self.file) } else { Ok(()) }
    }

    fn superblock(&self) -> Option<Superblock> {
        Superblock::find(&|at, len| read_vec(self.file, at, len).ok(), self.synced)
    }

    /// HDF5 rewrites many blocks as they were, and those are left out.
    fn overwrites(&self) -> io::Result<Vec<Overwrite>> {
        let mut writes = Vec::new();
        for (at, new) in self.held.iter().take_while(|(at, _)| *at < self.synced) {
            let old = new.is_block.then(|| read_vec(self.file, at, new.len)).transpose()?;
            if old.is_none() || old.as_deref() != new.on_host() {
                writes.push(Overwrite { at, new: new.clone(), old });
            }
        }
        Ok(writes)
    }

    fn write(&self, writer: &mut Writer, owners: &mut Owners) -> Result {
        let (superblock, mut writes) = (self.superblock(), self.overwrites()?);
        let is_superblock =
            |write: &Overwrite| superblock.as_ref().is_some_and(|s| s.at == write.at);
        let new_superblock = writes.iter().position(is_superblock).map(|it| writes.remove(it));

        for (at, piece) in self.held.iter().filter(|(at, _)| *at >= self.synced) {
            writer.write(Step { at, new: Bytes::Held(piece), old: None })?;
        }
        writer.flush()?;
        let found = if self.is_forked { self.file.metadata()?.len() } else { 0 };
        let len = self.len.max(found);
        let order = self.set_copies_aside(writer, &writes, superblock.as_ref(), owners, len)?;
        let end = if order.copies.is_empty() { self.len } else { order.end };
        let on_disk = self.file.metadata()?.len();
        if on_disk < end {
            self.file.set_len(end)?;
        }
        // Nothing may point to new bytes that a network file system is about to refuse.
        self.late_error()?;

        let widened =
            superblock.as_ref().filter(|old| old.end() < end).map(|old| old.with_end(end));
        let final_superblock;
        let mut steps = Vec::new();
        if let Some((old, new)) = superblock.as_ref().zip(widened.as_ref()) {
            steps.push(Step { at: old.at, new: Bytes::Plain(new), old: Some(&old.bytes) });
        }
        steps.extend(order.steps(&writes));
        if let Some(old) = &superblock {
            let last = new_superblock.as_ref().and_then(|write| write.new.on_host());
            let last = last.unwrap_or(&old.bytes);
            let last = &old.replaced_by(last, if self.has_other_writer { old.end() } else { 0 });
            if last != widened.as_ref().unwrap_or(&old.bytes) {
                final_superblock = last.clone();
                steps.push(Step {
                    at: old.at,
                    new: Bytes::Plain(&final_superblock),
                    old: Some(&old.bytes),
                });
            }
        }
        steps.into_iter().try_for_each(|step| writer.write(step))?;
        writer.flush()?;
        self.late_error()?;
        // The commit is complete, and a file that is too long does no harm.
        if on_disk.max(end) > len {
            let _ = self.file.set_len(len);
        }
        Ok(())
    }

    /// Chooses the order, and writes its copies. If the file fits but they do not, it goes without.
    fn set_copies_aside(
        &self,
        writer: &mut Writer,
        writes: &[Overwrite],
        superblock: Option<&Superblock>,
        owners: &mut Owners,
        len: u64,
    ) -> Result<Order> {
        let start = len.max(self.synced);
        let Some(superblock) = superblock else { return Ok(Order::direct(writes, start)) };
        let read = &|at, len| read_vec(self.file, at, len).ok();
        let disk = OnDisk { read, base: superblock.at, synced: self.synced };
        let order = Order::safe(writes, start, disk, owners);
        if order.copies.is_empty() {
            return Ok(order);
        }
        if order.end <= limits::file_size() {
            let error = match writer.write_copies(start, &order.copies) {
                Err(TransferError::File(error)) => error,
                written => return written.map(|()| order),
            };
            self.file.set_len(start)?;
            let is_short_of_room = match error.raw_os_error() {
                Some(libc::ENOSPC) => free_space(self.file) < order.end - start + BATCH as u64,
                Some(libc::EDQUOT | libc::EFBIG) => true,
                _ => false,
            };
            if !is_short_of_room {
                return Err(error.into());
            }
        }
        Ok(Order::direct(writes, start))
    }
}

impl Order {
    fn steps<'a>(&'a self, writes: &'a [Overwrite]) -> impl Iterator<Item = Step<'a>> {
        let overwrites = writes.iter().zip(&self.stages).map(|(write, &stage)| {
            (stage, Step { at: write.at, new: Bytes::Held(&write.new), old: write.old.as_deref() })
        });
        let restorations = self.redirections.iter().filter_map(|block| {
            let old = Some(&block.old[..]);
            Some((block.restore?, Step { at: block.at, new: Bytes::Plain(&block.old), old }))
        });
        let mut staged: Vec<(Stage, Step)> = overwrites.chain(restorations).collect();
        staged.sort_by_key(|(stage, step)| (*stage, step.at));
        let redirections = self.redirections.iter().map(|block| Step {
            at: block.at,
            new: Bytes::Plain(&block.new),
            old: Some(&block.old),
        });
        redirections.chain(staged.into_iter().map(|(_, step)| step))
    }
}

/// Makes writes in the order given, and can take them back.
struct Writer<'a> {
    commit: &'a Commit<'a>,
    /// Bytes that have yet to be written, and their offset.
    joined: (u64, Vec<u8>),
    /// What has been overwritten. None if that was too much to keep.
    replaced: Option<Vec<(u64, Vec<u8>)>>,
    /// The values, as against metadata, in `replaced`.
    replaced_values: usize,
}

impl<'a> Writer<'a> {
    fn new(commit: &'a Commit) -> Self {
        Self { commit, joined: (0, Vec::new()), replaced: Some(Vec::new()), replaced_values: 0 }
    }

    fn write(&mut self, Step { at, new, old }: Step) -> Result {
        let len = match new {
            Bytes::Plain(bytes) => bytes.len(),
            Bytes::Held(piece) => piece.len,
        };
        if at < self.commit.synced {
            self.remember(at, len, old);
        }
        let piece = match new {
            Bytes::Plain(bytes) => return self.join(at, bytes),
            Bytes::Held(piece) => piece,
        };
        match (piece.on_host(), piece.on_device()) {
            (Some(bytes), _) => self.join(at, bytes),
            (_, Some(span)) => {
                self.flush().and_then(|()| self.commit.device.write_at(&span, at).map(drop))
            }
            _ => self.in_batches(at, len, |part, bytes| piece.part(part).copy_to(bytes)),
        }
    }

    fn remember(&mut self, at: u64, len: usize, old: Option<&[u8]>) {
        self.replaced_values += if old.is_none() { len } else { 0 };
        let fits = self.replaced_values <= 2 * held::limit();
        let read = || read_vec(self.commit.file, at, len).ok();
        match (&mut self.replaced, fits.then(|| old.map(<[u8]>::to_vec).or_else(read)).flatten()) {
            (Some(replaced), Some(old)) => replaced.push((at, old)),
            _ => self.replaced = None,
        }
    }

    fn write_copies(&mut self, mut at: u64, copies: &[Copy]) -> Result {
        let file = self.commit.file;
        for copy in copies {
            at += match copy {
                Copy::Bytes(bytes) => self.join(at, bytes).map(|()| bytes.len() as u64)?,
                Copy::Of(from) => {
                    let len = from.end - from.start;
                    self.in_batches(at, len as usize, |part, bytes| {
                        Ok(read_or_zero(file, from.start + part.start as u64, bytes)?)
                    })?;
                    len
                }
            };
        }
        self.flush()
    }

    /// Writes `len` bytes, of which `fetch` gives one part at a time.
    fn in_batches(
        &mut self,
        at: u64,
        len: usize,
        fetch: impl Fn(Range<usize>, &mut [u8]) -> Result,
    ) -> Result {
        let mut buffer = Buffer::new(len.min(BATCH))?;
        (0..len).step_by(BATCH).try_for_each(|done| {
            let bytes = &mut buffer[..BATCH.min(len - done)];
            fetch(done..done + bytes.len(), bytes)?;
            self.join(at + done as u64, bytes)
        })
    }

    fn join(&mut self, at: u64, bytes: &[u8]) -> Result {
        let (start, joined) = &self.joined;
        if at != start + joined.len() as u64 || joined.len() + bytes.len() > BATCH {
            self.flush()?;
            self.joined.0 = at;
        }
        if bytes.len() >= BATCH / 4 && self.joined.1.is_empty() {
            return Ok(self.commit.file.write_all_at(bytes, at)?);
        }
        self.joined.1.extend_from_slice(bytes);
        Ok(())
    }

    fn flush(&mut self) -> Result {
        let (at, joined) = &mut self.joined;
        let written = self.commit.file.write_all_at(joined, *at);
        joined.clear();
        Ok(written?)
    }

    /// True if everything was put back. A part is never: it might not go with the rest.
    fn undo(&self) -> bool {
        let mut all_written = self.replaced.is_some();
        for (at, old) in self.replaced.iter().flatten().rev() {
            let is_intact = read_vec(self.commit.file, *at, old.len()).is_ok_and(|now| now == *old);
            all_written &= is_intact || self.commit.file.write_all_at(old, *at).is_ok();
        }
        all_written
    }
}
