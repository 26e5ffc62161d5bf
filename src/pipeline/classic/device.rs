//! Pieces between a GPU and the file. Kernels convert and swap them in our scratch memory, a load at a
//! time, and cuFile moves that.

use super::pieces::Pieces;
use super::rules::may_skip_values;
use crate::disk::plain::{DeviceWrite, PlainFile, Write};
use crate::error::Result;
use crate::gpu::{DeviceBuffer, DeviceSpan, Gpu, Need, Placed};
use crate::model::{Direction, RangeStatus, Slab, Window};
use crate::note::Note;
use crate::pipeline::direct::{load_bytes, scratch_for, threads_for};
use crate::pipeline::transfer::Transfer;
use crate::report::Path;
use crate::stages::device::Stages;
use crate::sys::workers;
use std::sync::Arc;

/// Shorter pieces are mostly the partial pages at their ends, which go through the host anyway.
pub const SHORTEST_PIECE: usize = 16 << 10;
/// Several reads of this size keep a drive busy.
const PIECE_BYTES: usize = 16 << 20;

pub fn piece_bytes(gpu: &Gpu) -> usize {
    load_bytes(gpu).min(PIECE_BYTES)
}

pub struct OnDevice<'a> {
    pub disk: &'a Arc<PlainFile>,
    pub pieces: &'a Pieces<'a>,
    pub transfer: Transfer<'a>,
    pub user: &'a DeviceSpan,
    pub path: Path,
}

impl OnDevice<'_> {
    /// How many pieces are converted by one launch.
    pub fn pieces_in_a_load(&self) -> usize {
        (load_bytes(self.user.gpu()) / DeviceBuffer::cost(self.pieces.span)).max(1)
    }

    /// Moves some pieces, unless a value of theirs is out of range.
    pub fn move_load(&self, load: &[Slab]) -> Result<RangeStatus> {
        let (gpu, Transfer { direction, conversion, tally, .. }) = (self.user.gpu(), self.transfer);
        let (stages, ranges) =
            (Stages::of(gpu)?, load.iter().map(|it| self.pieces.layout.range_of(it)));
        gpu.wait_for_room(2 * load.len() * self.pieces.span);
        let scratch = ranges.map(|range| {
            let span = scratch_for(
                gpu,
                range.start,
                (range.end - range.start) as usize,
                load.len(),
                Need::Essential,
            )?;
            Ok(Placed { at: range.start, span })
        });
        let placed = scratch.collect::<Result<Vec<_>>>()?;
        let counted = load.iter().map(Slab::values).sum::<usize>() * conversion.memory.size();
        let (tally, is_counted) = (tally.clone(), self.path == Path::Cufile);
        let on_staged = move |why| {
            if is_counted {
                tally.demote(direction, counted, why)
            }
        };
        let why_staged = if direction == Direction::Get || self.pieces.has_gaps {
            self.read(&placed)?
        } else {
            None
        };

        let windows: Vec<_> = load.iter().map(|piece| self.pieces.window(piece)).collect();
        let parts: Vec<_> = placed.iter().map(|it| it.span.clone()).zip(&windows).collect();
        let verdict = match direction {
            Direction::Put => stages.gather(conversion, self.user, &parts)?,
            Direction::Get if self.would_skip_values(&stages, load, &placed)? => {
                RangeStatus::OutOfRange
            }
            Direction::Get => stages.scatter(conversion, self.user, &parts)?,
        };
        match (verdict, direction) {
            (RangeStatus::OutOfRange, _) => return Ok(verdict),
            (_, Direction::Get) => why_staged.into_iter().for_each(on_staged),
            (_, Direction::Put) => {
                drop(parts);
                let (on_staged, _under_way) = (Box::new(on_staged), gpu.promise_to_write());
                self.disk.write(Write::Device(DeviceWrite {
                    pieces: placed,
                    on_staged,
                    _under_way,
                }))?;
            }
        }
        self.transfer.tally.add(direction, self.path, counted);
        Ok(verdict)
    }

    /// Gives the reason if any was staged.
    fn read(&self, placed: &[Placed]) -> Result<Option<Note>> {
        let threads = threads_for(placed.len() * self.pieces.span);
        let read = |Placed { at, span }: &Placed| self.disk.read_device(*at, span);
        // A worker must not wait for the queue, which may need that very worker.
        self.disk.wait();
        let transports = workers::map(placed.iter().collect(), threads, read)?;
        Ok(transports.into_iter().find_map(|transport| transport.why_staged()))
    }

    /// Converts pieces that have been read into scratch memory, if that is needed to know.
    fn would_skip_values(&self, stages: &Stages, load: &[Slab], placed: &[Placed]) -> Result<bool> {
        let conversion = self.transfer.conversion;
        if !may_skip_values(conversion) {
            return Ok(false);
        }
        let (mut windows, mut values) = (Vec::new(), 0);
        for piece in load {
            windows.push(Window { user: values, ..self.pieces.window(&piece.packed()) });
            values += piece.values();
        }
        let trial = self.user.gpu().alloc(values * conversion.memory.size())?.span();
        let parts: Vec<_> = placed.iter().map(|it| it.span.clone()).zip(&windows).collect();
        Ok(stages.scatter(conversion, &trial, &parts)? == RangeStatus::OutOfRange)
    }
}
