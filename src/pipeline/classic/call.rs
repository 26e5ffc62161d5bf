//! Which way a call takes: the GPU's, or the host's.

use super::device::{self, OnDevice};
use super::host;
use super::layout::Layout;
use super::pieces::{Pieces, Stop};
use crate::error::{Error, ErrorKind};
use crate::gpu::DeviceSpan;
use crate::model::{Direction, RangeStatus, Slab};
use crate::note::Note;
use crate::pipeline::staging;
use crate::pipeline::transfer::{CallerBuffer, Transfer};
use crate::report::Path;
use crate::store::classic::ClassicFile;
use crate::sys::{HostSpan, HostSpanMut};

pub struct ClassicCall<'a> {
    pub file: &'a ClassicFile,
    pub layout: &'a Layout,
    /// No two values of a get may share an element of the buffer.
    pub transfer: Transfer<'a>,
}

impl ClassicCall<'_> {
    /// If it stops early, the values that it has moved are those that libnetcdf would have.
    pub fn run(&self, buffer: &mut CallerBuffer) -> Result<(), Stop> {
        buffer.wait()?;
        let path = match buffer {
            CallerBuffer::Device(user) => match self.on_device(user)? {
                Ok(path) => path,
                Err(why) => self.staged(buffer, why).map(|()| Path::Staged)?,
            },
            _ => self.on_host(self.transfer.slab, buffer).map(|()| Path::Host)?,
        };
        self.transfer.count(path);
        Ok(())
    }

    fn on_host(&self, slab: &Slab, buffer: &mut CallerBuffer) -> Result<(), Stop> {
        let (file, Transfer { direction, conversion, .. }) = (self.file, self.transfer);
        let most = host::piece_bytes(direction == Direction::Put && file.disk.is_in_background());
        let pieces = Pieces::new(file, self.layout, slab, most);
        pieces.past_libnetcdf(file, direction, || match buffer {
            CallerBuffer::Source(user) => host::put(&file.disk, &pieces, conversion, *user),
            CallerBuffer::Destination(user) => host::get(&file.disk, &pieces, conversion, user),
            CallerBuffer::Device(_) => Err(Error::new(ErrorKind::Internal).into()),
        })
    }

    /// Gives the path that the values have taken, or else why they must go through the host.
    fn on_device(&self, user: &DeviceSpan) -> Result<Result<Path, Note>, Stop> {
        let (file, transfer, gpu) = (self.file, self.transfer, user.gpu());
        let pieces = Pieces::new(file, self.layout, transfer.slab, device::piece_bytes(gpu));
        if pieces.span < device::SHORTEST_PIECE && pieces.count() > 1 {
            return Ok(Err(Note::ShortRuns));
        }
        let path = transfer.path_to(&file.disk.device, gpu)?;
        let on_device = OnDevice { disk: &file.disk, pieces: &pieces, transfer, user, path };
        match pieces.past_libnetcdf(file, transfer.direction, || on_device.move_all()) {
            // The file's own errors are statuses.
            Err(Stop::Failed(error)) if !matches!(error.kind, ErrorKind::Status(_)) => {
                Ok(Err(Note::of_gpu_failure(&error)))
            }
            outcome => outcome.map(|()| Ok(path)),
        }
    }

    fn staged(&self, buffer: &mut CallerBuffer, why: Note) -> Result<(), Stop> {
        self.transfer.tally.note(why);
        let staged = staging::in_pieces(self.transfer, buffer, false, false, |piece, bytes| {
            let mut on_host = match self.transfer.direction {
                Direction::Put => CallerBuffer::Source(HostSpan::reading(bytes)),
                Direction::Get => CallerBuffer::Destination(HostSpanMut::writing(bytes)),
            };
            self.on_host(piece, &mut on_host).map(|()| RangeStatus::InRange)
        });
        staged.map(drop)
    }
}
