//! The parallel route, over libnetcdf's own MPI-IO.
//!
//! Whatever its count, buffer or arguments, a rank makes the same collective calls: for a get, it
//! asks for the lengths; then one real `nc_put_vars` or `nc_get_vars`, whose HDF5 call always goes
//! ahead, if need be with nothing selected; and two barriers after a collective write.
//!
//! Whole unfiltered chunks go between the GPU and the file after HDF5's call. They are written
//! between the barriers, since MPI-IO rewrites the gaps in a collective write with what it read.

use super::call::{Request, range_of, range_status};
use super::stock::Stock;
use crate::driver::DiskFile;
use crate::error::{Error, Result, code};
use crate::gpu::{CufilePolicy, DeviceSpan};
use crate::model::{Conversion, Direction, Element, RangeStatus, Slab};
use crate::native::Hdf5File;
use crate::native::hooks::{Io, intercept_io};
use crate::native::mpi::Comm;
use crate::native::netcdf::types;
use crate::pipeline::direct::Direct;
use crate::pipeline::{CallerBuffer, Transfer, staging};
use crate::report::Path;
use crate::sys::memory::Buffer;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

pub struct Parallel {
    comm: Comm,
    in_hdf5: Hdf5File,
    /// Absolute, since the descriptor for cuFile is opened at the first device transfer.
    path: Option<PathBuf>,
    writable: bool,
    classic_model: bool,
    policy: CufilePolicy,
    disk: OnceLock<Option<Arc<DiskFile>>>,
}

impl Parallel {
    pub fn new(
        comm: Comm,
        in_hdf5: Hdf5File,
        path: Option<PathBuf>,
        writable: bool,
        classic_model: bool,
        policy: CufilePolicy,
    ) -> Self {
        Self { comm, in_hdf5, path, writable, classic_model, policy, disk: OnceLock::new() }
    }

    pub fn rank(&self) -> i32 {
        self.comm.rank
    }

    /// Collective.
    pub fn close(self) {
        self.comm.free();
    }

    fn disk(&self) -> Option<&Arc<DiskFile>> {
        let open = || {
            let path = self.path.as_ref()?;
            let file = std::fs::File::options().read(true).write(self.writable).open(path).ok()?;
            DiskFile::new(file, path, self.writable, self.policy, false).ok()
        };
        self.disk.get_or_init(open).as_ref()
    }

    /// Makes HDF5's call, and then runs `after`, on every rank at the same time if it is collective.
    fn proceed(
        &self,
        direction: Direction,
        io: &Io,
        call: impl FnOnce() -> Result<()>,
        after: impl FnOnce(),
    ) -> Result<()> {
        let fenced = direction == Direction::Put && io.is_collective();
        let status = call();
        if fenced {
            self.comm.barrier();
        }
        if status.is_ok() {
            after();
        }
        if fenced {
            self.comm.barrier();
        }
        status
    }
}

pub fn transfer(file: &Parallel, stock: Stock) -> Result<()> {
    let call = RankCall { file, stock };
    match call.prepare() {
        Ok(Some((slab, Some((mut user, bytes))))) => call.packed(&slab, &mut user, bytes),
        Ok(Some((slab, None))) => call.as_it_is(&slab),
        Ok(None) => call.join(),
        Err(error) => call.join().and(Err(error)),
    }
}

#[derive(Clone, Copy)]
struct RankCall<'a> {
    file: &'a Parallel,
    stock: Stock<'a>,
}

/// The slab, and the buffers of a call that libnetcdf cannot take as it is.
type Prepared<'a> = (Request<'a>, Option<(CallerBuffer<'a>, Buffer)>);

impl<'a> RankCall<'a> {
    /// Everything that can fail on one rank alone. None if the call is empty.
    fn prepare(self) -> Result<Option<Prepared<'a>>> {
        let Stock { call, info, device, .. } = self.stock;
        let netcdf = &call.stack.netcdf;
        let asked = (call.direction == Direction::Get).then(|| netcdf.shape(info)).transpose()?;
        let slab = call.request(info, || asked.clone().map_or_else(|| netcdf.shape(info), Ok));
        call.check_type(info)?;
        let mut slab = slab?;
        slab.check(asked.as_ref().unwrap_or(&info.limits))?;
        if slab.is_empty() {
            return Ok(None);
        }
        let user = call.buffer(&mut slab, device)?;
        user.wait()?;
        // Stock quantizes again as it reads, and ruins values of some precisions as it writes.
        let requantizes = netcdf
            .quantize(info)
            .is_some_and(|how| call.direction == Direction::Get || how.stock_ruins(info.element));
        if device.is_none() && !slab.mapped && !requantizes {
            return Ok(Some((slab, None)));
        }
        // Its pages cost nothing unless the call turns out to need staging.
        let bytes = Buffer::new(slab.values() * info.element.size())?;
        Ok(Some((slab, Some((user, bytes)))))
    }

    /// Takes part with nothing.
    fn join(self) -> Result<()> {
        let Stock { call, info, .. } = self.stock;
        intercept_io(
            |io| {
                io.select_nothing();
                self.file.proceed(call.direction, &io, || io.proceed(), || ())
            },
            || call.stack.netcdf.transfer_none(call.direction, info, types::NAT),
        )
    }

    fn proceed(self, io: &Io) -> Result<()> {
        if matches!(self.stock.info.element, Element::Number(_)) {
            io.proceed_native()
        } else {
            io.proceed()
        }
    }

    /// A host buffer that needs nothing from us.
    fn as_it_is(self, slab: &Request) -> Result<()> {
        let Stock { call, info, tally, .. } = self.stock;
        let size = info.memory_element(call.memory).size();
        let range = range_of(intercept_io(
            |io| self.file.proceed(call.direction, &io, || self.proceed(&io), || ()),
            || call.forward_as_strided(slab),
        ))?;
        tally.note("host data on a parallel file goes through libnetcdf's MPI-IO");
        tally.add(call.direction, Path::Stock, slab.values() * size);
        range_status(range)
    }

    /// Values that we convert. They go straight to the file if they can, and else through `bytes`.
    fn packed(self, slab: &Slab, user: &mut CallerBuffer, mut bytes: Buffer) -> Result<()> {
        let Stock { call, info, tally, .. } = self.stock;
        let (direction, netcdf) = (call.direction, &call.stack.netcdf);
        let memory = call.memory_element(info, self.file.classic_model);
        let quantize = netcdf.quantize(info).filter(|_| direction == Direction::Put);
        let conversion = Conversion { memory, file: info.element, swap: false, quantize };
        let transfer = Transfer { direction, conversion: &conversion, slab, tally };
        let window = slab.packing();
        let mut direct = None;
        let mut packed = Ok(RangeStatus::InRange);
        let mut ours = None;
        let status = intercept_io(
            |io| {
                if let CallerBuffer::Device(user) = &*user
                    && let Some(run) = self.direct(&io, transfer, user)
                {
                    io.select_nothing();
                    return self.file.proceed(
                        direction,
                        &io,
                        || io.proceed(),
                        || direct = Some(run()),
                    );
                }
                if direction == Direction::Get {
                    return self.proceed(&io);
                }
                packed = Buffer::new(slab.values() * info.element.size()).and_then(|values| {
                    staging::pack(&conversion, user, &window, ours.insert(values))
                });
                match (&packed, &mut ours) {
                    (Ok(_), Some(values)) => io.with_values(values, |io| {
                        self.file.proceed(direction, io, || self.proceed(io), || ())
                    }),
                    _ => {
                        io.select_nothing();
                        self.file.proceed(direction, &io, || io.proceed(), || ())
                    }
                }
            },
            || {
                if direction == Direction::Get && !netcdf.is_filled(info) {
                    bytes.fill(0);
                }
                netcdf.transfer(direction, info, slab, types::NAT, &mut bytes)
            },
        );
        _ = range_of(status)?;
        let staged = if user.is_on_device() { Path::Staged } else { Path::Stock };
        let (range, path) = match direct {
            Some(done) => done?,
            None if direction == Direction::Put => (packed?, staged),
            None => (staging::unpack(&conversion, &bytes, &window, user)?, staged),
        };
        transfer.count(path);
        range_status(range)
    }

    /// The transfer between the GPU and the file, if the call allows one. Else a note says why not.
    fn direct<'t>(
        self,
        io: &Io,
        transfer: Transfer<'t>,
        user: &'t DeviceSpan,
    ) -> Option<impl FnOnce() -> Result<(RangeStatus, Path)> + use<'a, 't>> {
        let locate = || {
            let plan = io
                .dataset
                .plan(self.file.in_hdf5, self.stock.info, io.memory_type)
                .map_err(|_| "the storage cannot be read")?;
            let plan = plan.map_err(|unsupported| unsupported.0)?;
            let extent = io.dataset.extent().map_err(|_| "the storage cannot be read")?;
            if !transfer.slab.clip(&extent).1.is_empty() {
                return Err("the call reaches past the variable's own records");
            }
            let disk = self.file.disk().filter(|_| !io.dataset.follows_user_block());
            let disk = disk.ok_or("the file has a user block, or a name that only MPI-IO knows")?;
            let conversion = Conversion { swap: plan.swap, ..*transfer.conversion };
            Ok((Direct::locate(io.dataset, plan, transfer)?, disk, conversion))
        };
        let (direct, disk, conversion) =
            locate().inspect_err(|why| transfer.tally.note(why)).ok()?;
        Some(move || {
            let transfer = Transfer { conversion: &conversion, ..transfer };
            let path = transfer.path_to(disk, user.gpu())?;
            let range = direct.run(disk, transfer, user).map_err(|error| match error.cause {
                Some(_) => error,
                None => Error::because(
                    code::EIO,
                    format!("a transfer from the GPU failed ({error}); free device memory"),
                ),
            })?;
            Ok((range, path))
        })
    }
}
