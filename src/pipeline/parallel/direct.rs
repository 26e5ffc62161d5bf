//! Unfiltered values that go between the GPU and the file, without HDF5.

use super::file::SharedCall;
use crate::driver::addresses::Addresses;
use crate::driver::{Access, DiskFile, Place, Space};
use crate::error::{Error, Result, code};
use crate::gpu::DeviceSpan;
use crate::model::{Conversion, Direction, Key, Part, Plan, RangeStatus, Slab};
use crate::native::Dataset;
use crate::pipeline::chunk::verbatim;
use crate::pipeline::device::Stages;
use crate::pipeline::runs::{Runs, move_span};
use crate::pipeline::transfer::{Transfer, staging_note};
use crate::pipeline::{host, staging};
use crate::sys::memory::Buffer;
use std::sync::Arc;

/// A part of a chunk, or of contiguous storage, is converted in blocks of at most this size.
const BLOCK_BYTES: usize = 1 << 20;
/// Many shorter runs take longer one by one than staged together.
const SHORTEST_RUN: usize = 128 << 10;

/// Bytes of the file that hold nothing but values of the caller's, and perhaps a chunk's padding.
struct Piece {
    /// Its window starts at those bytes.
    part: Part,
    /// From the start of the chunk or the contiguous storage, until it is located.
    at: u64,
    len: usize,
}

/// A box of the call's slab that consists of such pieces.
pub struct Direct<'a> {
    plan: &'a Plan,
    pub slab: Slab,
    pieces: Vec<Piece>,
}

impl<'a> Direct<'a> {
    /// Cuts a slab into such boxes, and others.
    pub fn split(plan: &'a Plan, slab: &Slab) -> (Vec<Self>, Vec<Slab>) {
        if let Some(all) = Self::of(plan, slab) {
            return (vec![all], Vec::new());
        }
        let boxes = if plan.contiguous { Vec::new() } else { slab.peel(&plan.chunk, &plan.limits) };
        let (mut direct, mut rest) = (Vec::new(), Vec::new());
        for slab in boxes {
            match Self::of(plan, &slab) {
                Some(it) => direct.push(it),
                None => rest.push(slab),
            }
        }
        if direct.is_empty() { (direct, vec![slab.clone()]) } else { (direct, rest) }
    }

    fn of(plan: &'a Plan, slab: &Slab) -> Option<Self> {
        let size = plan.element.size();
        let grid = match plan.contiguous {
            true => Plan::blocks_of(BLOCK_BYTES, &plan.limits, size),
            false => plan.chunk.clone(),
        };
        let mut pieces = Vec::new();
        for Part { key, window } in slab.parts(&grid) {
            if !plan.contiguous && window.values() == plan.values_of(&key) {
                pieces.push(Piece { part: Part { key, window }, at: 0, len: plan.chunk_bytes() });
                continue;
            }
            let mut runs = window.pieces((BLOCK_BYTES / size).max(1), 1).peekable();
            let is_long = runs.peek()?.values() * size >= SHORTEST_RUN;
            if !(is_long || (plan.contiguous && window.is_solid())) {
                return None;
            }
            let block = if plan.contiguous { plan.block_offset(&key) } else { 0 };
            pieces.extend(runs.map(|run| Piece {
                at: block + (run.chunk * size) as u64,
                len: run.values() * size,
                part: Part { key: key.clone(), window: run.rebased() },
            }));
        }
        Some(Self { plan, slab: slab.clone(), pieces })
    }

    /// Finds the addresses, which a rank can do alone. False if the box has no storage.
    pub fn locate(&mut self, dataset: Dataset) -> bool {
        let contiguous = self.plan.contiguous.then(|| dataset.contiguous_address());
        let of_chunk = |key: &Key| {
            let found = Addresses(dataset).find_chunk(key).ok().flatten();
            found.filter(|it| it.len == self.plan.chunk_bytes()).map(|it| it.at)
        };
        for pieces in self.pieces.chunk_by_mut(|a, b| a.part.key == b.part.key) {
            let Some(base) = contiguous.unwrap_or_else(|| of_chunk(&pieces[0].part.key)) else {
                return false;
            };
            pieces.iter_mut().for_each(|piece| piece.at += base);
        }
        true
    }

    /// Moves the values, once they are located.
    pub fn run(
        &self,
        call: SharedCall,
        transfer: Transfer,
        user: &DeviceSpan,
    ) -> Result<RangeStatus> {
        let file = call.file.disk().map_err(|why| Error::because(code::EIO, why))?;
        let conversion = Conversion { swap: self.plan.swap, ..*transfer.conversion };
        let transfer = Transfer { conversion: &conversion, slab: &self.slab, ..transfer };
        let path = transfer.path_to(file, user.gpu())?;
        if transfer.direction == Direction::Put {
            call.file.note_disk_write();
        }
        let move_all = || self.move_all(file, transfer, user);
        let moved = match (transfer.direction, call.comm) {
            // Another rank's MPI-IO may be rewriting the bytes between its own values.
            (Direction::Put, None) => {
                let start = self.pieces.iter().map(|it| it.at).min().unwrap_or(0);
                let end = self.pieces.iter().map(|it| it.at + it.len as u64).max().unwrap_or(0);
                file.with_range_lock(start, (end - start) as usize, move_all)
            }
            _ => move_all(),
        };
        let range = moved.map_err(|error| match error.cause {
            _ if transfer.direction == Direction::Put => {
                call.file.mpi.fail(&error);
                error
            }
            Some(_) => error,
            None => Error::because(
                code::EIO,
                format!("a transfer to the GPU failed ({error}); free device memory"),
            ),
        })?;
        transfer.count(path);
        Ok(range)
    }

    fn move_all(
        &self,
        file: &Arc<DiskFile>,
        transfer: Transfer,
        user: &DeviceSpan,
    ) -> Result<RangeStatus> {
        let (mut runs, mut range) = (Runs::default(), RangeStatus::InRange);
        for &Piece { ref part, at, len } in &self.pieces {
            let place = Place { at, space: Space::Same };
            match verbatim(transfer.conversion, &part.window, len).filter(|_| !user.is_managed()) {
                Some(offset) => runs.push(place, offset, len),
                None => {
                    let on_gpu = self.through_scratch(file, transfer, user, part, place, len);
                    range |= on_gpu.or_else(|error| {
                        let counted = transfer.counted(&part.window);
                        transfer.tally.demote(transfer.direction, counted, &staging_note(&error));
                        self.through_host(file, transfer, user, part, place, len)
                    })?
                }
            }
        }
        runs.on_device(file, transfer.direction, user, transfer.tally).map(|()| range)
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
        if part.window.values() * self.plan.element.size() < len {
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
