//! Unfiltered values on their way from the file to a GPU.

use super::runs::{Runs, move_span, threads_for};
use crate::disk::{DiskFile, Place};
use crate::error::Result;
use crate::gpu::{DeviceBuffer, DeviceSpan};
use crate::model::{Direction, RangeStatus, Window};
use crate::pipeline::chunk::verbatim;
use crate::pipeline::encode::launch_len;
use crate::pipeline::transfer::Transfer;
use crate::stages::device::Stages;
use crate::sys::workers;
use std::sync::Arc;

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
        runs.on_device(disk, Direction::Get, user, tally)?;

        let each = ranges.iter().map(|(_, window)| DeviceBuffer::cost(len(window))).max();
        let read_some = |some: &[(Place, Window)]| {
            let threads = threads_for(some.iter().map(|(_, window)| len(window)).sum());
            let parts = workers::map(some.iter().collect(), threads, |(place, window)| {
                let scratch = user.gpu().alloc(len(window))?.span();
                move_span(disk, Direction::Get, *place, &scratch, tally, transfer.counted(window))?;
                Ok((scratch, window))
            })?;
            Stages::of(user.gpu())?.scatter(conversion, user, &parts)
        };
        ranges.chunks(launch_len(user.gpu(), each.unwrap_or(1))).map(read_some).collect()
    }
}
