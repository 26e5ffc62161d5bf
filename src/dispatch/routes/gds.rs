//! The gds route: libnetcdf admits a call, and the pipeline moves its values.
//!
//! To admit a put is to make the real call for its last value, and swallow the `H5Dwrite`. That
//! leaves define mode, extends the dimensions and names the dataset, with libnetcdf's own state and
//! statuses. Doing these things ourselves loses data: libnetcdf would still think the variable
//! unwritten, accept a late `_FillValue`, and recreate it.
//!
//! The real call is most of the cost of a small put, so it is made only once an epoch. The store makes
//! the dataset longer in between, and libnetcdf is told before anything can observe a length.

use super::via_libnetcdf::ViaLibnetcdf;
use crate::config::cpus;
use crate::disk::DiskFile;
use crate::dispatch::call::{Call, Request};
use crate::dispatch::interception::{FileKey, file_key};
use crate::dispatch::session::admission::{Storage, set_libnetcdf_up_to_date};
use crate::dispatch::session::{self, File, Files, Route, Session, Var};
use crate::error::{Error, ErrorKind, Result};
use crate::gpu::DeviceSpan;
use crate::model::{Conversion, Dims, Direction, RangeStatus, Slab};
use crate::native::hdf5::Hid;
use crate::native::hooks::intercept_io;
use crate::native::netcdf::{Netcdf, VariableInfo, types};
use crate::native::{Dataset, Hdf5File, Stack};
use crate::note::Note;
use crate::pipeline::{self, CallerBuffer, Interruption, Transfer, Variable};
use crate::report::{Meter, Tally, meters};
use crate::store::hdf5::driver;
use crate::sys::library_lock::LibraryLock;
use crate::sys::signals::handlers;
use rustc_hash::FxHashMap;
use std::ffi::c_int;
use std::sync::Arc;

/// In a call of this many values, looking for new signal handlers costs nothing by comparison.
const WORTH_A_LOOK_AT_SIGNALS: usize = 64 << 10;

#[derive(PartialEq, Eq)]
pub enum Outcome {
    Done(RangeStatus),
    /// The call is empty, faulty or odd, or the file is read-only or has a guest: it is for libnetcdf.
    Forward,
}

/// What is left of a call once libnetcdf has admitted it.
enum Admitted<'a> {
    Over(Outcome),
    ForPipeline(Box<PipelineWork<'a>>),
}

struct PipelineWork<'a> {
    variable: Arc<Variable>,
    slab: Slab,
    conversion: Conversion,
    tally: Arc<Tally>,
    buffer: CallerBuffer<'a>,
    /// Of the values that have been moved already.
    range: RangeStatus,
}

/// A call on a file of the gds route. Other threads can have the lock while its values move.
pub fn transfer(
    lock: &mut LibraryLock,
    call: &Call,
    device: Option<&DeviceSpan>,
) -> Result<Outcome> {
    loop {
        let PipelineWork { variable, slab, conversion, tally, mut buffer, range } =
            match admit_call(lock, call, device)? {
                Admitted::Over(outcome) => return Ok(outcome),
                Admitted::ForPipeline(work) => *work,
            };
        if slab.values() >= WORTH_A_LOOK_AT_SIGNALS {
            handlers::look_at_likely_ones();
        }
        let transfer = Transfer {
            direction: call.direction,
            conversion: &conversion,
            slab: &slab,
            tally: &tally,
        };
        let moved = pipeline::transfer(lock, &variable, transfer, &mut buffer);
        variable.disk.check()?;
        match moved {
            Ok(status) => return Ok(Outcome::Done(range | status)),
            Err(Interruption::Failed(error)) => return Err(error),
            Err(Interruption::Detached) => call.take_back(buffer),
        }
    }
}

fn admit_call<'a>(
    lock: &LibraryLock,
    call: &Call<'a>,
    device: Option<&DeviceSpan>,
) -> Result<Admitted<'a>> {
    const FORWARD: Result<Admitted> = Ok(Admitted::Over(Outcome::Forward));
    let session = session::get(lock);
    let files = &mut *session.files.borrow_mut();
    let Some(file) = files.get(file_key(call.stack, call.ncid)) else { return FORWARD };
    let Some((disk, in_hdf5)) = file.open_disk().cloned().zip(file.in_hdf5) else { return FORWARD };
    let (writable, classic_model) = (file.writable, file.format.is_classic_model());
    let Ok(var) = file.var(call.ncid, call.varid) else { return FORWARD };
    if disk.is_image() && var.admission.storage.is_none() {
        var.admission.storage = why_image_gains_nothing(call.stack, &var.info).map(Err);
    }
    if is_left_in_image(&disk, var) {
        return FORWARD;
    }
    let info = var.info.clone();
    disk.check()?;
    if call.direction == Direction::Put {
        if !writable {
            // libnetcdf makes a dimension longer before it finds that it cannot write.
            file.reusable_for = None;
            return FORWARD;
        }
        disk.adopt();
    }
    if disk.has_guest() {
        return FORWARD;
    }
    let flushes = session.flushes.get();
    let admitted =
        Admitting { lock, session, files, call, info: &info, disk: &disk, in_hdf5, classic_model }
            .run(device);
    if session.flushes.get() > flushes {
        keep_define_mode(session, call, &info, session.flushes.get() - flushes);
    }
    if admitted.is_err() {
        session.forget_lengths();
    }
    disk.check().and(admitted)
}

fn why_image_gains_nothing(stack: &Stack, info: &VariableInfo) -> Option<Note> {
    /// HDF5 decodes so many bytes in about the time that we take to plan a variable.
    const SMALL: usize = 32 << 10;
    let bytes = info.limits.iter().fold(info.element.size(), |all, &len| all.saturating_mul(len));
    if bytes < SMALL {
        return Some(Note::SmallInMemory);
    }
    // HDF5 copies unfiltered values as fast as we could.
    (!stack.netcdf.has_filter(info.ncid, info.varid)).then_some(Note::UnfilteredInMemory)
}

/// Whether libnetcdf has the calls on a variable of an image just as the program makes them. Staging
/// them, as we do for a file on disk, would take longer than HDF5's one copy.
fn is_left_in_image(disk: &DiskFile, var: &Var) -> bool {
    match &var.admission.storage {
        Some(Err(why)) if disk.is_image() => {
            var.tally.note(why.clone());
            var.tally.stage_for_libnetcdf();
            true
        }
        _ => false,
    }
}

/// Leaves the file in the mode that stock's real calls would have, after ours made `flushes`.
///
/// netCDF 4.9.0 falls back into define mode as it creates a quantized variable, and stays there
/// until the next put or get. What becomes of a `_FillValue` that is set meanwhile depends on that.
#[cold]
fn keep_define_mode(session: &Session, call: &Call, info: &VariableInfo, flushes: u64) {
    let netcdf = &call.stack.netcdf;
    if call.request(info, || netcdf.shape(info)).is_ok_and(|it| it.is_several_calls_to_stock()) {
        let _ = netcdf.transfer_none(Direction::Get, info, types::NAT);
    } else if flushes > 1 {
        netcdf.redefine(call.ncid);
    }
    session.next_epoch();
}

/// What the real call for one value found.
enum Probed {
    /// With libnetcdf's memory type.
    Dataset(Dataset, Hid),
    /// A get past the variable's extent gave this fill value, unless it is a string or a vlen.
    Fill(Option<Vec<u8>>),
}

/// Makes the real call for one value, and stops it at HDF5's door.
fn probe(
    netcdf: &Netcdf,
    direction: Direction,
    info: &VariableInfo,
    index: &[usize],
) -> Result<Probed> {
    let (mut found, mut value) = (None, vec![0; info.element.size()]);
    let status = intercept_io(
        |io| {
            found = Some(Probed::Dataset(io.dataset, io.memory_type));
            // A get is failed, so that libnetcdf does nothing with the value that it did not read.
            if direction == Direction::Put { Ok(()) } else { Err(Error::new(ErrorKind::File)) }
        },
        || netcdf.transfer_one(direction, info, index, &mut value),
    );
    if found.is_none() || direction == Direction::Put {
        status?;
    }
    if found.is_none() && info.indirect {
        netcdf.reclaim(info, value);
        return Ok(Probed::Fill(None));
    }
    Ok(found.unwrap_or(Probed::Fill(Some(value))))
}

/// Tells libnetcdf how far every variable has grown.
#[inline]
pub fn sync_extents(lock: &LibraryLock, files: &mut Files) {
    if files.pending_growth.is_empty() {
        return;
    }
    // libnetcdf keeps only the lengths of dimensions, so one variable can tell it for many.
    let mut told = FxHashMap::<(FileKey, c_int), usize>::default();
    for (key, ncid, varid) in std::mem::take(&mut files.pending_growth) {
        let Some(File { stack, route: Route::Gds(disk), in_hdf5: Some(in_hdf5), vars, .. }) =
            files.get(key)
        else {
            continue;
        };
        let Some(var) = vars.get_mut(&(ncid, varid)) else { continue };
        var.admission.has_pending_growth = false;
        let (reach, mut is_news) = (var.admission.reach.clone(), false);
        for ((&dimid, &limit), &index) in var.info.dimids.iter().zip(&var.info.limits).zip(&reach) {
            if limit == usize::MAX {
                let length = told.entry((key, dimid)).or_default();
                is_news |= index >= *length;
                *length = (index + 1).max(*length);
            }
        }
        if !is_news && let Some(Ok(variable)) = &var.admission.storage {
            variable.extend(lock);
            continue;
        }
        if !(disk.has_failed() || disk.is_closed())
            && let Err(error) =
                admit(lock, &stack.netcdf, (disk, *in_hdf5), var, Direction::Put, &reach)
        {
            disk.fail(format!("cannot extend a variable ({error})"));
        }
    }
    set_libnetcdf_up_to_date(true);
}

/// Has libnetcdf admit a call at `index`. If it finds the dataset, the variable has its storage.
fn admit(
    lock: &LibraryLock,
    netcdf: &Netcdf,
    (disk, in_hdf5): (&Arc<DiskFile>, Hdf5File),
    Var { info, admission, tally }: &mut Var,
    direction: Direction,
    index: &[usize],
) -> Result<Probed> {
    let last_admitted = admission.epochs[direction as usize].take();
    let probed = probe(netcdf, direction, info, index)?;
    let (Probed::Dataset(dataset, memory_type), epoch) = (&probed, session::get(lock).epoch.get())
    else {
        return Ok(probed);
    };
    // The fill value, which quantizing spares, can change in any epoch before the first put.
    if direction == Direction::Put && last_admitted != Some(epoch) {
        admission.quantize = netcdf.quantize(info);
    }
    // libnetcdf may have replaced the dataset with an empty one.
    if direction == Direction::Put {
        admission.reach = index.into();
    }
    if admission.storage.is_none() && cpus::do_workers_share_callers_core() {
        tally.note(Note::WorkersShareCore);
    }
    if !matches!(admission.storage, Some(Err(_))) {
        let space = dataset.dataspace()?;
        let recipe = session::get(lock).created.borrow_mut().take(*dataset, disk);
        admission.storage = Some(pipeline::attach(
            lock,
            (*dataset, &space.extent),
            direction,
            disk,
            || dataset.plan(&space, recipe.as_deref(), in_hdf5, info, *memory_type),
            || match disk.is_image() {
                true => dataset.image_cache(netcdf, info, &space.extent),
                false => dataset.stock_cache(netcdf, info),
            },
        )?);
    }
    admission.epochs[direction as usize] = Some(epoch);
    Ok(probed)
}

/// A call on its way in, under the lock.
struct Admitting<'s, 'a> {
    lock: &'s LibraryLock,
    session: &'s Session,
    files: &'s mut Files,
    call: &'s Call<'a>,
    info: &'s VariableInfo,
    disk: &'s Arc<DiskFile>,
    in_hdf5: Hdf5File,
    classic_model: bool,
}

impl<'a> Admitting<'_, 'a> {
    fn file(&mut self) -> Result<&mut File> {
        self.files
            .get(file_key(self.call.stack, self.call.ncid))
            .ok_or(Error::new(ErrorKind::Internal))
    }

    fn var(&mut self) -> Result<&mut Var> {
        let Call { ncid, varid, .. } = *self.call;
        self.file()?.var(ncid, varid)
    }

    fn lengths(&mut self) -> Result<Dims<usize>> {
        let (session, info, stack) = (self.session, self.info, self.call.stack);
        if let Some(known) = self.file()?.lengths.of(session.lengths_version.get(), info) {
            return Ok(known);
        }
        sync_extents(self.lock, self.files);
        self.file()?.lengths.learn(session.lengths_version.get(), &stack.netcdf, info)
    }

    fn run(mut self, device: Option<&DeviceSpan>) -> Result<Admitted<'a>> {
        let (call, info, epoch) = (self.call, self.info, self.session.epoch.get());
        let is_sound = |request: &Request| {
            !request.is_empty()
                && call.check_type(info).is_ok()
                && request.check(&info.limits).is_ok()
        };
        let Some(mut request) = call.request(info, || self.lengths()).ok().filter(is_sound) else {
            return Ok(Admitted::Over(Outcome::Forward));
        };
        let (lock, current) = (self.lock, self.var()?.admission.current(epoch, call.direction));
        let covered = current.is_some_and(|it| it.covers(lock, call.direction, &request));
        let within = covered && !(request.mapped && call.direction == Direction::Put);
        if !within && request.check(&call.bounds(info, &request, || self.lengths())?).is_err() {
            return Ok(Admitted::Over(Outcome::Forward));
        }
        let buffer = call.buffer_where_it_lies(&mut request, device)?;
        match (covered, call.direction) {
            (true, _) => self.hand_over(request.into_slab(), buffer, RangeStatus::InRange, false),
            (false, Direction::Put) => self.admit_put(request.into_slab(), buffer),
            (false, Direction::Get) => self.admit_get(request.into_slab(), buffer),
        }
    }

    fn admit(&mut self, index: &[usize]) -> Result<Probed> {
        let (lock, call, file) = (self.lock, self.call, (self.disk, self.in_hdf5));
        if self.file()?.may_be_in_define_mode {
            pipeline::let_queue_go_first(&mut lock.held_throughout(), self.disk);
        }
        let mut index: Dims<usize> = index.into();
        let admission = &self.var()?.admission;
        if call.direction == Direction::Get {
            sync_extents(lock, self.files);
        } else if admission.has_pending_growth {
            // A put needs no other variable's length, but its own must not be forgotten.
            index.iter_mut().zip(&admission.reach).for_each(|(at, &reach)| *at = reach.max(*at));
        }
        let probed = admit(lock, &call.stack.netcdf, file, self.var()?, call.direction, &index)?;
        self.file()?.may_be_in_define_mode = false;
        Ok(probed)
    }

    fn admit_put(mut self, slab: Slab, buffer: CallerBuffer<'a>) -> Result<Admitted<'a>> {
        let info = self.info;
        let storage = &mut self.var()?.admission.storage;
        if info.indirect {
            *storage = Some(Err(Note::Indirect));
        }
        // A put that libnetcdf gets in pieces must not fail at the last one for its size.
        let needs_probe = !matches!(storage, Some(Err(_)))
            || !(info.indirect || ViaLibnetcdf::is_one_piece(info, &slab));
        if needs_probe && let Probed::Fill(_) = self.admit(&slab.last())? {
            return Err(Error::new(ErrorKind::Internal));
        }
        self.hand_over(slab, buffer, RangeStatus::InRange, true)
    }

    /// A variable can be shorter than its unlimited dimension. What lies between is fill.
    fn admit_get(mut self, slab: Slab, mut buffer: CallerBuffer<'a>) -> Result<Admitted<'a>> {
        let ((inside, outside), fill) = match self.admit(&slab.start())? {
            _ if is_left_in_image(self.disk, self.var()?) => {
                return Ok(Admitted::Over(Outcome::Forward));
            }
            Probed::Dataset(dataset, _) => {
                let extent = dataset.extent()?;
                let (inside, outside) = slab.clip(&extent);
                if inside.is_some() && !outside.is_empty() && slab.may_alias() {
                    let range = self.via_libnetcdf()?.get_in_order(&slab, &extent, &mut buffer)?;
                    return Ok(Admitted::Over(Outcome::Done(range)));
                }
                ((inside, outside), None)
            }
            Probed::Fill(value) => ((None, vec![slab]), value),
        };
        let mut range = RangeStatus::InRange;
        for rest in &outside {
            range |= self.via_libnetcdf()?.fill(rest, fill.as_deref(), &mut buffer)?;
        }
        match inside {
            Some(inside) => self.hand_over(inside, buffer, range, true),
            None => Ok(Admitted::Over(Outcome::Done(range))),
        }
    }

    fn via_libnetcdf(&mut self) -> Result<ViaLibnetcdf<'_>> {
        let (lock, call, info, disk, in_hdf5) =
            (self.lock, self.call, self.info, self.disk, self.in_hdf5);
        let memory = call.memory_element(info, self.classic_model);
        let conversion = Conversion::between(memory, info.element);
        let (netcdf, direction, tally) = (&call.stack.netcdf, call.direction, &self.var()?.tally);
        Ok(ViaLibnetcdf { lock, netcdf, direction, disk, in_hdf5, info, conversion, tally })
    }

    /// Gives the slab to whoever stores the variable. `told` says that libnetcdf has just admitted it.
    fn hand_over(
        mut self,
        slab: Slab,
        mut buffer: CallerBuffer<'a>,
        range: RangeStatus,
        told: bool,
    ) -> Result<Admitted<'a>> {
        let (lock, session, call, info) = (self.lock, self.session, self.call, self.info);
        let (direction, is_put) = (call.direction, call.direction == Direction::Put);
        let memory = call.memory_element(info, self.classic_model);
        let (key, may_overlap) = (file_key(call.stack, call.ncid), self.files.has_opened_twice);
        let (File { vars, lengths, .. }, pending_growth) = self.files.with_growth(key)?;
        let Var { admission, tally, .. } =
            vars.get_mut(&(call.ncid, call.varid)).ok_or(Error::new(ErrorKind::Internal))?;
        if let Some(Err(why)) = &admission.storage {
            let why = why.clone();
            if is_put {
                session.forget_lengths();
            }
            let status = self.via_libnetcdf()?.transfer(&slab, &mut buffer, why)?;
            return Ok(Admitted::Over(Outcome::Done(range | status)));
        }
        let grew = is_put && admission.extend(info, &slab);
        if grew && !told && !std::mem::replace(&mut admission.has_pending_growth, true) {
            pending_growth.push((key, call.ncid, call.varid));
            set_libnetcdf_up_to_date(false);
        }
        if grew || (is_put && told) {
            lengths.extend(info, &slab);
            // The same dataset may give its length to a dimension of another ncid.
            if may_overlap || driver::has_followed_links() {
                session.forget_lengths();
            }
        }
        let Some(Storage::Ok(variable)) = &admission.storage else {
            return Err(Error::new(ErrorKind::Internal));
        };
        if grew {
            variable.expect_growth(lock, &admission.reach);
        }
        if is_put {
            let bytes = || slab.values() * variable.plan.element.size();
            meters::add_if_compressed(Meter::PutToCompress, &variable.plan, bytes);
        }
        let conversion = variable.plan.conversion(memory, admission.quantize.filter(|_| is_put));
        let transfer = Transfer { direction, conversion: &conversion, slab: &slab, tally };
        if let Some(status) = pipeline::transfer_if_cached(lock, variable, transfer, &mut buffer) {
            return Ok(Admitted::Over(Outcome::Done(range | status)));
        }
        let (variable, tally) = (variable.clone(), tally.clone());
        let work = PipelineWork { variable, slab, conversion, tally, buffer, range };
        Ok(Admitted::ForPipeline(Box::new(work)))
    }
}
