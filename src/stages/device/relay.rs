//! Gather and scatter for a buffer in a context of the program's own, which our kernels may not
//! touch. They work on a copy of the part that the windows reach.

use super::launch::{Queue, declined};
use super::transfer::{Direction, Transfer};
use crate::error::Result;
use crate::gpu::{DeviceSpan, Need};
use crate::model::{RangeStatus, Window};
use std::ops::Range;

pub fn run(
    transfer: &Transfer,
    user: &DeviceSpan,
    parts: &[(DeviceSpan, &Window)],
) -> Result<RangeStatus> {
    let reaches = parts.iter().map(|(_, window)| reach(window));
    let Some(all) = reaches.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)) else {
        return Ok(RangeStatus::InRange);
    };
    let copies_back = transfer.direction == Direction::Scatter;
    // What lies between the values of a get is the program's, which may be changing it.
    if copies_back && parts.iter().map(|(_, window)| window.values()).sum::<usize>() < all.len() {
        return Err(declined(
            "the buffer is not in the device's primary context; allocate it there",
        ));
    }
    let (gpu, size) = (user.gpu(), transfer.conversion.memory.size());
    let original = user.slice(all.start * size, all.len() * size);
    let copy = gpu.alloc_like_file(0, original.len(), Need::Optional)?;
    let moved = |window: &Window| Window { user: window.user - all.start, ..window.clone() };
    let windows: Vec<_> = parts.iter().map(|(_, window)| moved(window)).collect();
    let parts: Vec<_> = parts.iter().map(|(chunk, _)| chunk.clone()).zip(&windows).collect();

    // A get needs this too: if its map gives two values one place, it leaves another as it was.
    let queue = Queue::on(gpu)?;
    queue.stream.copy(&original, &copy)?;
    let range = transfer.run(queue, &copy, &parts)?;
    if copies_back {
        let stream = gpu.stream()?;
        stream.copy(&copy, &original)?;
        stream.synchronize()?;
    }
    Ok(range)
}

/// The elements of the caller's buffer from a window's lowest to its highest.
fn reach(window: &Window) -> Range<usize> {
    let steps = window.axes.iter().map(|axis| (axis.count - 1) as isize * axis.user_step);
    let (down, up) = steps.fold((0, 0), |(down, up), step| (down + step.min(0), up + step.max(0)));
    window.user - down.unsigned_abs()..window.user + up.unsigned_abs() + 1
}
