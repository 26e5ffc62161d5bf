//! The classic route: libnetcdf admits a large call and says where its values are, and we move them.
//!
//! Small calls, and all that are faulty or odd, stay libnetcdf's. It makes them on blocks that it has
//! from us, at the speed of stock.

use super::stock::Stock;
use crate::dispatch::call::{Call, Request, Shape};
use crate::error::{Result, code};
use crate::gpu::DeviceSpan;
use crate::model::{Direction, Slab};
use crate::native::Stack;
use crate::native::netcdf::VariableInfo;
use crate::note::Note;
use crate::pipeline::Transfer;
use crate::pipeline::classic::{self, ClassicCall, Layout, Stop};
use crate::report::Tally;
use crate::store::classic::{self as store, ClassicFile, LEAST_OWED_BYTES};
use crate::sys::signals::{Section, outside_section};
use std::ffi::c_int;
use std::sync::Arc;

/// libnetcdf's, on most file systems.
const USUAL_BLOCK_BYTES: usize = 8 << 10;
/// A parallel file system's blocks are megabytes. Calls gain from us as if they were only this large,
/// unless their block has been read anyway.
const LARGE_BLOCK_BYTES: usize = 128 << 10;
/// With a stride or a map, stock makes a call of its own for each value. That costs about as much as
/// to read so many bytes.
const BYTES_FOR_A_CALL: usize = 32;
/// Stock refuses a stride of this or more.
const STRIDE_LIMIT: usize = i32::MAX as usize;

/// Whether a call is known to be too small to need anything of us. Call it under the file's lock.
#[inline(always)]
pub fn is_small(
    stack: &Stack,
    direction: Direction,
    (ncid, varid): (c_int, c_int),
    shape: &Shape,
) -> bool {
    if let Shape::One(_) = shape {
        return true;
    }
    let Some(variable) = store::outline_of(stack, ncid, varid) else { return false };
    let values = match (shape.counts(variable.rank), variable.records) {
        (Some(counts), _) => {
            counts.iter().try_fold(1usize, |values, &count| values.checked_mul(count))
        }
        (None, None) => Some(variable.values),
        (None, Some(dimid)) => stack
            .netcdf
            .dimension_length(ncid, dimid)
            .ok()
            .and_then(|it| it.checked_mul(variable.values)),
    };
    let Some(values) = values else { return false };
    let most_bytes =
        if direction == Direction::Put { LEAST_OWED_BYTES - 1 } else { 2 * USUAL_BLOCK_BYTES };
    values < USUAL_BLOCK_BYTES / BYTES_FOR_A_CALL
        || (values.saturating_mul(variable.value_bytes) <= most_bytes
            && shape.is_in_order(variable.rank))
}

/// Call it under the file's lock. Its bytes are only counted if there is a `tally`.
pub fn transfer(
    file: &ClassicFile,
    call: &Call,
    tally: Option<Arc<Tally>>,
    device: Option<&DeviceSpan>,
) -> Result<()> {
    let _section = Section::enter();
    // With a bad id, libnetcdf has the right status, and touches no buffer.
    let Ok(variable) = file.variables.get(&call.stack.netcdf, call.ncid, call.varid) else {
        return call.forward();
    };
    let (info, was_out_of_range) =
        (&variable.info, &variable.was_out_of_range[call.direction as usize]);
    let (is_plain, tally) =
        (tally.is_none() && device.is_none() && call.has_buffer(), tally.unwrap_or_default());
    let stock = Stock { call, info, tally: &tally, device };
    let request = call.request(info, || call.stack.netcdf.shape(info)).ok();
    let why = match request.filter(|request| is_sound(call, info, request)) {
        None => Note::SmallCall,
        Some(request) if !add_records(call, info, &request) => {
            return file.without_owing(|| stock.fail(request));
        }
        Some(_) if was_out_of_range.get() => Note::OutOfRange,
        Some(request) => match take(file, call, info, request, &tally, device)? {
            None => return Ok(()),
            Some(why) => why,
        },
    };
    let is_in_doubt = why == Note::OutOfRange;
    // Its records have been added, so what it writes is no fill.
    let status = file.without_owing(|| match is_plain {
        true => outside_section(|| call.forward()),
        false => stock.transfer(Some(why), false),
    });
    was_out_of_range
        .set(is_in_doubt && status.as_ref().is_err_and(|it| it.status() == code::ERANGE));
    status
}

fn is_sound(call: &Call, info: &VariableInfo, request: &Request) -> bool {
    !request.is_empty()
        && call.check_type(info).is_ok()
        && request.check(&info.limits).is_ok()
        && request.axes.iter().all(|axis| axis.stride < STRIDE_LIMIT)
}

/// Has libnetcdf add the records of a put. False if it refuses, as it will then refuse the put.
fn add_records(call: &Call, info: &VariableInfo, slab: &Slab) -> bool {
    let needs_them = call.direction == Direction::Put && info.has_records && call.has_buffer();
    !needs_them || call.stack.netcdf.add_records(info, slab.axes[0].last() + 1).is_ok()
}

/// Whether stock would take longer over a call than it takes to read two blocks.
fn outweighs(block_bytes: usize, info: &VariableInfo, slab: &Slab) -> bool {
    let values = slab.axes.iter().fold(1usize, |values, axis| values.saturating_mul(axis.count));
    let is_value_by_value = match slab.mapped {
        true => slab.axes.last().is_some_and(|row| row.stride != 1 || row.step != 1),
        false => slab.axes.iter().any(|axis| axis.stride != 1),
    };
    values.saturating_mul(info.element.size()) > 2 * block_bytes
        || (is_value_by_value && values >= block_bytes.max(USUAL_BLOCK_BYTES) / BYTES_FOR_A_CALL)
}

/// Makes a sound call, or else says why libnetcdf must.
fn take(
    file: &ClassicFile,
    call: &Call,
    info: &VariableInfo,
    mut request: Request,
    tally: &Arc<Tally>,
    device: Option<&DeviceSpan>,
) -> Result<Option<Note>> {
    let block_bytes = file.block_bytes();
    if !outweighs(block_bytes.min(LARGE_BLOCK_BYTES), info, &request) {
        return Ok(Some(Note::SmallCall));
    }
    let Ok(mut buffer) = call.buffer_where_it_lies(&mut request, device) else {
        return Ok(Some(Note::SmallCall));
    };
    let is_at_hand = |layout: &Layout| {
        device.is_none()
            && !outweighs(block_bytes, info, &request)
            && file.holds(&layout.range_of(&request))
    };
    let why = match locate(file, call, info, &request) {
        None => Note::AwkwardCall,
        Some(layout) if is_at_hand(&layout) => Note::SmallCall,
        Some(layout) => {
            let memory = call.memory_element(info, !file.has_unsigned_types);
            let conversion = &classic::conversion(call.direction, memory, info.element);
            let transfer =
                Transfer { direction: call.direction, conversion, slab: &request, tally };
            match (ClassicCall { file, layout: &layout, transfer }).run(&mut buffer) {
                Ok(()) => return Ok(None),
                Err(Stop::Failed(error)) => return Err(error),
                Err(Stop::OutOfRange) => Note::OutOfRange,
            }
        }
    };
    call.take_back(buffer);
    Ok(Some(why))
}

/// Has libnetcdf find the first value of a call and the last. None if it would refuse the call, or if
/// its own way is the better one.
fn locate(file: &ClassicFile, call: &Call, info: &VariableInfo, slab: &Slab) -> Option<Layout> {
    let netcdf = &call.stack.netcdf;
    match call.direction {
        // Some builds of libnetcdf fail every put on a variable whose fill value they cannot use.
        Direction::Put => file.is_writable && netcdf.classic_fill(info).is_some(),
        Direction::Get => !slab.may_alias(),
    }
    .then_some(())?;
    let offset_of = |index: &[usize]| file.offset_read_by(|| netcdf.touch(info, index));
    let offsets = [offset_of(&slab.start())?, offset_of(&slab.last())?];
    let layout = Layout::new(slab, &info.limits, info.element.size(), offsets)?;
    (!layout.has_short_uneven_records(slab, 2 * file.block_bytes() as u64)).then_some(layout)
}
