//! Many small copies by one launch.

use super::check::Check;
use super::launch::{self, Kernel, Queue, declined};
use super::walk::{Route, Routes, Start};
use crate::error::Result;
use crate::gpu::{DeviceSpan, Gpu, Origin, Stream, copy_each};
use crate::model::Dims;

/// So many copies cost less than a launch with its table.
const FEW: usize = 4;
/// The calls for copies of this average length cost nothing by comparison.
const LONG_BYTES: usize = 4 << 20;

/// A [`crate::gpu::Copier`] that uses a kernel, where that pays and works.
pub fn copy_together(stream: &Stream, copies: &[(Origin, DeviceSpan)]) -> Result<()> {
    let bytes: usize = copies.iter().map(|(_, to)| to.len()).sum();
    let pays = copies.len() > FEW && bytes / copies.len() < LONG_BYTES;
    if pays && by_kernel(stream.gpu(), copies).is_ok() { Ok(()) } else { copy_each(stream, copies) }
}

fn by_kernel(gpu: &Gpu, copies: &[(Origin, DeviceSpan)]) -> Result<()> {
    gpu.require_primary_context()?;
    launch::load(gpu)?;
    Check::Copy.require(gpu)?;
    let (mut queue, mut routes) = (Queue::on(gpu)?, Routes::default());
    let mut of_host = Vec::new();
    for (from, _) in copies {
        if let Origin::Host(bytes) = from {
            of_host.extend_from_slice(bytes);
        }
    }
    let uploaded = (!of_host.is_empty()).then(|| queue.upload(&of_host)).transpose()?;
    let mut used = 0;
    for (from, to) in copies {
        let size = to.len();
        let from = match (from, &uploaded) {
            (Origin::Device(span), _) if !span.is_foreign()? => Start { span, offset: 0, size },
            (Origin::Host(_), Some(span)) => {
                used += size;
                Start { span, offset: used - size, size }
            }
            _ => return Err(declined("a kernel cannot reach the memory of another context")),
        };
        queue.reach(from.span)?;
        let to = Start { span: to, offset: 0, size };
        routes.add(&Route { from, to, strides: Dims::new(), odd: false }.widened())?;
    }
    routes.run(&mut queue, Kernel::Copy, |walk| walk)
}
