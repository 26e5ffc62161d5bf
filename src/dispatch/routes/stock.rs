//! Calls that libnetcdf carries out. All we add is staging for device memory, and the count.

use crate::dispatch::call::{Call, Request, range_of, range_status};
use crate::error::{Error, ErrorKind, Result, code};
use crate::gpu::DeviceSpan;
use crate::model::{Conversion, Dims, Direction, RangeStatus, Slab};
use crate::native::hooks;
use crate::native::netcdf::{NcType, VariableInfo, types};
use crate::note::Note;
use crate::pipeline::{CallerBuffer, Transfer, staging};
use crate::report::{Path, Tally};
use crate::sys::memory::Buffer;
use std::sync::Arc;

#[derive(Clone, Copy)]
pub struct Stock<'a> {
    pub call: &'a Call<'a>,
    pub info: &'a VariableInfo,
    pub tally: &'a Arc<Tally>,
    pub device: Option<&'a DeviceSpan>,
}

/// Takes part in a call on a parallel file that we only forward, and changes no value.
fn join_with_nothing(call: &Call, info: &VariableInfo) {
    let netcdf = &call.stack.netcdf;
    call.inquire_as_stock(info);
    let with_type = |memory| drop(netcdf.transfer_none(call.direction, info, memory));
    // A put of a scalar has no count that could be zero.
    if info.rank() > 0 || call.direction == Direction::Get {
        with_type(call.memory);
    } else if !netcdf.format(info.ncid).is_hdf5() {
        // PnetCDF takes part with nothing when it refuses a call's type.
        with_type(if info.xtype == types::CHAR { types::INT } else { types::CHAR });
    } else if hooks::install(call.stack).is_ok() {
        hooks::intercept_io(|io| io.proceed_empty(info.element), || with_type(call.memory));
    }
}

impl Stock<'_> {
    /// `why` is the note for the report. If calls may be `collective`, we make no more than stock.
    pub fn transfer(self, why: Option<Note>, collective: bool) -> Result<()> {
        let Self { call, info, tally, device } = self;
        let netcdf = &call.stack.netcdf;
        let harmless = device.is_none() && call.has_buffer();
        let may_ask = !(collective && harmless && info.limits.contains(&usize::MAX));
        let lengths = || {
            if !may_ask {
                return Err(Error::from_status(code::ENOPAR));
            }
            // Both steps may be collective, and this is their order on a rank that only forwards.
            if collective {
                call.inquire_as_stock(info);
            }
            netcdf.shape(info)
        };
        let Ok(mut slab) = call.request(info, lengths) else { return call.forward() };
        if slab.overflows() && !collective {
            return self.refuse(&slab);
        }
        let (path, status) = if slab.is_empty() {
            return if collective && !slab.mapped {
                self.in_its_place(&slab, call.memory, &mut [])
            } else {
                call.forward()
            };
        } else if harmless || (!collective && self.is_managed_and_on_host(lengths)) {
            (Path::Stock, call.forward())
        } else {
            (Path::Staged, self.staged(&mut slab, collective))
        };
        let range = range_of(status)?;
        if let Some(why) = why {
            tally.note(why);
        }
        tally.add(call.direction, path, slab.values().wrapping_mul(self.size()));
        range_status(range)
    }

    /// Makes a sound call that libnetcdf is going to refuse, perhaps after it has moved some values.
    pub fn fail(self, mut slab: Request) -> Result<()> {
        let Some(device) = self.device else { return self.call.forward() };
        let buffer = self.call.buffer(&mut slab, Some(device))?;
        match buffer.wait().map(|()| &buffer)? {
            CallerBuffer::Device(user) => self.in_one_call(&slab, user, false),
            _ => Err(Error::new(ErrorKind::Internal)),
        }
    }

    /// libnetcdf can use such a buffer as it is, where a kernel of ours would move it to the GPU.
    fn is_managed_and_on_host(self, lengths: impl FnOnce() -> Result<Dims<usize>>) -> bool {
        let Self { call, info, device, .. } = self;
        device.is_some_and(DeviceSpan::is_managed)
            && matches!(
                call.request(info, lengths).and_then(|mut it| call.buffer(&mut it, device)),
                Ok(CallerBuffer::Device(span)) if span.is_managed_and_on_host()
            )
    }

    fn size(self) -> usize {
        self.info.memory_element(self.call.memory).size()
    }

    fn packed(self, slab: &Slab, memory: NcType, bytes: &mut [u8]) -> Result<()> {
        self.call.stack.netcdf.transfer(self.call.direction, self.info, slab, memory, bytes)
    }

    /// [`Self::packed`], where other ranks may be making the caller's own call.
    fn in_its_place(self, slab: &Slab, memory: NcType, bytes: &mut [u8]) -> Result<()> {
        self.call.inquire_as_stock(self.info);
        self.packed(slab, memory, bytes)
    }

    /// The status of a call that cannot be shown to libnetcdf.
    fn refuse(self, slab: &Slab) -> Result<()> {
        let (call, info) = (self.call, self.info);
        // These come first: a wrong type, define mode, a read-only file.
        call.stack.netcdf.transfer_none(call.direction, info, call.memory)?;
        self.check(slab).and(Err(Error::from_status(code::EEDGE)))
    }

    fn check(self, slab: &Slab) -> Result<()> {
        let Self { call, info, .. } = self;
        slab.check(&call.bounds(info, slab, || call.stack.netcdf.shape(info))?)
    }

    /// Passes on the result of a step before the real call. If it has failed, other ranks may be
    /// waiting for that call, so it is made with nothing.
    fn join<T>(self, collective: bool, step: Result<T>) -> Result<T> {
        let Self { call, info, .. } = self;
        if collective && step.is_err() {
            join_with_nothing(call, info);
        }
        step
    }

    /// A call whose buffer is on a GPU, or null.
    fn staged(self, slab: &mut Request, collective: bool) -> Result<()> {
        let Self { call, info, tally, device } = self;
        let faulty = !collective && self.check(slab).is_err();
        let buffer = call.buffer(slab, device).and_then(|buffer| buffer.wait().map(|()| buffer));
        let user = match buffer {
            Ok(CallerBuffer::Device(user)) => user,
            _ if faulty => return self.refuse(slab),
            other => return self.join(collective, other.and(Err(Error::new(ErrorKind::Internal)))),
        };
        // The caller's own form could ask for the lengths again, which would be collective too.
        if collective && !call.is_varm() {
            return self
                .in_one_piece(slab, &mut CallerBuffer::Device(user), true)
                .and_then(range_status);
        }
        if faulty || collective || call.check_type(info).is_err() {
            return self.in_one_call(slab, &user, collective);
        }
        let netcdf = &call.stack.netcdf;
        let quantized = call.direction == Direction::Put && netcdf.quantize(info).is_some();
        // An element that a map names twice keeps the last value that libnetcdf has not skipped.
        let is_overwritten = call.direction == Direction::Get && slab.may_alias();
        if slab.mapped && (quantized || is_overwritten || self.would_misplace_fill(slab)) {
            return self.in_one_call(slab, &user, collective);
        }
        let user = &mut CallerBuffer::Device(user);
        if self.would_overrun() {
            let pieces = slab.pieces(staging::piece_values(info.element.size()), false);
            return range_status(
                pieces.map(|it| self.in_one_piece(&it, user, false)).collect::<Result<_>>()?,
            );
        }
        let transfer = Transfer {
            direction: call.direction,
            conversion: &Conversion::copy(self.size()),
            slab,
            tally,
        };
        // From the classic formats, stock leaves some values that are out of range unwritten.
        let keep_gaps = self.converts() || !netcdf.is_filled(info);
        range_status(staging::in_pieces(transfer, user, keep_gaps, quantized, |piece, bytes| {
            range_of(self.packed(piece, self.call.memory, bytes))
        })?)
    }

    /// Whether the same get without its map, which libnetcdf takes a row at a time, could meet its faults
    /// at the end of the variable's own records.
    fn would_misplace_fill(self, slab: &Slab) -> bool {
        let Self { call, info, .. } = self;
        let mut axes = slab.axes.iter().zip(&info.limits).enumerate();
        call.direction == Direction::Get
            && axes.any(|(index, (axis, &limit))| {
                limit == usize::MAX && (index > 0 || axis.stride != 1)
            })
            && call.stack.netcdf.format(info.ncid).is_hdf5()
    }

    fn converts(self) -> bool {
        self.info.memory_element(self.call.memory) != self.info.element
    }

    /// As libnetcdf converts for a get, it quantizes again, and writes past the end of the buffer.
    fn would_overrun(self) -> bool {
        let Self { call, info, .. } = self;
        call.direction == Direction::Get
            && self.converts()
            && call.check_type(info).is_ok()
            && call.stack.netcdf.quantize(info).is_some()
    }

    /// Stages all of `slab` at once. We convert it ourselves if libnetcdf cannot be trusted to.
    fn in_one_piece(
        self,
        slab: &Slab,
        user: &mut CallerBuffer,
        collective: bool,
    ) -> Result<RangeStatus> {
        let Self { call, info, .. } = self;
        let (conversion, memory) = if self.would_overrun() {
            (Conversion::between(info.memory_element(call.memory), info.element), info.own_type())
        } else {
            (Conversion::copy(self.size()), call.memory)
        };
        let window = slab.packing();
        let pack = |mut bytes: Buffer| {
            staging::pack(&conversion, user, &window, &mut bytes).map(|_| bytes)
        };
        let packed = Buffer::new(slab.values() * conversion.file.size()).and_then(pack);
        let mut bytes = self.join(collective, packed)?;
        let mut range = range_of(self.in_its_place(slab, memory, &mut bytes))?;
        if call.direction == Direction::Get {
            range |= staging::unpack(&conversion, &bytes, &window, user)?;
        }
        Ok(range)
    }

    /// Stages the whole buffer, outside the budget, so that libnetcdf sees just the call it was to.
    fn in_one_call(self, slab: &Request, user: &DeviceSpan, collective: bool) -> Result<()> {
        let download = |mut bytes: Buffer| user.copy_to_host(&mut bytes).map(|()| bytes);
        let mut bytes = self.join(collective, Buffer::new(user.len()).and_then(download))?;
        let status = self.call.forward_on(slab, &mut bytes);
        if self.call.direction == Direction::Get {
            user.copy_from_host(&bytes)?;
        }
        status
    }
}
