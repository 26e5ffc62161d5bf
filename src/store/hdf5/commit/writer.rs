//! Makes the writes of a commit in the order given, and can take them back.

use crate::disk::held::{self, Piece};
use crate::gpu::{DeviceFile, TransferError};
use crate::sys::file::{read_or_zero, read_vec, write_all_gathered};
use crate::sys::memory::Buffer;
use std::fs::File;
use std::io::IoSlice;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

/// Adjacent small writes are joined up to this size, and large copies are cut into it.
pub const BATCH: usize = 1 << 20;
/// From this size on, a call costs less than the copy that would join it to the next.
const LARGE: usize = 32 << 10;

pub type Result<T = ()> = std::result::Result<T, TransferError>;

pub struct Step<'a> {
    pub at: u64,
    pub new: Bytes<'a>,
    pub old: Old<'a>,
}

pub enum Bytes<'a> {
    Plain(&'a [u8]),
    Held(&'a Piece),
}

/// What lies under a write at the moment when it is made.
pub enum Old<'a> {
    Known(&'a [u8]),
    /// Known, and in no need of a copy.
    Shared(&'a Arc<[u8]>),
    Unknown,
    /// The last commit is valid without it.
    NotNeeded,
}

pub struct Writer<'a> {
    file: &'a File,
    device: &'a DeviceFile,
    /// The file is at least this long.
    pub len: u64,
    pub has_written: bool,
    /// Bytes that have yet to be written, and their offset.
    joined: (u64, Vec<u8>),
    /// What has been overwritten. None if there is no way back.
    replaced: Option<Vec<(u64, Arc<[u8]>)>>,
    /// How much of that had to be read.
    bytes_read: usize,
}

impl<'a> Writer<'a> {
    pub fn new(file: &'a File, device: &'a DeviceFile, len: u64) -> Self {
        Self {
            file,
            device,
            len,
            has_written: false,
            joined: (0, Vec::with_capacity(LARGE / 4)),
            replaced: Some(Vec::new()),
            bytes_read: 0,
        }
    }

    pub fn write(&mut self, Step { at, new, old }: Step) -> Result {
        let len = match new {
            Bytes::Plain(bytes) => bytes.len(),
            Bytes::Held(piece) => piece.len,
        };
        // What is read for the undo must be on disk, and what is joined is one write.
        if at != self.joined_end() {
            self.flush()?;
        }
        self.remember(at, len, old);
        self.has_written = true;
        self.len = self.len.max(at + len as u64);
        let piece = match new {
            Bytes::Plain(bytes) => return self.join(at, bytes),
            Bytes::Held(piece) => piece,
        };
        match (piece.on_host(), piece.on_device()) {
            (Some(bytes), _) => self.join(at, bytes),
            (_, Some(span)) => {
                self.flush().and_then(|()| self.device.write_at(&span, at).map(drop))
            }
            _ => self.in_batches(at, len, |part, bytes| piece.part(part).copy_to(bytes)),
        }
    }

    /// Writes pieces, each at its offset, over bytes that nothing needs.
    pub fn write_for_good<'p>(&mut self, pieces: impl Iterator<Item = (u64, &'p Piece)>) -> Result {
        let mut pieces = pieces.peekable();
        let if_large = |piece: &'p Piece| piece.on_host().filter(|bytes| bytes.len() >= LARGE / 4);
        while let Some((at, piece)) = pieces.next() {
            let (mut end, mut run) = (at + piece.len as u64, Vec::from_iter(if_large(piece)));
            while !run.is_empty()
                && let Some((_, next)) =
                    pieces.next_if(|it| it.0 == end && if_large(it.1).is_some())
            {
                end += next.len as u64;
                run.extend(next.on_host());
            }
            if run.len() < 2 {
                self.write(Step { at, new: Bytes::Held(piece), old: Old::NotNeeded })?;
                continue;
            }
            self.flush()?;
            (self.len, self.has_written) = (self.len.max(end), true);
            write_all_gathered(
                self.file,
                at,
                &mut Vec::from_iter(run.into_iter().map(IoSlice::new)),
            )?;
        }
        Ok(())
    }

    /// Copies bytes of the file to where nothing is.
    pub fn copy(&mut self, from: &Range<u64>, to: u64) -> Result {
        let (file, len) = (self.file, from.end - from.start);
        (self.len, self.has_written) = (self.len.max(to + len), true);
        self.in_batches(to, len as usize, |part, bytes| {
            Ok(read_or_zero(file, from.start + part.start as u64, bytes)?)
        })
    }

    pub fn set_len(&mut self, len: u64) -> Result {
        self.file.set_len(len)?;
        (self.len, self.has_written) = (len, true);
        Ok(())
    }

    fn remember(&mut self, at: u64, len: usize, old: Old) {
        let Some(replaced) = &mut self.replaced else { return };
        let old = match old {
            Old::NotNeeded => return,
            Old::Known(bytes) => Some(bytes.into()),
            Old::Shared(bytes) => Some(bytes.clone()),
            Old::Unknown => {
                self.bytes_read += len;
                let fits = self.bytes_read <= held::capacity();
                fits.then(|| read_vec(self.file, at, len).ok()).flatten().map(Arc::from)
            }
        };
        match old {
            Some(old) => replaced.push((at, old)),
            None => self.give_up_undo(),
        }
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

    fn joined_end(&self) -> u64 {
        self.joined.0 + self.joined.1.len() as u64
    }

    fn join(&mut self, at: u64, bytes: &[u8]) -> Result {
        let is_large = bytes.len() >= LARGE;
        if at != self.joined_end() || is_large || self.joined.1.len() + bytes.len() > BATCH {
            self.flush()?;
            self.joined.0 = at;
        }
        if is_large {
            return Ok(self.file.write_all_at(bytes, at)?);
        }
        self.joined.1.extend_from_slice(bytes);
        Ok(())
    }

    pub fn flush(&mut self) -> Result {
        let (at, joined) = &mut self.joined;
        let written = self.file.write_all_at(joined, *at);
        joined.clear();
        Ok(written?)
    }

    pub fn give_up_undo(&mut self) {
        self.replaced = None;
    }

    /// Goes back through the states that the writes led through, each of which is valid, and stops
    /// at the first failure. True if it got to the start.
    pub fn undo(&self) -> bool {
        let restore = |(at, old): &(u64, Arc<[u8]>)| {
            read_vec(self.file, *at, old.len()).is_ok_and(|now| now == **old)
                || self.file.write_all_at(old, *at).is_ok()
        };
        self.replaced.as_ref().is_some_and(|replaced| replaced.iter().rev().all(restore))
    }
}
