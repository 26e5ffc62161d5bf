//! A file as cuFile knows it, and the calls that move its bytes.

use crate::gpu::device::Gpu;
use crate::gpu::memory::DeviceSpan;
use crate::gpu::vendor::cuda::{Handle, forked};
use crate::gpu::vendor::cufile::{self, Cufile};
use crate::model::Direction;
use crate::note::Note;
use crate::sys::limits::page_size;
use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::{Arc, OnceLock};

/// A descriptor that only cuFile uses, and cuFile's handle for it.
pub(super) struct RegisteredFile {
    cufile: &'static Cufile,
    file: File,
    handle: Handle,
    /// What keeps this file from DMA, with the remedy.
    obstacle: Option<&'static str>,
    /// For each direction: why a transfer has failed. No other is tried then.
    failures: [OnceLock<Note>; 2],
}

/// Why cuFile cannot have a file.
pub(super) struct Refusal {
    pub why: Arc<str>,
    /// The descriptor that it was offered. Closing that would drop the program's POSIX locks on the
    /// file, so it stays open for as long as the file does.
    _offered: Option<File>,
}

impl Refusal {
    fn new(why: impl Into<Arc<str>>, offered: Option<File>) -> Self {
        Self { why: why.into(), _offered: offered }
    }
}

impl RegisteredFile {
    pub fn new(buffered: &File, writable: bool) -> Result<Self, Refusal> {
        let cufile = Cufile::get().map_err(|why| Refusal::new(why, None))?;
        // This opens the same inode, whatever has become of its name. A duplicate would share
        // O_DIRECT with the buffered descriptor, and cuFile refuses one.
        let path = format!("/proc/self/fd/{}", buffered.as_raw_fd());
        let open =
            |flags| File::options().read(true).write(writable).custom_flags(flags).open(&path);
        let (file, obstacle) = match open(libc::O_DIRECT) {
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => (
                open(0),
                Some("this file system has no O_DIRECT; use one that `gdscheck -p` lists"),
            ),
            direct => (direct, cufile.obstacle_to_dma(buffered)),
        };
        let file = file.map_err(|error| {
            let why = format!(
                "cuFile needs a second descriptor ({error}); check the file's mode and ulimit -n"
            );
            Refusal::new(why, None)
        })?;
        match cufile.register_file(&file) {
            Ok(handle) => Ok(Self { cufile, handle, file, obstacle, failures: Default::default() }),
            Err(why) => Err(Refusal::new(why, Some(file))),
        }
    }

    pub fn obstacle_to_dma(&self, gpu: &Gpu) -> Option<&'static str> {
        const GPU_DIRECT_RDMA_SUPPORTED: c_int = 116;
        self.obstacle.or_else(|| {
            let capable =
                gpu.context().cuda.attribute(gpu.context().device, GPU_DIRECT_RDMA_SUPPORTED);
            (!matches!(capable, Ok(1)))
                .then_some("this GPU has no GPUDirect RDMA; use one that has")
        })
    }

    /// cuFile copies managed memory through a buffer, since its pages may be anywhere.
    pub fn has_dma_with(&self, span: &DeviceSpan) -> bool {
        !span.is_managed() && self.obstacle_to_dma(span.gpu()).is_none()
    }

    pub fn longest_write(&self) -> usize {
        self.cufile.longest_write
    }

    /// The file, unless a transfer in this direction has failed.
    pub fn unless_failed(&self, direction: Direction) -> Result<&Self, Note> {
        self.failures[direction as usize].get().cloned().map_or(Ok(self), Err)
    }

    /// A write must be of whole pages.
    pub fn transfer(
        &self,
        direction: Direction,
        span: &DeviceSpan,
        offset: u64,
    ) -> Result<(), Note> {
        self.unless_failed(direction)?;
        let _entered = span
            .gpu()
            .context()
            .enter()
            .map_err(|failure| Note::CufileFailed(failure.to_string().into()))?;
        self.call(direction, span, offset).map_err(|why| {
            self.failures[direction as usize].get_or_init(|| Note::CufileFailed(why.into())).clone()
        })
    }

    fn call(&self, direction: Direction, span: &DeviceSpan, offset: u64) -> Result<(), String> {
        let block = span.scratch.as_ref().map(|allocation| &allocation.block);
        let registered = block.filter(|it| self.has_dma_with(span) && it.register(self.cufile));
        let (name, call) = match direction {
            Direction::Get => ("cuFileRead", self.cufile.read),
            Direction::Put => ("cuFileWrite", self.cufile.write),
        };
        let (is_put, mut done) = (direction == Direction::Put, 0);
        // A short write goes on from the start of its last page.
        let unit = if is_put { page_size() } else { 1 };
        while done < span.len() {
            let (left, at) = (span.len() - done, offset + done as u64);
            // A registered buffer is known by its start alone. Any other takes no offset.
            let address = span.address() + done as u64;
            let base = registered.map_or(address, |block| block.start);
            // SAFETY: the handle is registered, and the bytes lie inside the span.
            match unsafe { call(self.handle, base, left, at as i64, (address - base) as i64) } {
                moved if moved >= unit as isize && moved as usize <= left => {
                    done += moved as usize / unit * unit;
                }
                -1 => return Err(format!("{name} failed: {}", io::Error::last_os_error())),
                code @ ..-1 => return Err(cufile::explain(name, code.unsigned_abs() as c_int)),
                0 if !is_put && self.ends_by(at) => {
                    zero(&span.slice(done, left)).map_err(|error| error.to_string())?;
                    break;
                }
                moved => return Err(format!("{name} moved {moved} bytes of {left}")),
            }
        }
        Ok(())
    }

    fn ends_by(&self, offset: u64) -> bool {
        self.file.metadata().is_ok_and(|about| about.len() <= offset)
    }
}

fn zero(span: &DeviceSpan) -> crate::error::Result<()> {
    let stream = span.gpu().stream()?;
    stream.fill(span, 0)?;
    stream.synchronize()
}

impl Drop for RegisteredFile {
    fn drop(&mut self) {
        if !forked() {
            // SAFETY: the handle is ours, and its descriptor is still open.
            unsafe { self.cufile.deregister_file(self.handle) };
        }
    }
}
