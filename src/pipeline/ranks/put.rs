//! A collective put of a filtered variable. Each round has four steps.
//!
//! 1. The parts of shared chunks are sent to their owners.
//! 2. The owners encode their chunks, on their threads or their GPU.
//! 3. All ranks learn the sizes, and make the same calls to HDF5, which gives each the addresses.
//! 4. The owners write.

use super::datasets::forget_chunks;
use super::encoder::{Encoder, Ready};
use super::file::{RankValues, SharedCall};
use super::parcels::{Parcel, Round, agree_on_schedule, host_room, most_room};
use super::schedule::{OVERHEAD, Request, owned_by};
use crate::disk::{Access, Place};
use crate::error::{Error, ErrorKind, Result};
use crate::gpu::{DeviceBuffer, DeviceSpan};
use crate::model::{Conversion, Direction, Plan, RangeStatus};
use crate::native::mpi::Comm;
use crate::note::Note;
use crate::pipeline::direct::joined;
use crate::pipeline::encode::{Encoded, device_scratch, launch_len};
use crate::pipeline::staging;
use crate::pipeline::transfer::{CallerBuffer, Transfer};
use crate::report::{Meter, Path, clock, meters};
use crate::store::Extent;
use crate::store::Store;

pub fn put(
    call: SharedCall,
    comm: &Comm,
    plan: &Plan,
    values: Option<RankValues>,
) -> Result<RangeStatus> {
    let dataset = call.io.dataset;
    forget_chunks(call.lock, dataset);
    let extent = dataset.extent()?;
    let conversion =
        values.as_ref().map(|it| Conversion { swap: plan.swap, ..*it.transfer.conversion });
    let mine = values.as_ref().zip(conversion.as_ref()).map(|(values, conversion)| {
        let transfer = Transfer { conversion, ..values.transfer };
        Encoder {
            file: call.file,
            store: call.store(plan),
            extent: &extent,
            transfer,
            user: values.user,
        }
    });
    let bytes = || mine.map_or(0, |mine| mine.transfer.slab.values() * plan.element.size());
    meters::add_if_compressed(Meter::PutToCompress, plan, bytes);
    let request = Request {
        slab: mine.map(|mine| mine.transfer.slab.packed()),
        room: mine.map_or(0, |mine| room(plan, mine.user)),
    };
    let schedule = agree_on_schedule(call, plan, &extent, request)?;
    let put_round = |tasks| {
        let round = Round { schedule: &schedule, tasks, plan, rank: comm.rank() };
        RoundOfPut { call, comm, round, mine }.run()
    };
    let put_all = || {
        // Every round is played, whatever became of the one before.
        let status = schedule.rounds().map(put_round).fold(Ok(RangeStatus::InRange), both);
        // Once is enough: a chunk is in one round only, so none reads what another has written.
        call.file.publish_writes();
        status
    };
    // This also keeps each rank here until the chunks of all are in the file.
    comm.agree(call.file.mpi.watching(put_all))
}

fn both(first: Result<RangeStatus>, second: Result<RangeStatus>) -> Result<RangeStatus> {
    Ok(first? | second?)
}

fn room(plan: &Plan, user: &CallerBuffer) -> usize {
    let CallerBuffer::Device(user) = user else { return host_room(plan) };
    let each = DeviceBuffer::cost(plan.chunk_bytes()) + device_scratch(plan);
    most_room().min(launch_len(user.gpu(), each) * (plan.chunk_bytes() + OVERHEAD))
}

struct RoundOfPut<'a> {
    call: SharedCall<'a>,
    comm: &'a Comm,
    round: Round<'a>,
    /// None on a rank that puts nothing, and so owns nothing.
    mine: Option<Encoder<'a>>,
}

impl RoundOfPut<'_> {
    fn run(&self) -> Result<RangeStatus> {
        let (round, mut range) = (self.round, RangeStatus::InRange);
        let packed = self.pack(&mut range);
        let (parcels, sent) = match round.exchange(Some(self.comm), Direction::Put, packed) {
            Ok([_, as_owner]) => (Some(as_owner), Ok(range)),
            Err(error) => (None, Err(error)),
        };
        let (ready, encoded) = match self.mine {
            Some(mine) => {
                clock::waiting(Meter::WaitingForCompression, || mine.encode(round, parcels))
            }
            None => (Vec::new(), Ok(RangeStatus::InRange)),
        };
        self.allocate(ready).map(|placed| self.write(placed)).and(both(sent, encoded))
    }

    fn pack(&self, range: &mut RangeStatus) -> Result<[Vec<Parcel>; 2]> {
        let mut as_member = self.round.parcels_as_member()?;
        for parcel in &mut as_member {
            let Some(Encoder { transfer, user, .. }) = self.mine else { break };
            let windows = parcel.windows(self.round, transfer.slab);
            let (values, outcomes) = parcel.contents();
            outcomes.fill(0);
            *range |= staging::pack_all(transfer.conversion, user, &windows, values)?;
            let path = if user.is_on_device() { Path::Staged } else { Path::Host };
            let bytes = windows.iter().map(|window| transfer.counted(window)).sum();
            transfer.tally.add(Direction::Put, path, bytes);
            if user.is_on_device() {
                transfer.tally.note(Note::SharedChunks);
            }
        }
        Ok([as_member, self.round.parcels_as_owner(false)?])
    }

    /// Enters the chunks of all ranks in HDF5's index, and gives this rank's their places. A chunk
    /// that its owner could not encode stays as it was.
    fn allocate(&self, ready: Vec<Option<Ready>>) -> Result<Vec<(Place, Ready)>> {
        let Self { call, comm, round, .. } = *self;
        let word = |it: &Ready| u64::from(it.skipped) << 32 | it.chunk.len() as u64;
        let mine: Vec<u64> = ready.iter().map(|it| it.as_ref().map_or(0, word)).collect();
        let counts = (0..comm.size()).map(|rank| owned_by(round.tasks, rank).len());
        let words = comm.gather_uneven(&mine, &counts.collect::<Vec<_>>())?;

        let mut store = call.store(round.plan);
        let place = |(task, word): (usize, u64)| {
            let (len, skipped) = (Some(word as u32).filter(|&len| len > 0)?, (word >> 32) as u32);
            // Only the owner has looked the old chunk up, and only its filter mask matters.
            let replaced = Some(Extent { at: 0, len: 0, skipped });
            store.place_filtered(&round.key(task), len as usize, replaced).ok()
        };
        let places: Vec<Option<Place>> = words.into_iter().enumerate().map(place).collect();
        Ok(places[round.owned()]
            .iter()
            .zip(ready)
            .filter_map(|(place, it)| place.zip(it))
            .collect())
    }

    /// A failure fails the file, whose index already points to these chunks.
    fn write(&self, chunks: Vec<(Place, Ready)>) {
        let mpi = &self.call.file.mpi;
        let counted = chunks.iter().map(|(_, ready)| ready.counted_as_cufile).sum();
        let mut on_device = Vec::new();
        for (place, chunk) in
            joined(chunks.into_iter().map(|(place, it)| (place, it.chunk)).collect())
        {
            match chunk {
                Encoded::Host(bytes) => mpi.write(place.at, &bytes),
                Encoded::Device { span, .. } => on_device.push((place, span)),
            }
        }
        let Some(mine) = self.mine.filter(|_| !on_device.is_empty()) else { return };
        let why_staged = self.write_from_device(&on_device).unwrap_or_else(|error| {
            for (place, span) in on_device {
                match Encoded::on_device(span).into_host() {
                    Ok(bytes) => mpi.write(place.at, &bytes),
                    Err(error) => mpi.fail(error),
                }
            }
            Some(Note::of_gpu_failure(&error))
        });
        if let Some(why) = why_staged {
            mine.transfer.tally.demote(Direction::Put, counted, why);
        }
    }

    /// cuFile only gets pages that lie wholly within these chunks, so no other rank has them.
    fn write_from_device(&self, chunks: &[(Place, DeviceSpan)]) -> Result<Option<Note>> {
        let disk = self.call.file.disk().map_err(|why| Error::because(ErrorKind::Gpu, why))?;
        let start = chunks.iter().map(|(place, _)| place.at).min().unwrap_or(0);
        let end = chunks.iter().map(|(place, span)| place.at + span.len() as u64).max();
        let len = (end.unwrap_or(start) - start) as usize;
        self.call.file.note_disk_write();
        disk.claim(start, len, Access { write: true, device: true }).write_device(chunks)
    }
}
