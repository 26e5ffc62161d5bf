//! Transfers between device memory and a file: through cuFile where it works, else staged.

use super::context::Gpu;
use super::driver::begin_use;
use super::pages::{self, Placed, WORTH_CUFILE};
use super::registered::{Refusal, Registered};
use super::span::DeviceSpan;
use super::staging;
use crate::error::{Error, Result, code};
use crate::model::Direction;
use crate::sys::file::{extend, has_own_lock};
use crate::sys::workers;
use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd};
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

impl Transport {
    pub fn why_staged(self) -> Option<Arc<str>> {
        match self {
            Self::Staged(why) => Some(why),
            _ => None,
        }
    }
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
/// Transfers may run on several threads at once, but a write never on the same bytes as another
/// transfer, and a read never on the same page. They are not ordered with any stream.
pub struct DeviceFile {
    ordinary: ManuallyDrop<File>,
    writable: bool,
    policy: CufilePolicy,
    registered: OnceLock<std::result::Result<Registered, Refusal>>,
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
                self.registered.get_or_init(|| Registered::new(&self.ordinary, self.writable))
            }
        };
        registered.as_ref().map_err(|refusal| refusal.why.clone())
    }

    /// [`has_own_lock`] of the file.
    pub fn is_locked_by_program(&self) -> bool {
        has_own_lock(&self.ordinary)
    }

    /// Writes all of `src` at `offset`, and says how.
    pub fn write_at(&self, src: &DeviceSpan, offset: u64) -> Transferred {
        self.write(&mut [Placed { at: offset, span: src.clone() }], u64::MAX)
    }

    /// Writes disjoint pieces of one GPU's memory, of which there is at least one, and says how.
    /// From `fresh` on, the bytes between them may be written again as they are.
    pub fn write(&self, pieces: &mut [Placed], fresh: u64) -> Transferred {
        pieces.iter().try_for_each(|piece| check_range(piece.at, &piece.span))?;
        let gpu = pieces[0].span.gpu().clone();
        let route = self.route(&gpu)?.and_then(|registered| registered.working(Direction::Put));
        match self.write_packed(route, pieces, fresh) {
            // The put may have returned, so nobody else can try again.
            Err(TransferError::Gpu(error)) => {
                staging::write(&self.ordinary, &gpu.stream()?, pieces)?;
                Ok(Transport::Staged(error.to_string().into()))
            }
            outcome => outcome,
        }
    }

    fn write_packed(
        &self,
        route: std::result::Result<&Registered, Arc<str>>,
        pieces: &mut [Placed],
        fresh: u64,
    ) -> Transferred {
        // The stream is dropped first, and then has finished with what it packs.
        let mut packed = Vec::new();
        let stream = pieces[0].span.gpu().stream()?;
        pages::pack(&self.ordinary, &stream, pieces, fresh, &mut packed)?;
        let registered = match route {
            Ok(registered) => registered,
            Err(why) => {
                return staging::write(&self.ordinary, &stream, &packed)
                    .map(|()| Transport::Staged(why));
            }
        };

        let (mut pages, mut rest) = (Vec::new(), Vec::new());
        packed.iter().for_each(|piece| piece.cut(fresh, &mut pages, &mut rest));
        staging::write(&self.ordinary, &stream, &rest)?;
        if let Some(last) = pages.last() {
            // Direct writes that make a file longer take turns.
            extend(&self.ordinary, last.at..last.end())?;
        }
        let mut how = transport(registered, &packed[0].span);
        let outcomes = workers::map(pages.iter().collect(), usize::MAX, |piece: &Placed| {
            Ok(registered.transfer(Direction::Put, &piece.span, piece.at))
        })?;
        // Nothing says how much of a failed transfer was done, and cuFile's errno may be wrong,
        // while POSIX gives the true one.
        for (piece, outcome) in pages.iter().zip(outcomes) {
            if let Err(why) = outcome {
                staging::write(&self.ordinary, &stream, std::slice::from_ref(piece))?;
                how = Transport::Staged(why);
            }
        }
        Ok(how)
    }

    /// Waits until the file system has all that was written, through cuFile or not.
    pub fn sync(&self) -> io::Result<()> {
        self.ordinary.sync_all()
    }

    /// Fills `dst` from `offset`, with zeros past the end of the file, and says how.
    pub fn read_at(&self, dst: &DeviceSpan, offset: u64) -> Transferred {
        check_range(offset, dst)?;
        let how = match self.route(dst.gpu())? {
            Err(why) => Transport::Staged(why),
            Ok(registered) if dst.len() < WORTH_CUFILE => transport(registered, dst),
            Ok(registered) => match registered.transfer(Direction::Get, dst, offset) {
                Ok(()) => return Ok(transport(registered, dst)),
                Err(why) => Transport::Staged(why),
            },
        };
        staging::read(&self.ordinary, dst, offset).map(|()| how)
    }
}

fn transport(registered: &Registered, span: &DeviceSpan) -> Transport {
    if registered.has_dma_with(span) { Transport::Dma } else { Transport::Compatibility }
}

fn check_range(offset: u64, span: &DeviceSpan) -> io::Result<()> {
    if offset.checked_add(span.len() as u64).is_none_or(|end| end > i64::MAX as u64) {
        return Err(io::Error::from_raw_os_error(libc::EFBIG));
    }
    Ok(())
}
