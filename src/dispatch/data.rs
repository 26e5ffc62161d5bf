//! The one put and the one get that every typed entry point comes to.

use super::call::Call;
use super::session::{self, Route, file_key};
use super::stock::Stock;
use super::{gds, lifecycle, parallel};
use crate::error::Result;
use crate::gpu;
use crate::native::Stack;
use crate::sys::float_env::FloatEnv;
use crate::sys::signals::outside_section;
use std::ffi::{c_int, c_void};
use std::sync::Arc;

/// Whether a call can go to libnetcdf with nothing more done. It costs a few loads.
#[inline]
pub fn is_plain(stack: &Stack, ncid: c_int, buffer: *const c_void) -> bool {
    !session::needs_us(stack, ncid) && !buffer.is_null() && !gpu::cuda_is_loaded()
}

pub fn data(call: &Call) -> Result<()> {
    let device = call.on_device()?;
    if device.is_none()
        && !session::needs_us(call.stack, call.ncid)
        && !call.buffer.address().is_null()
    {
        return call.forward();
    }
    let session = session::lock();
    let Ok(mut files) = session.files.try_borrow_mut() else { return call.forward() };
    lifecycle::watch_exit_again();
    let _traps = FloatEnv::quiet().enter();
    let _gpu = device.as_ref().map(|_| lifecycle::WatchGpu);
    let key = file_key(call.stack, call.ncid);
    if files.get(key).is_some_and(|file| file.disk().is_some())
        && gds::transfer(&session, &mut files, call, device.as_ref())? == gds::Outcome::Done
    {
        return Ok(());
    }

    // The rest is libnetcdf's work, during which it may call our exports for other files.
    gds::tell_all(&session, &mut files);
    let file = files.get(key);
    let route = file.as_ref().map(|file| file.route.clone());
    let counted = file.as_ref().is_some_and(|file| file.report.is_some());
    let untouched = device.is_none() && !counted && !call.buffer.address().is_null();
    let var = match file {
        _ if untouched && matches!(route, None | Some(Route::Forward { .. })) => None,
        Some(file) => file
            .var(call.ncid, call.varid)
            .ok()
            .map(|var| (var.variable.clone(), var.tally.clone())),
        None => call
            .stack
            .netcdf
            .variable(call.ncid, call.varid, false)
            .ok()
            .map(|variable| (Arc::new(variable), Arc::default())),
    };
    drop(files);
    // With a bad id, libnetcdf has the right status, and touches no buffer.
    let Some((variable, tally)) = var else { return outside_section(|| call.forward()) };
    let stock = Stock { call, variable: &variable, tally: &tally, device: device.as_ref() };
    match route {
        Some(Route::Parallel(file)) => outside_section(|| parallel::transfer(&file, stock)),
        Some(Route::Forward { why, collective }) => {
            outside_section(|| stock.transfer(&why, collective))
        }
        None => outside_section(|| stock.transfer("", false)),
        Some(Route::Gds(disk)) => {
            let status = stock.transfer("", false);
            session.next_epoch();
            disk.check().and(status)
        }
    }
}
