//! Copies that need no kernel: between the host and a GPU, of cuboids, and of many pieces.

use super::memory::DeviceSpan;
use super::pools::PINNED_BYTES;
use super::stream::Stream;
use super::vendor::cuda::{CopySide, CuboidCopy};
use crate::error::Result;
use crate::model::Cuboid;
use crate::sys::workers;

/// What is to be copied to some device memory.
pub enum Origin {
    Device(DeviceSpan),
    Host(Vec<u8>),
}

/// Makes copies, each between equal lengths. They are done once the stream has finished.
pub type Copier = fn(&Stream, &[(Origin, DeviceSpan)]) -> Result<()>;

/// The [`Copier`] that makes a call for each.
pub fn copy_each(stream: &Stream, copies: &[(Origin, DeviceSpan)]) -> Result<()> {
    copies.iter().try_for_each(|(from, to)| match from {
        Origin::Device(from) => stream.copy(from, to),
        Origin::Host(bytes) => stream.upload(to, bytes),
    })
}

/// None of these waits for the program's streams.
impl DeviceSpan {
    /// Fills `to`, which is as long as the span.
    pub fn copy_to_host(&self, to: &mut [u8]) -> Result<()> {
        self.gpu().stream()?.download(self, to)
    }

    /// Fills the span from `from`, which is as long.
    pub fn copy_from_host(&self, from: &[u8]) -> Result<()> {
        let stream = self.gpu().stream()?;
        // SAFETY: the stream has finished before `from` is given back, after a failure too.
        unsafe { stream.queue_upload(self, from) }?;
        stream.synchronize()
    }

    /// Fills `to` with the cuboids that begin at the offsets `starts`, one after another.
    pub fn copy_cuboids_to_host(
        &self,
        shape: &Cuboid,
        starts: &[usize],
        to: &mut [u8],
    ) -> Result<()> {
        assert_eq!(to.len(), starts.len() * shape.bytes(), "a copy between different lengths");
        let stream = self.gpu().stream()?;
        for (&start, to) in starts.iter().zip(to.chunks_mut(shape.bytes())) {
            let from = self.slice(start, shape.reach());
            // SAFETY: both sides hold the shape, and the stream has finished before `to` is given back.
            unsafe {
                match from.len() == to.len() {
                    true => stream.queue_download(&from, to),
                    false => stream.queue_cuboid(
                        shape,
                        from.side(shape),
                        CopySide::on_host(to.as_mut_ptr(), shape),
                    ),
                }
            }?;
        }
        stream.synchronize()
    }

    /// The reverse of [`Self::copy_cuboids_to_host`]. What lies between the rows is not touched.
    pub fn copy_cuboids_from_host(
        &self,
        shape: &Cuboid,
        starts: &[usize],
        from: &[u8],
    ) -> Result<()> {
        assert_eq!(from.len(), starts.len() * shape.bytes(), "a copy between different lengths");
        let stream = self.gpu().stream()?;
        for (&start, from) in starts.iter().zip(from.chunks(shape.bytes())) {
            let to = self.slice(start, shape.reach());
            // SAFETY: both sides hold the shape, and the stream has finished before `from` is given back.
            unsafe {
                match from.len() == to.len() {
                    true => stream.queue_upload(&to, from),
                    false => stream.queue_cuboid(
                        shape,
                        CopySide::on_host(from.as_ptr(), shape),
                        to.side(shape),
                    ),
                }
            }?;
        }
        stream.synchronize()
    }

    fn side(&self, shape: &Cuboid) -> CopySide {
        CopySide::on_device(self.address(), shape)
    }
}

impl Stream {
    /// Finishes the queued work, and fills `to` from `from`, which is as long.
    ///
    /// The driver spins until a copy to pageable memory is done, so our own threads use a pinned buffer.
    pub fn download(&self, from: &DeviceSpan, to: &mut [u8]) -> Result<()> {
        assert_eq!(to.len(), from.len(), "a copy between different lengths");
        let pool = self.gpu().pinned_pool();
        let Some(pinned) = workers::is_own_thread().then(|| pool.take().ok()).flatten() else {
            // SAFETY: the stream has finished before `to` is given back, after a failure too.
            unsafe { self.queue_download(from, to) }?;
            return self.synchronize();
        };
        let copied = to.chunks_mut(PINNED_BYTES).enumerate().try_for_each(|(index, to)| {
            // SAFETY: the memory is ours and initialised, and is left alone until the stream has finished.
            let arrival = unsafe {
                let arrival = std::slice::from_raw_parts_mut(pinned.start, to.len());
                self.queue_download(&from.slice(index * PINNED_BYTES, to.len()), arrival)?;
                arrival
            };
            self.synchronize().map(|()| to.copy_from_slice(arrival))
        });
        pool.give_back([pinned]);
        copied.and_then(|()| self.synchronize())
    }

    /// Queues a copy of the cuboid that is at the offset `start` in both spans.
    pub fn copy_cuboid(
        &self,
        shape: &Cuboid,
        start: usize,
        from: &DeviceSpan,
        to: &DeviceSpan,
    ) -> Result<()> {
        let [from, to] = [from, to].map(|span| span.slice(start, shape.reach()));
        if shape.reach() == shape.bytes() {
            return self.copy(&from, &to);
        }
        // SAFETY: both are device memory that holds the shape.
        unsafe { self.queue_cuboid(shape, from.side(shape), to.side(shape)) }
    }

    /// # Safety
    /// Both sides hold the shape, and host memory is left alone until the stream has finished.
    unsafe fn queue_cuboid(&self, shape: &Cuboid, from: CopySide, to: CopySide) -> Result<()> {
        let copy = CuboidCopy::new(from, to, shape);
        // SAFETY: promised by the caller.
        self.queue(|cuda, stream| unsafe { cuda.cuMemcpy3DAsync_v2(&copy, stream) })
    }
}
