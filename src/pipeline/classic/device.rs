//! Pieces between a GPU and the file. Kernels convert and swap them in our scratch memory, a load at a
//! time, and cuFile moves that.

use super::pieces::{Pieces, Stop};
use super::rules::may_skip_values;
use crate::disk::plain::{DeviceWrite, PlainFile, Write};
use crate::error::Error;
use crate::gpu::{DeviceBuffer, DeviceSpan, Gpu, Need, Placed, in_loads};
use crate::model::{Direction, RangeStatus, Slab, Window};
use crate::note::Note;
use crate::pipeline::direct::{load_bytes, scratch_for, threads_for};
use crate::pipeline::transfer::Transfer;
use crate::report::Path;
use crate::stages::device::Stages;
use crate::sys::workers;
use std::ops::Range;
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
    pub fn move_all(&self) -> Result<(), Stop> {
        let (most, each) = (load_bytes(self.user.gpu()), DeviceBuffer::cost(self.pieces.span));
        in_loads(self.pieces.all(), most, |_| each).iter().try_for_each(|load| self.move_load(load))
    }

    fn move_load(&self, load: &[Slab]) -> Result<(), Stop> {
        let (gpu, Transfer { direction, conversion, tally, .. }) = (self.user.gpu(), self.transfer);
        let (stages, placed) = (Stages::of(gpu)?, self.scratch_for(load)?);
        let counted = load.iter().map(Slab::values).sum::<usize>() * conversion.memory.size();
        let tally = (self.path == Path::Cufile).then(|| tally.clone());
        let on_staged =
            move |why| tally.as_ref().map_or((), |it| it.demote(direction, counted, why));
        let needs_old_bytes = direction == Direction::Get || self.pieces.has_gaps;
        let why_staged = if needs_old_bytes { self.read(&placed)? } else { None };

        let windows: Vec<_> = load.iter().map(|piece| self.pieces.window(piece)).collect();
        let parts: Vec<_> = placed.iter().map(|it| it.span.clone()).zip(&windows).collect();
        if direction == Direction::Get {
            if may_skip_values(conversion) {
                Stop::unless_in_range(self.try_converting(&stages, load, &placed)?)?;
            }
            why_staged.into_iter().for_each(on_staged);
            return Stop::unless_in_range(stages.scatter(conversion, self.user, &parts)?);
        }
        Stop::unless_in_range(stages.gather(conversion, self.user, &parts)?)?;
        drop(parts);
        let (on_staged, _under_way) = (Box::new(on_staged), gpu.promise_to_write());
        Ok(self.disk.write(Write::Device(DeviceWrite { pieces: placed, on_staged, _under_way }))?)
    }

    fn scratch_for(&self, load: &[Slab]) -> Result<Vec<Placed>, Error> {
        let gpu = self.user.gpu();
        gpu.wait_for_room(2 * load.len() * self.pieces.span);
        let of_piece = |piece| {
            let Range { start: at, end } = self.pieces.layout.range_of(piece);
            Ok(Placed {
                at,
                span: scratch_for(gpu, at, (end - at) as usize, load.len(), Need::Essential)?,
            })
        };
        load.iter().map(of_piece).collect()
    }

    /// Gives the reason if any was staged.
    fn read(&self, placed: &[Placed]) -> Result<Option<Note>, Error> {
        let threads = threads_for(placed.len() * self.pieces.span);
        let read = |Placed { at, span }: &Placed| self.disk.read_device(*at, span);
        // A worker must not wait for the queue, which may need that very worker.
        self.disk.wait();
        let transports = workers::map(placed.iter().collect(), threads, read)?;
        Ok(transports.into_iter().find_map(|transport| transport.why_staged()))
    }

    /// Converts pieces that have been read into scratch memory, only for the verdict.
    fn try_converting(
        &self,
        stages: &Stages,
        load: &[Slab],
        placed: &[Placed],
    ) -> Result<RangeStatus, Error> {
        let (conversion, mut windows, mut values) = (self.transfer.conversion, Vec::new(), 0);
        for piece in load {
            windows.push(Window { user: values, ..self.pieces.window(&piece.packed()) });
            values += piece.values();
        }
        let trial = self.user.gpu().alloc(values * conversion.memory.size())?.span();
        let parts: Vec<_> = placed.iter().map(|it| it.span.clone()).zip(&windows).collect();
        stages.scatter(conversion, &trial, &parts)
    }
}
