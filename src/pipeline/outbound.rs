//! Unfiltered values on their way from a GPU to a place that the file already has for them. They
//! are copied or converted into the arena, and a worker writes them from there.

use super::device::Stages;
use super::encode::{CufileByteCount, Encoded, queue_write};
use super::runs::Runs;
use super::transfer::Transfer;
use super::variable::Variable;
use crate::driver::Place;
use crate::error::{Result, code};
use crate::gpu::{DeviceBuffer, DeviceSpan, Need, in_loads};
use crate::model::{Direction, RangeStatus, Window};
use crate::report::Path;
use crate::sys::workers::Job;

const WIDEST_VALUE: u64 = 16;

/// A window whose values fill `len` bytes of the file, but for any padding.
pub struct Converted {
    pub window: Window,
    pub place: Place,
    pub len: usize,
    pub is_padded: bool,
}

pub struct Outbound<'a> {
    pub variable: &'a Variable,
    pub transfer: Transfer<'a>,
    pub user: &'a DeviceSpan,
    pub path: Path,
}

impl Outbound<'_> {
    /// The most that one job writes. Several are then in the arena at once.
    pub fn load(&self) -> usize {
        (self.user.gpu().limit() / 8).clamp(4096, 64 << 20)
    }

    /// Bytes that go as they are. If there is no memory for them, they go straight to the file.
    pub fn copy(&self, runs: Runs) -> Result<()> {
        let gpu = self.user.gpu();
        for load in in_loads(runs.cut(self.load()), self.load(), |run| DeviceBuffer::cost(run.len))
        {
            let bytes = load.iter().map(|run| run.len).sum();
            gpu.wait_for_room(2 * bytes);
            let copies =
                load.iter().map(|run| self.scratch(run.place, run.len, load.len(), Need::Optional));
            let copies = match copies.collect::<Result<Vec<_>>>() {
                Err(error) if error.code == code::ENOMEM => {
                    let (file, tally) = (&self.variable.file, self.transfer.tally);
                    Runs::from(load).on_device(file, Direction::Put, self.user, tally)?;
                    continue;
                }
                copies => copies?,
            };
            let stream = gpu.stream()?;
            for (run, copy) in load.iter().zip(&copies) {
                stream.copy(&self.user.slice(run.user, run.len), copy)?;
            }
            stream.synchronize()?;
            self.write(load.iter().map(|run| run.place).zip(copies), bytes);
        }
        Ok(())
    }

    pub fn convert(&self, windows: Vec<Converted>) -> Result<RangeStatus> {
        let (gpu, mut range) = (self.user.gpu(), RangeStatus::InRange);
        for load in in_loads(windows, self.load(), |it| DeviceBuffer::cost(it.len)) {
            gpu.wait_for_room(2 * load.iter().map(|it| it.len).sum::<usize>());
            let (mut blank, mut parts) = (Vec::new(), Vec::new());
            for Converted { window, place, len, is_padded } in &load {
                let scratch = self.scratch(*place, *len, load.len(), Need::Essential)?;
                blank.extend(is_padded.then(|| scratch.clone()));
                parts.push((scratch, window));
            }
            range |= self.gather(&blank, &parts)?;
            let counted = load.iter().map(|it| self.transfer.counted(&it.window)).sum();
            let spans = parts.into_iter().map(|(span, _)| span);
            self.write(load.iter().map(|it| it.place).zip(spans), counted);
        }
        Ok(range)
    }

    /// For one of so many `pieces`. One alone is laid out so that it need not be packed, unless
    /// that would misalign the values that a kernel stores.
    fn scratch(&self, to: Place, len: usize, pieces: usize, need: Need) -> Result<DeviceSpan> {
        let at = if pieces == 1 && to.at.is_multiple_of(WIDEST_VALUE) { to.at } else { 0 };
        self.user.gpu().alloc_like_file(at, len, need)
    }

    /// Fills what is `blank`, and then copies the caller's values into the `parts`.
    pub fn gather(
        &self,
        blank: &[DeviceSpan],
        parts: &[(DeviceSpan, &Window)],
    ) -> Result<RangeStatus> {
        if parts.is_empty() {
            return Ok(RangeStatus::InRange);
        }
        let stages = Stages::of(self.user.gpu())?;
        if !blank.is_empty() {
            stages.fill(blank, self.variable.plan.background())?;
        }
        stages.gather(self.transfer.conversion, self.user, parts)
    }

    /// What stands for `bytes` of the caller's in the report.
    pub fn counted(&self, bytes: usize) -> CufileByteCount {
        let tally = (self.path == Path::Cufile).then(|| self.transfer.tally.clone());
        CufileByteCount { tally, bytes }
    }

    fn write(&self, spans: impl Iterator<Item = (Place, DeviceSpan)>, counted: usize) {
        let pieces = spans.map(|(place, span)| (place, Encoded::on_device(span))).collect();
        let (_, job) = queue_write(&self.variable.file, pieces, self.counted(counted));
        job.and_then(Job::spawn_to_sleep).into_iter().for_each(Job::run);
    }
}
