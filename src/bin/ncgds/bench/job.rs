//! One timed pass over a file: what the file holds, and the calls that write or read it.

use ncgds::config::name;
use serde::{Deserialize, Serialize};

/// Records after which the values repeat, so that a long run needs no more memory than a short one.
const DISTINCT_RECORDS: usize = 8;

/// Lengths or positions in time, level, y and x.
pub type Extent = [usize; 4];

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Codec {
    None,
    Deflate(u32),
    /// Deflate without shuffle.
    Unshuffled(u32),
    Zstd(i32),
    BloscLz4,
    BloscZstd,
    Bzip2,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Format {
    Netcdf4,
    /// With 64-bit offsets, or CDF-5 for a type that only that has. In fill mode, the default.
    Classic,
    ClassicNoFill,
}

/// The user's variable with this index among those given, and its netCDF type and the size of that.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub index: usize,
    pub nc_type: i32,
    pub size: usize,
}

/// Variables of one shape, on an unlimited first dimension. Compressed ones are shuffled.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    pub variables: usize,
    pub shape: Extent,
    /// Without chunk lengths, the variable is a series: it has only time, and default chunks.
    /// A classic file ignores the lengths.
    pub chunks: Option<Extent>,
    pub codec: Codec,
    pub format: Format,
    /// Every record has the same values.
    pub is_steady: bool,
    /// Without one, they hold the built-in field, as floats.
    pub source: Option<Source>,
    /// The built-in field is the hard one. Calls then take whole planes.
    pub is_hard: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Access {
    Records,
    /// Records, with `nc_sync` after each.
    Frames,
    /// Records, with the model computing before each. Only the time inside the calls counts.
    Paced,
    /// Records, with the model asleep after each. Only the time inside the calls counts.
    Model(AfterFrame),
    Levels,
    /// A quarter of the levels, in an order without pattern.
    RandomLevels,
    /// Records, at every second point in y and x.
    EverySecond,
}

/// What a model does once it has put a record of every variable.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum AfterFrame {
    Nothing,
    Sync,
    Reopen,
    /// It closes the file, and creates another for the next frame.
    NewFile,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Memory {
    /// The type of the variable.
    Stored,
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
    pub is_opted_in: bool,
    /// Whether `NCGDS_BACKGROUND` names the file.
    pub is_in_background: bool,
    /// Whether `NCGDS_COMPRESS` does.
    pub is_compressed_by_setting: bool,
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
    pub fn is_classic(&self) -> bool {
        self.format != Format::Netcdf4
    }

    pub fn distinct_records(&self) -> usize {
        let repeats = self.chunks.is_some() && self.source.is_none();
        match self.is_steady {
            true => 1,
            false if repeats => self.shape[0].min(DISTINCT_RECORDS),
            false => self.shape[0],
        }
    }

    pub fn value_size(&self) -> usize {
        self.source.map_or(size_of::<f32>(), |source| source.size)
    }

    pub fn bytes(&self) -> usize {
        self.variables * self.shape.iter().product::<usize>() * self.value_size()
    }
}

impl Job {
    /// Reads all of a file with `layout`, or writes it, in the plainest way.
    pub fn plain(layout: Layout, writes: bool) -> Self {
        Self {
            layout,
            writes,
            access: Access::Records,
            memory: Memory::Stored,
            is_opted_in: false,
            is_in_background: false,
            is_compressed_by_setting: false,
        }
    }

    /// What a job on a GPU does before the clock starts: its first record, as a job of its own.
    /// Starting cuFile and loading the kernels can take longer than all of the transfers.
    pub fn warm_up(&self) -> Option<Self> {
        let mut first_record = *self;
        first_record.layout.shape[0] = 1;
        (self.memory == Memory::Device).then_some(first_record)
    }

    /// Whether the file is a classic one with the shim too.
    pub fn stays_classic(&self) -> bool {
        self.layout.is_classic() && !self.is_compressed_by_setting
    }

    /// The variables that the shim's side runs with. On a create, `NC_HDF5GDS` would mean netCDF-4, so
    /// a classic file opts in by the environment.
    pub fn settings(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let all = [
            (self.is_opted_in && self.layout.is_classic()).then_some((name::VFD, "gds")),
            self.is_in_background.then_some((name::BACKGROUND, "*")),
            self.is_compressed_by_setting.then_some((name::COMPRESS, "*")),
        ];
        all.into_iter().flatten()
    }

    /// What the file of the job's own name holds afterwards.
    pub fn layout_of_last_file(&self) -> Layout {
        let mut layout = self.layout;
        if self.access == Access::Model(AfterFrame::NewFile) {
            layout.shape[0] = 1;
        }
        layout
    }

    pub fn calls(&self) -> Vec<Call> {
        let Layout { variables, shape: [records, levels, ny, nx], .. } = self.layout;
        let (count, step) = match self.access {
            Access::Records | Access::Frames | Access::Paced | Access::Model(_) => {
                ([1, levels, ny, nx], 1)
            }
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
            calls.sort_by_key(|call| super::weather::scramble(call.offset as u64));
            calls.truncate(calls.len().div_ceil(4));
        }
        calls
    }

    /// The bytes of the caller's buffers that the job moves.
    pub fn bytes(&self) -> usize {
        let is_double = self.memory == Memory::Doubles;
        let size = if is_double { size_of::<f64>() } else { self.layout.value_size() };
        self.calls().iter().map(Call::values).sum::<usize>() * size
    }
}
