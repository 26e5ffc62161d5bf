//! Which way each piece of a call takes: the GPU's, the host's, or libnetcdf's.

use super::device::{self, OnDevice};
use super::host;
use super::layout::Layout;
use super::pieces::Pieces;
use super::rules::may_skip_values;
use crate::error::{Error, ErrorKind, Result};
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
    /// Has libnetcdf move a part of the call, whose values lie packed in the bytes given.
    pub by_libnetcdf: &'a dyn Fn(&Slab, &mut [u8]) -> Result<RangeStatus>,
}

impl ClassicCall<'_> {
    pub fn run(&self, buffer: &mut CallerBuffer) -> Result<RangeStatus> {
        buffer.wait()?;
        match buffer {
            CallerBuffer::Device(user) => self.on_device(&user.clone(), buffer),
            _ => self.on_host(self.transfer.slab, buffer, (Path::Host, Path::Stock)),
        }
    }

    /// `paths` are for the report: of what we move, and of what libnetcdf does.
    fn on_host(
        &self,
        slab: &Slab,
        buffer: &mut CallerBuffer,
        paths: (Path, Path),
    ) -> Result<RangeStatus> {
        let (file, Transfer { direction, conversion, tally, .. }) = (self.file, self.transfer);
        let most = host::piece_bytes(direction == Direction::Put && file.disk.is_in_background());
        let pieces = Pieces::new(file, self.layout, slab, most);
        let leftovers = pieces.past_libnetcdf(file, direction, pieces.all(), || match buffer {
            CallerBuffer::Source(user) => host::put(&file.disk, &pieces, conversion, *user),
            CallerBuffer::Destination(user) => host::get(&file.disk, &pieces, conversion, user),
            CallerBuffer::Device(_) => Err(Error::new(ErrorKind::Internal)),
        })?;
        let (mut values, mut range) = (slab.values(), RangeStatus::InRange);
        for piece in leftovers {
            values -= piece.values();
            range |= self.leave_to_libnetcdf(&piece, buffer, paths.1)?;
        }
        tally.add(direction, paths.0, values * conversion.memory.size());
        Ok(range)
    }

    fn leave_to_libnetcdf(
        &self,
        part: &Slab,
        buffer: &mut CallerBuffer,
        path: Path,
    ) -> Result<RangeStatus> {
        let transfer = Transfer { slab: part, ..self.transfer };
        let keeps_values = may_skip_values(transfer.conversion);
        let range = self.file.without_owing(|| {
            staging::in_pieces(transfer, buffer, keeps_values, false, self.by_libnetcdf)
        })?;
        transfer.tally.note(Note::OutOfRange);
        transfer.count(path);
        Ok(range)
    }

    fn on_device(&self, user: &DeviceSpan, buffer: &mut CallerBuffer) -> Result<RangeStatus> {
        let (file, transfer, gpu) = (self.file, self.transfer, user.gpu());
        let pieces = Pieces::new(file, self.layout, transfer.slab, device::piece_bytes(gpu));
        if pieces.span < device::SHORTEST_PIECE && pieces.count() > 1 {
            return self.staged(transfer.slab, buffer, Note::ShortRuns);
        }
        let path = transfer.path_to(&file.disk.device, gpu)?;
        let on_device = OnDevice { disk: &file.disk, pieces: &pieces, transfer, user, path };
        let (mut all, mut range) = (pieces.all().peekable(), RangeStatus::InRange);
        // From the first load that the GPU cannot move, all go through the host.
        let mut obstacle = None;
        while all.peek().is_some() {
            let load: Vec<_> = all.by_ref().take(on_device.pieces_in_a_load()).collect();
            if obstacle.is_none() {
                obstacle = self.obstacle_in(&on_device, &load)?;
            }
            let Some(why) = &obstacle else { continue };
            for piece in &load {
                range |= self.staged(piece, buffer, why.clone())?;
            }
        }
        Ok(range)
    }

    /// Moves a load on the GPU, or else says why not.
    fn obstacle_in(&self, on_device: &OnDevice, load: &[Slab]) -> Result<Option<Note>> {
        let direction = self.transfer.direction;
        match on_device.pieces.past_libnetcdf(self.file, direction, load.iter().cloned(), || {
            on_device.move_load(load)
        }) {
            Ok(RangeStatus::InRange) => Ok(None),
            Ok(RangeStatus::OutOfRange) => Ok(Some(Note::OutOfRange)),
            Err(error) if matches!(error.kind, ErrorKind::Status(_)) => Err(error),
            Err(error) => Ok(Some(Note::of_gpu_failure(&error))),
        }
    }

    /// Moves a part of a call on device memory through the host.
    fn staged(&self, part: &Slab, buffer: &mut CallerBuffer, why: Note) -> Result<RangeStatus> {
        let transfer = Transfer { slab: part, ..self.transfer };
        transfer.tally.note(why);
        staging::in_pieces(
            transfer,
            buffer,
            may_skip_values(transfer.conversion),
            false,
            |piece, bytes| {
                let mut on_host = match transfer.direction {
                    Direction::Put => CallerBuffer::Source(HostSpan::reading(bytes)),
                    Direction::Get => CallerBuffer::Destination(HostSpanMut::writing(bytes)),
                };
                self.on_host(piece, &mut on_host, (Path::Staged, Path::Staged))
            },
        )
    }
}
