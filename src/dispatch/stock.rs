//! Calls that libnetcdf carries out. All we add is staging for device memory, and the count.

use super::call::{Call, Shape, moved, range_status};
use crate::error::{Error, Result, code};
use crate::gpu::DeviceSpan;
use crate::model::{Conversion, Direction, Reach, Slab};
use crate::native::BufferArg;
use crate::native::netcdf::Variable;
use crate::pipeline::{Transfer, User, staging};
use crate::report::{Path, Tally};
use crate::sys::memory::Buffer;
use std::sync::Arc;

#[derive(Clone, Copy)]
pub struct Stock<'a> {
    pub call: &'a Call<'a>,
    pub variable: &'a Variable,
    pub tally: &'a Arc<Tally>,
    pub device: Option<&'a DeviceSpan>,
}

impl Stock<'_> {
    /// `why` is the note for the report. If calls may be `collective`, we make no more than stock.
    pub fn transfer(self, why: &str, collective: bool) -> Result<()> {
        let Self { call, variable, tally, device } = self;
        let netcdf = &call.stack.netcdf;
        let harmless = device.is_none() && !call.buffer.address().is_null();
        let may_ask = !(collective && harmless && variable.limits.contains(&usize::MAX));
        let lengths =
            || if may_ask { netcdf.shape(variable) } else { Err(Error::new(code::ENOPAR)) };
        let Ok(mut slab) = call.slab(variable, lengths) else { return call.forward() };
        if slab.overflows() && !collective {
            return self.refuse(&slab);
        }
        let (path, status) = if slab.is_empty() {
            return if collective && !slab.mapped {
                self.packed(&slab, &mut [])
            } else {
                call.forward()
            };
        } else if harmless {
            (Path::Stock, call.forward())
        } else {
            (Path::Staged, self.staged(&mut slab, collective))
        };
        let out_of_range = moved(status)?;
        if !why.is_empty() {
            tally.note(why);
        }
        tally.add(call.direction, path, slab.values().wrapping_mul(self.size()));
        range_status(out_of_range)
    }

    fn size(self) -> usize {
        self.variable.memory_element(self.call.memory).size()
    }

    fn packed(self, slab: &Slab, bytes: &mut [u8]) -> Result<()> {
        self.call.stack.netcdf.transfer(
            self.call.direction,
            self.variable,
            slab,
            self.call.memory,
            bytes,
        )
    }

    /// The status of a call that cannot be shown to libnetcdf.
    fn refuse(self, slab: &Slab) -> Result<()> {
        let (call, variable) = (self.call, self.variable);
        // These come first: a wrong type, define mode, a read-only file.
        call.stack.netcdf.transfer_none(call.direction, variable, call.memory)?;
        self.check(slab).and(Err(Error::new(code::EEDGE)))
    }

    fn check(self, slab: &Slab) -> Result<()> {
        let Self { call, variable, .. } = self;
        slab.check(&call.bounds(variable, slab, || call.stack.netcdf.shape(variable))?)
    }

    /// A call whose buffer is on a GPU, or null.
    fn staged(self, slab: &mut Slab, collective: bool) -> Result<()> {
        let Self { call, variable, tally, device } = self;
        let faulty = !collective && self.check(slab).is_err();
        let buffer = call
            .reach(variable, slab)
            .and_then(|reach| Ok((reach, call.user(variable, device, reach)?)));
        let (reach, user) = match buffer {
            Ok((reach, User::Device(user))) => (reach, user),
            _ if faulty => return self.refuse(slab),
            other => return other.and(Err(Error::new(code::EINTERNAL))),
        };
        if faulty || collective || call.check_type(variable).is_err() {
            return self.in_one_call(slab, reach, &user, collective);
        }
        let netcdf = &call.stack.netcdf;
        let quantized = call.direction == Direction::Put && netcdf.quantize(variable).is_some();
        if quantized && slab.mapped {
            return self.in_one_call(slab, reach, &user, collective);
        }
        let transfer = Transfer {
            direction: call.direction,
            conversion: &Conversion::copy(self.size()),
            slab,
            tally,
        };
        // From the classic formats, stock leaves some values that are out of range unwritten.
        let converts = variable.memory_element(call.memory) != variable.element;
        let keep_gaps = converts || !netcdf.is_filled(variable);
        range_status(staging::in_pieces(transfer, &user, keep_gaps, quantized, |piece, bytes| {
            moved(self.packed(piece, bytes))
        })?)
    }

    /// Stages the whole buffer, outside the budget, so that libnetcdf sees just the call it was to.
    fn in_one_call(
        self,
        slab: &Slab,
        reach: Reach,
        user: &DeviceSpan,
        collective: bool,
    ) -> Result<()> {
        let mut bytes = Buffer::new(user.len())?;
        user.copy_to_host(&mut bytes)?;
        // The caller's own form could ask for the lengths again, which would be collective too.
        let status = if collective && !matches!(self.call.shape, Shape::Slab { map: Some(_), .. }) {
            self.packed(slab, &mut bytes)
        } else {
            Error::check((self.call.real)(BufferArg::within(&mut bytes, reach)))
        };
        if self.call.direction == Direction::Get {
            user.copy_from_host(&bytes)?;
        }
        status
    }
}
