//! A model that saves a frame, and then sleeps as a host does while its GPU computes.

use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::clock::{Stopwatch, Timing};
use super::dataset::{Dataset, Library, format_flag};
use super::field::{Field, floats};
use super::job::{AfterFrame, Call, Job, Memory};
use crate::libnetcdf::NC_WRITE;

/// The bytes of output that the model makes in a second.
const SPEED: f64 = 115e6;

/// With a file for each frame, all but the last, which is `path` itself.
pub fn earlier_files(job: &Job, path: &Path) -> Vec<PathBuf> {
    let earlier = job.layout.shape[0] - job.layout_of_last_file().shape[0];
    (0..earlier).map(|frame| path.with_extension(format!("{frame}.nc"))).collect()
}

fn sleep_for_a_frame(job: &Job) {
    let bytes = job.layout.bytes() / job.layout.shape[0];
    std::thread::sleep(Duration::from_secs_f64(bytes as f64 / SPEED));
}

/// Its wall time is that inside the calls, from the first create to the last close.
pub fn time(
    library: &Library,
    job: &Job,
    after: AfterFrame,
    (path, flags): (&Path, i32),
    mut put: impl FnMut(&Dataset, &Call) -> Result<()>,
) -> Result<Timing> {
    let (calls, earlier) = (job.calls(), earlier_files(job, path));
    let (stopwatch, mut inside, mut open) = (Stopwatch::start(), Duration::ZERO, None);
    for (frame, calls) in calls.chunks(job.layout.variables).enumerate() {
        let (start, record) =
            (Instant::now(), if after == AfterFrame::NewFile { 0 } else { frame });
        let path = earlier.get(frame).map_or(path, PathBuf::as_path);
        let dataset = match open.take() {
            Some(dataset) => dataset,
            None if record > 0 => library.open(path, flags | NC_WRITE)?,
            None => {
                let dataset = library.create(path, format_flag(&job.layout) | flags)?;
                dataset.define(&job.layout).map(|()| dataset)?
            }
        };
        calls
            .iter()
            .try_for_each(|call| put(&dataset, &Call { start: [record, 0, 0, 0], ..*call }))?;
        match after {
            AfterFrame::Nothing => open = Some(dataset),
            AfterFrame::Sync => open.insert(dataset).sync()?,
            AfterFrame::Reopen | AfterFrame::NewFile => dataset.close()?,
        }
        inside += start.elapsed();
        sleep_for_a_frame(job);
    }
    let start = Instant::now();
    open.map(Dataset::close).transpose()?;
    Ok(Timing { wall: (inside + start.elapsed()).as_secs_f64(), ..stopwatch.read() })
}

/// The seconds that one thread takes to convert or copy each frame into memory that it has.
pub fn floor(job: &Job, field: &Field) -> f64 {
    let stored = field.buffer(&job.layout, &job.calls());
    let doubles: Option<Vec<f64>> =
        (job.memory == Memory::Doubles).then(|| floats(&stored).map(f64::from).collect());
    let mut frame = vec![1.0_f32; stored.len().div_ceil(size_of::<f32>())];
    let mut time_one = || {
        sleep_for_a_frame(job);
        let (start, frame) = (Instant::now(), black_box(&mut frame));
        match &doubles {
            Some(doubles) => {
                frame.iter_mut().zip(doubles).for_each(|(to, &from)| *to = from as f32)
            }
            None => bytemuck::cast_slice_mut(frame)[..stored.len()].copy_from_slice(&stored),
        }
        black_box(frame);
        start.elapsed().as_secs_f64()
    };
    (0..job.layout.shape[0]).map(|_| time_one()).sum()
}
