//! The gds route: libnetcdf admits a call, and the pipeline moves its values.
//!
//! To admit a put is to make the real call for its last value, and swallow the `H5Dwrite`. That
//! leaves define mode, extends the dimensions and names the dataset, with libnetcdf's own state and
//! statuses. Doing these things ourselves loses data: libnetcdf would still think the variable
//! unwritten, accept a late `_FillValue`, and recreate it.
//!
//! The real call is most of the cost of a small put, so it is made once an epoch and once a new
//! chunk. Growth in between is told to libnetcdf before anything can observe a length.

use super::call::{Call, range_status};
use super::leftover::Leftover;
use super::session::{File, Files, Route, Session, Var, file_key};
use crate::driver::DiskFile;
use crate::error::{Error, Result, code};
use crate::gpu::DeviceSpan;
use crate::model::{Conversion, Dims, Direction, Element, Quantize, Slab};
use crate::native::hdf5::Hid;
use crate::native::hooks::intercept_io;
use crate::native::netcdf::{Netcdf, Variable};
use crate::native::{Dataset, Hdf5File, Unsupported};
use crate::pipeline::{StoreId, Transfer, User};
use crate::sys::signals;
use std::sync::Arc;

/// After a call of this many bytes, looking for new signal handlers costs nothing by comparison.
const WORTH_A_LOOK_AT_SIGNALS: usize = 256 << 10;

#[derive(PartialEq, Eq)]
pub enum Outcome {
    Done,
    /// The call is empty or faulty, or the file is read-only: libnetcdf knows what to say.
    Forward,
}

/// What libnetcdf has admitted on one variable.
#[derive(Default)]
pub struct Admission {
    storage: Option<Storage>,
    /// The epoch in which a put and a get last found the storage.
    epochs: [Option<u64>; 2],
    quantize: Option<Quantize>,
    /// The highest index put so far, along each unlimited dimension.
    reach: Dims<usize>,
    /// libnetcdf has not been told of `reach`.
    untold: bool,
}

impl Admission {
    fn current(&self, session: &Session, direction: Direction) -> Option<StoreId> {
        self.storage?.ok().filter(|_| self.epochs[direction as usize] == Some(session.epoch.get()))
    }

    /// Notes a put. True if it goes further than any before it.
    fn extend(&mut self, variable: &Variable, slab: &Slab) -> bool {
        self.reach.resize(variable.rank(), 0);
        let mut grew = false;
        for ((reach, axis), &limit) in self.reach.iter_mut().zip(&slab.axes).zip(&variable.limits) {
            if limit == usize::MAX && axis.last() > *reach {
                (*reach, grew) = (axis.last(), true);
            }
        }
        grew
    }
}

/// Makes the real call for one value, and stops it at HDF5's door.
///
/// Gives the dataset and libnetcdf's memory type, or none if a get lies past the variable's extent.
fn probe(
    netcdf: &Netcdf,
    direction: Direction,
    variable: &Variable,
    index: &[usize],
) -> Result<Option<(Dataset, Hid)>> {
    let (mut found, mut value) = (None, vec![0; variable.element.size()]);
    let status = intercept_io(
        |io| {
            found = Some((io.dataset, io.memory_type));
            // A get is failed, so that libnetcdf does nothing with the value that it did not read.
            if direction == Direction::Put { Ok(()) } else { Err(Error::new(code::EHDFERR)) }
        },
        || netcdf.transfer_one(direction, variable, index, &mut value),
    );
    if found.is_none() || direction == Direction::Put {
        status?;
    }
    if found.is_none() {
        netcdf.reclaim(variable, value);
    }
    Ok(found)
}

/// Tells libnetcdf how far every variable has grown.
pub fn tell_all(session: &Session, files: &mut Files) {
    if files.untold.is_empty() {
        return;
    }
    for (key, ncid, varid) in std::mem::take(&mut files.untold) {
        let Some(File { stack, route: Route::Gds(disk), in_hdf5: Some(in_hdf5), vars, .. }) =
            files.get(key)
        else {
            continue;
        };
        let Some(var) = vars.get_mut(&(ncid, varid)) else { continue };
        var.admission.untold = false;
        let reach = var.admission.reach.clone();
        if !(disk.has_failed() || disk.is_closed())
            && let Err(error) =
                admit(session, &stack.netcdf, (disk, *in_hdf5), var, Direction::Put, &reach)
        {
            disk.fail(format!("cannot extend a variable ({error})"));
        }
    }
}

/// Has libnetcdf admit a call at `index`. None if a get lies past the variable's extent.
fn admit(
    session: &Session,
    netcdf: &Netcdf,
    (disk, in_hdf5): (&Arc<DiskFile>, Hdf5File),
    var: &mut Var,
    direction: Direction,
    index: &[usize],
) -> Result<Option<(Dataset, Storage)>> {
    let Var { variable, admission, .. } = var;
    let last_admitted = admission.epochs[direction as usize].take();
    let Some((dataset, memory_type)) = probe(netcdf, direction, variable, index)? else {
        return Ok(None);
    };
    // The fill value, which quantizing spares, can change in any epoch before the first put.
    if direction == Direction::Put && last_admitted != Some(session.epoch.get()) {
        admission.quantize = netcdf.quantize(variable);
    }
    let storage = match admission.storage {
        Some(known @ Err(_)) => known,
        _ => session
            .cache
            .borrow_mut()
            .attach(dataset, direction, disk, || dataset.plan(in_hdf5, variable, memory_type))?,
    };
    admission.storage = Some(storage);
    admission.epochs[direction as usize] = Some(session.epoch.get());
    Ok(Some((dataset, storage)))
}

/// A call on a file of the gds route.
pub fn transfer(
    session: &Session,
    files: &mut Files,
    call: &Call,
    device: Option<&DeviceSpan>,
) -> Result<Outcome> {
    let key = file_key(call.stack, call.ncid);
    let Some(file) = files.get(key) else { return Ok(Outcome::Forward) };
    let Some((disk, in_hdf5)) = file.open_disk().cloned().zip(file.in_hdf5) else {
        return Ok(Outcome::Forward);
    };
    let (writable, classic_model) = (file.writable, file.kind.is_classic_model());
    let Ok(var) = file.var(call.ncid, call.varid) else { return Ok(Outcome::Forward) };
    let variable = var.variable.clone();
    disk.check()?;
    if call.direction == Direction::Put {
        if !writable {
            return Ok(Outcome::Forward);
        }
        disk.adopt();
    }
    let memory = call.memory_element(&variable, classic_model);
    let mut job = Job { session, files, call, variable: &variable, disk: &disk, in_hdf5, memory };
    let flushes = session.flushes.get();
    let outcome = job.run(device);
    keep_define_mode(session, call, session.flushes.get() - flushes);
    disk.check().and(outcome)
}

/// Leaves the file in the mode that stock's one real call would have, after ours made `flushes`.
///
/// netCDF 4.9.0 falls back into define mode as it creates a quantized variable, and stays there
/// until the next put or get. What becomes of a `_FillValue` that is set meanwhile depends on that.
#[inline]
fn keep_define_mode(session: &Session, call: &Call, flushes: u64) {
    if flushes > 1 {
        call.stack.netcdf.redefine(call.ncid);
    }
    if flushes > 0 {
        session.next_epoch();
    }
}

/// Who stores a variable: the pipeline, or libnetcdf.
type Storage = std::result::Result<StoreId, Unsupported>;

struct Job<'a> {
    session: &'a Session,
    files: &'a mut Files,
    call: &'a Call<'a>,
    variable: &'a Variable,
    disk: &'a Arc<DiskFile>,
    in_hdf5: Hdf5File,
    memory: Element,
}

impl Job<'_> {
    fn var(&mut self) -> Result<&mut Var> {
        let Call { stack, ncid, varid, .. } = *self.call;
        self.files.get(file_key(stack, ncid)).ok_or(Error::new(code::EINTERNAL))?.var(ncid, varid)
    }

    fn lengths(&mut self) -> Result<Dims<usize>> {
        tell_all(self.session, self.files);
        self.call.stack.netcdf.shape(self.variable)
    }

    fn run(&mut self, device: Option<&DeviceSpan>) -> Result<Outcome> {
        let (call, variable, session) = (self.call, self.variable, self.session);
        let Ok(mut slab) = call.slab(variable, || self.lengths()) else {
            return Ok(Outcome::Forward);
        };
        if slab.is_empty()
            || call.check_type(variable).is_err()
            || slab.check(&variable.limits).is_err()
        {
            return Ok(Outcome::Forward);
        }
        // No real call is needed if HDF5 already has the last chunk of a put, or all of a get.
        let admitted = self.var()?.admission.current(session, call.direction).filter(|&store| {
            let cache = session.cache.borrow();
            let mut axes = slab.axes.iter().zip(cache.extent(store)).zip(&cache.plan(store).chunk);
            axes.all(|((axis, &extent), &chunk)| {
                axis.last() < extent
                    || (call.direction == Direction::Put
                        && axis.last() < extent.next_multiple_of(chunk))
            })
        });
        let within = admitted.is_some() && !(slab.mapped && call.direction == Direction::Put);
        if !within && slab.check(&call.bounds(variable, &slab, || self.lengths())?).is_err() {
            return Ok(Outcome::Forward);
        }
        let reach = call.reach(variable, &mut slab)?;
        let user = call.user(variable, device, reach)?;
        if reach.after >= WORTH_A_LOOK_AT_SIGNALS {
            signals::look_again();
        }
        let out_of_range = match (admitted, call.direction) {
            (Some(store), _) => self.through_pipeline(store, &slab, &user, false)?,
            (None, Direction::Put) => self.admit_put(&slab, &user)?,
            (None, Direction::Get) => self.admit_get(&slab, &user)?,
        };
        range_status(out_of_range).map(|()| Outcome::Done)
    }

    /// None if a get at `index` lies past the variable's extent.
    fn admit(&mut self, index: &[usize]) -> Result<Option<(Dataset, Storage)>> {
        let (session, call, file) = (self.session, self.call, (self.disk, self.in_hdf5));
        tell_all(session, self.files);
        admit(session, &call.stack.netcdf, file, self.var()?, call.direction, index)
    }

    fn admit_put(&mut self, slab: &Slab, user: &User) -> Result<bool> {
        let known = self.var()?.admission.storage;
        let storage = match known {
            _ if self.variable.indirect => Err(Unsupported::INDIRECT),
            // A put that is made in pieces must not fail at the last one for its size.
            Some(known @ Err(_)) if Leftover::is_one_piece(self.variable, slab) => known,
            _ => self.admit(&slab.last())?.ok_or(Error::new(code::EINTERNAL))?.1,
        };
        tell_all(self.session, self.files);
        self.stored(storage, slab, user)
    }

    /// A variable can be shorter than its unlimited dimension. What lies between is fill.
    fn admit_get(&mut self, slab: &Slab, user: &User) -> Result<bool> {
        let (mut out_of_range, mut outside) = (false, vec![slab.clone()]);
        if let Some((dataset, storage)) = self.admit(&slab.start())? {
            let inside;
            (inside, outside) = slab.clip(&dataset.extent()?);
            if let Some(inside) = inside {
                out_of_range = self.stored(storage, &inside, user)?;
            }
        }
        for rest in &outside {
            out_of_range |= self.leftover(|leftover| leftover.fill(rest, user))?;
        }
        Ok(out_of_range)
    }

    fn stored(&mut self, storage: Storage, slab: &Slab, user: &User) -> Result<bool> {
        match storage {
            Ok(store) => self.through_pipeline(store, slab, user, true),
            Err(why) => self.leftover(|leftover| leftover.transfer(slab, user, why)),
        }
    }

    fn leftover(&mut self, work: impl FnOnce(Leftover) -> Result<bool>) -> Result<bool> {
        let (session, call, variable) = (self.session, self.call, self.variable);
        let conversion =
            Conversion { memory: self.memory, file: variable.element, swap: false, quantize: None };
        let (disk, in_hdf5) = (self.disk, self.in_hdf5);
        let tally = &self.var()?.tally;
        work(Leftover { session, disk, in_hdf5, call, variable, conversion, tally })
    }

    /// `told` says that libnetcdf has just admitted this very call.
    fn through_pipeline(
        &mut self,
        store: StoreId,
        slab: &Slab,
        user: &User,
        told: bool,
    ) -> Result<bool> {
        let (session, call, variable, memory) =
            (self.session, self.call, self.variable, self.memory);
        let Var { admission, tally, .. } = self.var()?;
        let put = call.direction == Direction::Put;
        let newly_untold = put
            && admission.extend(variable, slab)
            && !told
            && !std::mem::replace(&mut admission.untold, true);
        let mut cache = session.cache.borrow_mut();
        let conversion = cache.plan(store).conversion(memory, admission.quantize.filter(|_| put));
        let result = cache.transfer(
            store,
            Transfer { direction: call.direction, conversion: &conversion, slab, tally },
            user,
        );
        if newly_untold {
            self.files.untold.push((file_key(call.stack, call.ncid), call.ncid, call.varid));
        }
        result
    }
}
