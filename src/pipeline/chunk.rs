//! A chunk in memory, and how it gets there from the file.

use super::behind::Origin;
use super::host;
use crate::driver::Claim;
use crate::driver::addresses::Extent;
use crate::error::{Error, Result, code};
use crate::gpu::DeviceBuffer;
use crate::model::{Conversion, Key, Plan, Window};
use crate::sys::HostSpan;
use crate::sys::memory::Buffer;
use crate::sys::workers::Task;

/// A whole chunk in host memory, with no filter applied but perhaps the leading shuffle.
pub struct HostChunk {
    pub bytes: Buffer,
    pub shuffled: bool,
}

impl HostChunk {
    /// A chunk that nothing has been written to.
    pub fn blank(plan: &Plan, key: &Key) -> Result<Self> {
        let mut bytes = Buffer::new(plan.bytes_of(key))?;
        host::fill(&mut bytes, plan.background());
        Ok(Self { bytes, shuffled: false })
    }

    /// Reads and decodes a chunk of `len` bytes. With `lazy`, a leading shuffle is left in place.
    pub fn load(plan: &Plan, claim: Claim, extent: Extent, len: usize, lazy: bool) -> Result<Self> {
        let stored = read_stored(claim, extent)?;
        if plan.filters.is_empty() {
            return Ok(Self { bytes: stored, shuffled: false });
        }
        let shuffled = lazy && plan.leading_shuffle().is_some() && extent.skipped & 1 == 0;
        let mut bytes = Buffer::new(len)?;
        host::decode(&plan.filters, extent.skipped | u32::from(shuffled), stored, &mut bytes)?;
        Ok(Self { bytes, shuffled })
    }

    /// The values in order.
    pub fn plain(&mut self, plan: &Plan) -> Result<&mut [u8]> {
        if let Some(size) = plan.leading_shuffle().filter(|_| self.shuffled) {
            let mut bytes = Buffer::new(self.bytes.len())?;
            host::unshuffle(size, &self.bytes, &mut bytes);
            *self = Self { bytes, shuffled: false };
        }
        Ok(&mut self.bytes)
    }

    /// Copies a window out to the caller. True if a value was out of range.
    pub fn deliver(
        &mut self,
        plan: &Plan,
        conversion: &Conversion,
        window: &Window,
        user: HostSpan,
    ) -> Result<bool> {
        let size = plan.element.size();
        let (len, by_element) = (window.values() * size, plan.leading_shuffle() == Some(size));
        match verbatim(conversion, window, len).filter(|_| self.shuffled && by_element) {
            Some(offset) => {
                user.with_run_mut(offset, len, |run| {
                    host::unshuffle_from(size, &self.bytes, window.chunk, run)
                });
                Ok(false)
            }
            None => Ok(host::scatter(conversion, self.plain(plan)?, window, user)),
        }
    }

    /// The bytes to store.
    pub fn encode(self, plan: &Plan) -> Result<Buffer> {
        match plan.leading_shuffle().filter(|_| self.shuffled) {
            Some(planes) => host::encode(&plan.filters[1..], self.bytes, planes),
            None => host::encode(&plan.filters, self.bytes, 1),
        }
    }
}

pub fn read_stored(claim: Claim, extent: Extent) -> Result<Buffer> {
    let mut stored = Buffer::new(extent.len)?;
    claim.read(extent.at, &mut stored)?;
    Ok(stored)
}

/// The offset in the caller's buffer of `len` bytes that are the window's, just as they are stored.
pub fn verbatim(conversion: &Conversion, window: &Window, len: usize) -> Option<usize> {
    let size = conversion.file.size();
    (conversion.is_copy() && window.is_run() && window.values() * size == len)
        .then_some(window.user * size)
}

pub enum Data {
    Host(HostChunk),
    /// Always unwritten: a device chunk is kept only until it has been written.
    Device(DeviceBuffer),
    /// Being read ahead.
    Loading(Task<HostChunk>),
}

/// A chunk in the cache.
pub struct Entry {
    pub data: Data,
    /// It holds values that the file does not.
    pub dirty: bool,
    /// After this many more values are put, or got if it is clean, the entry has served its purpose.
    pub awaited: usize,
    pub origin: Origin,
    /// Used since eviction last passed over it.
    pub used: bool,
    /// Tells this entry from earlier ones of its key in the eviction queue. 0 before it is in one.
    pub serial: u64,
}

impl Entry {
    /// Stays until it is synced or evicted.
    pub const KEEP: usize = usize::MAX;

    pub fn new(data: Data, awaited: usize) -> Self {
        Self { data, dirty: false, awaited, origin: Origin::default(), used: false, serial: 0 }
    }

    /// Notes a put. A chunk that the file already has is not rewritten until it must be: a kill
    /// during the rewrite could take synced values with it.
    pub fn wrote(&mut self, values: usize) {
        if !std::mem::replace(&mut self.dirty, true) && self.serial != 0 {
            self.awaited = Self::KEEP;
        }
        self.awaited = self.awaited.saturating_sub(values);
        self.used = true;
    }

    pub fn was_read(&mut self, values: usize) {
        if !self.dirty {
            self.awaited = self.awaited.saturating_sub(values);
        }
        self.used = true;
    }

    /// Waits for a chunk that is being read ahead.
    pub fn loaded(self) -> Result<Self> {
        match self.data {
            Data::Loading(task) => Ok(Self { data: Data::Host(task.wait()?), ..self }),
            _ => Ok(self),
        }
    }

    pub fn host(&mut self) -> Result<&mut HostChunk> {
        match &mut self.data {
            Data::Host(chunk) => Ok(chunk),
            _ => Err(Error::new(code::EINTERNAL)),
        }
    }

    /// The values, if they are in host memory and in order right now.
    #[inline]
    pub fn at_hand(&mut self) -> Option<&mut [u8]> {
        match &mut self.data {
            Data::Host(HostChunk { bytes, shuffled: false }) => Some(bytes),
            _ => None,
        }
    }
}
