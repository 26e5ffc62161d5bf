//! Bytes that go between the caller's buffer and the file as they are, within the call.

use crate::disk::{Access, DiskFile, Place, Space};
use crate::error::Result;
use crate::gpu::DeviceSpan;
use crate::model::{Direction, Plan};
use crate::report::Tally;
use crate::sys::limits::page_size;
use crate::sys::{HostSpan, memory, workers};
use std::sync::Arc;

/// The size of one transfer: large enough for full speed, small enough to keep several in flight.
pub const TASK_BYTES: usize = 4 << 20;
/// The least work for which it pays to wake another thread.
const BYTES_PER_THREAD: usize = 128 << 10;

/// How many threads to use on `bytes` of copying.
pub fn threads_for(bytes: usize) -> usize {
    bytes / BYTES_PER_THREAD
}

/// How many bytes to convert at a time, in a range of `total` that goes through a buffer.
///
/// Pieces that stay in the processor's cache are fastest, but each is a system call.
pub fn piece_bytes(total: usize) -> usize {
    (total / 2).clamp(1 << 20, 16 << 20).min((memory::budget() / 8).max(64 << 10))
}

/// The place of the value at `offset` in unfiltered storage at `at`.
pub fn place_within(plan: &Plan, at: u64, offset: usize) -> Place {
    Place { at: at + (offset * plan.element.size()) as u64, space: Space::Same }
}

#[derive(Clone, Copy)]
pub struct Run {
    pub place: Place,
    pub user: usize,
    pub len: usize,
}

/// Runs that are adjacent on both sides are joined.
#[derive(Default)]
pub struct Runs(Vec<Run>);

impl From<Vec<Run>> for Runs {
    fn from(runs: Vec<Run>) -> Self {
        Self(runs)
    }
}

impl Runs {
    pub fn push(&mut self, place: Place, user: usize, len: usize) {
        match self.0.last_mut() {
            Some(last)
                if last.place.at + last.len as u64 == place.at
                    && last.user + last.len == user
                    && last.place.space == place.space =>
            {
                last.len += len;
            }
            _ => self.0.push(Run { place, user, len }),
        }
    }

    /// Takes out the runs that are shorter than `len`.
    pub fn take_shorter(&mut self, len: usize) -> Vec<Run> {
        self.0.extract_if(.., |run| run.len < len).collect()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Pieces of about `most` bytes. They end at page boundaries of the file, or as near to them as
    /// leaves numbers whole.
    pub fn cut(self, most: usize) -> Vec<Run> {
        let (page, mut pieces) = (page_size(), Vec::new());
        let most = most.next_multiple_of(page);
        for mut run in self.0 {
            while run.len > most {
                let len = (most - (run.place.at % page as u64) as usize).max(8) / 8 * 8;
                pieces.push(Run { len, ..run });
                run.place.at += len as u64;
                run.user += len;
                run.len -= len;
            }
            pieces.push(run);
        }
        pieces
    }

    /// Runs `transfer` on several pieces at a time.
    fn each(self, transfer: impl Fn(Run) -> Result<()> + Sync) -> Result<()> {
        let total: usize = self.0.iter().map(|run| run.len).sum();
        let threads = workers::threads().min(threads_for(total)).max(1);
        let pieces = self.cut(total.div_ceil(threads).min(TASK_BYTES));
        workers::map(pieces, threads, transfer).map(drop)
    }

    /// File systems let one buffered write into a file at a time, so more threads would only spin.
    pub fn write(self, file: &Arc<DiskFile>, user: HostSpan) -> Result<()> {
        self.0.into_iter().try_for_each(|Run { place, user: offset, len }| {
            let claim = file.claim(place.at, len, Access { write: true, device: false });
            claim.write(place.at, user.run(offset, len), place.space)
        })
    }

    /// `tally` hears of the bytes that were meant for cuFile and were staged.
    pub fn on_device(
        self,
        file: &Arc<DiskFile>,
        direction: Direction,
        user: &DeviceSpan,
        tally: &Tally,
    ) -> Result<()> {
        self.each(|run| {
            let span = user.slice(run.user, run.len);
            move_span(file, direction, run.place, &span, tally, run.len)
        })
    }
}

/// One transfer between the GPU and the file, on behalf of `counted` bytes of the caller's.
pub fn move_span(
    file: &Arc<DiskFile>,
    direction: Direction,
    place: Place,
    span: &DeviceSpan,
    tally: &Tally,
    counted: usize,
) -> Result<()> {
    let claim = file.claim(
        place.at,
        span.len(),
        Access { write: direction == Direction::Put, device: true },
    );
    let staged = match direction {
        Direction::Put => claim.write_device(&[(place, span.clone())])?,
        Direction::Get => claim.read_device(place.at, span)?.why_staged(),
    };
    if let Some(why) = staged {
        tally.demote(direction, counted, why);
    }
    Ok(())
}
