//! Transfers between device memory and a file: through cuFile where it works, else staged.

use super::error::{TransferError, TransferResult};
use super::pages::{self, Placed};
use super::registered_file::{Refusal, RegisteredFile};
use super::staging;
use crate::error::{Error, ErrorKind, Result};
use crate::gpu::copies::{Copier, copy_each};
use crate::gpu::device::Gpu;
use crate::gpu::memory::DeviceSpan;
use crate::gpu::vendor::cuda::begin_use;
use crate::gpu::vendor::cufile;
use crate::model::Direction;
use crate::note::Note;
use crate::sys::file::{extend, has_own_lock};
use crate::sys::workers;
use std::fs::File;
use std::io;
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
    /// Through our own host buffers.
    Staged(Note),
}

impl Transport {
    pub fn why_staged(self) -> Option<Note> {
        match self {
            Self::Staged(why) => Some(why),
            _ => None,
        }
    }
}

/// The file as cuFile knows it, or why transfers are staged.
type CufileOrReason<'a> = std::result::Result<&'a RegisteredFile, Note>;

/// The device side of an open file.
///
/// # Locks
/// Transfers may run on several threads at once. The first registers the file with cuFile, and the
/// others wait for that. Nothing else orders them, with each other or with any stream: the caller
/// must keep a write from overlapping another write, or sharing a page with a read.
pub struct DeviceFile {
    buffered: Arc<File>,
    writable: bool,
    policy: CufilePolicy,
    registered: OnceLock<std::result::Result<RegisteredFile, Refusal>>,
}

impl DeviceFile {
    /// Does nothing until the first transfer.
    pub fn new(buffered: Arc<File>, writable: bool, policy: CufilePolicy) -> Self {
        Self { buffered, writable, policy, registered: OnceLock::new() }
    }

    /// Sets up cuFile, once, and says what transfers to and from `gpu` will use.
    pub fn prepare(&self, gpu: &Gpu) -> Result<Transport> {
        Ok(match self.choose_cufile(gpu)? {
            Ok(registered) if registered.obstacle_to_dma(gpu).is_none() => Transport::Dma,
            Ok(_) => Transport::Compatibility,
            Err(why) => Transport::Staged(why),
        })
    }

    /// Why [`Self::prepare`] gave compatibility mode, with the remedy.
    pub fn obstacle_to_dma(&self, gpu: &Gpu) -> Option<&'static str> {
        self.registered.get()?.as_ref().ok()?.obstacle_to_dma(gpu)
    }

    /// Applies `NCGDS_CUFILE`. It is an error if that requires cuFile, and cuFile refuses the file.
    fn choose_cufile(&self, gpu: &Gpu) -> Result<CufileOrReason<'_>> {
        let choice = match self.policy {
            CufilePolicy::Off => Err(Note::CufileOff),
            _ => self.register(gpu),
        };
        match choice {
            Err(why) if self.policy == CufilePolicy::Require => {
                Err(Error::because(ErrorKind::Gpu, format!("NCGDS_CUFILE is require, but {why}")))
            }
            choice => Ok(choice),
        }
    }

    fn register(&self, gpu: &Gpu) -> CufileOrReason<'_> {
        begin_use().map_err(|failure| Note::CufileRefused(failure.to_string().into()))?;
        gpu.require_primary_context().map_err(|why| Note::CufileRefused(why.to_string().into()))?;
        let registered = match self.registered.get() {
            Some(registered) => registered,
            None => {
                let _entered = gpu
                    .context()
                    .enter()
                    .map_err(|failure| Note::CufileRefused(failure.to_string().into()))?;
                self.registered.get_or_init(|| RegisteredFile::new(&self.buffered, self.writable))
            }
        };
        registered.as_ref().map_err(|refusal| Note::CufileRefused(refusal.why.clone()))
    }

    /// [`has_own_lock`] of the file.
    pub fn is_locked_by_program(&self) -> bool {
        has_own_lock(&self.buffered)
    }

    /// Writes all of `src` at `offset`, and says how.
    pub fn write_at(&self, src: &DeviceSpan, offset: u64) -> TransferResult<Transport> {
        self.write(&mut [Placed { at: offset, span: src.clone() }], u64::MAX, copy_each)
    }

    /// Writes disjoint pieces of one GPU's memory, of which there is at least one, and says how.
    /// From the offset `fresh` on, nobody else writes between the pieces, so a gap may be read and
    /// written back unchanged to join them. Below it, the pieces may be replacing older values.
    /// The `copier` joins them.
    pub fn write(
        &self,
        pieces: &mut [Placed],
        fresh: u64,
        copier: Copier,
    ) -> TransferResult<Transport> {
        pieces.iter().try_for_each(|piece| check_range(piece.at, &piece.span))?;
        let gpu = pieces[0].span.gpu().clone();
        let choice = self
            .choose_cufile(&gpu)?
            .and_then(|registered| registered.unless_failed(Direction::Put));
        match self.write_packed(choice, pieces, fresh, copier) {
            // Try once more, in the way that needs least of the GPU. The put may have returned
            // already, so the program cannot.
            Err(TransferError::Gpu(error)) => {
                staging::write(&self.buffered, &gpu.stream()?, pieces)?;
                Ok(Transport::Staged(Note::of_gpu_failure(&error)))
            }
            outcome => outcome,
        }
    }

    fn write_packed(
        &self,
        choice: CufileOrReason<'_>,
        pieces: &mut [Placed],
        fresh: u64,
        copier: Copier,
    ) -> TransferResult<Transport> {
        // The stream is dropped first, and then has finished with what it packs.
        let mut packed = Vec::new();
        let stream = pieces[0].span.gpu().stream()?;
        copier(&stream, &pages::pack(&self.buffered, pieces, fresh, &mut packed)?)?;
        let registered = match choice {
            Ok(registered) => registered,
            Err(why) => {
                return staging::write(&self.buffered, &stream, &packed)
                    .map(|()| Transport::Staged(why));
            }
        };

        let (mut pages, mut rest) = (Vec::new(), Vec::new());
        packed
            .iter()
            .for_each(|piece| piece.cut(fresh, registered.longest_write(), &mut pages, &mut rest));
        staging::write(&self.buffered, &stream, &rest)?;
        if let Some(last) = pages.last() {
            // Direct writes that make a file longer take turns.
            extend(&self.buffered, last.at..last.end())?;
        }
        let mut how = transport(registered, &packed[0].span);
        let outcomes = workers::map(pages.iter().collect(), usize::MAX, |piece: &Placed| {
            Ok(registered.transfer(Direction::Put, &piece.span, piece.at))
        })?;
        // Nothing says how much of a failed transfer was done, and cuFile's errno may be wrong,
        // while POSIX gives the true one.
        for (piece, outcome) in pages.iter().zip(outcomes) {
            if let Err(why) = outcome {
                staging::write(&self.buffered, &stream, std::slice::from_ref(piece))?;
                how = Transport::Staged(why);
            }
        }
        Ok(how)
    }

    /// Waits until the file system has all that was written, through cuFile or not.
    pub fn sync(&self) -> io::Result<()> {
        self.buffered.sync_all()
    }

    /// Fills `dst` from `offset`, with zeros past the end of the file, and says how.
    pub fn read_at(&self, dst: &DeviceSpan, offset: u64) -> TransferResult<Transport> {
        check_range(offset, dst)?;
        let how = match self.choose_cufile(dst.gpu())? {
            Err(why) => Transport::Staged(why),
            Ok(registered) if dst.len() < cufile::MIN_TRANSFER_BYTES => transport(registered, dst),
            Ok(registered) => match registered.transfer(Direction::Get, dst, offset) {
                Ok(()) => return Ok(transport(registered, dst)),
                Err(why) => Transport::Staged(why),
            },
        };
        staging::read(&self.buffered, dst, offset).map(|()| how)
    }
}

fn transport(registered: &RegisteredFile, span: &DeviceSpan) -> Transport {
    if registered.has_dma_with(span) { Transport::Dma } else { Transport::Compatibility }
}

fn check_range(offset: u64, span: &DeviceSpan) -> io::Result<()> {
    if offset.checked_add(span.len() as u64).is_none_or(|end| end > i64::MAX as u64) {
        return Err(io::Error::from_raw_os_error(libc::EFBIG));
    }
    Ok(())
}
