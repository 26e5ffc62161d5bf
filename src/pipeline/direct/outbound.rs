//! Unfiltered values on their way from a GPU to a place that the file already has for them.

use super::runs::Runs;
use super::write::start_write;
use crate::disk::{DiskFile, Place};
use crate::error::{ErrorKind, Result};
use crate::gpu::{DeviceBuffer, DeviceSpan, Gpu, Need, Origin, in_loads};
use crate::model::{Direction, Plan, RangeStatus, Window};
use crate::pipeline::assemble::gather_on_device;
use crate::pipeline::chunk::verbatim;
use crate::pipeline::encode::{CufileByteCount, Encoded};
use crate::pipeline::transfer::Transfer;
use crate::report::Path;
use crate::stages::device::copy_together;
use crate::sys::workers::Job;
use std::sync::Arc;

const WIDEST_VALUE: u64 = 16;

/// A window whose values fill `len` bytes of the file, but for any padding.
#[derive(Clone)]
pub struct Piece {
    pub window: Window,
    pub place: Place,
    pub len: usize,
}

pub struct Outbound<'a> {
    pub plan: &'a Plan,
    pub disk: &'a Arc<DiskFile>,
    pub transfer: Transfer<'a>,
    pub user: &'a DeviceSpan,
    pub path: Path,
    /// The values are only copied into the arena, and a worker writes them from there. Otherwise they
    /// are in the file on return.
    pub writes_behind: bool,
}

/// The most that one job writes. Several are then in the arena at once.
pub fn load_bytes(gpu: &Gpu) -> usize {
    (gpu.limit() / 8).clamp(4096, 64 << 20)
}

/// For one of so many `pieces`, which belongs `at` an offset. One alone is laid out so that it need not
/// be packed, unless that would misalign the values that a kernel stores.
pub fn scratch_for(
    gpu: &Gpu,
    at: u64,
    len: usize,
    pieces: usize,
    need: Need,
) -> Result<DeviceSpan> {
    let at = if pieces == 1 && at.is_multiple_of(WIDEST_VALUE) { at } else { 0 };
    gpu.alloc_like_file(at, len, need)
}

impl Outbound<'_> {
    pub fn load(&self) -> usize {
        load_bytes(self.user.gpu())
    }

    /// Where the `len` bytes of a window are in the caller's buffer, if they need no kernel. Managed
    /// memory may be anywhere, so DMA cannot use it.
    pub fn offset_if_verbatim(&self, window: &Window, len: usize) -> Option<usize> {
        verbatim(self.transfer.conversion, window, len).filter(|_| !self.user.is_managed())
    }

    pub fn write(&self, mut pieces: Vec<Piece>) -> Result<RangeStatus> {
        let mut runs = Runs::default();
        pieces.retain(|Piece { window, place, len }| {
            let offset = self.offset_if_verbatim(window, *len);
            offset.map(|offset| runs.push(*place, offset, *len)).is_none()
        });
        if self.writes_behind { self.copy(runs) } else { self.write_now(runs) }?;
        self.convert(pieces)
    }

    fn write_now(&self, runs: Runs) -> Result<()> {
        runs.on_device(self.disk, Direction::Put, self.user, self.transfer.tally)
    }

    /// Bytes that go as they are. If there is no memory for them, they go straight to the file.
    fn copy(&self, runs: Runs) -> Result<()> {
        let gpu = self.user.gpu();
        for load in in_loads(runs.cut(self.load()), self.load(), |run| DeviceBuffer::cost(run.len))
        {
            let bytes = load.iter().map(|run| run.len).sum();
            gpu.wait_for_room(2 * bytes);
            let copies = load
                .iter()
                .map(|run| scratch_for(gpu, run.place.at, run.len, load.len(), Need::Optional));
            let copies = match copies.collect::<Result<Vec<_>>>() {
                Err(error) if error.kind == ErrorKind::GpuMemory => {
                    self.write_now(Runs::from(load))?;
                    continue;
                }
                copies => copies?,
            };
            let stream = gpu.stream()?;
            let origins = load.iter().map(|run| Origin::Device(self.user.slice(run.user, run.len)));
            copy_together(&stream, &origins.zip(copies.iter().cloned()).collect::<Vec<_>>())?;
            stream.synchronize()?;
            self.write_scratch(load.iter().map(|run| run.place).zip(copies), bytes)?;
        }
        Ok(())
    }

    fn convert(&self, pieces: Vec<Piece>) -> Result<RangeStatus> {
        let (gpu, mut range) = (self.user.gpu(), RangeStatus::InRange);
        for load in in_loads(pieces, self.load(), |it| DeviceBuffer::cost(it.len)) {
            gpu.wait_for_room(2 * load.iter().map(|it| it.len).sum::<usize>());
            let (mut padded, mut parts) = (Vec::new(), Vec::new());
            for Piece { window, place, len } in &load {
                let scratch = scratch_for(gpu, place.at, *len, load.len(), Need::Essential)?;
                let is_padded = window.values() * self.plan.element.size() < *len;
                padded.extend(is_padded.then(|| scratch.clone()));
                parts.push((scratch, window));
            }
            let conversion = self.transfer.conversion;
            range |= gather_on_device(self.plan, conversion, self.user, &padded, &parts)?;
            let counted = load.iter().map(|it| self.transfer.counted(&it.window)).sum();
            let spans = parts.into_iter().map(|(span, _)| span);
            self.write_scratch(load.iter().map(|it| it.place).zip(spans), counted)?;
        }
        Ok(range)
    }

    fn write_scratch(
        &self,
        spans: impl Iterator<Item = (Place, DeviceSpan)>,
        counted: usize,
    ) -> Result<()> {
        let pieces = spans.map(|(place, span)| (place, Encoded::on_device(span))).collect();
        let counted = CufileByteCount::new(self.transfer.tally, self.path, counted);
        let (task, job) = start_write(self.disk, pieces, vec![counted]);
        if self.writes_behind {
            job.and_then(Job::spawn_to_sleep).into_iter().for_each(Job::run);
            return Ok(());
        }
        job.into_iter().for_each(Job::run);
        task.wait()
    }
}
