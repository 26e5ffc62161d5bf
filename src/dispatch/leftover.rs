//! The parts of the gds route that libnetcdf stores for us: variables that the pipeline does not
//! know, and fill past a variable's extent.
//!
//! libnetcdf only ever sees the variable's own type and values that exist. That steers clear of its
//! faults in converting quantized values, in placing fill, and in byte order.

use super::call::{Call, moved};
use super::session::Session;
use crate::driver::DiskFile;
use crate::error::Result;
use crate::model::{Conversion, Direction, Element, Slab, Window};
use crate::native::hooks::intercept_io;
use crate::native::netcdf::{Variable, types};
use crate::native::{Hdf5File, Unsupported};
use crate::pipeline::{Transfer, User, staging};
use crate::report::{Path, Tally};
use crate::sys::memory::Buffer;
use std::sync::Arc;

pub struct Leftover<'a> {
    pub session: &'a Session,
    pub disk: &'a DiskFile,
    pub in_hdf5: Hdf5File,
    pub call: &'a Call<'a>,
    pub variable: &'a Variable,
    /// To and from the variable's type in this machine's byte order, with no quantizing.
    pub conversion: Conversion,
    pub tally: &'a Arc<Tally>,
}

impl Leftover<'_> {
    pub fn is_one_piece(variable: &Variable, slab: &Slab) -> bool {
        slab.values() <= staging::piece_values(variable.element.size())
    }

    fn count(&self, slab: &Slab, path: Path) {
        let (direction, conversion, tally) = (self.call.direction, &self.conversion, self.tally);
        Transfer { direction, conversion, slab, tally }.count(path);
    }

    /// Moves a slab that lies within the variable. True if a value was out of range.
    pub fn transfer(&self, slab: &Slab, user: &User, why: Unsupported) -> Result<bool> {
        let (direction, variable, netcdf) =
            (self.call.direction, self.variable, &self.call.stack.netcdf);
        self.tally.note(why.0);
        let put = direction == Direction::Put;
        let quantize = netcdf.quantize(variable).filter(|_| put);
        let conversion = Conversion { quantize, ..self.conversion };
        let (size, mut out_of_range) = (variable.element.size(), false);
        for piece in slab.pieces(staging::piece_values(size), false) {
            let (mut bytes, window) = (Buffer::new(piece.values() * size)?, piece.packing());
            if put {
                self.disk.expect_freeing();
                out_of_range |= staging::pack(&conversion, user, &window, &mut bytes)?;
            } else if variable.indirect {
                bytes.fill(0);
            } else if !netcdf.is_filled(variable) {
                // Values that were never written leave the caller's buffer as it is.
                staging::pack(&conversion, user, &window, &mut bytes)?;
            }
            self.real(&piece, &mut bytes, quantize.is_some())?;
            if self.disk.needs_checkpoint() {
                self.in_hdf5.flush();
            }
            if !put {
                out_of_range |= staging::unpack(&conversion, &bytes, &window, user)?;
            }
        }
        self.count(slab, if matches!(user, User::Device(_)) { Path::Staged } else { Path::Stock });
        Ok(out_of_range)
    }

    /// The real call on packed values. If they are `quantized`, libnetcdf's own attempt is dropped.
    fn real(&self, piece: &Slab, bytes: &mut [u8], quantized: bool) -> Result<()> {
        let (direction, variable) = (self.call.direction, self.variable);
        let mut ours = if quantized { bytes.to_vec() } else { Vec::new() };
        let status = intercept_io(
            |io| {
                self.session.cache.borrow_mut().yield_to(io.dataset, direction);
                match variable.element {
                    _ if quantized => io.with_values(&mut ours, |io| io.proceed_native()),
                    Element::Number(_) => io.proceed_native(),
                    Element::Bytes(_) => io.proceed(),
                }
            },
            || self.call.stack.netcdf.transfer(direction, variable, piece, types::NAT, bytes),
        );
        moved(status).map(drop)
    }

    /// Gets a slab that lies wholly past the variable's extent. True if the fill is out of range.
    pub fn fill(&self, slab: &Slab, user: &User) -> Result<bool> {
        // Each string or vlen must be a copy of its own.
        let most = if self.variable.indirect { 1 } else { usize::MAX };
        let (mut value, mut out_of_range) = (vec![0; self.variable.element.size()], false);
        for piece in slab.pieces(most, false) {
            self.call.stack.netcdf.transfer_one(
                Direction::Get,
                self.variable,
                &piece.start(),
                &mut value,
            )?;
            let everywhere: Window = piece.packing().broadcast();
            out_of_range |= staging::unpack(&self.conversion, &value, &everywhere, user)?;
        }
        let path = match user {
            User::Device(_) => Path::Cufile,
            User::Host(_) if self.variable.indirect => Path::Stock,
            User::Host(_) => Path::Host,
        };
        self.count(slab, path);
        Ok(out_of_range)
    }
}
