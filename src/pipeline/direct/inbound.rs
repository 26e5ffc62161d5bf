//! Unfiltered values on their way from the file to a GPU.

use super::runs::{Runs, move_span, threads_for};
use super::uploads::Uploads;
use crate::disk::{Access, DiskFile, Place};
use crate::error::Result;
use crate::gpu::{DeviceBuffer, DeviceSpan, SHORTEST_FOR_CUFILE};
use crate::model::{Direction, RangeStatus, Window};
use crate::pipeline::chunk::verbatim;
use crate::pipeline::encode::launch_len;
use crate::pipeline::transfer::Transfer;
use crate::stages::device::Stages;
use crate::sys::workers;
use std::sync::Arc;

/// So many copies cost less than a launch with its table.
const FEW_RUNS: usize = 4;

pub struct Inbound<'a> {
    pub disk: &'a Arc<DiskFile>,
    pub transfer: Transfer<'a>,
    pub user: &'a DeviceSpan,
}

impl Inbound<'_> {
    /// Reads windows that each start at their place: straight to the caller's buffer if they need no
    /// kernel.
    pub fn read(&self, mut ranges: Vec<(Place, Window)>) -> Result<RangeStatus> {
        let Self { disk, transfer, user } = *self;
        let Transfer { conversion, tally, .. } = transfer;
        let len = |window: &Window| window.chunk_span() * conversion.file.size();
        let mut runs = Runs::default();
        ranges.retain(|(place, window)| {
            let offset = verbatim(conversion, window, len(window)).filter(|_| !user.is_managed());
            offset.map(|offset| runs.push(*place, offset, len(window))).is_none()
        });
        // cuFile is not given short runs, so each would be a copy of its own from the host.
        if runs.len() > FEW_RUNS {
            let size = conversion.file.size();
            ranges.extend(runs.take_shorter(SHORTEST_FOR_CUFILE).into_iter().map(|run| {
                (run.place, Window { user: run.user / size, ..Window::run(run.len / size) })
            }));
        }
        runs.on_device(disk, Direction::Get, user, tally)?;

        let each = ranges.iter().map(|(_, window)| DeviceBuffer::cost(len(window))).max();
        let read_some = |some: &[(Place, Window)]| {
            let threads = threads_for(some.iter().map(|(_, window)| len(window)).sum());
            let uploads = Uploads::new(user.gpu());
            workers::map(some.iter().collect(), threads, |(place, window)| {
                if len(window) < SHORTEST_FOR_CUFILE {
                    let (mut bytes, access) =
                        (vec![0; len(window)], Access { write: false, device: false });
                    disk.claim(place.at, bytes.len(), access).read(place.at, &mut bytes)?;
                    return uploads.add(&bytes, window);
                }
                let scratch = user.gpu().alloc(len(window))?.span();
                move_span(disk, Direction::Get, *place, &scratch, tally, transfer.counted(window))?;
                uploads.add_arrived(scratch, window);
                Ok(())
            })?;
            Stages::of(user.gpu())?.scatter(conversion, user, &uploads.finish()?)
        };
        ranges.chunks(launch_len(user.gpu(), each.unwrap_or(1))).map(read_some).collect()
    }
}
