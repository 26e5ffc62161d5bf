//! Write-behind. A worker encodes a batch of chunks, the caller's thread gives them their addresses
//! during some later call, in order, and a worker writes them.
//!
//! The puts have returned by then, so any failure here fails the file.

use super::cache::{Cache, StoreId};
use super::chunk::HostChunk;
use super::device::Stages;
use super::host;
use super::runs::TASK_BYTES;
use super::store::{Place, Store};
use crate::driver::{Access, Claim, DiskFile};
use crate::error::Result;
use crate::gpu::{DeviceBuffer, Transport};
use crate::model::{Direction, Filter, Key, Plan};
use crate::report::Tally;
use crate::sys::memory::{self, Buffer};
use crate::sys::workers::{self, Task};
use slab::Slab;
use std::collections::VecDeque;
use std::sync::Arc;

/// Smaller jobs take less time than waking a thread.
const WORTH_ENCODING_ELSEWHERE: usize = 8 << 10;
const WORTH_WRITING_ELSEWHERE: usize = 128 << 10;

pub enum Batch {
    Host(Vec<HostChunk>),
    Device(Vec<DeviceBuffer>),
}

/// The bytes that have been counted as `cufile` for some chunks, in case they are staged after all.
#[derive(Clone, Default)]
pub struct Origin {
    pub tally: Option<Arc<Tally>>,
    pub bytes: usize,
}

impl Origin {
    fn demote(&mut self, why: &str) {
        if let Some(tally) = self.tally.take() {
            tally.demote(Direction::Put, self.bytes, why);
        }
    }
}

/// A chunk as it is to be stored.
enum Encoded {
    Host(Buffer),
    Device(DeviceBuffer),
}

impl Encoded {
    fn len(&self) -> usize {
        match self {
            Self::Host(bytes) => bytes.len(),
            Self::Device(bytes) => bytes.len(),
        }
    }

    fn into_host(self) -> Result<Buffer> {
        match self {
            Self::Host(bytes) => Ok(bytes),
            Self::Device(chunk) => {
                let mut bytes = Buffer::new(chunk.len())?;
                chunk.span().copy_to_host(&mut bytes).map(|()| bytes)
            }
        }
    }
}

struct Job<T> {
    store: StoreId,
    keys: Vec<Key>,
    bytes: usize,
    task: Task<T>,
}

#[derive(Default)]
pub struct Behind {
    encoding: VecDeque<Job<(Vec<Encoded>, Origin)>>,
    writing: VecDeque<Job<()>>,
    bytes: usize,
    /// The bytes that keep the workers busy, for the chunks that were last submitted.
    enough: usize,
    /// A put has waited for the queue since it was last drained.
    stalled: bool,
    /// The queue may take its full share of the budget. Fresh memory costs time, so that is only
    /// once it is seen to pay: a put had to wait, and later the workers ran dry.
    deep: bool,
}

impl Cache {
    /// Has whole chunks written.
    pub(super) fn submit(&mut self, id: StoreId, keys: Vec<Key>, batch: Batch, mut origin: Origin) {
        let store = &mut self.stores[id.0];
        let (plan, bytes) =
            (store.plan.clone(), keys.len() * Buffer::cost(store.plan.chunk_bytes()));
        for key in &keys {
            *store.encoding.entry(key.clone()).or_default() += 1;
        }
        let trivial = plan.filters.is_empty() || bytes < WORTH_ENCODING_ELSEWHERE;
        let behind = &mut self.behind;
        behind.enough = (3 * TASK_BYTES).max(4 * workers::threads() * plan.chunk_bytes());
        behind.deep |= matches!(batch, Batch::Device(_));
        let encode = move || {
            let encoded = match batch {
                Batch::Host(chunks) => {
                    chunks.into_iter().map(|chunk| chunk.encode(&plan).map(Encoded::Host)).collect()
                }
                Batch::Device(chunks) => encode_on_device(&plan, chunks, &mut origin),
            };
            Ok((encoded?, origin))
        };
        let task = if trivial { Task::run(encode) } else { Task::spawn(encode) };
        behind.bytes += bytes;
        behind.encoding.push_back(Job { store: id, keys, bytes, task });
        behind.poll(&mut self.stores);
    }
}

/// How many leading filters the GPU runs.
pub fn device_filters(filters: &[Filter]) -> usize {
    (0..=filters.len()).rfind(|&count| Stages::supports(&filters[..count])).unwrap_or(0)
}

/// Runs as much of the chain as it can on the GPU, and the rest on the host.
fn encode_on_device(
    plan: &Plan,
    mut chunks: Vec<DeviceBuffer>,
    origin: &mut Origin,
) -> Result<Vec<Encoded>> {
    let mut done = device_filters(&plan.filters);
    if done > 0 {
        let spans: Vec<_> = chunks.iter().map(DeviceBuffer::span).collect();
        match Stages::of(spans[0].gpu())
            .and_then(|stages| stages.encode(&plan.filters[..done], &spans))
        {
            Ok(encoded) => chunks = encoded,
            Err(error) => {
                origin.demote(&super::transfer::staging_note(&error));
                done = 0;
            }
        }
    }
    if done == plan.filters.len() {
        return Ok(chunks.into_iter().map(Encoded::Device).collect());
    }
    let planes = match plan.filters[..done].last() {
        Some(&Filter::Shuffle { size }) => size,
        _ => 1,
    };
    workers::map(chunks, usize::MAX, |chunk| {
        let bytes = Encoded::Device(chunk).into_host()?;
        host::encode(&plan.filters[done..], bytes, planes).map(Encoded::Host)
    })
}

impl Behind {
    pub fn is_empty(&self) -> bool {
        self.encoding.is_empty() && self.writing.is_empty()
    }

    fn is_full(&self) -> bool {
        self.bytes > memory::budget() / 4 || (!self.deep && self.bytes > self.enough)
    }

    /// Moves on whatever is ready, and waits if the queue is full.
    pub fn keep_short(&mut self, stores: &mut Slab<Store>) {
        self.poll(stores);
        self.deep |= self.stalled && self.encoding.is_empty();
        while self.is_full() {
            self.stalled = true;
            self.finish_oldest(stores);
        }
    }

    /// Waits until nothing of these stores is left.
    pub fn finish(&mut self, ids: &[StoreId], stores: &mut Slab<Store>) {
        while ids.iter().any(|&id| self.has_work_for(id)) {
            self.finish_oldest(stores);
        }
        self.stalled = false;
    }

    /// Whether every worker has a job, and another to go on with.
    pub fn is_busy(&self) -> bool {
        self.is_full() || self.encoding.len() + self.writing.len() >= 2 * workers::threads()
    }

    fn has_work_for(&self, id: StoreId) -> bool {
        self.encoding.iter().rev().any(|job| job.store == id)
            || self.writing.iter().rev().any(|job| job.store == id)
    }

    /// Moves on whatever is ready, without waiting.
    fn poll(&mut self, stores: &mut Slab<Store>) {
        while self.encoding.front().is_some_and(|job| job.task.is_done()) {
            self.commit_oldest(stores, self.stalled && !self.deep);
        }
        while self.writing.front().is_some_and(|job| job.task.is_done()) {
            self.reap_oldest(stores);
        }
    }

    /// Waits for one job to get further.
    pub fn finish_oldest(&mut self, stores: &mut Slab<Store>) {
        // Writes queue up behind the encodes, so an encode is the next to end while there are any.
        if self.encoding.is_empty() {
            self.reap_oldest(stores);
        } else {
            self.commit_oldest(stores, true);
        }
        while self.writing.front().is_some_and(|job| job.task.is_done()) {
            self.reap_oldest(stores);
        }
    }

    fn reap_oldest(&mut self, stores: &Slab<Store>) {
        let Some(job) = self.writing.pop_front() else { return };
        self.bytes -= job.bytes;
        if let Err(error) = job.task.wait() {
            stores[job.store.0].file.fail(error);
        }
    }

    /// Waits for the oldest batch to be encoded, and starts writing it. A caller that is `waiting`
    /// for the workers anyway writes host chunks itself.
    pub fn commit_oldest(&mut self, stores: &mut Slab<Store>, waiting: bool) {
        let Some(job) = self.encoding.pop_front() else { return };
        self.bytes -= job.bytes;
        let store = &mut stores[job.store.0];
        for key in &job.keys {
            match store.encoding.get_mut(key) {
                Some(versions @ 2..) => *versions -= 1,
                _ => drop(store.encoding.remove(key)),
            }
        }
        let committed = job.task.wait().and_then(|(chunks, origin)| {
            if store.file.has_failed() {
                return Ok(());
            }
            let total = job.keys.len();
            let (mut group, mut bytes) = (Vec::new(), 0);
            for (index, (key, chunk)) in job.keys.iter().zip(chunks).enumerate() {
                bytes += chunk.len();
                group.push(place(store, key, chunk)?);
                if bytes >= TASK_BYTES || index + 1 == total {
                    let origin = Origin {
                        bytes: (origin.bytes * group.len()).div_ceil(total),
                        ..origin.clone()
                    };
                    let chunks = std::mem::take(&mut group);
                    bytes = 0;
                    let held = job.bytes * chunks.len() / total;
                    let task = start_writing(&store.file, chunks, waiting, origin);
                    self.bytes += held;
                    self.writing.push_back(Job {
                        store: job.store,
                        keys: Vec::new(),
                        bytes: held,
                        task,
                    });
                }
            }
            store.checkpoint();
            Ok(())
        });
        if let Err(error) = committed {
            store.file.fail(error);
        }
    }
}

fn place(store: &mut Store, key: &Key, mut chunk: Encoded) -> Result<(Place, Encoded)> {
    if store.plan.filters.is_empty() {
        return Ok((store.place(key, chunk.len())?, chunk));
    }
    let old = store.replaced(key)?;
    if let Some(skipped @ 1..) = old.map(|old| old.skipped) {
        chunk = Encoded::Host(without_filters(&store.plan, chunk.into_host()?, skipped)?);
    }
    Ok((store.place_filtered(key, chunk.len(), old)?, chunk))
}

/// Encodes a chunk again, without the filters whose bits are set in `skipped`.
fn without_filters(plan: &Plan, stored: Buffer, skipped: u32) -> Result<Buffer> {
    let mut plain = Buffer::new(plan.chunk_bytes())?;
    host::decode(&plan.filters, 0, stored, &mut plain)?;
    let applied = plan.filters.iter().zip(0..u32::BITS).filter(|(_, bit)| skipped >> bit & 1 == 0);
    host::encode(&applied.map(|(&filter, _)| filter).collect::<Vec<_>>(), plain, 1)
}

fn start_writing(
    file: &Arc<DiskFile>,
    chunks: Vec<(Place, Encoded)>,
    waiting: bool,
    mut origin: Origin,
) -> Task<()> {
    let start = chunks.iter().map(|(place, _)| place.at).min().unwrap_or(0);
    let end = chunks.iter().map(|(place, chunk)| place.at + chunk.len() as u64).max().unwrap_or(0);
    let device = chunks.iter().any(|(_, chunk)| matches!(chunk, Encoded::Device(_)));
    let claim = file.claim(start, (end - start) as usize, Access { write: true, device });
    let bytes: usize = chunks.iter().map(|(_, chunk)| chunk.len()).sum();
    let file = file.clone();
    let write = move || {
        let written = chunks
            .into_iter()
            .try_for_each(|(place, chunk)| write_one(&claim, place, chunk, &mut origin));
        // The file must have failed before the claim goes, or a flush could count this as written.
        written.map_err(|error| file.fail(error))
    };
    if bytes < WORTH_WRITING_ELSEWHERE || (waiting && !device) {
        Task::run(write)
    } else {
        Task::spawn(write)
    }
}

fn write_one(claim: &Claim, place: Place, chunk: Encoded, origin: &mut Origin) -> Result<()> {
    match chunk {
        Encoded::Host(bytes) => claim.write(place.at, &bytes, place.space),
        Encoded::Device(bytes) => {
            if let Transport::Staged(why) =
                claim.write_device(place.at, &bytes.span(), place.space)?
            {
                origin.demote(&why);
            }
            Ok(())
        }
    }
}
