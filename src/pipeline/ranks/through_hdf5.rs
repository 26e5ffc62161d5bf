//! A call whose values HDF5 moves: those of an unfiltered variable, or of one that we cannot store.
//!
//! Values that HDF5 cannot take from the caller's buffer are staged a piece at a time, and a
//! collective call is repeated until no rank has a piece left. What can go between the GPU and the
//! file does so afterwards, since MPI-IO rewrites the gaps in a collective write with what it read.
//! A piece of a get may be [read by its rank](SparseGet), which then gives HDF5 nothing. That comes
//! between two collective steps, so no other rank's put can overlap it.

use super::datasets::SharedVariable;
use super::direct::Direct;
use super::file::{RankValues, SharedCall};
use super::sparse::SparseGet;
use crate::error::Result;
use crate::model::{Direction, Element, Plan, RangeStatus, Slab};
use crate::native::Packed;
use crate::note::Note;
use crate::pipeline::chunk::verbatim;
use crate::pipeline::staging;
use crate::pipeline::transfer::{CallerBuffer, Transfer};
use crate::report::Path;
use crate::sys::memory::{self, Buffer};
use std::collections::VecDeque;

pub fn transfer(
    call: SharedCall,
    element: Element,
    variable: std::result::Result<&SharedVariable, Note>,
    mut values: Option<RankValues>,
) -> Result<RangeStatus> {
    let through = ThroughHdf5 { call, element, variable: variable.as_ref().copied() };
    call.file.mpi.watching(|| {
        let (mut staged, mut candidates) = (VecDeque::new(), Vec::new());
        if let Some(values) = &values {
            let for_hdf5;
            (candidates, for_hdf5) = through.sort(values);
            for_hdf5.iter().for_each(|slab| through.cut(slab, values, &mut staged));
        }
        let (mut status, mut direct) = (Ok(RangeStatus::InRange), Vec::new());
        let is_fenced = loop {
            let moved = match staged.pop_front().zip(values.as_mut()) {
                Some((piece, values)) => through.move_piece(&piece, values),
                None => call.io.proceed_empty(element).map(|()| RangeStatus::InRange),
            };
            status = status.and_then(|range| Ok(range | moved?));
            // Only now has HDF5 opened the index of chunks, which it does on all ranks at once.
            for mut candidate in candidates.drain(..) {
                if candidate.locate(call) {
                    direct.push(candidate);
                } else if let Some(values) = &values {
                    through.cut(&candidate.slab, values, &mut staged);
                }
            }
            if status.is_err() {
                staged.clear();
                direct.clear();
            }
            let mine = [!staged.is_empty(), !direct.is_empty()].map(u8::from);
            if let [0, any_direct] = call.comm.map_or(Ok(mine), |comm| comm.largest(mine))? {
                break any_direct > 0 && call.direction == Direction::Put;
            }
        };
        if let Some(RankValues { transfer, user: CallerBuffer::Device(user), .. }) = &values {
            for located in direct {
                status = status.and_then(|range| Ok(range | located.run(call, *transfer, user)?));
            }
        }
        if let Some(comm) = call.comm.filter(|_| is_fenced) {
            call.file.publish_writes();
            comm.largest([0])?;
        }
        status
    })
}

#[derive(Clone, Copy)]
struct ThroughHdf5<'a> {
    call: SharedCall<'a>,
    element: Element,
    variable: std::result::Result<&'a SharedVariable, &'a Note>,
}

impl<'a> ThroughHdf5<'a> {
    fn plan(self) -> std::result::Result<&'a Plan, &'a Note> {
        self.variable.map(|variable| &variable.plan)
    }

    /// The boxes of the slab that can bypass HDF5, and the others. A note says why they cannot.
    fn sort(self, values: &RankValues) -> (Vec<Direct<'a>>, Vec<Slab>) {
        let Transfer { slab, tally, .. } = values.transfer;
        let is_lone_put = self.call.direction == Direction::Put && self.call.comm.is_none();
        let why = match (self.plan(), values.user.is_on_device().then(|| self.call.file.disk())) {
            (Err(why), _) => why.clone(),
            (_, Some(Err(why))) => why,
            (Ok(_), None) => return (Vec::new(), vec![slab.clone()]),
            // Such a put locks the bytes that it writes, and would wait for the program forever.
            (Ok(_), Some(Ok(disk))) if is_lone_put && disk.device.is_locked_by_program() => {
                Note::LockedByProgram
            }
            (Ok(plan), Some(Ok(_))) => {
                let (direct, rest) = Direct::split(plan, slab);
                if !rest.is_empty() {
                    tally.note(Note::PartOfChunk);
                }
                return (direct, rest);
            }
        };
        tally.note(why);
        (Vec::new(), vec![slab.clone()])
    }

    /// Stock converts host values in one piece, and so do we unless the budget is a hard limit. HDF5
    /// may filter a variable that we cannot store, and would do so again for each piece.
    fn cut(self, slab: &Slab, values: &RankValues, pieces: &mut VecDeque<Slab>) {
        let is_bounded = values.user.is_on_device()
            || (memory::is_hard_limit() && self.offset_in_host(slab, values).is_none());
        let most = staging::piece_values(self.element.size());
        match self.plan() {
            Ok(plan) if is_bounded && plan.contiguous => pieces.extend(slab.pieces(most, false)),
            Ok(plan) if is_bounded => pieces.extend(slab.pieces_of_chunks(most, &plan.chunk)),
            _ => pieces.push_back(slab.clone()),
        }
    }

    /// Where the slab is in the caller's buffer, if HDF5 can use it there.
    fn offset_in_host(self, slab: &Slab, values: &RankValues) -> Option<usize> {
        let len = slab.values() * self.element.size();
        verbatim(values.transfer.conversion, &slab.packing(), len)
            .filter(|_| !values.user.is_on_device())
    }

    /// Makes HDF5's call once, whatever else happens.
    fn move_piece(self, piece: &Slab, values: &mut RankValues) -> Result<RangeStatus> {
        let len = piece.values() * self.element.size();
        let of_get = self.variable.ok().filter(|_| self.call.direction == Direction::Get);
        let sparse = of_get.and_then(|variable| SparseGet::choose(self.call, variable, piece));
        let is_selected = values.is_selected && piece == values.transfer.slab;
        let range = match (self.offset_in_host(piece, values), &mut *values.user) {
            (Some(_), _) if is_selected && sparse.is_none() => {
                // Only in the other byte order can libnetcdf have described the values wrongly.
                let proceeded = match self.plan() {
                    Ok(Plan { swap: false, .. }) => self.call.io.proceed(),
                    _ => self.call.io.proceed_with(self.element),
                };
                self.watch(proceeded).map(|()| RangeStatus::InRange)
            }
            (Some(at), CallerBuffer::Source(user)) => self
                .proceed(piece, Packed::Source(user.run(at, len)), None)
                .map(|()| RangeStatus::InRange),
            (Some(at), CallerBuffer::Destination(user)) => {
                let bytes = Packed::Either(user.run_mut(at, len));
                self.proceed(piece, bytes, sparse).map(|()| RangeStatus::InRange)
            }
            _ => self.stage(piece, values, sparse),
        }?;
        let tally = values.transfer.tally;
        let path = match sparse {
            _ if values.user.is_on_device() => Path::Staged,
            Some(_) => Path::Host,
            None => Path::Stock,
        };
        if path == Path::Stock && self.variable.is_ok() {
            tally.note(Note::UnfilteredHostData);
        }
        if sparse.is_none() {
            tally.stage_for_libnetcdf();
        }
        Transfer { slab: piece, ..values.transfer }.count(path);
        Ok(range)
    }

    fn stage(
        self,
        piece: &Slab,
        values: &mut RankValues,
        sparse: Option<SparseGet>,
    ) -> Result<RangeStatus> {
        let (conversion, window) = (values.transfer.conversion, piece.packing());
        let prepare = |mut bytes: Buffer| match self.call.direction {
            Direction::Put => {
                Ok((staging::pack(conversion, values.user, &window, &mut bytes)?, bytes))
            }
            Direction::Get => {
                // Without a fill value, HDF5 leaves what was never written as it finds it.
                if !self.plan().is_ok_and(|plan| plan.fill.is_some()) {
                    bytes.fill(0);
                }
                Ok((RangeStatus::InRange, bytes))
            }
        };
        let prepared: Result<_> =
            Buffer::new(piece.values() * self.element.size()).and_then(prepare);
        let (range, mut bytes) =
            prepared.inspect_err(|_| drop(self.call.io.proceed_empty(self.element)))?;
        self.proceed(piece, Packed::Either(&mut bytes), sparse)?;
        match self.call.direction {
            Direction::Put => Ok(range),
            Direction::Get => staging::unpack(conversion, &bytes, &window, values.user),
        }
    }

    fn proceed(self, piece: &Slab, bytes: Packed, sparse: Option<SparseGet>) -> Result<()> {
        match (sparse, bytes) {
            (Some(get), Packed::Either(bytes)) => {
                self.call.io.proceed_empty(self.element).and_then(|()| get.read(bytes))
            }
            (_, bytes) => self.watch(self.call.io.proceed_on(self.element, piece, bytes)),
        }
    }

    fn watch(self, in_hdf5: Result<()>) -> Result<()> {
        let SharedCall { file, direction, .. } = self.call;
        in_hdf5.inspect_err(|_| {
            // HDF5 refuses no write of a variable that we could store ourselves, unless it would
            // have to sync one that it cannot make collectively. A refusal does the file no harm.
            if direction == Direction::Put && self.variable.is_ok() && !file.mpi.needs_sync {
                file.mpi.fail("HDF5's write failed");
            }
        })
    }
}
