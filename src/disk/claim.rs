//! The right to transfer a range of the file, and the transfers themselves.

use super::file::{DiskFile, State};
use super::held::{self, Held};
use super::ledger::{Entry, Wanted};
use crate::error::{Error, ErrorKind, Result};
use crate::gpu::{DeviceSpan, Placed, TransferError, Transport};
use crate::note::Note;
use crate::stages::device::copy_together;
use crate::sys::file::read_or_zero;
use crate::sys::lock;
use crate::sys::memory::Buffer;
use crate::sys::workers::{Job, Task};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// How much device memory is staged at a time.
const STAGED: usize = 4 << 20;

/// What a write goes over, which decides whether it can reach the file before the next commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// Space that the library has just handed out, and that nothing on disk points to.
    Unused,
    /// The same, but the file on disk may still have something else there.
    Reused,
    /// Older values of the same elements: the file is valid with either.
    Same,
    /// One whole block of metadata, which may overwrite live data.
    Metadata,
    /// A block of metadata that says where chunks are.
    ChunkIndex,
}

/// Where bytes are to be written.
#[derive(Clone, Copy)]
pub struct Place {
    pub at: u64,
    pub space: Space,
}

pub struct Claim {
    /// Dropped first: a close that has waited for this claim must be the last to hold the file.
    file: Arc<DiskFile>,
    _entry: Entry,
}

impl Claim {
    pub(super) fn new(file: Arc<DiskFile>, wanted: Wanted) -> Self {
        file.ledger.enter(&wanted);
        Self { _entry: Entry(file.ledger.clone(), wanted), file }
    }

    /// Gives the job too if it can start now. Otherwise it is started in its turn.
    pub(super) fn for_job(
        file: &Arc<DiskFile>,
        wanted: Wanted,
        work: impl FnOnce(&Self) -> Result<()> + Send + 'static,
    ) -> (Task<()>, Option<Job>) {
        let claim = Self { file: file.clone(), _entry: Entry(file.ledger.clone(), wanted.clone()) };
        // The file must have failed before the claim goes, or a flush could count this as written.
        let (task, job) = Task::prepare(move || work(&claim).map_err(|why| claim.file.fail(why)));
        (task, file.ledger.enter_job(wanted, job))
    }

    pub fn read(&self, at: u64, buffer: &mut [u8]) -> Result<()> {
        let _state = self.file.state();
        read_or_zero(&self.file.file, at, buffer)
            .and_then(|()| self.file.undo_others_saves())
            .map_err(TransferError::File)
            .and_then(|()| lock(&self.file.held).read(at, buffer))
            .map_err(|error| self.file.read_failed(error))
    }

    /// Call with a block of metadata that was just read. A commit then need not read it again.
    pub fn remember(&self, at: u64, block: &[u8]) {
        let (state, end) = (self.file.state(), at + block.len() as u64);
        if matches!(*state, State::Live) && lock(&self.file.held).within(at..end).next().is_none() {
            lock(&self.file.known).replace(at, block);
        }
    }

    /// How many bytes at the start of a write must be held. The rest goes to the file now.
    fn held_part(&self, state: &State, held: &Held, at: u64, len: usize, space: Space) -> usize {
        let synced = self.file.synced().saturating_sub(at).min(len as u64) as usize;
        match (state, space) {
            _ if !self.file.commits => 0,
            (State::Forked | State::Inherited | State::Failed { .. }, _) => len,
            // New metadata need not wait, but is then written in fewer calls.
            (_, Space::Metadata | Space::ChunkIndex)
                if synced > 0 || held.bytes() < held::limit() / 2 =>
            {
                len
            }
            // A commit can only set a chunk aside if it holds all of it.
            (_, Space::Reused) if self.file.may_reuse_space() => {
                if synced > 0 {
                    len
                } else {
                    0
                }
            }
            // Values stay with the held version of their chunk.
            _ => held
                .within(at..at + synced as u64)
                .last()
                .map_or(0, |(start, piece)| (start - at) as usize + piece.len),
        }
    }

    pub fn write(&self, at: u64, bytes: &[u8], space: Space) -> Result<()> {
        self.try_write(at, bytes, space).map_err(|error| {
            // A bad buffer is the fault of whoever passed it, and has done the file no harm.
            if error.raw_os_error() == Some(libc::EFAULT) {
                return Error::new(ErrorKind::File);
            }
            let error = self.file.write_failed(error);
            // The library must find its metadata as it left it.
            if self.file.has_failed() {
                let _ = self.try_write(at, bytes, space);
            }
            error
        })
    }

    fn try_write(&self, at: u64, bytes: &[u8], space: Space) -> io::Result<()> {
        let (state, mut held) = (self.file.state(), lock(&self.file.held));
        let is_block = matches!(space, Space::Metadata | Space::ChunkIndex);
        // No value is read from a failed file, but the library writes large attributes as if they were.
        if matches!(*state, State::Failed { .. })
            && !is_block
            && held.bytes() + bytes.len() > held::capacity() / 2
        {
            return Ok(());
        }
        // The leaf that names such a chunk must be held too.
        let is_node = space == Space::ChunkIndex && self.file.may_reuse_space();
        let held_part = if is_node {
            bytes.len()
        } else {
            self.held_part(&state, &held, at, bytes.len(), space)
        };
        let (waiting, now) = bytes.split_at(held_part);
        held.forget(at..at + bytes.len() as u64);
        if !waiting.is_empty() {
            held.write(at, waiting, is_block, &self.file.file)?;
        }
        drop(held);
        let at = at + waiting.len() as u64;
        let written = self.file.file.write_all_at(now, at);
        self.note_write(at..at + now.len() as u64, written.is_ok());
        written
    }

    /// Call after each write that goes straight to the file.
    fn note_write(&self, range: Range<u64>, succeeded: bool) {
        if !range.is_empty() && self.file.commits {
            self.file.has_direct_writes.store(true, Relaxed);
            let mut known = lock(&self.file.known);
            known.len = known.len.max(if succeeded { range.end } else { 0 });
            known.forget(range);
        }
    }

    pub fn read_device(&self, at: u64, span: &DeviceSpan) -> Result<Transport> {
        let state = self.file.state();
        let is_held = || lock(&self.file.held).within(at..at + span.len() as u64).next().is_some();
        if !is_held() {
            let failed = |error| self.file.read_failed(error);
            let transport = self.file.device.read_at(span, at).map_err(failed)?;
            self.file.undo_others_saves().map_err(|error| failed(error.into()))?;
            if !is_held() {
                return Ok(transport);
            }
        }
        drop(state);
        staged(at, span, |at, part, bytes| {
            self.read(at, bytes).and_then(|()| part.copy_from_host(bytes))
        })
    }

    /// Writes disjoint spans of one GPU, and gives the reason if any was staged. A failure of the
    /// GPU does not fail the file: the caller may have another way.
    pub fn write_device(&self, spans: &[(Place, DeviceSpan)]) -> Result<Option<Note>> {
        let (state, mut held) = (self.file.state(), lock(&self.file.held));
        if matches!(*state, State::Inherited | State::Failed { .. }) {
            return Err(Error::new(ErrorKind::File));
        }
        let (mut now, mut on_host, mut is_new) = (Vec::new(), Vec::new(), true);
        for (Place { at, space }, span) in spans.iter().cloned() {
            let gpu = span.gpu();
            if self.held_part(&state, &held, at, span.len(), space) == 0 {
                held.forget(at..at + span.len() as u64);
                is_new &= space != Space::Same;
                now.push(Placed { at, span });
            } else if span.is_scratch() && held.bytes() + span.len() <= gpu.limit() / 4 {
                held.write_device(at, span);
            } else {
                on_host.push((at, space, span));
            }
        }
        drop(held);
        let fresh = if is_new && self.file.commits { self.file.synced() } else { u64::MAX };
        let written =
            (!now.is_empty()).then(|| self.file.device.write(&mut now, fresh, copy_together));
        let succeeded = !matches!(written, Some(Err(_)));
        now.iter().for_each(|piece| self.note_write(piece.at..piece.end(), succeeded));
        drop(state);
        let mut why = match written.transpose() {
            Ok(transport) => transport.and_then(Transport::why_staged),
            Err(TransferError::File(error)) => return Err(self.file.write_failed(error)),
            Err(TransferError::Gpu(error)) => return Err(error),
        };
        for (at, space, span) in on_host {
            let transport = staged(at, &span, |at, part, bytes| {
                part.copy_to_host(bytes).and_then(|()| self.write(at, bytes, space))
            });
            why = transport?.why_staged();
        }
        Ok(why)
    }
}

/// Calls `transfer` with each part of `span`, its offset in the file, and a host buffer as long.
fn staged(
    at: u64,
    span: &DeviceSpan,
    transfer: impl Fn(u64, DeviceSpan, &mut [u8]) -> Result<()>,
) -> Result<Transport> {
    let mut buffer = Buffer::new(span.len().min(STAGED))?;
    for done in (0..span.len()).step_by(STAGED) {
        let len = STAGED.min(span.len() - done);
        transfer(at + done as u64, span.slice(done, len), &mut buffer[..len])?;
    }
    Ok(Transport::Staged(Note::HeldOnHost))
}
