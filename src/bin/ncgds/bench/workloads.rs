//! What is measured.

use std::path::PathBuf;

use serde::Serialize;

use super::job::{Access, AfterFrame, Codec, Extent, Format, Job, Layout, Memory, Source};
use crate::libnetcdf::NC_FLOAT;

/// At full size: what is written of a user's field, and what a model saves at a time.
const FIELD_BYTES: usize = 64 << 20;
const FRAME_BYTES: usize = 44 << 20;
const FRAMES: usize = 6;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Size {
    /// 8 records of 32 x 256 x 512 floats, which is 128 MiB; or 64 MiB of a --field
    Full,
    /// A quarter of that
    Small,
    /// 1/256 of that, only to see that everything works
    Tiny,
}

impl Size {
    /// Of each horizontal length.
    pub fn divisor(self) -> usize {
        match self {
            Self::Full => 1,
            Self::Small => 2,
            Self::Tiny => 16,
        }
    }
}

pub enum Task {
    /// Against stock.
    Job(Job),
    /// With this many times the records, against as many of our own runs of the job.
    Longer(Job, usize),
    /// `nccopy -4 -d1 -s` of a file.
    Copy(PathBuf),
    /// Starting a program that does nothing.
    Start,
}

pub struct Workload {
    pub name: String,
    pub title: String,
    /// The user's variable that it runs on.
    pub field: Option<String>,
    pub task: Task,
}

/// A user's variable, as planes of its last two dimensions.
pub struct OwnField {
    pub name: String,
    pub source: Source,
    pub shape: [usize; 3],
}

impl Workload {
    pub fn needs_gpu(&self) -> bool {
        matches!(self.task, Task::Job(Job { memory: Memory::Device, .. }))
    }
}

/// The workloads on the user's fields, or on the built-in one if there are none. Then the copies.
pub fn all(size: Size, fields: &[OwnField], copies: &[PathBuf]) -> Vec<Workload> {
    let mut all = if fields.is_empty() { built_in(size) } else { Vec::new() };
    all.extend(fields.iter().flat_map(|field| on_field(size, field)));
    all.extend(copies.iter().map(|file| {
        let name = ncgds::error::printable(file.file_name().unwrap_or_default().as_encoded_bytes());
        let (title, task) = (format!("nccopy -4 -d1 -s {name}"), Task::Copy(file.clone()));
        Workload { name: format!("copy-{name}"), title, field: None, task }
    }));
    all
}

/// Whether a name, which may end in `*`, can only be that of a copy.
pub fn is_copy(name: &str) -> bool {
    name.starts_with("copy-") || name.strip_suffix('*').unwrap_or(name) == "copy"
}

/// Whether a user's field has a workload of this name, less its `@`.
pub fn runs_on_fields(name: &str) -> bool {
    let any = Layout {
        variables: 1,
        shape: [1; 4],
        chunks: None,
        codec: Codec::None,
        format: Format::Netcdf4,
        is_steady: false,
        source: None,
        is_hard: false,
    };
    for_fields(any).any(|(known, ..)| known == name)
}

fn job(writes: bool, layout: Layout, access: Access, memory: Memory) -> Job {
    Job { access, memory, is_opted_in: true, ..Job::plain(layout, writes) }
}

fn write(layout: Layout, access: Access, memory: Memory) -> Task {
    Task::Job(job(true, layout, access, memory))
}

fn read(layout: Layout, access: Access, memory: Memory) -> Task {
    Task::Job(job(false, layout, access, memory))
}

type Entry = (&'static str, &'static str, Task);

/// The workloads that suit any field.
fn codecs(raw: Layout) -> [Entry; 10] {
    use {Access::Records, Codec::*, Memory::Stored};
    let with = |codec| Layout { codec, ..raw };
    let mut slow = with(Bzip2);
    slow.shape[0] = slow.shape[0].div_ceil(4);

    #[rustfmt::skip]
    let table = [
        ("write-deflate1", "Write, deflate 1", write(with(Deflate(1)), Records, Stored)),
        ("write-deflate4", "Write, deflate 4", write(with(Deflate(4)), Records, Stored)),
        ("write-unshuffled", "Write, deflate 1 without shuffle",
            write(with(Unshuffled(1)), Records, Stored)),
        ("write-zstd3", "Write, zstd 3", write(with(Zstd(3)), Records, Stored)),
        ("write-blosc-lz4", "Write, blosc with lz4 5", write(with(BloscLz4), Records, Stored)),
        ("write-blosc-zstd", "Write, blosc with zstd 1", write(with(BloscZstd), Records, Stored)),
        ("write-bzip2", "Write, bzip2 9", write(slow, Records, Stored)),
        ("read-deflate1", "Read, deflate 1", read(with(Deflate(1)), Records, Stored)),
        ("write-raw", "Write, uncompressed", write(raw, Records, Stored)),
        ("read-raw", "Read, uncompressed", read(raw, Records, Stored)),
    ];
    table
}

/// The workloads on classic files that suit any field.
fn classic_files(raw: Layout) -> [Entry; 3] {
    use {Access::Records, Format::*, Memory::Stored};
    let in_format = |format| Layout { format, ..raw };

    #[rustfmt::skip]
    let table = [
        ("write-classic", "Write, classic format", write(in_format(Classic), Records, Stored)),
        ("write-classic-nofill", "Write, classic format without fill",
            write(in_format(ClassicNoFill), Records, Stored)),
        ("read-classic", "Read, classic format", read(in_format(Classic), Records, Stored)),
    ];
    table
}

fn for_fields(raw: Layout) -> impl Iterator<Item = Entry> {
    let paced = write(Layout { codec: Codec::Deflate(1), ..raw }, Access::Paced, Memory::Stored);
    let wait = ("wait", "Time inside puts, deflate 1", paced);
    let frames = frames(raw, FRAME_BYTES * raw.bytes() / FIELD_BYTES);
    let whole_files = codecs(raw).into_iter().chain(classic_files(raw));
    whole_files.chain([wait]).chain(model(frames)).chain(classic_model(frames))
}

/// A model's frames of about `bytes`, in variables that each hold one record of `layout`.
fn frames(layout: Layout, bytes: usize) -> Layout {
    let [_, levels, ny, nx] = layout.shape;
    let variables = (bytes / (levels * ny * nx * layout.value_size())).clamp(1, 200);
    Layout { variables, shape: [FRAMES, levels, ny, nx], is_steady: true, ..layout }
}

/// A model computes in doubles what it saves as floats.
fn model_job(frames: Layout, after: AfterFrame) -> Job {
    let is_float = frames.source.is_none_or(|source| source.nc_type == NC_FLOAT);
    job(true, frames, Access::Model(after), if is_float { Memory::Doubles } else { Memory::Stored })
}

/// A model that asks for compressed netCDF-4.
fn model(frames: Layout) -> [Entry; 4] {
    use AfterFrame::*;
    let job = |after| model_job(Layout { codec: Codec::Deflate(1), ..frames }, after);
    let in_background = |after| Task::Job(Job { is_in_background: true, ..job(after) });

    #[rustfmt::skip]
    let table = [
        ("model-append", "Model output, deflate 1, no sync", Task::Job(job(Nothing))),
        ("model-sync", "Model output, deflate 1, each frame synced in the background",
            in_background(Sync)),
        ("model-reopen", "Model output, deflate 1, closed in the background and reopened",
            in_background(Reopen)),
        ("model-files", "Model output, deflate 1, a file a frame, closed in the background",
            in_background(NewFile)),
    ];
    table
}

/// A model that asks for a classic file, which is what stock writes in both workloads.
fn classic_model(frames: Layout) -> [Entry; 2] {
    let synced = model_job(Layout { format: Format::Classic, ..frames }, AfterFrame::Sync);
    let compressed = Job { is_in_background: true, is_compressed_by_setting: true, ..synced };

    #[rustfmt::skip]
    let table = [
        ("model-classic-sync", "Model output, classic format, each frame synced", Task::Job(synced)),
        ("model-classic-compress",
            "Model output, classic format under NCGDS_COMPRESS, each frame synced in the background",
            Task::Job(compressed)),
    ];
    table
}

/// Each record is the whole variable, and each plane a chunk, so that every chunk is real data.
fn on_field(size: Size, field: &OwnField) -> impl Iterator<Item = Workload> {
    let (OwnField { name: variable, source, .. }, [levels, ny, nx]) = (field, field.shape);
    let bytes = FIELD_BYTES / size.divisor().pow(2);
    let raw = Layout {
        variables: 1,
        shape: [bytes.div_ceil(levels * ny * nx * source.size), levels, ny, nx],
        chunks: Some([1, 1, ny, nx]),
        codec: Codec::None,
        format: Format::Netcdf4,
        is_steady: false,
        source: Some(*source),
        is_hard: false,
    };
    for_fields(raw).map(move |(name, title, task)| Workload {
        name: format!("{name}@{variable}"),
        title: title.into(),
        field: Some(variable.clone()),
        task,
    })
}

fn built_in(size: Size) -> Vec<Workload> {
    use {Access::*, Codec::*, Memory::*};
    let divisor = size.divisor();
    let shrunk = |[time, levels, y, x]: Extent| [time, levels, y / divisor, x / divisor];
    let layout = |variables, shape, chunks, codec| Layout {
        variables,
        shape: shrunk(shape),
        chunks: Some(shrunk(chunks)),
        codec,
        format: Format::Netcdf4,
        is_steady: false,
        source: Option::None,
        is_hard: false,
    };
    let chunked = |chunks, codec| layout(1, [8, 32, 256, 512], chunks, codec);
    let field = |codec| chunked([1, 2, 256, 512], codec);
    let (raw, deflated) = (field(None), field(Deflate(1)));
    let by_level = chunked([1, 1, 256, 512], Deflate(1));
    let across = chunked([8, 1, 64, 512], Deflate(1));
    let one_chunk = layout(1, [1, 128, 256, 512], [1, 128, 256, 512], Deflate(1));
    let hard = |codec| Layout {
        shape: [40usize.div_ceil(divisor.pow(2)), 120, 60, 60],
        chunks: Some([1, 1, 60, 60]),
        is_hard: true,
        ..field(codec)
    };
    let wrf = layout(100, [3, 10, 96, 128], [1, 10, 48, 64], Deflate(2));
    let series = Layout { shape: [100_000 / divisor.pow(2), 1, 1, 1], chunks: Option::None, ..raw };
    let classic = |layout| Layout { format: Format::Classic, ..layout };
    // The calls on classic files have many levels, so that they are large ones at every size.
    let tall = layout(1, [4, 64, 256, 512], [1, 2, 256, 512], None);
    let column = layout(1, [1, 16, 192, 384], [1, 1, 192, 384], None);
    let forward = |layout, writes| Task::Job(Job::plain(layout, writes));
    let paced = |records, y, x| {
        write(layout(1, [records, 32, y, x], [1, 1, y, x], Deflate(1)), Paced, Stored)
    };

    #[rustfmt::skip]
    let table = [
        ("write-hard", "Write the hard field, deflate 1", write(hard(Deflate(1)), Records, Stored)),
        ("write-hard-deflate4", "Write the hard field, deflate 4",
            write(hard(Deflate(4)), Records, Stored)),
        ("write-hard-unshuffled", "Write the hard field, deflate 1 without shuffle",
            write(hard(Unshuffled(1)), Records, Stored)),
        ("read-hard", "Read the hard field, deflate 1", read(hard(Deflate(1)), Records, Stored)),
        ("write-levels", "Write one model level per call (deflate level 1)",
            write(by_level, Levels, Stored)),
        ("read-levels", "Read one model level per call (deflate level 1)",
            read(deflated, Levels, Stored)),
        ("read-random", "Read, deflate 1, levels at random", read(deflated, RandomLevels, Stored)),
        ("write-across", "Write, deflate 1, chunks across 8 records",
            write(across, Records, Stored)),
        ("read-across", "Read, deflate 1, chunks across 8 records", read(across, Records, Stored)),
        ("read-strided", "Read every second point, uncompressed", read(raw, EverySecond, Stored)),
        ("read-classic-strided", "Read every second point, classic format",
            read(classic(tall), EverySecond, Stored)),
        ("write-doubles", "Write doubles as floats, uncompressed", write(raw, Records, Doubles)),
        ("read-doubles", "Read floats as doubles, uncompressed", read(raw, Records, Doubles)),
        ("write-values", "Single-value puts", write(series, Records, Stored)),
        ("read-values", "Single-value gets", read(series, Records, Stored)),
        ("write-wrf", "Write 100 variables, deflate 2, sync every frame",
            write(wrf, Frames, Stored)),
        ("write-one-chunk", "Write one large chunk, deflate 1", write(one_chunk, Records, Stored)),
        ("read-one-chunk", "Read one large chunk, deflate 1", read(one_chunk, Records, Stored)),
        ("write-longer", "Write ten times the records, against ten short runs",
            Task::Longer(job(true, deflated, Records, Stored), 10)),
        ("wait-32k", "Time inside puts of 32 chunks of 32 KiB", paced(128, 64, 128)),
        ("wait-128k", "Time inside puts of 32 chunks of 128 KiB", paced(32, 128, 256)),
        ("wait-384k", "Time inside puts of 32 chunks of 384 KiB", paced(16, 256, 384)),
        ("forward-puts", "Forwarded single-value puts", forward(series, true)),
        ("forward-gets", "Forwarded single-value gets", forward(series, false)),
        ("forward-classic", "Single-value puts, classic format",
            write(classic(series), Records, Stored)),
        ("start", "Start a program that never uses netCDF", Task::Start),
        ("device-write-raw", "Write from the GPU, uncompressed", write(raw, Records, Device)),
        ("device-read-raw", "Read to the GPU, uncompressed", read(raw, Records, Device)),
        ("device-write-deflate1", "Write from the GPU, deflate 1",
            write(deflated, Records, Device)),
        ("device-read-deflate1", "Read to the GPU, deflate 1", read(deflated, Records, Device)),
        ("device-write-classic", "Write from the GPU, classic format",
            write(classic(raw), Records, Device)),
        ("device-read-classic", "Read to the GPU, classic format",
            read(classic(raw), Records, Device)),
    ];
    let workload = |(name, title, task): Entry| Workload {
        name: name.into(),
        title: title.into(),
        field: Option::None,
        task,
    };
    let plane = layout(1, [1, 2, 192, 384], [1, 2, 192, 384], None);
    let frames = |layout| frames(layout, FRAME_BYTES / divisor.pow(2));
    let models = model(frames(plane)).into_iter().chain(classic_model(frames(column)));
    codecs(raw)
        .into_iter()
        .chain(classic_files(raw))
        .chain(models)
        .chain(table)
        .map(workload)
        .collect()
}
