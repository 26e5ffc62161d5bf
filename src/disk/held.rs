//! Writes that wait for the next commit. Reads see them laid over the file.

use crate::gpu::{DeviceSpan, TransferError};
use crate::sys::limits;
use crate::sys::memory::{self, Buffer, Charge};
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

/// Bookkeeping bytes for each piece.
const OVERHEAD: usize = 128;
/// A larger write never gets a copy in memory.
const LARGEST_COPY: usize = 32 << 20;
/// A larger block gets a [`Buffer`], whose allocation may fail without ending the process.
const LARGEST_SHARED_BLOCK: usize = 128 << 10;

/// Beyond this many held bytes, the pipeline flushes the file as soon as it can. Rewritten chunks
/// are copied three times on their way through a commit, which is cheap while they and its scratch
/// space stay in the processor's cache.
pub fn limit() -> usize {
    (capacity() / 2).min(2 << 20)
}

/// The most values that are held in memory while the file cannot be flushed.
pub fn capacity() -> usize {
    (memory::budget() / 8).max(2 << 20)
}

enum Source {
    Host(Buffer),
    /// A block of metadata, which a commit can keep and parse without a copy.
    Block {
        bytes: Arc<[u8]>,
        _charge: Charge,
    },
    Device(DeviceSpan),
    /// In a temporary file, from this offset on.
    Spilled(Arc<File>, u64),
}

/// Part of the bytes of one write.
#[derive(Clone)]
pub struct Piece {
    source: Arc<(Source, usize)>,
    offset: usize,
    pub len: usize,
    /// It is one whole structure of the library's metadata.
    pub is_block: bool,
}

impl Piece {
    fn new(source: Source, len: usize, is_block: bool) -> Self {
        Self { source: Arc::new((source, len)), offset: 0, len, is_block }
    }

    pub fn on_host_from(bytes: &[u8], is_block: bool) -> crate::error::Result<Self> {
        if is_block && bytes.len() <= LARGEST_SHARED_BLOCK {
            let source = Source::Block { bytes: bytes.into(), _charge: Charge::new(bytes.len()) };
            return Ok(Self::new(source, bytes.len(), true));
        }
        let mut copy = Buffer::new(bytes.len())?;
        copy.copy_from_slice(bytes);
        Ok(Self::new(Source::Host(copy), bytes.len(), is_block))
    }

    pub fn part(&self, range: Range<usize>) -> Self {
        let (offset, len) = (self.offset + range.start, range.len());
        Self {
            source: self.source.clone(),
            offset,
            len,
            is_block: self.is_block && len == self.len,
        }
    }

    pub fn on_host(&self) -> Option<&[u8]> {
        match &self.source.0 {
            Source::Host(bytes) => Some(&bytes[self.offset..][..self.len]),
            Source::Block { bytes, .. } => Some(&bytes[self.offset..][..self.len]),
            _ => None,
        }
    }

    /// [`Self::on_host`] to keep. Most blocks need no copy for that.
    pub fn shared(&self) -> Option<Arc<[u8]>> {
        match &self.source.0 {
            Source::Block { bytes, .. } if self.is_block => Some(bytes.clone()),
            _ => self.on_host().map(Arc::from),
        }
    }

    pub fn on_device(&self) -> Option<DeviceSpan> {
        match &self.source.0 {
            Source::Device(span) => Some(span.slice(self.offset, self.len)),
            _ => None,
        }
    }

    pub fn copy_to(&self, to: &mut [u8]) -> Result<(), TransferError> {
        match &self.source.0 {
            Source::Host(bytes) => to.copy_from_slice(&bytes[self.offset..][..self.len]),
            Source::Block { bytes, .. } => to.copy_from_slice(&bytes[self.offset..][..self.len]),
            Source::Device(span) => span.slice(self.offset, self.len).copy_to_host(to)?,
            Source::Spilled(file, at) => file.read_exact_at(to, at + self.offset as u64)?,
        }
        Ok(())
    }
}

/// Disjoint pieces by their offset in the file. A later write replaces what it overlaps.
#[derive(Default)]
pub struct Held {
    pieces: BTreeMap<u64, Piece>,
    /// The whole size of every write that a piece is left of.
    bytes: usize,
    /// A sparse temporary file, in which bytes have the offsets that they will have in the file. So
    /// it is never longer, however often they are replaced.
    spill: Option<Arc<File>>,
}

impl Held {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn iter(&self) -> impl Iterator<Item = (u64, &Piece)> {
        self.pieces.iter().map(|(&at, piece)| (at, piece))
    }

    pub fn starting_at(&self, at: u64) -> Option<&Piece> {
        self.pieces.get(&at)
    }

    /// The parts of `range` that are held, in order.
    pub fn within(&self, range: Range<u64>) -> impl Iterator<Item = (u64, Piece)> {
        let first = self.pieces.range(..range.start).next_back().map_or(range.start, |(&at, _)| at);
        self.pieces.range(first..range.end).filter_map(move |(&at, piece)| {
            let (start, end) = (at.max(range.start), (at + piece.len as u64).min(range.end));
            (start < end).then(|| (start, piece.part((start - at) as usize..(end - at) as usize)))
        })
    }

    /// The other parts.
    pub fn gaps(&self, range: Range<u64>) -> Vec<Range<u64>> {
        let (mut gaps, mut start) = (Vec::new(), range.start);
        for (at, piece) in self.within(range.clone()) {
            gaps.push(start..at);
            start = at + piece.len as u64;
        }
        gaps.push(start..range.end);
        gaps.retain(|gap| !gap.is_empty());
        gaps
    }

    /// Lays the pieces over `buffer`, which holds the file from `at` on.
    pub fn read(&self, at: u64, buffer: &mut [u8]) -> Result<(), TransferError> {
        self.within(at..at + buffer.len() as u64).try_for_each(|(start, piece)| {
            piece.copy_to(&mut buffer[(start - at) as usize..][..piece.len])
        })
    }

    /// Drops whatever is held for `range`.
    pub fn forget(&mut self, range: Range<u64>) {
        while let Some((&at, last)) = self.pieces.range(..range.end).next_back()
            && at + last.len as u64 > range.start
            && !range.is_empty()
            && let Some(piece) = self.pieces.remove(&at)
        {
            if at < range.start {
                self.add(at, piece.part(0..(range.start - at) as usize));
            }
            if at + piece.len as u64 > range.end {
                self.add(range.end, piece.part((range.end - at) as usize..piece.len));
            }
            self.bytes -= OVERHEAD + Arc::into_inner(piece.source).map_or(0, |(_, len)| len);
        }
    }

    fn add(&mut self, at: u64, piece: Piece) {
        self.bytes += OVERHEAD;
        self.pieces.insert(at, piece);
    }

    fn insert(&mut self, at: u64, piece: Piece) {
        self.forget(at..at + piece.len as u64);
        self.bytes += piece.len;
        self.add(at, piece);
    }

    /// Keeps a copy of `bytes`. The library can write any amount in one call, with no chance of a flush, so
    /// values beyond the [`capacity`] go to a temporary file, beside `file` if that is possible.
    pub fn write(&mut self, at: u64, bytes: &[u8], is_block: bool, file: &File) -> io::Result<()> {
        let spills = !is_block && (self.bytes > capacity() || bytes.len() > LARGEST_COPY);
        let piece = match spills.then(|| self.spill(at, bytes, file)).flatten() {
            Some(spilled) => Piece::new(spilled, bytes.len(), is_block),
            None => Piece::on_host_from(bytes, is_block).or(Err(io::ErrorKind::OutOfMemory))?,
        };
        self.insert(at, piece);
        Ok(())
    }

    /// Keeps device memory that nobody will change.
    pub fn write_device(&mut self, at: u64, span: DeviceSpan) {
        let len = span.len();
        self.insert(at, Piece::new(Source::Device(span), len, false));
    }

    /// Call before a `fork`. Both processes will read what is spilled, so neither may replace it.
    pub fn freeze_spill(&mut self) {
        self.spill = None;
    }

    fn spill(&mut self, at: u64, bytes: &[u8], beside: &File) -> Option<Source> {
        if self.spill.is_none() {
            let path = std::fs::read_link(format!("/proc/self/fd/{}", beside.as_raw_fd())).ok();
            let near = path.and_then(|path| tempfile::tempfile_in(path.parent()?).ok());
            self.spill = Some(Arc::new(near.or_else(|| tempfile::tempfile().ok())?));
        }
        let file =
            self.spill.as_ref().filter(|_| at + bytes.len() as u64 <= limits::file_size())?;
        file.write_all_at(bytes, at).ok()?;
        Some(Source::Spilled(file.clone(), at))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_see_the_latest_write_in_memory_or_spilled() {
        let (file, mut random) = (tempfile::tempfile().unwrap(), fastrand::Rng::with_seed(1));
        let (mut held, mut model) = (Held::default(), vec![0u8; 4 * capacity()]);
        for value in 1..200 {
            let at = random.usize(..model.len() - capacity() / 16);
            let range = at..at + random.usize(1..capacity() / 16);
            if random.u8(..5) == 0 {
                held.forget(range.start as u64..range.end as u64);
                model[range].fill(0);
            } else {
                model[range.clone()].fill(value);
                held.write(at as u64, &model[range], false, &file).unwrap();
            }
        }
        assert!(held.spill.is_some());
        let mut seen = vec![0; model.len() - 7];
        held.read(7, &mut seen).unwrap();
        assert!(seen == model[7..]);
        held.forget(0..u64::MAX);
        assert_eq!((held.iter().count(), held.bytes()), (0, 0));
    }
}
