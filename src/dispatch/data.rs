//! The one put and the one get that every typed entry point comes to.

use super::call::{Call, Shape, range_status};
use super::exclusion::{self, exclusively};
use super::interception::{self, Interception, file_key};
use super::routes::gds::{self, Outcome};
use super::routes::stock::Stock;
use super::routes::{classic, parallel};
use super::session::{self, Route};
use super::{background, compress, gpu_thread, lifecycle};
use crate::error::Result;
use crate::gpu::{self, DeviceSpan};
use crate::model::Direction;
use crate::native::Stack;
use crate::note::Note;
use crate::pipeline;
use crate::report::{Meter, clock};
use crate::store::classic::file_of;
use crate::sys::float_env::FloatEnv;
use crate::sys::library_lock::LibraryLock;
use crate::sys::signals::outside_section;
use std::ffi::{c_int, c_void};
use std::sync::Arc;

/// Makes the `real` call if it needs nothing more done. That costs a few loads. `before_lock` runs if
/// the call takes a lock.
#[inline(always)]
pub fn forward_if_plain(
    stack: &Stack,
    ids: (c_int, c_int),
    (direction, shape, buffer): (Direction, &Shape, *const c_void),
    before_lock: impl FnOnce(),
    real: impl FnOnce() -> c_int,
) -> Option<c_int> {
    let interception = interception::of(stack, ids.0);
    if interception > Interception::ClassicRoute || buffer.is_null() || gpu::cuda_is_loaded() {
        return None;
    }
    if interception.only_forwards() {
        return exclusion::is_unneeded().then(real);
    }
    let _lock = exclusion::lock_for_short_call(ids.0, before_lock);
    classic::is_small(stack, direction, ids, shape).then(real)
}

pub fn data(call: &Call) -> Result<()> {
    clock::timed(Meter::MovingValues, || {
        let interception = interception::of(call.stack, call.ncid);
        let device = call.locate_buffer().inspect_err(|_| join_with_nothing(call, interception))?;
        route(call, interception, device)
    })
}

/// For a call that cannot go ahead. On a parallel file, the other ranks are waiting for this one.
#[cold]
fn join_with_nothing(call: &Call, interception: Interception) {
    if interception.is_classic() {
        return;
    }
    let lock = exclusion::lock_for(call.stack);
    if let Some(Route::Parallel(_) | Route::Forward { collective: true, .. }) =
        session::get(&lock).route_of(call.stack, call.ncid)
    {
        let _ = route(&call.without_buffer(), interception, None);
    }
}

#[inline]
fn route(call: &Call, interception: Interception, device: Option<DeviceSpan>) -> Result<()> {
    if device.is_none() && call.has_buffer() && interception.only_forwards() {
        return exclusively(call.stack, Some(call.ncid), || call.forward());
    }
    // libnetcdf has come back to us for a part of a call that we have counted already.
    if exclusion::is_this_thread_in_classic() {
        return call.forward();
    }
    if interception.is_classic() {
        return on_classic_file(call, interception, device.as_ref());
    }
    let mut lock = exclusion::lock_for(call.stack);
    if session::get(&lock).files.try_borrow_mut().is_err() {
        return call.forward();
    }
    // Other files hold device memory until their commits, and the lack of it changes this call's path.
    if device.as_ref().is_some_and(|span| span.gpu().has_small_hard_limit()) {
        background::finish_all(&mut lock);
    }
    background::finish_file(&mut lock, file_key(call.stack, call.ncid));
    background::take_error_of(&lock, file_key(call.stack, call.ncid))?;
    lifecycle::watch_exit_again();
    let _traps = FloatEnv::mask_traps();
    let _gpu = device.as_ref().map(|_| lifecycle::WatchGpu);
    if device.is_some()
        && call.direction == Direction::Put
        && interception == Interception::Pipeline
    {
        gpu_thread::prepare(&lock, call.stack);
    }
    if compress::are_there_any() {
        compress::before_transfer(&lock, call)?;
    }
    if interception == Interception::Pipeline
        && let Outcome::Done(range) = gds::transfer(&mut lock, call, device.as_ref())?
    {
        return range_status(range);
    }
    by_libnetcdf(&lock, call, device.as_ref())
}

/// Like any other call on such a file, it takes only the file's lock.
fn on_classic_file(
    call: &Call,
    interception: Interception,
    device: Option<&DeviceSpan>,
) -> Result<()> {
    exclusion::on_classic(call.ncid, || {
        let (stack, ncid, varid) = (call.stack, call.ncid, call.varid);
        let is_counted = interception == Interception::CountedClassic;
        let is_plain = !is_counted && device.is_none() && call.has_buffer();
        if is_plain && classic::is_small(stack, call.direction, (ncid, varid), &call.shape) {
            return call.forward();
        }
        lifecycle::watch_exit_again();
        let _traps = FloatEnv::mask_traps();
        let _gpu = device.map(|_| lifecycle::WatchGpu);
        let counted = || session::classic::variable(stack, ncid, varid).ok();
        if let Some(file) = file_of(stack, ncid) {
            let tally = is_counted.then(counted).flatten().map(|(_, tally)| tally);
            return classic::transfer(&file, call, tally, device);
        }
        // With a bad id, libnetcdf has the right status, and touches no buffer.
        let Some((info, tally)) = counted() else { return call.forward() };
        Stock { call, info: &info, tally: &tally, device }.transfer(None, false)
    })
}

/// libnetcdf's work, during which it may call our exports for other files.
fn by_libnetcdf(lock: &LibraryLock, call: &Call, device: Option<&DeviceSpan>) -> Result<()> {
    let (session, stack, ncid) = (session::get(lock), call.stack, Some(call.ncid));
    let mut files = session.files.borrow_mut();
    gds::sync_extents(lock, &mut files);
    let file = files.get(file_key(stack, call.ncid));
    let route = file.as_ref().map(|file| file.route.clone());
    let var = match file {
        Some(file) => {
            file.var(call.ncid, call.varid).map(|var| (var.info.clone(), var.tally.clone()))
        }
        None => stack
            .netcdf
            .variable(call.ncid, call.varid, false)
            .map(|info| (Arc::new(info), Arc::default())),
    };
    drop(files);
    // With a bad id, libnetcdf has the right status, and touches no buffer.
    let Ok((info, tally)) = var else { return exclusively(stack, ncid, || call.forward()) };
    let stock = Stock { call, info: &info, tally: &tally, device };
    match route {
        Some(Route::Parallel(file)) => outside_section(|| {
            parallel::transfer(lock, &file, session.lengths_version.get(), stock)
        }),
        Some(Route::Forward { why, collective }) => {
            outside_section(|| exclusively(stack, ncid, || stock.transfer(Some(why), collective)))
        }
        Some(Route::Classic) | None => outside_section(|| stock.transfer(None, false)),
        Some(Route::Gds(disk)) if disk.is_image() => stock.transfer(None, false),
        Some(Route::Gds(disk)) => {
            pipeline::let_queue_go_first(&mut lock.held_throughout(), &disk);
            let status = stock.transfer(disk.has_guest().then_some(Note::HasGuest), false);
            session.next_epoch();
            disk.check().and(status)
        }
    }
}
