//! The classic route: libnetcdf admits a large call and says where its values are, and we move them.
//!
//! Small calls, and all that are faulty or odd, stay libnetcdf's. It makes them on blocks that it has
//! from us, at the speed of stock.

use super::stock::Stock;
use crate::dispatch::call::{Call, Request, Shape, range_of, range_status};
use crate::error::Result;
use crate::gpu::DeviceSpan;
use crate::model::{Direction, Slab};
use crate::native::Stack;
use crate::native::netcdf::VariableInfo;
use crate::note::Note;
use crate::pipeline::Transfer;
use crate::pipeline::classic::{self, ClassicCall, Layout};
use crate::report::Tally;
use crate::store::classic::{self as store, ClassicFile, LEAST_OWED_BYTES};
use crate::sys::signals::{Section, outside_section};
use std::ffi::c_int;
use std::sync::Arc;

/// With a stride or a map, stock makes a call of its own for each value. So many of those cost more
/// than one of ours.
const LEAST_SCATTERED_VALUES: usize = 256;
/// A call of more than two of libnetcdf's blocks is ours. So is one of this size, if they are huge.
const ALWAYS_LARGE_BYTES: usize = 256 << 10;
/// Stock refuses a stride of this or more.
const STRIDE_LIMIT: usize = i32::MAX as usize;

/// Whether a call is known to be too small to need anything of us. Call it under the file's lock.
#[inline(always)]
pub fn is_small(stack: &Stack, (ncid, varid): (c_int, c_int), shape: &Shape) -> bool {
    if let Shape::One(_) = shape {
        return true;
    }
    let Some(Some(variable)) = store::with_file(
        stack,
        ncid,
        #[inline(always)]
        |file| file.variables.outline(varid),
    ) else {
        return false;
    };
    let values = match shape.counts(variable.rank) {
        Some(counts) => counts.iter().try_fold(1usize, |values, &count| values.checked_mul(count)),
        None => Some(variable.values),
    };
    let Some(values) = values else { return false };
    match shape {
        Shape::Slab { stride: None, .. } | Shape::Whole => {
            values.saturating_mul(variable.value_bytes) < LEAST_OWED_BYTES
        }
        _ => values < LEAST_SCATTERED_VALUES,
    }
}

/// Call it under the file's lock.
pub fn transfer(
    file: &ClassicFile,
    call: &Call,
    tally: &Arc<Tally>,
    device: Option<&DeviceSpan>,
) -> Result<()> {
    let _section = Section::enter();
    // With a bad id, libnetcdf has the right status, and touches no buffer.
    let Ok(info) = file.variables.get(&call.stack.netcdf, call.ncid, call.varid) else {
        return call.forward();
    };
    let by_libnetcdf = |why| {
        let transfer = || {
            outside_section(|| {
                Stock { call, info: &info, tally, device }.transfer(Some(why), false)
            })
        };
        if info.has_records { transfer() } else { file.without_owing(transfer) }
    };
    let request = call.request(&info, || call.stack.netcdf.shape(&info)).ok();
    let Some(mut request) =
        request.filter(|it| is_sound(call, &info, it) && is_large(file, &info, it))
    else {
        return by_libnetcdf(Note::SmallCall);
    };
    let Ok(mut buffer) = call.buffer(&mut request, device) else {
        return by_libnetcdf(Note::SmallCall);
    };
    let may_take = call.direction == Direction::Put || !request.may_alias();
    let Some(layout) = may_take.then(|| admit(file, call, &info, &request)).flatten() else {
        call.take_back(buffer);
        return by_libnetcdf(Note::AwkwardCall);
    };
    let memory = call.memory_element(&info, !file.has_unsigned_types);
    let conversion = &classic::conversion(call.direction, memory, info.element);
    ClassicCall {
        file,
        layout: &layout,
        transfer: Transfer { direction: call.direction, conversion, slab: &request, tally },
        by_libnetcdf: &|part, bytes| {
            range_of(call.stack.netcdf.transfer(call.direction, &info, part, call.memory, bytes))
        },
    }
    .run(&mut buffer)
    .and_then(range_status)
}

fn is_sound(call: &Call, info: &VariableInfo, request: &Request) -> bool {
    !request.is_empty()
        && call.check_type(info).is_ok()
        && request.check(&info.limits).is_ok()
        && request.axes.iter().all(|axis| axis.stride < STRIDE_LIMIT)
}

fn is_large(file: &ClassicFile, info: &VariableInfo, slab: &Slab) -> bool {
    let values = slab.axes.iter().fold(1usize, |values, axis| values.saturating_mul(axis.count));
    let is_value_by_value = match slab.mapped {
        true => slab.axes.last().is_some_and(|row| row.stride != 1 || row.step != 1),
        false => slab.axes.iter().any(|axis| axis.stride != 1),
    };
    values.saturating_mul(info.element.size()) > (2 * file.block_bytes()).min(ALWAYS_LARGE_BYTES)
        || (is_value_by_value && values >= LEAST_SCATTERED_VALUES)
}

/// Has libnetcdf add the records of a put, and find the first value and the last. None if it refuses
/// any of that, as it will then refuse the call, or if its own way is the better one.
fn admit(file: &ClassicFile, call: &Call, info: &VariableInfo, slab: &Slab) -> Option<Layout> {
    let (netcdf, last) = (&call.stack.netcdf, slab.last());
    if call.direction == Direction::Put {
        // Some builds of libnetcdf fail every put on a variable whose fill value they cannot use.
        (file.is_writable && netcdf.has_usable_fill(info)).then_some(())?;
        if info.has_records {
            netcdf.add_records(info, last[0] + 1).ok()?;
        }
    }
    file.release_blocks().ok()?;
    let offset_of = |index: &[usize]| file.offset_read_by(|| netcdf.touch(info, index));
    let offsets = [offset_of(&slab.start())?, offset_of(&last)?];
    let layout = Layout::new(slab, &info.limits, info.element.size(), offsets)?;
    (!layout.has_short_uneven_records(slab, 2 * file.block_bytes() as u64)).then_some(layout)
}
