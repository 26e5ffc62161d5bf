//! Transfers between device memory and a file: through cuFile where it works, else staged.

use super::context::Gpu;
use super::cufile::{self, Cufile};
use super::driver::{Handle, begin_use, forked};
use super::span::DeviceSpan;
use super::staging;
use crate::error::{Error, Result, code};
use crate::model::Direction;
use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::{Arc, OnceLock};

/// `NCGDS_CUFILE`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CufilePolicy {
    #[default]
    Auto,
    Require,
    Off,
}

/// How bytes travel between the GPU and a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Transport {
    /// Through cuFile, which has all that it needs to bypass host memory.
    Dma,
    /// Through cuFile, which copies through host memory itself.
    Compatibility,
    /// Through our own host buffers. The text says why, and what would avoid it.
    Staged(Arc<str>),
}

#[derive(Debug)]
pub enum TransferError {
    File(io::Error),
    Gpu(Error),
}

impl From<io::Error> for TransferError {
    fn from(error: io::Error) -> Self {
        Self::File(error)
    }
}

impl From<Error> for TransferError {
    fn from(error: Error) -> Self {
        Self::Gpu(error)
    }
}

type Transferred = std::result::Result<Transport, TransferError>;

/// The device side of an open file.
///
/// Transfers may run on several threads at once, but never on the same 4096-byte page of the file,
/// nor on a page that an ordinary read or write is using. They are not ordered with any stream.
pub struct DeviceFile {
    ordinary: ManuallyDrop<File>,
    writable: bool,
    policy: CufilePolicy,
    registered: OnceLock<std::result::Result<Registered, Arc<str>>>,
}

impl DeviceFile {
    /// Does nothing until the first transfer. It borrows the descriptor of `file`, which must stay
    /// open for as long as transfers are made.
    pub fn new(file: &File, writable: bool, policy: CufilePolicy) -> Self {
        // SAFETY: the descriptor is open, and this copy never closes it.
        let ordinary = ManuallyDrop::new(unsafe { File::from_raw_fd(file.as_raw_fd()) });
        Self { ordinary, writable, policy, registered: OnceLock::new() }
    }

    /// Sets up cuFile, once, and says what transfers to and from `gpu` will use.
    pub fn prepare(&self, gpu: &Gpu) -> Result<Transport> {
        Ok(match self.route(gpu)? {
            Ok(registered) if registered.obstacle_to_dma(gpu).is_none() => Transport::Dma,
            Ok(_) => Transport::Compatibility,
            Err(why) => Transport::Staged(why),
        })
    }

    /// Why [`Self::prepare`] gave compatibility mode, with the remedy.
    pub fn obstacle_to_dma(&self, gpu: &Gpu) -> Option<&'static str> {
        self.registered.get()?.as_ref().ok()?.obstacle_to_dma(gpu)
    }

    /// cuFile's handle, or why transfers are staged.
    fn route(&self, gpu: &Gpu) -> Result<std::result::Result<&Registered, Arc<str>>> {
        let route = match self.policy {
            CufilePolicy::Off => Err("NCGDS_CUFILE is off; unset it to use cuFile".into()),
            _ => self.register(gpu),
        };
        match route {
            Err(why) if self.policy == CufilePolicy::Require => {
                Err(Error::because(code::EIO, format!("NCGDS_CUFILE is require, but {why}")))
            }
            route => Ok(route),
        }
    }

    fn register(&self, gpu: &Gpu) -> std::result::Result<&Registered, Arc<str>> {
        begin_use().map_err(|failure| failure.to_string())?;
        let registered = match self.registered.get() {
            Some(registered) => registered,
            None => {
                let _entered = gpu.context().enter().map_err(|failure| failure.to_string())?;
                self.registered.get_or_init(|| Ok(Registered::new(&self.ordinary, self.writable)?))
            }
        };
        registered.as_ref().map_err(Arc::clone)
    }

    /// Writes all of `src` at `offset`, and says how.
    pub fn write_at(&self, src: &DeviceSpan, offset: u64) -> Transferred {
        self.transfer(Direction::Put, src, offset)
    }

    /// Fills `dst` from `offset`, with zeros past the end of the file, and says how.
    pub fn read_at(&self, dst: &DeviceSpan, offset: u64) -> Transferred {
        self.transfer(Direction::Get, dst, offset)
    }

    fn transfer(&self, direction: Direction, span: &DeviceSpan, offset: u64) -> Transferred {
        if offset.checked_add(span.len() as u64).is_none_or(|end| end > i64::MAX as u64) {
            return Err(io::Error::from_raw_os_error(libc::EFBIG).into());
        }
        let why = match self.route(span.gpu())? {
            Err(why) => why,
            Ok(registered) => match registered.transfer(direction, span, offset) {
                Ok(transport) => return Ok(transport),
                Err(why) => why.into(),
            },
        };
        // After a failure this repeats the whole transfer: nothing says how much of it was done,
        // and cuFile's errno may be wrong, while POSIX gives the true one.
        match direction {
            Direction::Get => staging::read(&self.ordinary, span, offset),
            Direction::Put => staging::write(&self.ordinary, span, offset),
        }?;
        Ok(Transport::Staged(why))
    }
}

/// A descriptor that only cuFile uses, and cuFile's handle for it.
struct Registered {
    cufile: &'static Cufile,
    file: File,
    handle: Handle,
    obstacle: Option<&'static str>,
}

impl Registered {
    fn new(ordinary: &File, writable: bool) -> std::result::Result<Self, String> {
        let cufile = Cufile::get()?;
        // This opens the same inode, whatever has become of its name. A duplicate would share
        // O_DIRECT with the ordinary descriptor, and cuFile refuses one.
        let path = format!("/proc/self/fd/{}", ordinary.as_raw_fd());
        let open =
            |flags| File::options().read(true).write(writable).custom_flags(flags).open(&path);
        let (file, obstacle) = match open(libc::O_DIRECT) {
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => (
                open(0),
                Some("this file system has no O_DIRECT; use one that `gdscheck -p` lists"),
            ),
            direct => (direct, cufile.obstacle_to_dma(ordinary)),
        };
        let file = file.map_err(|error| {
            format!(
                "cuFile needs a second descriptor ({error}); check the file's mode and ulimit -n"
            )
        })?;
        Ok(Self { cufile, handle: cufile.register_file(&file)?, file, obstacle })
    }

    fn obstacle_to_dma(&self, gpu: &Gpu) -> Option<&'static str> {
        const GPU_DIRECT_RDMA_SUPPORTED: c_int = 116;
        self.obstacle.or_else(|| {
            let capable = gpu.context().cuda.attribute(gpu.0.device, GPU_DIRECT_RDMA_SUPPORTED);
            (!matches!(capable, Ok(1)))
                .then_some("this GPU has no GPUDirect RDMA; use one that has")
        })
    }

    fn transfer(
        &self,
        direction: Direction,
        span: &DeviceSpan,
        offset: u64,
    ) -> std::result::Result<Transport, String> {
        let _entered = span.gpu().context().enter().map_err(|failure| failure.to_string())?;
        // cuFile copies managed memory through a buffer, since its pages may be anywhere.
        let dma = !span.is_managed() && self.obstacle_to_dma(span.gpu()).is_none();
        // A registered buffer is recognised by its base address alone.
        let base = span.scratch.as_ref().map_or(span.address(), |piece| {
            if dma {
                piece.memory.register(self.cufile);
            }
            piece.memory.start
        });
        let (name, call) = match direction {
            Direction::Get => ("cuFileRead", self.cufile.read),
            Direction::Put => ("cuFileWrite", self.cufile.write),
        };
        let mut done = 0;
        while done < span.len() {
            let (left, at) = (span.len() - done, offset + done as u64);
            let inside = (span.address() - base) as i64 + done as i64;
            // SAFETY: the handle is registered, and the bytes lie inside the span.
            match unsafe { call(self.handle, base, left, at as i64, inside) } {
                moved if moved > 0 && moved as usize <= left => done += moved as usize,
                -1 => return Err(format!("{name} failed: {}", io::Error::last_os_error())),
                code @ ..-1 => return Err(cufile::explain(name, code.unsigned_abs() as c_int)),
                0 if matches!(direction, Direction::Get) && self.ends_by(at) => {
                    zero(&span.slice(done, left)).map_err(|error| error.to_string())?;
                    break;
                }
                moved => return Err(format!("{name} moved {moved} bytes of {left}")),
            }
        }
        Ok(if dma { Transport::Dma } else { Transport::Compatibility })
    }

    fn ends_by(&self, offset: u64) -> bool {
        self.file.metadata().is_ok_and(|about| about.len() <= offset)
    }
}

fn zero(span: &DeviceSpan) -> Result<()> {
    let stream = span.gpu().stream()?;
    stream.fill(span, 0)?;
    stream.synchronize()
}

impl Drop for Registered {
    fn drop(&mut self) {
        if !forked() {
            // SAFETY: the handle is ours, and its descriptor is still open.
            unsafe { self.cufile.deregister_file(self.handle) };
        }
    }
}
