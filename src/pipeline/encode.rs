//! The first and the last of the three steps that store a batch of chunks: encode, and write. The
//! step between them gives the chunks their addresses.

use super::chunk::HostChunk;
use super::device::Stages;
use super::host;
use super::runs::Place;
use super::transfer::staging_note;
use crate::driver::{Access, DiskFile};
use crate::error::Result;
use crate::gpu::{DeviceBuffer, Transport};
use crate::model::{Direction, Filter, Plan};
use crate::report::Tally;
use crate::sys::memory::Buffer;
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
    pub fn add(&mut self, other: Self) {
        self.bytes += other.bytes;
        self.tally = other.tally;
    }

    fn demote(&mut self, why: &str) {
        if let Some(tally) = self.tally.take() {
            tally.demote(Direction::Put, self.bytes, why);
        }
    }
}

/// A chunk as it is to be stored.
pub enum Encoded {
    Host(Buffer),
    Device(DeviceBuffer),
}

impl Encoded {
    pub fn len(&self) -> usize {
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
        Unencoded::Device(chunks) => encode_on_device(plan, chunks, counted),
    }
}

/// Runs as much of the chain as it can on the GPU, and the rest on the host.
fn encode_on_device(
    plan: &Plan,
    mut chunks: Vec<DeviceBuffer>,
    counted: &mut CufileByteCount,
) -> Result<Vec<Encoded>> {
    let mut done = device_filters(&plan.filters);
    if done > 0 {
        let spans: Vec<_> = chunks.iter().map(DeviceBuffer::span).collect();
        match Stages::of(spans[0].gpu())
            .and_then(|stages| stages.encode(&plan.filters[..done], &spans))
        {
            Ok(encoded) => chunks = encoded,
            Err(error) => {
                counted.demote(&staging_note(&error));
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

/// Claims the places of some chunks now, and gives the work of writing them.
pub fn prepare_write(
    file: &Arc<DiskFile>,
    chunks: Vec<(Place, Encoded)>,
    mut counted: CufileByteCount,
) -> impl FnOnce() -> Result<()> + Send + use<> {
    let start = chunks.iter().map(|(place, _)| place.at).min().unwrap_or(0);
    let end = chunks.iter().map(|(place, chunk)| place.at + chunk.len() as u64).max().unwrap_or(0);
    let device = chunks.iter().any(|(_, chunk)| matches!(chunk, Encoded::Device(_)));
    let claim = file.claim(start, (end - start) as usize, Access { write: true, device });
    let file = file.clone();
    move || {
        let written =
            joined(chunks).into_iter().try_for_each(|(Place { at, space }, chunk)| match chunk {
                Encoded::Host(bytes) => claim.write(at, &bytes, space),
                Encoded::Device(bytes) => {
                    claim.write_device(at, &bytes.span(), space).map(|transport| {
                        if let Transport::Staged(why) = transport {
                            counted.demote(&why);
                        }
                    })
                }
            });
        // The file must have failed before the claim goes, or a flush could count this as written.
        written.map_err(|error| file.fail(error))
    }
}

/// Makes one write of small chunks that lie side by side. Copying them costs less than a call.
fn joined(chunks: Vec<(Place, Encoded)>) -> Vec<(Place, Encoded)> {
    const SMALL: usize = 16 << 10;
    let is_small = |chunk: &Encoded| matches!(chunk, Encoded::Host(bytes) if bytes.len() <= SMALL);
    let (mut writes, mut chunks) = (Vec::new(), chunks.into_iter().peekable());
    while let Some((first, chunk)) = chunks.next() {
        let (mut len, may_join) = (chunk.len(), is_small(&chunk));
        let mut run = vec![(first, chunk)];
        while let Some((place, next)) = chunks.next_if(|(place, next)| {
            may_join
                && is_small(next)
                && place.at == first.at + len as u64
                && place.space == first.space
        }) {
            len += next.len();
            run.push((place, next));
        }
        let Some(mut all) = (run.len() > 1).then(|| Buffer::new(len).ok()).flatten() else {
            writes.extend(run);
            continue;
        };
        for (place, chunk) in run {
            if let Encoded::Host(bytes) = chunk {
                all[(place.at - first.at) as usize..][..bytes.len()].copy_from_slice(&bytes);
            }
        }
        writes.push((first, Encoded::Host(all)));
    }
    writes
}
