//! The parallel route: a file that all ranks share, and that HDF5 has open through MPI-IO.
//!
//! Whatever its count, buffer or arguments, a rank makes the same collective calls: one real
//! `nc_put_vars` or `nc_get_vars`, of one value or of none, unless the caller's own costs no more.
//! That leaves define mode and extends dimensions, and when it reaches HDF5 the pipeline moves the
//! caller's values instead.

use super::stock::Stock;
use crate::dispatch::call::{Request, range_of, range_status};
use crate::dispatch::session::parallel::{KnownExtent, Parallel};
use crate::error::{Error, Result, code};
use crate::model::{Conversion, Dims, Direction, RangeStatus, Slab};
use crate::native::hooks::intercept_io;
use crate::native::{Io, mpi};
use crate::note::Note;
use crate::pipeline::ranks::{self, RankValues};
use crate::pipeline::{CallerBuffer, Transfer, staging};
use crate::report::Path;
use crate::sys::HostSpanMut;
use crate::sys::library_lock::LibraryLock;
use crate::sys::memory::Buffer;
use std::cell::Cell;

/// `lengths_version` moves on whenever a dimension may have grown.
pub fn transfer(
    lock: &LibraryLock,
    parallel: &Parallel,
    lengths_version: u64,
    stock: Stock,
) -> Result<()> {
    let call = RankCall { lock, parallel, lengths_version, stock, has_joined: Cell::new(false) };
    let status = call.attempt();
    let joined = if call.has_joined.get() { Ok(()) } else { call.join() };
    joined.and(status).and_then(range_status)
}

struct RankCall<'a> {
    lock: &'a LibraryLock,
    parallel: &'a Parallel,
    lengths_version: u64,
    stock: Stock<'a>,
    /// The real call has been made.
    has_joined: Cell<bool>,
}

impl<'a> RankCall<'a> {
    fn attempt(&self) -> Result<RangeStatus> {
        let Stock { call, info, device, .. } = self.stock;
        let Some(mut slab) = self.request()? else { return Ok(RangeStatus::InRange) };
        let mut user = call.buffer_where_it_lies(&mut slab, device)?;
        user.wait()?;
        if info.indirect {
            return self.through_copy(&slab, &mut user, |slab, bytes| self.pointers(slab, bytes));
        }
        if call.direction == Direction::Get && slab.may_alias() {
            return self.through_copy(&slab, &mut user, |slab, bytes| {
                self.values(slab, &mut CallerBuffer::Destination(HostSpanMut::writing(bytes)))
            });
        }
        self.values(&slab, &mut user)
    }

    /// The call's slab, checked as stock does. None if it is empty.
    fn request(&self) -> Result<Option<Request<'a>>> {
        let Stock { call, info, .. } = self.stock;
        // The program may count on that: a later inquiry by one rank alone then reads nothing.
        call.inquire_as_stock(info);
        let asked = (call.direction == Direction::Get).then(|| self.lengths()).transpose()?;
        let slab = call.request(info, || asked.clone().map_or_else(|| self.lengths(), Ok));
        call.check_type(info)?;
        let slab = slab?;
        let mut checked = Slab::clone(&slab);
        // Of an empty put, stock checks only where it starts.
        if call.direction == Direction::Put && slab.is_empty() && !slab.mapped {
            checked.axes.iter_mut().for_each(|axis| axis.count = axis.count.min(1));
        }
        checked.check(asked.as_ref().unwrap_or(&info.limits))?;
        Ok((!slab.is_empty()).then_some(slab))
    }

    /// Of the variable's dimensions. To find one, libnetcdf looks at every variable.
    fn lengths(&self) -> Result<Dims<usize>> {
        let (Stock { call, info, .. }, version) = (self.stock, self.lengths_version);
        let mut lengths = self.parallel.lengths.get(self.lock);
        let known = lengths.of(version, info).map(Ok);
        known.unwrap_or_else(|| {
            mpi::without_other_ranks(|| lengths.learn(version, &call.stack.netcdf, info))
        })
    }

    /// Whether a get is known to stay clear of the fill past the variable's own records, which
    /// libnetcdf misplaces.
    fn is_within_records(&self, slab: &Slab) -> bool {
        let info = self.stock.info;
        let is_within = |(extent, version): &KnownExtent| {
            *version == self.lengths_version
                && slab.axes.iter().zip(extent).all(|(axis, &end)| axis.last() < end)
        };
        !info.limits.contains(&usize::MAX)
            || self
                .parallel
                .extents
                .get(self.lock)
                .get(&(info.ncid, info.varid))
                .is_some_and(is_within)
    }

    /// Takes part with nothing.
    fn join(&self) -> Result<()> {
        let Stock { call, info, .. } = self.stock;
        let mut status = Ok(());
        let with_nothing = |io: Io| {
            status = match info.indirect {
                true => io.proceed_empty(info.element),
                false => self.hand_over(&io, None).map(drop),
            };
            Ok(())
        };
        let netcdf = &call.stack.netcdf;
        intercept_io(with_nothing, || netcdf.transfer_none(call.direction, info, info.own_type()))?;
        status
    }

    fn hand_over(&self, io: &Io, values: Option<RankValues>) -> Result<RangeStatus> {
        let Stock { call, info, .. } = self.stock;
        let (file, netcdf) = (&self.parallel.file, &call.stack.netcdf);
        ranks::transfer(self.lock, file, netcdf, info, (call.direction, io), values)
    }

    /// Calls `on_packed` with a copy of all the caller's values, in order and not converted.
    fn through_copy(
        &self,
        slab: &Slab,
        user: &mut CallerBuffer,
        on_packed: impl FnOnce(&Slab, &mut [u8]) -> Result<RangeStatus>,
    ) -> Result<RangeStatus> {
        let Stock { call, info, .. } = self.stock;
        let size = info.memory_element(call.memory).size();
        let (copy, window) = (Conversion::copy(size), slab.packing());
        let mut bytes = Buffer::new(slab.values() * size)?;
        _ = staging::pack(&copy, user, &window, &mut bytes)?;
        let range = on_packed(&slab.packed(), &mut bytes)?;
        if call.direction == Direction::Get {
            _ = staging::unpack(&copy, &bytes, &window, user)?;
        }
        Ok(range)
    }

    /// Strings and vlens, which are libnetcdf's to move.
    fn pointers(&self, slab: &Slab, bytes: &mut [u8]) -> Result<RangeStatus> {
        let Stock { call, info, tally, .. } = self.stock;
        self.has_joined.set(true);
        call.stack.netcdf.transfer(call.direction, info, slab, info.own_type(), bytes)?;
        tally.note(Note::Indirect);
        tally.add(call.direction, Path::Stock, bytes.len());
        Ok(RangeStatus::InRange)
    }

    fn values(&self, slab: &Slab, user: &mut CallerBuffer) -> Result<RangeStatus> {
        let Stock { call, info, tally, .. } = self.stock;
        let (direction, netcdf) = (call.direction, &call.stack.netcdf);
        let memory = call.memory_element(info, self.parallel.classic_model);
        let conversion = Conversion::between(memory, info.element);
        let transfer = Transfer { direction, conversion: &conversion, slab, tally };
        // libnetcdf then touches no value, and HDF5 may be able to use its selection as it is.
        let is_forwarded = call.is_explicit()
            && !user.is_on_device()
            && info.memory_element(call.memory) == info.element
            && (direction == Direction::Put || self.is_within_records(slab))
            && netcdf.quantize(info).is_none();

        // An independent get that starts past the variable's own records never reaches HDF5.
        let (mut moved, mut outside) = (Ok(RangeStatus::InRange), None);
        let in_hdf5 = |io: Io| {
            let clipped = if is_forwarded {
                Ok((Some(slab.clone()), Vec::new()))
            } else {
                self.clip(&io, slab)
            };
            let inside = clipped.map(|(inside, rest)| {
                outside = inside.is_some().then_some(rest);
                inside
            });
            // libnetcdf learns of it only in the first real call.
            let quantize = (direction == Direction::Put).then(|| netcdf.quantize(info)).flatten();
            let conversion = &Conversion { quantize, ..conversion };
            let values = inside.as_ref().ok().and_then(Option::as_ref).map(|slab| RankValues {
                transfer: Transfer { slab, conversion, ..transfer },
                user: &mut *user,
                is_selected: is_forwarded,
            });
            let handed_over = self.hand_over(&io, values);
            moved = inside.and(handed_over);
            Ok(())
        };
        let mut value = vec![0; info.element.size()];
        self.has_joined.set(true);
        intercept_io(in_hdf5, || match direction {
            _ if is_forwarded => range_of(call.forward()).map(drop),
            Direction::Put => netcdf.transfer_one(direction, info, &slab.last(), &mut value),
            Direction::Get => netcdf.transfer_one(direction, info, &slab.start(), &mut value),
        })?;

        let mut range = moved?;
        if outside.as_ref().is_some_and(|boxes| !boxes.is_empty()) {
            value = netcdf.fill_value(info, self.parallel.is_new);
        }
        for slab in outside.as_deref().unwrap_or(std::slice::from_ref(slab)) {
            range |= staging::unpack(&conversion, &value, &slab.packing().broadcast(), user)?;
            let path = if user.is_on_device() { Path::Cufile } else { Path::Host };
            Transfer { slab, ..transfer }.count(path);
        }
        Ok(range)
    }

    /// [`Slab::clip`]. A variable can be shorter than its unlimited dimension, and what lies between
    /// is fill.
    fn clip(&self, io: &Io, slab: &Slab) -> Result<(Option<Slab>, Vec<Slab>)> {
        let Stock { call, info, .. } = self.stock;
        let extent = io.dataset.extent()?;
        let is_too_short =
            slab.axes.iter().zip(&extent).zip(&info.limits).any(|((axis, &end), &limit)| {
                axis.last() >= end && (limit != usize::MAX || call.direction == Direction::Put)
            });
        self.parallel
            .extents
            .get(self.lock)
            .insert((info.ncid, info.varid), (extent.clone(), self.lengths_version));
        if is_too_short { Err(Error::from_status(code::EEDGE)) } else { Ok(slab.clip(&extent)) }
    }
}
