//! Running the filters on a batch of chunks, on the host or the GPU.

use super::chunk::HostChunk;
use crate::error::Result;
use crate::gpu::{DeviceBuffer, DeviceSpan, Gpu, Promise};
use crate::model::{Direction, Filter, Plan};
use crate::note::Note;
use crate::report::{Path, Tally, meters};
use crate::stages::device::{AT_ONCE, Pace, Stages};
use crate::stages::host;
use crate::sys::memory::{self, Buffer};
use crate::sys::workers;
use std::sync::Arc;

pub enum Unencoded {
    Host(Vec<HostChunk>),
    Device(Vec<DeviceBuffer>),
}

/// The bytes that have been counted as `cufile` for some chunks, in case they are staged after all.
#[derive(Clone, Default)]
pub struct CufileByteCount {
    pub tally: Option<Arc<Tally>>,
    pub bytes: usize,
}

impl CufileByteCount {
    /// For `bytes` of the caller's, which the `tally` has under `path`.
    pub fn new(tally: &Arc<Tally>, path: Path, bytes: usize) -> Self {
        Self { tally: (path == Path::Cufile).then(|| tally.clone()), bytes }
    }

    pub fn add(&mut self, other: Self) {
        self.bytes += other.bytes;
        self.tally = other.tally;
    }

    pub fn demote(&mut self, why: Note) {
        if let Some(tally) = self.tally.take() {
            tally.demote(Direction::Put, self.bytes, why);
        }
    }
}

pub type Encoding = (Vec<Encoded>, CufileByteCount);

/// A chunk as it is to be stored.
pub enum Encoded {
    Host(Buffer),
    Device { span: DeviceSpan, for_packing: Promise },
}

impl Encoded {
    pub fn on_device(span: DeviceSpan) -> Self {
        Self::Device { for_packing: span.gpu().promise(span.len()), span }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Host(bytes) => bytes.len(),
            Self::Device { span, .. } => span.len(),
        }
    }

    pub fn into_host(self) -> Result<Buffer> {
        match self {
            Self::Host(bytes) => Ok(bytes),
            Self::Device { span, .. } => download(&span),
        }
    }

    /// The same chunk, without the filters whose bits are set in `skipped`.
    pub fn without_filters(self, plan: &Plan, skipped: u32) -> Result<Self> {
        let mut plain = Buffer::new(plan.chunk_bytes())?;
        host::decode(&plan.filters, 0, self.into_host()?, &mut plain)?;
        let applied =
            plan.filters.iter().zip(0..u32::BITS).filter(|(_, bit)| skipped >> bit & 1 == 0);
        let filters: Vec<Filter> = applied.map(|(&filter, _)| filter).collect();
        host::encode(&filters, plain, 1).map(Self::Host)
    }
}

fn download(span: &DeviceSpan) -> Result<Buffer> {
    let mut bytes = Buffer::new(span.len())?;
    span.copy_to_host(&mut bytes).map(|()| bytes)
}

/// The device memory that storing a chunk takes, besides the chunk.
pub fn device_scratch(plan: &Plan) -> usize {
    match &plan.filters[..device_filters(&plan.filters)] {
        [] => DeviceBuffer::cost(plan.chunk_bytes()),
        filters => Stages::encode_scratch(filters, plan.chunk_bytes()),
    }
}

/// How many chunks share their launches, if each needs `bytes` of the GPU's memory.
pub fn launch_len(gpu: &Gpu, bytes: usize) -> usize {
    // Tables and checksums come on top of a chunk whose size is a power of two.
    let share = gpu.limit() / 4 + gpu.limit() / 64;
    (share / bytes).min(memory::budget() / 8 / DeviceBuffer::HOST_COST).clamp(1, 4096)
}

/// Whether the host has filters to run on the chunks of a call with device memory.
pub fn visits_host(direction: Direction, plan: &Plan) -> bool {
    let on_device = if direction == Direction::Put { device_filters(&plan.filters) } else { 0 };
    on_device < plan.filters.len()
}

/// How many leading filters the GPU runs.
pub fn device_filters(filters: &[Filter]) -> usize {
    (0..=filters.len()).rfind(|&count| Stages::supports(&filters[..count])).unwrap_or(0)
}

pub fn encode(
    plan: &Plan,
    chunks: Unencoded,
    counted: &mut CufileByteCount,
) -> Result<Vec<Encoded>> {
    match chunks {
        Unencoded::Host(chunks) => {
            chunks.into_iter().map(|chunk| chunk.encode(plan).map(Encoded::Host)).collect()
        }
        Unencoded::Device(chunks) => {
            encode_on_device(plan, chunks, AT_ONCE, &mut |why| counted.demote(why))
        }
    }
}

/// Runs as much of the chain as it can on the GPU, and the rest on the host. `on_staged` hears if the
/// GPU has failed to do its part.
pub fn encode_on_device(
    plan: &Plan,
    chunks: Vec<DeviceBuffer>,
    pace: Pace,
    on_staged: &mut dyn FnMut(Note),
) -> Result<Vec<Encoded>> {
    let encoded = run_filters(plan, chunks, pace, on_staged)?;
    encoded.iter().for_each(|chunk| meters::count_chunk(Direction::Put, plan, chunk.len()));
    Ok(encoded)
}

fn run_filters(
    plan: &Plan,
    mut chunks: Vec<DeviceBuffer>,
    pace: Pace,
    on_staged: &mut dyn FnMut(Note),
) -> Result<Vec<Encoded>> {
    let mut done = device_filters(&plan.filters);
    if done > 0 {
        let spans: Vec<_> = chunks.iter().map(DeviceBuffer::span).collect();
        match Stages::of(spans[0].gpu())
            .and_then(|stages| stages.encode_at(pace, &plan.filters[..done], &spans))
        {
            Ok(encoded) => chunks = encoded,
            Err(error) => {
                on_staged(Note::of_gpu_failure(&error));
                done = 0;
            }
        }
    }
    if done == plan.filters.len() {
        return Ok(chunks.iter().map(|chunk| Encoded::on_device(chunk.span())).collect());
    }
    let planes = match plan.filters[..done].last() {
        Some(&Filter::Shuffle { size }) => size,
        _ => 1,
    };
    workers::map(chunks, usize::MAX, |chunk| {
        let bytes = download(&chunk.span())?;
        host::encode(&plan.filters[done..], bytes, planes).map(Encoded::Host)
    })
}
