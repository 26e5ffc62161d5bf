//! Unfiltered values that go between the GPU and the file, without HDF5.

use super::file::SharedCall;
use crate::disk::{Access, DiskFile, Place, Space};
use crate::error::{Error, ErrorKind, Result};
use crate::gpu::DeviceSpan;
use crate::model::{Conversion, Direction, Key, Part, Plan, RangeStatus, Slab};
use crate::note::Note;
use crate::pipeline::direct::{Inbound, Outbound, Piece};
use crate::pipeline::staging;
use crate::pipeline::transfer::Transfer;
use crate::report::Path;
use crate::stages::host;
use crate::store::Store;
use crate::sys::memory::Buffer;
use std::sync::Arc;

/// A part of a chunk, or of contiguous storage, is converted in blocks of at most this size.
const BLOCK_BYTES: usize = 1 << 20;
/// Many shorter runs take longer one by one than staged together.
const SHORTEST_RUN: usize = 128 << 10;

/// A box of the call's slab whose pieces of the file hold nothing but its values, and perhaps a
/// chunk's padding.
pub struct Direct<'a> {
    plan: &'a Plan,
    pub slab: Slab,
    /// Until they are located, their places count from the start of the chunk or contiguous storage.
    pieces: Vec<(Key, Piece)>,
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
        let (mut pieces, place_at) = (Vec::new(), |at| Place { at, space: Space::Same });
        for Part { key, window } in slab.parts(&grid) {
            if !plan.contiguous && window.values() == plan.values_of(&key) {
                pieces.push((key, Piece { window, place: place_at(0), len: plan.chunk_bytes() }));
                continue;
            }
            let mut runs = window.pieces((BLOCK_BYTES / size).max(1), 1).peekable();
            let is_long = runs.peek()?.values() * size >= SHORTEST_RUN;
            if !(is_long || (plan.contiguous && window.is_solid())) {
                return None;
            }
            let block = if plan.contiguous { plan.block_offset(&key) } else { 0 };
            pieces.extend(runs.map(|run| {
                let place = place_at(block + (run.chunk * size) as u64);
                (key.clone(), Piece { place, len: run.values() * size, window: run.rebased() })
            }));
        }
        Some(Self { plan, slab: slab.clone(), pieces })
    }

    /// Finds the addresses, which a rank can do alone. False if the box has no storage.
    pub fn locate(&mut self, call: SharedCall) -> bool {
        let contiguous = self.plan.contiguous.then(|| call.io.dataset.contiguous_address());
        let mut store = call.store(self.plan);
        for pieces in self.pieces.chunk_by_mut(|a, b| a.0 == b.0) {
            let of_chunk = || Some(store.locate(&pieces[0].0).ok()??.at);
            let Some(base) = contiguous.unwrap_or_else(of_chunk) else { return false };
            pieces.iter_mut().for_each(|(_, piece)| piece.place.at += base);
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
        let file = call.file.disk().map_err(|why| Error::because(ErrorKind::Gpu, why))?;
        let conversion = Conversion { swap: self.plan.swap, ..*transfer.conversion };
        let transfer = Transfer { conversion: &conversion, slab: &self.slab, ..transfer };
        let path = transfer.path_to(&file.device, user.gpu())?;
        if transfer.direction == Direction::Put {
            call.file.note_disk_write();
        }
        let move_all = || self.move_all(file, transfer, user, path);
        let moved = match (transfer.direction, call.comm) {
            // Another rank's MPI-IO may be rewriting the bytes between its own values.
            (Direction::Put, None) => {
                let start = self.pieces.iter().map(|(_, it)| it.place.at).min().unwrap_or(0);
                let end = self
                    .pieces
                    .iter()
                    .map(|(_, it)| it.place.at + it.len as u64)
                    .max()
                    .unwrap_or(0);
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
                ErrorKind::Gpu,
                format!("a transfer to the GPU failed ({error}); free device memory"),
            ),
        })?;
        transfer.count(path);
        Ok(range)
    }

    fn move_all(
        &self,
        disk: &Arc<DiskFile>,
        transfer: Transfer,
        user: &DeviceSpan,
        path: Path,
    ) -> Result<RangeStatus> {
        let pieces = || self.pieces.iter().map(|(_, piece)| piece.clone());
        let on_gpu = match transfer.direction {
            Direction::Put => {
                Outbound { plan: self.plan, disk, transfer, user, path, writes_behind: false }
                    .write(pieces().collect())
            }
            Direction::Get => Inbound { disk, transfer, user }
                .read(pieces().map(|it| (it.place, it.window)).collect()),
        };
        on_gpu.or_else(|error| {
            let counted = pieces().map(|piece| transfer.counted(&piece.window)).sum();
            transfer.tally.demote(transfer.direction, counted, Note::of_gpu_failure(&error));
            pieces().map(|piece| self.through_host(disk, transfer, user, piece)).collect()
        })
    }

    /// The way round a GPU that fails. Other ranks know nothing of it, so it cannot go through HDF5.
    fn through_host(
        &self,
        disk: &Arc<DiskFile>,
        transfer: Transfer,
        user: &DeviceSpan,
        Piece { window, place, len }: Piece,
    ) -> Result<RangeStatus> {
        let (mut bytes, write) = (Buffer::new(len)?, transfer.direction == Direction::Put);
        let claim = disk.claim(place.at, len, Access { write, device: false });
        if !write {
            claim.read(place.at, &mut bytes)?;
            return staging::unpack_by_copies(transfer.conversion, &bytes, &window, user);
        }
        host::fill(&mut bytes, self.plan.background());
        let range = staging::pack_by_copies(transfer.conversion, user, &window, &mut bytes)?;
        claim.write(place.at, &bytes, place.space).map(|()| range)
    }
}
