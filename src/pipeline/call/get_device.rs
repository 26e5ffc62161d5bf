//! A get into device memory. Unfiltered bytes come through cuFile. Filtered chunks are decoded by
//! host threads, and the GPU unshuffles, converts and scatters them.

use super::batch::{self, Batching, Call, Planning, Step, Worked};
use super::get_host;
use super::get_plan::source_of;
use super::read_ahead::ReadAhead;
use crate::error::Result;
use crate::gpu::{DeviceBuffer, DeviceSpan};
use crate::model::{Direction, Part, RangeStatus, Window};
use crate::pipeline::cache::{CachedChunk, Data, Stay};
use crate::pipeline::direct::{Inbound, TASK_BYTES, Uploads, place_within, threads_for};
use crate::pipeline::sources::Source;
use crate::pipeline::transfer::{Attempt, Transfer};
use crate::pipeline::variable::Variable;
use crate::stages::device::Stages;
use crate::sys::library_lock::LibraryLock;
use crate::sys::{lock, workers};
use std::sync::{Arc, Mutex};

pub fn get(
    lock: &mut LibraryLock,
    variable: &Arc<Variable>,
    transfer: Transfer,
    user: &DeviceSpan,
) -> Attempt<RangeStatus> {
    let (plan, slab) = (&variable.plan, transfer.slab);
    let copies =
        if plan.filters.is_empty() { 0 } else { 2 * DeviceBuffer::cost(plan.chunk_bytes()) };
    let mut batching = Batching::on_device(Direction::Get, plan, slab, user.gpu(), copies);
    let per_launch = batching.parts;
    if !plan.filters.is_empty() {
        // Decoding is the slow part, and only the chunks of one batch are decoded side by side.
        batching.parts = per_launch.max(get_host::batching(variable, slab).parts);
    }
    variable.state().pattern.observe(slab);
    let parts = slab.parts(batching.grid(plan)).map(|part| (part, ()));
    let mut get = DeviceGet { variable, transfer, user, per_launch, ahead: ReadAhead::default() };
    batch::run(lock, variable, batching, parts, &mut get)
}

struct DeviceGet<'a> {
    variable: &'a Arc<Variable>,
    transfer: Transfer<'a>,
    user: &'a DeviceSpan,
    /// How many chunks the GPU has room for at once. A batch may hold more.
    per_launch: usize,
    ahead: ReadAhead,
}

/// What a piece that has reached the GPU holds.
enum Content {
    Plain(Window),
    /// A whole chunk.
    Shuffled(Window),
}

/// Values on their way to the caller's buffer.
struct Arrivals<'a> {
    pieces: Uploads<'a, Content>,
    /// Parts of chunks that were never written.
    missing: Mutex<Vec<Window>>,
}

impl Call for DeviceGet<'_> {
    type Item = ();
    type Work = Source;

    fn plan(&mut self, planning: &mut Planning, part: &Part, _: &mut ()) -> Result<Step<Source>> {
        let step = source_of(planning, part, Some(self.user.gpu()))?;
        self.ahead.note(&part.key, &step);
        Ok(step)
    }

    fn work(&mut self, batch: Vec<(Part, (), Source)>) -> Worked {
        let (plan, size) = (&self.variable.plan, self.variable.plan.element.size());
        let (mut ranges, mut work, mut bytes) = (Vec::new(), Vec::new(), 0);
        for (part, (), source) in batch {
            if let Source::Range { at, slack } = source {
                let pieces = part.window.pieces((TASK_BYTES / size).max(1), slack);
                ranges.extend(pieces.map(|it| (place_within(plan, at, it.chunk), it.rebased())));
            } else {
                bytes += source.cost(plan, &part);
                work.push((part, source));
            }
        }
        let mut worked = self.deliver(work, threads_for(bytes));
        if worked.error.is_none() {
            let Self { variable, transfer, user, .. } = *self;
            worked.note(Inbound { disk: &variable.disk, transfer, user }.read(ranges));
        }
        worked
    }

    fn look_ahead(&mut self, lock: &LibraryLock, after_work: bool) {
        let plan = &self.variable.plan;
        let stays_shuffled =
            |window: &Window| window.values() * plan.element.size() == plan.chunk_bytes();
        self.ahead.look(lock, self.variable, self.transfer.slab, after_work, stays_shuffled);
    }
}

impl DeviceGet<'_> {
    /// Decodes all the chunks side by side. Those of the first launch go to the GPU as soon as they
    /// are ready, and the others when the launch before theirs is over.
    fn deliver(&self, work: Vec<(Part, Source)>, threads: usize) -> Worked {
        let arrivals =
            Arrivals { pieces: Uploads::new(self.user.gpu()), missing: Mutex::default() };
        let mut worked = Worked::default();
        let work = work.into_iter().enumerate().collect();
        let decoded = workers::map(work, threads, |(index, (part, source))| {
            let mut chunk = None;
            let result = source.into_chunk(&self.variable.plan, &part.key, Stay::is_over).and_then(
                |loaded| {
                    chunk = loaded;
                    match index < self.per_launch {
                        true => self.upload(&part, chunk.as_mut(), &arrivals),
                        false => Ok(()),
                    }
                },
            );
            Ok(((part, chunk), result))
        });
        let (mut chunks, results): (Vec<_>, Vec<_>) = match decoded {
            Ok(decoded) => decoded.into_iter().unzip(),
            Err(error) => return Worked { error: Some(error), ..worked },
        };
        let launch = |(index, some): (usize, &mut [(Part, Option<CachedChunk>)])| {
            if index > 0 {
                workers::map(some.iter_mut().collect(), threads, |(part, chunk)| {
                    self.upload(part, chunk.as_mut(), &arrivals)
                })?;
            }
            self.scatter(&arrivals)
        };
        let all_decoded: Result<()> = results.into_iter().collect();
        let launches = chunks.chunks_mut(self.per_launch).enumerate();
        worked.note(all_decoded.and_then(|()| launches.map(launch).collect()));
        worked.chunks.extend(chunks.into_iter().filter_map(|(part, it)| Some((part.key, it?))));
        worked
    }

    fn upload(
        &self,
        Part { key, window }: &Part,
        chunk: Option<&mut CachedChunk>,
        arrivals: &Arrivals,
    ) -> Result<()> {
        let Some(chunk) = chunk else {
            lock(&arrivals.missing).push(window.broadcast());
            return Ok(());
        };
        let plan = &self.variable.plan;
        chunk.note(Direction::Get, plan, key, window);
        if let Data::Device(cached) = &chunk.data {
            arrivals.pieces.add_arrived(cached.span(), Content::Plain(window.clone()));
            return Ok(());
        }
        let (is_last_use, size) = (chunk.stay.is_over(), plan.element.size());
        let chunk = chunk.host()?;
        // A shuffled chunk must go up whole, which is too much for each of many small gets.
        if !is_last_use && window.values() * size < plan.chunk_bytes() {
            chunk.plain(plan)?;
        }
        if chunk.shuffled {
            return arrivals.pieces.add(&chunk.bytes, Content::Shuffled(window.clone()));
        }
        let bytes = &chunk.bytes[window.chunk * size..][..window.chunk_span() * size];
        arrivals.pieces.add(bytes, Content::Plain(window.rebased()))
    }

    /// Moves all that has arrived to the caller's buffer.
    fn scatter(&self, arrivals: &Arrivals) -> Result<RangeStatus> {
        let (plan, gpu) = (&self.variable.plan, self.user.gpu());
        let (mut plain, mut shuffled) = (Vec::new(), Vec::new());
        for (span, content) in arrivals.pieces.finish()? {
            match content {
                Content::Plain(window) => plain.push((span, window)),
                Content::Shuffled(window) => shuffled.push((span, window)),
            }
        }
        let missing = std::mem::take(&mut *lock(&arrivals.missing));
        if let Some(fill) = plan.fill.as_ref().filter(|_| !missing.is_empty()) {
            let value = gpu.alloc(fill.len())?.span();
            value.copy_from_host(fill)?;
            plain.extend(missing.into_iter().map(|window| (value.clone(), window)));
        }
        if let Some(size) = plan.leading_shuffle().filter(|_| !shuffled.is_empty()) {
            let (chunks, windows): (Vec<_>, Vec<_>) = shuffled.into_iter().unzip();
            let unshuffled = Stages::of(gpu)?.unshuffle(size, &chunks)?;
            plain.extend(unshuffled.iter().map(DeviceBuffer::span).zip(windows));
        }
        if plain.is_empty() {
            return Ok(RangeStatus::InRange);
        }
        let parts: Vec<_> = plain.iter().map(|(chunk, window)| (chunk.clone(), window)).collect();
        Stages::of(gpu)?.scatter(self.transfer.conversion, self.user, &parts)
    }
}
