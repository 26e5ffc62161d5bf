//! One timed pass over a file: what the file holds, and the calls that write or read it.

use serde::{Deserialize, Serialize};

/// Records after which the values repeat, so that a long run needs no more memory than a short one.
const DISTINCT_RECORDS: usize = 8;

/// Lengths or positions in time, level, y and x.
pub type Extent = [usize; 4];

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Codec {
    None,
    Deflate(u32),
    Zstd(i32),
}

/// Float variables of one shape, on an unlimited first dimension. Compressed ones are shuffled.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    pub variables: usize,
    pub shape: Extent,
    /// Without chunk lengths, the variable is a series: it has only time, and default chunks.
    pub chunks: Option<Extent>,
    pub codec: Codec,
    pub classic: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Access {
    Records,
    /// Records, with `nc_sync` after each.
    Frames,
    Levels,
    /// A quarter of the levels, in an order without pattern.
    RandomLevels,
    /// Records, at every second point in y and x.
    EverySecond,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Memory {
    Floats,
    Doubles,
    /// Floats on the GPU. For stock, each call's values are copied through host memory.
    Device,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Job {
    pub layout: Layout,
    pub writes: bool,
    pub access: Access,
    pub memory: Memory,
    /// Whether the shim is asked to take the file. If not, it only forwards.
    pub flagged: bool,
}

/// One put or get.
#[derive(Clone, Copy)]
pub struct Call {
    pub variable: usize,
    pub start: Extent,
    pub count: Extent,
    /// The stride in y and x.
    pub step: usize,
    /// The first value's place in the job's buffer.
    pub offset: usize,
}

impl Call {
    pub fn values(&self) -> usize {
        self.count.iter().product()
    }
}

impl Layout {
    pub fn distinct_records(&self) -> usize {
        if self.chunks.is_some() { self.shape[0].min(DISTINCT_RECORDS) } else { self.shape[0] }
    }

    pub fn bytes(&self) -> usize {
        self.variables * self.shape.iter().product::<usize>() * size_of::<f32>()
    }
}

impl Job {
    /// Reads all of a file with `layout`, or writes it, in the plainest way.
    pub fn plain(layout: Layout, writes: bool) -> Self {
        Self { layout, writes, access: Access::Records, memory: Memory::Floats, flagged: false }
    }

    pub fn calls(&self) -> Vec<Call> {
        let Layout { variables, shape: [records, levels, ny, nx], .. } = self.layout;
        let (count, step) = match self.access {
            Access::Records | Access::Frames => ([1, levels, ny, nx], 1),
            Access::Levels | Access::RandomLevels => ([1, 1, ny, nx], 1),
            Access::EverySecond => ([1, levels, ny / 2, nx / 2], 2),
        };
        let (slabs, values) = (levels / count[1], count.iter().product::<usize>());
        let each_record = variables * slabs;
        let distinct = self.layout.distinct_records() * each_record;
        let call = |i: usize| Call {
            variable: i % each_record / slabs,
            start: [i / each_record, i % slabs, 0, 0],
            count,
            step,
            offset: i % distinct * values,
        };
        let mut calls: Vec<_> = (0..records * each_record).map(call).collect();
        if self.access == Access::RandomLevels {
            calls.sort_by_key(|call| super::field::scramble(call.offset as u64));
            calls.truncate(calls.len().div_ceil(4));
        }
        calls
    }

    /// The bytes of the caller's buffers that the job moves.
    pub fn bytes(&self) -> usize {
        let size = if self.memory == Memory::Doubles { size_of::<f64>() } else { size_of::<f32>() };
        self.calls().iter().map(Call::values).sum::<usize>() * size
    }
}
