//! Reads and writes that behave as if each had been made in its call.
//!
//! Several threads may use a file at once, as long as their ranges do not overlap.

use super::file::PlainFile;
use super::queue;
use super::write::Write;
use crate::error::Result;
use crate::gpu::{DeviceSpan, Transport};
use crate::sys::memory::Buffer;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

impl PlainFile {
    pub fn put_in_background(&self) {
        self.is_in_background.store(true, Relaxed);
    }

    pub fn take_out_of_background(&self) {
        self.is_in_background.store(false, Relaxed);
        self.wait();
    }

    pub fn is_in_background(&self) -> bool {
        self.is_in_background.load(Relaxed) && !queue::is_shut()
    }

    pub fn has_queue(&self) -> bool {
        self.has_queue.load(SeqCst)
    }

    /// Returns once its queue is empty.
    pub fn wait(&self) {
        if self.has_queue() {
            queue::finish(|id| id == self.id);
        }
    }

    /// The error of a queued write, if one has failed. The caller must return it to the program.
    pub fn check(&self) -> Result<()> {
        let Some(error) = self.failure.get() else { return Ok(()) };
        _ = queue::take_error(|file| file.is_some_and(|file| std::ptr::eq(file, self)));
        Err(error.clone())
    }

    /// The length that it has once its queue is empty.
    pub fn len(&self) -> Result<u64> {
        let queued_end = if self.has_queue() { self.end() } else { 0 };
        Ok(self.len_now()?.max(queued_end))
    }

    /// With zeros past the end of the file.
    pub fn read(&self, at: u64, bytes: &mut [u8]) -> Result<()> {
        if !self.has_queue() {
            return self.check().and_then(|()| self.read_now(at, bytes));
        }
        // It does not matter which of these are made meanwhile.
        let queued = queue::within(self, at..at + bytes.len() as u64);
        self.check()?;
        // Only the bytes between them are read, which keeps us off the pages that cuFile is writing.
        let end = at + bytes.len() as u64;
        let mut written: Vec<_> = queued.iter().flat_map(|write| write.parts()).collect();
        written.sort_unstable_by_key(|part| part.start);
        let mut from = at;
        for part in written.into_iter().chain(std::iter::once(end..end)) {
            let to = part.start.min(end);
            if from < to {
                self.read_now(from, &mut bytes[(from - at) as usize..(to - at) as usize])?;
            }
            from = from.max(part.end);
        }
        queued.iter().try_for_each(|write| write.show_in(at, bytes))
    }

    pub fn read_device(&self, at: u64, span: &DeviceSpan) -> Result<Transport> {
        self.wait();
        self.check()?;
        self.read_device_now(at, span)
    }

    /// It is queued only if it has others to wait for.
    pub fn write_bytes(self: &Arc<Self>, at: u64, bytes: &[u8]) -> Result<()> {
        if self.has_queue() {
            let mut copy = Buffer::new(bytes.len())?;
            copy.copy_from_slice(bytes);
            return self.write(Write::Bytes(at, copy));
        }
        self.check()?;
        self.end.fetch_max(at + bytes.len() as u64, Relaxed);
        self.write_bytes_now(at, bytes)
    }

    pub fn write(self: &Arc<Self>, write: Write) -> Result<()> {
        self.end.fetch_max(write.range().end, Relaxed);
        if self.is_in_background() {
            return self.check().map(|()| queue::add(self, write));
        }
        self.wait();
        self.check()?;
        self.write_now(&write)
    }

    /// Call as the program closes it. The descriptor stays open until the queue is empty.
    pub fn close(&self) -> Result<()> {
        if self.has_queue() {
            queue::mark_as_closing(self);
        }
        let status = self.check();
        self.is_closed.store(true, SeqCst);
        status
    }
}
