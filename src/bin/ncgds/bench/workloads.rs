//! What is measured, and the goal for each on two cores.

use std::path::PathBuf;

use serde::Serialize;

use super::job::{Access, Codec, Extent, Job, Layout, Memory};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Size {
    /// 8 records of 32 x 256 x 512 floats: 128 MiB
    Full,
    /// A quarter of that
    Small,
    /// 1/256 of that, only to see that everything works
    Tiny,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Goal {
    /// At least this many times as fast as the baseline.
    Ratio(f64),
    /// At most this many seconds slower.
    AddedSeconds(f64),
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
    pub task: Task,
    pub goal: Option<Goal>,
}

impl Workload {
    pub fn needs_gpu(&self) -> bool {
        matches!(self.task, Task::Job(Job { memory: Memory::Device, .. }))
    }
}

pub fn all(size: Size, copies: &[PathBuf]) -> Vec<Workload> {
    use {Access::*, Codec::*, Memory::*};
    let divisor = match size {
        Size::Full => 1,
        Size::Small => 2,
        Size::Tiny => 16,
    };
    let shrunk = |[time, levels, y, x]: Extent| [time, levels, y / divisor, x / divisor];
    let layout = |variables, shape, chunks, codec| Layout {
        variables,
        shape: shrunk(shape),
        chunks: Some(shrunk(chunks)),
        codec,
        classic: false,
    };
    let chunked = |chunks, codec| layout(1, [8, 32, 256, 512], chunks, codec);
    let field = |codec| chunked([1, 2, 256, 512], codec);
    let (raw, deflated) = (field(None), field(Deflate(1)));
    let by_level = chunked([1, 1, 256, 512], Deflate(1));
    let across = chunked([8, 1, 64, 512], Deflate(1));
    let one_chunk = layout(1, [1, 128, 256, 512], [1, 128, 256, 512], Deflate(1));
    let wrf = layout(100, [3, 10, 96, 128], [1, 10, 48, 64], Deflate(2));
    let series = Layout { shape: [100_000 / divisor.pow(2), 1, 1, 1], chunks: Option::None, ..raw };
    let classic = Layout { classic: true, ..series };

    let job =
        |writes, layout, access, memory| Job { layout, writes, access, memory, flagged: true };
    let write = |layout, access, memory| Task::Job(job(true, layout, access, memory));
    let read = |layout, access, memory| Task::Job(job(false, layout, access, memory));
    let forward = |layout, writes| Task::Job(Job::plain(layout, writes));
    let times = |ratio| Some(Goal::Ratio(ratio));
    let (no_goal, within_5_percent) = (Option::None, times(1.0 / 1.05));

    #[rustfmt::skip]
    let table = [
        ("write-deflate1", "Write, deflate 1", write(deflated, Records, Floats), times(14.0)),
        ("write-levels", "Write, deflate 1, one level a call and a chunk",
            write(by_level, Levels, Floats), times(12.0)),
        ("write-deflate4", "Write, deflate 4",
            write(field(Deflate(4)), Records, Floats), times(10.0)),
        ("write-zstd3", "Write, zstd 3", write(field(Zstd(3)), Records, Floats), times(3.0)),
        ("read-deflate1", "Read, deflate 1", read(deflated, Records, Floats), times(3.5)),
        ("read-levels", "Read, deflate 1, one level a call",
            read(deflated, Levels, Floats), times(3.0)),
        ("read-random", "Read, deflate 1, levels at random",
            read(deflated, RandomLevels, Floats), times(1.0)),
        ("write-across", "Write, deflate 1, chunks across 8 records",
            write(across, Records, Floats), times(40.0)),
        ("read-across", "Read, deflate 1, chunks across 8 records",
            read(across, Records, Floats), times(12.0)),
        ("write-raw", "Write, uncompressed", write(raw, Records, Floats), times(1.3)),
        ("read-raw", "Read, uncompressed", read(raw, Records, Floats), times(1.3)),
        ("read-strided", "Read every second point, uncompressed",
            read(raw, EverySecond, Floats), times(10.0)),
        ("write-doubles", "Write doubles as floats, uncompressed",
            write(raw, Records, Doubles), times(1.5)),
        ("read-doubles", "Read floats as doubles, uncompressed",
            read(raw, Records, Doubles), times(1.5)),
        ("write-values", "Single-value puts", write(series, Records, Floats), times(10.0)),
        ("read-values", "Single-value gets", read(series, Records, Floats), times(10.0)),
        ("write-wrf", "Write 100 variables, deflate 2, sync every frame",
            write(wrf, Frames, Floats), no_goal),
        ("write-one-chunk", "Write one large chunk, deflate 1",
            write(one_chunk, Records, Floats), no_goal),
        ("read-one-chunk", "Read one large chunk, deflate 1",
            read(one_chunk, Records, Floats), no_goal),
        ("write-longer", "Write ten times the records, against ten short runs",
            Task::Longer(job(true, deflated, Records, Floats), 10), times(10.0 / 11.0)),
        ("forward-puts", "Forwarded single-value puts", forward(series, true), within_5_percent),
        ("forward-gets", "Forwarded single-value gets", forward(series, false), within_5_percent),
        ("forward-classic", "Forwarded single-value puts, classic format",
            forward(classic, true), within_5_percent),
        ("start", "Start a program that never uses netCDF",
            Task::Start, Some(Goal::AddedSeconds(0.002))),
        ("device-write-raw", "Write from the GPU, uncompressed",
            write(raw, Records, Device), no_goal),
        ("device-read-raw", "Read to the GPU, uncompressed", read(raw, Records, Device), no_goal),
        ("device-write-deflate1", "Write from the GPU, deflate 1",
            write(deflated, Records, Device), no_goal),
        ("device-read-deflate1", "Read to the GPU, deflate 1",
            read(deflated, Records, Device), no_goal),
    ];
    let fixed = table.into_iter().map(|(name, title, task, goal)| Workload {
        name: name.into(),
        title: title.into(),
        task,
        goal: goal.filter(|_| size == Size::Full),
    });
    let copies = copies.iter().map(|file| {
        let name = ncgds::error::printable(file.file_name().unwrap_or_default().as_encoded_bytes());
        let (title, task) = (format!("nccopy -4 -d1 -s {name}"), Task::Copy(file.clone()));
        Workload { name: format!("copy-{name}"), title, task, goal: no_goal }
    });
    fixed.chain(copies).collect()
}
