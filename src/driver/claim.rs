//! The right to transfer a range of the file, and the transfers themselves.
//!
//! Claims keep two rules. Transfers of the same bytes happen in the order in which they were
//! claimed. A direct transfer never shares a page with any other, which cuFile forbids.
//!
//! A background job is handed its claim when it is queued. If it took the claim itself, every
//! worker could end up waiting for a job that is still behind them in the queue.

use super::{DiskFile, Overwrite, PAGE};
use crate::error::{Error, Result, code};
use crate::gpu::{DeviceSpan, TransferError, Transport};
use crate::sys::file::read_or_zero;
use crate::sys::lock;
use crate::sys::workers::Signal;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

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
        let state = self.file.state();
        read_or_zero(&self.file.file, at, buffer).map_err(|error| self.file.read_failed(error))?;
        if let Some(overlay) = state.overlay() {
            lock(overlay).read(at, buffer);
        }
        Ok(())
    }

    pub fn write(&self, at: u64, bytes: &[u8], overwrite: Overwrite) -> Result<()> {
        let (file, state) = (&self.file.file, self.file.state());
        if let Some(overlay) = state.overlay() {
            lock(overlay).write(at, bytes);
            return Ok(());
        }
        let written = state
            .save(file, at, bytes.len(), overwrite)
            .and_then(|()| file.write_all_at(bytes, at));
        drop(state);
        written.map_err(|error| {
            let error = self.file.write_failed(error);
            if let Some(overlay) = self.file.state().overlay() {
                lock(overlay).write(at, bytes);
            }
            error
        })
    }

    pub fn read_device(&self, at: u64, span: &DeviceSpan) -> Result<Transport> {
        self.file.device.read_at(span, at).map_err(|error| match error {
            TransferError::File(error) => self.file.read_failed(error),
            TransferError::Gpu(error) => error,
        })
    }

    /// A failure of the GPU does not fail the file: the caller may have another way.
    pub fn write_device(
        &self,
        at: u64,
        span: &DeviceSpan,
        overwrite: Overwrite,
    ) -> Result<Transport> {
        let state = self.file.state();
        if state.overlay().is_some() {
            return Err(Error::new(code::EHDFERR));
        }
        let saved =
            state.save(&self.file.file, at, span.len(), overwrite).map_err(TransferError::File);
        let written = saved.and_then(|()| self.file.device.write_at(span, at));
        drop(state);
        written.map_err(|error| match error {
            TransferError::File(error) => self.file.write_failed(error),
            TransferError::Gpu(error) => error,
        })
    }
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
