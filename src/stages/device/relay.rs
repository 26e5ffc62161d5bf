//! Gather and scatter for a buffer in a context of the program's own, which our kernels may not
//! touch. They work on a copy of the part that the windows reach.

use super::launch::Queue;
use super::transfer::{Direction, Transfer};
use crate::error::Result;
use crate::gpu::{DeviceSpan, Need};
use crate::model::{Footprint, RangeStatus, Window};

pub fn run(
    transfer: &Transfer,
    user: &DeviceSpan,
    parts: &[(DeviceSpan, &Window)],
) -> Result<RangeStatus> {
    let reaches = parts.iter().map(|(_, window)| Footprint::of(window).reach());
    let Some(all) = reaches.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)) else {
        return Ok(RangeStatus::InRange);
    };
    let (gpu, size) = (user.gpu(), transfer.conversion.memory.size());
    let original = user.slice(all.start * size, all.len() * size);
    let copy = gpu.alloc_like_file(0, original.len(), Need::Optional)?;
    let moved = |window: &Window| Window { user: window.user - all.start, ..window.clone() };
    let windows: Vec<_> = parts.iter().map(|(_, window)| moved(window)).collect();
    let parts: Vec<_> = parts.iter().map(|(chunk, _)| chunk.clone()).zip(&windows).collect();

    let queue = Queue::on(gpu)?;
    if transfer.direction == Direction::Gather {
        queue.stream.copy(&original, &copy)?;
        return transfer.run(queue, &copy, &parts);
    }
    let range = transfer.run(queue, &copy, &parts)?;
    // What lies between the values is the program's, which may be changing it.
    let stream = gpu.stream()?;
    for footprint in Footprint::of_all(windows.iter()) {
        let (shape, starts) = footprint.cuboids(size);
        starts.into_iter().try_for_each(|at| stream.copy_cuboid(&shape, at, &copy, &original))?;
    }
    stream.synchronize().map(|()| range)
}
