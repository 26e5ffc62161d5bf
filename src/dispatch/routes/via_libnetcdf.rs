//! The parts of the gds route that libnetcdf stores for us: variables that the pipeline does not
//! know, and fill past a variable's extent.
//!
//! libnetcdf only ever sees the variable's own type and values that exist. That steers clear of its
//! faults in converting quantized values, in placing fill, and in byte order.

use crate::disk::DiskFile;
use crate::dispatch::call::range_of;
use crate::error::Result;
use crate::model::{Conversion, Direction, RangeStatus, Slab};
use crate::native::Hdf5File;
use crate::native::hooks::intercept_io;
use crate::native::netcdf::{Netcdf, VariableInfo, types};
use crate::note::Note;
use crate::pipeline::{self, CallerBuffer, Transfer, staging};
use crate::report::{Path, Tally};
use crate::sys::library_lock::LibraryLock;
use crate::sys::memory::Buffer;
use std::sync::Arc;

pub struct ViaLibnetcdf<'a> {
    pub lock: &'a LibraryLock,
    pub netcdf: &'a Netcdf,
    pub direction: Direction,
    pub disk: &'a Arc<DiskFile>,
    pub in_hdf5: Hdf5File,
    pub info: &'a VariableInfo,
    /// To and from the variable's type in this machine's byte order, with no quantizing.
    pub conversion: Conversion,
    pub tally: &'a Arc<Tally>,
}

impl ViaLibnetcdf<'_> {
    pub fn is_one_piece(variable: &VariableInfo, slab: &Slab) -> bool {
        slab.values() <= staging::piece_values(variable.element.size())
    }

    fn count(&self, slab: &Slab, path: Path) {
        let (direction, conversion, tally) = (self.direction, &self.conversion, self.tally);
        Transfer { direction, conversion, slab, tally }.count(path);
    }

    /// Moves a slab that lies within the variable.
    pub fn transfer(
        &self,
        slab: &Slab,
        buffer: &mut CallerBuffer,
        why: Note,
    ) -> Result<RangeStatus> {
        let Self { netcdf, info, .. } = *self;
        self.tally.note(why);
        self.tally.stage_for_libnetcdf();
        buffer.wait()?;
        pipeline::let_queue_go_first(&mut self.lock.held_throughout(), self.disk);
        let put = self.direction == Direction::Put;
        let quantize = netcdf.quantize(info).filter(|_| put);
        let conversion = Conversion { quantize, ..self.conversion };
        let (size, mut range) = (info.element.size(), RangeStatus::InRange);
        for piece in slab.pieces(staging::piece_values(size), false) {
            let (mut bytes, window) = (Buffer::new(piece.values() * size)?, piece.packing());
            if put {
                self.disk.expect_freeing();
                range |= staging::pack(&conversion, buffer, &window, &mut bytes)?;
            } else if info.indirect {
                bytes.fill(0);
            } else if !netcdf.is_filled(info) {
                // Values that were never written leave the caller's buffer as it is.
                _ = staging::pack(&conversion, buffer, &window, &mut bytes)?;
            }
            self.real(&piece, &mut bytes, quantize.is_some())?;
            if self.disk.needs_checkpoint() {
                self.in_hdf5.flush();
            }
            if !put {
                range |= staging::unpack(&conversion, &bytes, &window, buffer)?;
            }
        }
        self.count(slab, if buffer.is_on_device() { Path::Staged } else { Path::Stock });
        Ok(range)
    }

    /// Gets a slab that runs past the variable's `extent`, a row at a time. Where a map gives values
    /// and fill the same element of the buffer, their order decides.
    pub fn get_in_order(
        &self,
        slab: &Slab,
        extent: &[usize],
        buffer: &mut CallerBuffer,
    ) -> Result<RangeStatus> {
        let mut range = RangeStatus::InRange;
        for row in slab.pieces(slab.axes.last().map_or(1, |axis| axis.count), false) {
            let (inside, outside) = row.clip(extent);
            if let Some(inside) = inside {
                range |= self.transfer(&inside, buffer, Note::AwkwardCall)?;
            }
            for rest in &outside {
                range |= self.fill(rest, None, buffer)?;
            }
        }
        Ok(range)
    }

    /// The real call on packed values. If they are `quantized`, libnetcdf's own attempt is dropped.
    fn real(&self, piece: &Slab, bytes: &mut [u8], quantized: bool) -> Result<()> {
        let Self { lock, netcdf, direction, info, .. } = *self;
        let mut ours = if quantized { bytes.to_vec() } else { Vec::new() };
        let status = intercept_io(
            |io| {
                pipeline::yield_to(lock, io.dataset, direction);
                if info.indirect {
                    io.fit_conversion_buffer(piece.values() * info.element.size());
                }
                match info.element {
                    _ if quantized => io.with_values(&mut ours, |io| io.proceed_native()),
                    element => io.proceed_with(element),
                }
            },
            || netcdf.transfer(direction, info, piece, types::NAT, bytes),
        );
        range_of(status).map(drop)
    }

    /// Gets a slab that lies wholly past the variable's extent. The fill value may be `known`.
    pub fn fill(
        &self,
        slab: &Slab,
        known: Option<&[u8]>,
        buffer: &mut CallerBuffer,
    ) -> Result<RangeStatus> {
        buffer.wait()?;
        // Each string or vlen must be a copy of its own.
        let most = if self.info.indirect { 1 } else { usize::MAX };
        let (mut asked, mut range) = (vec![0; self.info.element.size()], RangeStatus::InRange);
        for piece in slab.pieces(most, false) {
            if known.is_none() {
                self.netcdf.transfer_one(Direction::Get, self.info, &piece.start(), &mut asked)?;
            }
            let everywhere = piece.packing().broadcast();
            range |=
                staging::unpack(&self.conversion, known.unwrap_or(&asked), &everywhere, buffer)?;
        }
        let path = match buffer.is_on_device() {
            true => Path::Cufile,
            false if self.info.indirect => Path::Stock,
            false => Path::Host,
        };
        self.count(slab, path);
        Ok(range)
    }
}
