//! Runs a chain of filters over many chunks, without the first-use check.

use super::jobs::{
    Batch, CHECKSUM_TILE, Chunk, DeflateJob, SEGMENT_BYTES, SHORTEST_LANE, SHUFFLE_TILE,
};
use super::launch::{Kernel, Queue, declined, narrow, threads_for, whole_warps};
use crate::error::{Error, ErrorKind, Result};
use crate::gpu::{DeviceBuffer, DeviceSpan};
use crate::model::Filter;

const CHECKSUM: usize = 4;
/// A 32 KiB window and the fastest level, which decoders ignore.
const ZLIB_HEADER: [u8; 2] = [0x78, 0x01];
const ADLER: usize = 4;
const STORED_HEADER: usize = 5;
/// The earlier places that the encoder tries at each position, for each level of deflate.
const LINKS_PER_LEVEL: u32 = 3;
const SEGMENT: usize = SEGMENT_BYTES as usize;

/// Is asked before each launch of the compressor, when the one before it has ended. It may wait, and
/// gives the most blocks that the launch may have.
pub type Pace<'a> = &'a dyn Fn() -> usize;

/// All the work in one launch.
pub const AT_ONCE: Pace = &|| usize::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checksum {
    BeforeShuffle,
    AfterShuffle,
}

/// A chain that the kernels can run.
#[derive(Clone, Copy, Debug)]
pub struct Chain {
    pub checksum: Option<Checksum>,
    /// The element size to shuffle by. One changes nothing.
    pub planes: usize,
    pub deflate: Option<u32>,
}

impl Chain {
    pub fn of(filters: &[Filter]) -> Result<Self> {
        use Filter::{Deflate, Fletcher32, Shuffle};
        let (deflate, earlier) = match *filters {
            [ref earlier @ .., Deflate { level }] => (Some(level), earlier),
            _ => (None, filters),
        };
        let (checksum, size) = match *earlier {
            [] => (None, 1),
            [Shuffle { size }] => (None, size),
            [Fletcher32] => (Some(Checksum::BeforeShuffle), 1),
            [Fletcher32, Shuffle { size }] => (Some(Checksum::BeforeShuffle), size),
            [Shuffle { size }, Fletcher32] => (Some(Checksum::AfterShuffle), size),
            _ => return Err(declined("the GPU runs only fletcher32 and shuffle, then deflate")),
        };
        Ok(Self { checksum, planes: size.max(1), deflate })
    }

    /// The length of a chunk once its checksum is added.
    fn stream_bytes(&self, chunk_bytes: usize) -> usize {
        chunk_bytes + self.checksum.map_or(0, |_| CHECKSUM)
    }

    pub fn scratch(&self, chunk_bytes: usize) -> usize {
        let bytes = self.stream_bytes(chunk_bytes);
        let segments = segments_in(bytes);
        let longest = ZLIB_HEADER.len() + bytes + segments * STORED_HEADER + ADLER;
        let buffers: &[usize] = match self.deflate {
            None => &[bytes],
            Some(_) => &[slots_for(bytes), longest, segments * size_of::<u32>(), size_of::<u64>()],
        };
        buffers.iter().chain(&[size_of::<Chunk>()]).map(|&len| DeviceBuffer::cost(len)).sum()
    }

    pub fn encode(
        &self,
        mut queue: Queue,
        chunks: &[DeviceSpan],
        pace: Pace,
    ) -> Result<Vec<DeviceBuffer>> {
        let Some(data_bytes) = chunks.first().map(DeviceSpan::len) else { return Ok(Vec::new()) };
        let bytes = self.stream_bytes(data_bytes);
        let target_bytes = if self.deflate.is_some() { slots_for(bytes) } else { bytes };
        let (plain, targets) = batch_of(&mut queue, chunks, target_bytes)?;

        let shuffled = plain.shuffled(self.planes);
        let longer = narrow(bytes)?;
        let (summed, stream) = match self.checksum {
            None => (None, shuffled),
            Some(Checksum::BeforeShuffle) => {
                (Some(plain), Batch { bytes: longer, ..plain }.shuffled(self.planes))
            }
            Some(Checksum::AfterShuffle) => (Some(shuffled), Batch { bytes: longer, ..shuffled }),
        };
        if let Some(summed) = summed {
            launch_tiled(&queue, Kernel::Checksum, summed, summed.bytes, CHECKSUM_TILE)?;
        }
        if let Some(level) = self.deflate {
            return deflate(&mut queue, stream, level, pace);
        }
        launch_tiled(&queue, Kernel::Shuffle, stream, stream.plane_bytes, SHUFFLE_TILE)?;
        queue.stream.synchronize().map(|()| targets)
    }
}

pub fn unshuffle(
    mut queue: Queue,
    size: usize,
    chunks: &[DeviceSpan],
) -> Result<Vec<DeviceBuffer>> {
    let Some(bytes) = chunks.first().map(DeviceSpan::len) else { return Ok(Vec::new()) };
    let (batch, targets) = batch_of(&mut queue, chunks, bytes)?;
    let batch = batch.shuffled(size);
    launch_tiled(&queue, Kernel::Unshuffle, batch, batch.plane_bytes, SHUFFLE_TILE)?;
    queue.stream.synchronize().map(|()| targets)
}

/// Gives each chunk a target, and describes them all as they are: unshuffled and with no checksum.
fn batch_of(
    queue: &mut Queue,
    chunks: &[DeviceSpan],
    target_bytes: usize,
) -> Result<(Batch, Vec<DeviceBuffer>)> {
    let bytes = narrow(chunks[0].len())?;
    let (mut table, mut targets) = (Vec::new(), Vec::new());
    for chunk in chunks {
        queue.reach(chunk)?;
        if chunk.len() != bytes as usize {
            return Err(Error::because(
                ErrorKind::Internal,
                "chunks of one batch differ in length",
            ));
        }
        let target = queue.alloc(target_bytes)?;
        let (data, address) = (chunk.address(), target.span().address());
        table.push(Chunk { data, target: address, ..Chunk::default() });
        targets.push(target);
    }
    let batch = Batch {
        chunks: queue.upload(&table)?.address(),
        chunk_count: narrow(chunks.len())?,
        blocks_per_chunk: 0,
        data_bytes: bytes,
        bytes,
        planes: 1,
        plane_bytes: bytes,
        ..Batch::default()
    };
    Ok((batch, targets))
}

impl Batch {
    fn shuffled(self, size: usize) -> Self {
        let planes = size.min(self.bytes as usize).max(1) as u32;
        Self { planes, plane_bytes: self.bytes / planes, ..self }
    }

    fn blocks(&self) -> usize {
        self.chunk_count as usize * self.blocks_per_chunk as usize
    }
}

/// Launches a block for each `tile` of the `items` in a chunk.
fn launch_tiled(queue: &Queue, kernel: Kernel, batch: Batch, items: u32, tile: u32) -> Result<()> {
    let batch = Batch { blocks_per_chunk: items.div_ceil(tile).max(1), ..batch };
    queue.launch(kernel, batch.blocks(), threads_for(items), &batch)
}

fn segments_in(bytes: usize) -> usize {
    bytes.div_ceil(SEGMENT).max(1)
}

/// The threads of the encoder's blocks. Its output depends on them, so they follow from the length
/// of a chunk alone.
fn deflate_threads(bytes: usize) -> u32 {
    whole_warps((bytes.min(SEGMENT) as u32).div_ceil(SHORTEST_LANE))
}

/// The encoder's scratch: a 16-bit hash link for each byte, which the output then overwrites. All
/// the threads of a block write links together, so some go past the last byte.
fn slots_for(bytes: usize) -> usize {
    2 * bytes.max(1).next_multiple_of(deflate_threads(bytes) as usize)
}

/// The error of an encoder that is not working.
pub fn impossible_length() -> Error {
    Error::because(ErrorKind::Internal, "the GPU deflate encoder reported an impossible length")
}

fn deflate(queue: &mut Queue, batch: Batch, level: u32, pace: Pace) -> Result<Vec<DeviceBuffer>> {
    let bytes = batch.bytes as usize;
    let segments = segments_in(bytes);
    let batch = Batch { blocks_per_chunk: segments as u32, ..batch };
    let mut lengths = vec![0u32; batch.blocks()];
    let table = queue.alloc(size_of_val(&lengths[..]))?.span();
    let mut job = DeflateJob {
        batch,
        results: 0,
        lengths: table.address(),
        depth: LINKS_PER_LEVEL * level.min(9),
        header: u16::from_be_bytes(ZLIB_HEADER).into(),
    };
    let mut done = 0;
    while done < batch.blocks() {
        if done > 0 {
            queue.stream.synchronize()?;
        }
        let blocks = pace().clamp(1, batch.blocks() - done);
        let wave = DeflateJob { batch: Batch { blocks_before: narrow(done)?, ..batch }, ..job };
        queue.launch(Kernel::Deflate, blocks, deflate_threads(bytes), &wave)?;
        done += blocks;
    }
    queue.stream.download(&table, bytemuck::cast_slice_mut(&mut lengths))?;

    let mut results = Vec::new();
    for lengths in lengths.chunks_mut(segments) {
        let mut end = ZLIB_HEADER.len() as u32;
        for (segment, length) in lengths.iter_mut().enumerate() {
            let stored = (bytes - segment * SEGMENT).min(SEGMENT) + STORED_HEADER;
            if !(1..=stored).contains(&(*length as usize)) {
                return Err(impossible_length());
            }
            end += *length;
            *length = end;
        }
        results.push(queue.alloc(end as usize + ADLER)?);
    }
    let addresses: Vec<u64> = results.iter().map(|result| result.span().address()).collect();
    job.results = queue.upload(&addresses)?.address();
    queue.stream.upload(&table, bytemuck::cast_slice(&lengths))?;
    queue.launch(Kernel::Join, batch.blocks(), threads_for(batch.bytes), &job)?;
    queue.stream.synchronize().map(|()| results)
}
