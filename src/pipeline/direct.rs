//! Device transfers on a parallel file: within the call, and with no cache.

use super::chunk::verbatim;
use super::device::Stages;
use super::runs::{Runs, move_span};
use super::transfer::{Transfer, staging_note};
use super::{host, staging};
use crate::driver::{Access, DiskFile, Place, Space};
use crate::error::Result;
use crate::gpu::DeviceSpan;
use crate::model::{Direction, Part, Plan, RangeStatus};
use crate::native::Dataset;
use crate::sys::memory::Buffer;
use std::sync::Arc;

/// Contiguous storage is converted in blocks of at most this size.
const BLOCK_BYTES: usize = 1 << 20;

/// The parts of a call, each with the address of its first stored byte.
pub struct Direct {
    plan: Plan,
    parts: Vec<(Part, u64)>,
}

impl Direct {
    /// Finds the addresses, which a rank can do alone. The error is a note for the report.
    pub fn locate(
        dataset: Dataset,
        mut plan: Plan,
        transfer: Transfer,
    ) -> std::result::Result<Self, &'static str> {
        if !plan.filters.is_empty() {
            return Err(
                "parallel HDF5 filters on the host; write one file a rank to compress on the GPU",
            );
        }
        if plan.contiguous {
            plan.chunk = Plan::blocks_of(BLOCK_BYTES, &plan.limits, plan.element.size());
        }
        let base = plan.contiguous.then(|| dataset.contiguous_address()).flatten();
        let locate = |mut part: Part| {
            let at = if plan.contiguous && part.window.is_solid() {
                let offset =
                    plan.block_offset(&part.key) + (part.window.chunk * plan.element.size()) as u64;
                part.window = part.window.rebased();
                base.map(|base| base + offset)
            } else if part.window.values() == plan.values_of(&part.key) {
                dataset.chunk_address(&part.key)
            } else {
                return Err("the call covers part of a chunk; give each rank whole chunks");
            };
            at.map(|at| (part, at)).ok_or("the file has no storage for these values yet")
        };
        let parts =
            transfer.slab.parts(&plan.chunk).map(locate).collect::<std::result::Result<_, _>>()?;
        Ok(Self { plan, parts })
    }

    /// Moves the values.
    pub fn run(
        &self,
        file: &Arc<DiskFile>,
        transfer: Transfer,
        user: &DeviceSpan,
    ) -> Result<RangeStatus> {
        let len = |part: &Part| match self.plan.contiguous {
            true => part.window.values() * self.plan.element.size(),
            false => self.plan.chunk_bytes(),
        };
        let start = self.parts.iter().map(|(_, at)| *at).min().unwrap_or(0);
        let end = self.parts.iter().map(|(part, at)| at + len(part) as u64).max().unwrap_or(0);
        let move_all = || {
            let (mut runs, mut range) = (Runs::default(), RangeStatus::InRange);
            for (part, at) in &self.parts {
                let place = Place { at: *at, space: Space::Same };
                match verbatim(transfer.conversion, &part.window, len(part))
                    .filter(|_| !user.is_managed())
                {
                    Some(offset) => runs.push(place, offset, len(part)),
                    None => {
                        let on_gpu =
                            self.through_scratch(file, transfer, user, part, place, len(part));
                        range |= on_gpu.or_else(|error| {
                            transfer.tally.demote(
                                transfer.direction,
                                transfer.counted(&part.window),
                                &staging_note(&error),
                            );
                            self.through_host(file, transfer, user, part, place, len(part))
                        })?
                    }
                }
            }
            runs.on_device(file, transfer.direction, user, transfer.tally).map(|()| range)
        };
        match transfer.direction {
            Direction::Put => file.with_range_lock(start, (end - start) as usize, move_all),
            Direction::Get => move_all(),
        }
    }

    fn through_scratch(
        &self,
        file: &Arc<DiskFile>,
        transfer: Transfer,
        user: &DeviceSpan,
        part: &Part,
        place: Place,
        len: usize,
    ) -> Result<RangeStatus> {
        let (stages, scratch) = (Stages::of(user.gpu())?, user.gpu().alloc(len)?.span());
        let counted = transfer.counted(&part.window);
        let move_scratch =
            || move_span(file, transfer.direction, place, &scratch, transfer.tally, counted);
        let parts = [(scratch.clone(), &part.window)];
        if transfer.direction == Direction::Get {
            move_scratch()?;
            return stages.scatter(transfer.conversion, user, &parts);
        }
        if self.plan.is_padded(&part.key) {
            stages.fill(std::slice::from_ref(&scratch), self.plan.background())?;
        }
        let range = stages.gather(transfer.conversion, user, &parts)?;
        move_scratch().map(|()| range)
    }

    fn through_host(
        &self,
        file: &Arc<DiskFile>,
        transfer: Transfer,
        user: &DeviceSpan,
        part: &Part,
        place: Place,
        len: usize,
    ) -> Result<RangeStatus> {
        let (mut bytes, write) = (Buffer::new(len)?, transfer.direction == Direction::Put);
        let claim = file.claim(place.at, len, Access { write, device: false });
        if !write {
            claim.read(place.at, &mut bytes)?;
            return staging::unpack_by_rows(transfer.conversion, &bytes, &part.window, user);
        }
        host::fill(&mut bytes, self.plan.background());
        let range = staging::pack_by_rows(transfer.conversion, user, &part.window, &mut bytes)?;
        claim.write(place.at, &bytes, place.space).map(|()| range)
    }
}
