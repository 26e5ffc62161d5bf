//! The right to transfer a range of the file, and the transfers themselves.
//!
//! Claims keep two rules. Transfers of the same bytes happen in the order in which they were
//! claimed. A direct transfer never shares a page with any other, which cuFile forbids.
//!
//! A background job is handed its claim when it is queued. If it took the claim itself, every
//! worker could end up waiting for a job that is still behind them in the queue. A caller's helpers
//! do take claims, so the pool never gives them all of its threads.

use super::file::State;
use super::held::{self, Held};
use super::{DiskFile, PAGE};
use crate::error::{Error, Result, code};
use crate::gpu::{DeviceSpan, TransferError, Transport};
use crate::sys::file::read_or_zero;
use crate::sys::lock;
use crate::sys::memory::Buffer;
use crate::sys::workers::Signal;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

/// How much device memory is staged at a time.
const STAGED: usize = 4 << 20;
const HELD_NOTE: &str =
    "the space was a rewritten chunk's, so the values waited in host memory for the next sync";

/// What a write goes over, which decides whether it can reach the file before the next commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// Space that HDF5 has just handed out. The file on disk may still have something else there.
    New,
    /// Older values of the same elements: the file is valid with either.
    Same,
    /// Whatever HDF5 has in mind, with one whole block of metadata.
    Metadata,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub write: bool,
    pub device: bool,
}

#[derive(Clone, PartialEq, Eq)]
struct Wanted {
    range: Range<u64>,
    access: Access,
}

impl Wanted {
    fn conflicts(&self, other: &Self) -> bool {
        let (a, b) = (self.access, other.access);
        let unit = if a.device || b.device { PAGE } else { 1 };
        let before = |x: &Self, y: &Self| x.range.end.div_ceil(unit) <= y.range.start / unit;
        (a.write || b.write || unit > 1) && !before(self, other) && !before(other, self)
    }
}

pub(super) struct Claims(Signal<Vec<Wanted>>);

impl Default for Claims {
    fn default() -> Self {
        Self(Signal::new(Vec::new()))
    }
}

impl Claims {
    pub fn wait_for_writes(&self) {
        self.0.wait(|held| held.iter().all(|claim| !claim.access.write).then_some(()));
    }
}

pub struct Claim {
    file: Arc<DiskFile>,
    wanted: Wanted,
}

impl Claim {
    pub(super) fn new(file: Arc<DiskFile>, range: Range<u64>, access: Access) -> Self {
        let wanted = Wanted { range, access };
        file.claims.0.wait(|held| {
            held.iter().all(|other| !other.conflicts(&wanted)).then(|| held.push(wanted.clone()))
        });
        Self { file, wanted }
    }

    pub fn read(&self, at: u64, buffer: &mut [u8]) -> Result<()> {
        let _state = self.file.state();
        let read = read_or_zero(&self.file.file, at, buffer).map_err(TransferError::File);
        read.and_then(|()| lock(&self.file.held).read(at, buffer))
            .map_err(|error| self.file.read_failed(error))
    }

    /// How many bytes at the start of a write must be held. The rest goes to the file now.
    fn held_part(&self, state: &State, held: &Held, at: u64, len: usize, space: Space) -> usize {
        let synced = self.file.synced().saturating_sub(at).min(len as u64) as usize;
        match (state, space) {
            _ if !self.file.commits => 0,
            (State::Forked | State::Inherited | State::Failed { .. }, _) => len,
            // New metadata need not wait, but is then written in fewer calls.
            (_, Space::Metadata) if synced > 0 || held.bytes() < held::limit() / 2 => len,
            // A commit can only set a chunk aside if it holds all of it.
            (_, Space::New) if self.file.may_reuse_space() => {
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
                return Error::new(code::EHDFERR);
            }
            let error = self.file.write_failed(error);
            // HDF5 must find its metadata as it left it.
            if self.file.has_failed() {
                let _ = self.try_write(at, bytes, space);
            }
            error
        })
    }

    fn try_write(&self, at: u64, bytes: &[u8], space: Space) -> io::Result<()> {
        let (state, mut held) = (self.file.state(), lock(&self.file.held));
        let is_block = space == Space::Metadata;
        // No value is read from a failed file, but HDF5 writes large attributes as if they were.
        if matches!(*state, State::Failed { .. })
            && !is_block
            && held.bytes() + bytes.len() > held::limit()
        {
            return Ok(());
        }
        // The leaf that names such a chunk must be held too.
        let is_node = is_block && bytes.starts_with(b"TREE") && self.file.may_reuse_space();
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
        self.write_now(at, now.len(), || self.file.file.write_all_at(now, at))
    }

    /// Runs `write`, which goes straight to the file.
    fn write_now<T, E>(
        &self,
        at: u64,
        len: usize,
        write: impl FnOnce() -> std::result::Result<T, E>,
    ) -> std::result::Result<T, E> {
        let (written, end) = (write(), at + len as u64);
        if len > 0 && self.file.commits {
            let mut known = lock(&self.file.known);
            known.forget(at..end);
            known.len = known.len.max(if written.is_ok() { end } else { 0 });
        }
        written
    }

    pub fn read_device(&self, at: u64, span: &DeviceSpan) -> Result<Transport> {
        let state = self.file.state();
        if lock(&self.file.held).within(at..at + span.len() as u64).next().is_none() {
            return self
                .file
                .device
                .read_at(span, at)
                .map_err(|error| self.file.read_failed(error));
        }
        drop(state);
        staged(at, span, |at, part, bytes| {
            self.read(at, bytes).and_then(|()| part.copy_from_host(bytes))
        })
    }

    /// A failure of the GPU does not fail the file: the caller may have another way.
    pub fn write_device(&self, at: u64, span: &DeviceSpan, space: Space) -> Result<Transport> {
        let (state, mut held) = (self.file.state(), lock(&self.file.held));
        if matches!(*state, State::Inherited | State::Failed { .. }) {
            return Err(Error::new(code::EHDFERR));
        }
        let written = if self.held_part(&state, &held, at, span.len(), space) == 0 {
            held.forget(at..at + span.len() as u64);
            drop(held);
            self.write_now(at, span.len(), || self.file.device.write_at(span, at))
        } else if span.is_scratch() {
            held.write_device(at, span.clone());
            drop(held);
            Ok(self.file.device.prepare(span.gpu())?)
        } else {
            drop((state, held));
            return staged(at, span, |at, part, bytes| {
                part.copy_to_host(bytes).and_then(|()| self.write(at, bytes, space))
            });
        };
        drop(state);
        written.map_err(|error| match error {
            TransferError::File(error) => self.file.write_failed(error),
            TransferError::Gpu(error) => error,
        })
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
    Ok(Transport::Staged(HELD_NOTE.into()))
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.file.claims.0.update(|held| {
            if let Some(index) = held.iter().position(|claim| *claim == self.wanted) {
                held.swap_remove(index);
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_conflict_only_when_a_direct_transfer_shares_their_page() {
        let claim = |range, write, device| Wanted { range, access: Access { write, device } };
        assert!(!claim(0..10, true, false).conflicts(&claim(10..20, true, false)));
        assert!(!claim(0..10, false, false).conflicts(&claim(5..20, false, false)));
        assert!(claim(0..11, true, false).conflicts(&claim(10..20, false, false)));
        assert!(claim(0..10, false, true).conflicts(&claim(4095..5000, false, false)));
        assert!(!claim(0..4096, true, true).conflicts(&claim(4096..5000, true, true)));
    }
}
