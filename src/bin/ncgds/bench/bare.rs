//! The part of a job that no library can avoid, alone and on one thread: the codec for compressed
//! data, and otherwise the raw transfer between memory and a file.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use ncgds::codec::zstandard;
use ncgds::gpu::{CufilePolicy, DeviceFile, DeviceSpan, classify};
use ncgds::model::Filter;
use ncgds::pipeline::host;
use ncgds::sys::memory::Buffer;
use serde::Serialize;

use super::dataset::Library;
use super::field;
use super::job::{Access, Call, Codec, Job, Memory};
use crate::device::DeviceArray;

/// The codec is timed on about this many bytes of the job's chunks.
const SAMPLE: usize = 32 << 20;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Our compressor or decompressor, without shuffling.
    Codec,
    /// `pwrite` or `pread`.
    Posix,
    /// `cuFileWrite` or `cuFileRead`.
    Cufile,
}

pub fn kind(job: &Job) -> Option<Kind> {
    match (job.layout.codec, job.memory) {
        _ if job.layout.chunks.is_none() || job.access == Access::RandomLevels => None,
        (Codec::None, Memory::Device) => Some(Kind::Cufile),
        (Codec::None, _) => Some(Kind::Posix),
        (_, Memory::Device) => None,
        _ => Some(Kind::Codec),
    }
}

/// The seconds for all of the job's data.
pub fn time(library: &Library, job: &Job, path: &Path) -> Result<f64> {
    match job.layout.codec {
        Codec::None => transfer(job, path),
        Codec::Deflate(level) => codec(library, job, Filter::Deflate { level }),
        Codec::Zstd(level) => codec(library, job, zstandard::filter(level)),
    }
}

fn codec(library: &Library, job: &Job, filter: Filter) -> Result<f64> {
    let layout = &job.layout;
    let count = layout.chunks.context("a series has no codec")?;
    let mut values = vec![0f32; count.iter().product()];
    let (bytes, size) = (size_of_val(&values[..]), size_of::<f32>());
    let samples = SAMPLE.min(layout.bytes()).div_ceil(bytes);
    let mut seconds = 0.0;
    for i in 0..samples {
        let start = [i, i * count[1] % layout.shape[1], 0, 0];
        field::fill(layout, &Call { variable: 0, start, count, step: 1, offset: 0 }, &mut values);
        let mut chunk = Buffer::new(bytes)?;
        host::shuffle(size, bytemuck::cast_slice(&values), &mut chunk);
        let stored = match filter {
            Filter::Deflate { level } if !job.writes => library.zlib(level, &chunk)?,
            _ => {
                let start = Instant::now();
                let stored = host::encode(&[filter], chunk, size)?;
                if job.writes {
                    seconds += start.elapsed().as_secs_f64();
                    continue;
                }
                stored.to_vec()
            }
        };
        let mut input = Buffer::new(stored.len())?;
        input.copy_from_slice(&stored);
        let start = Instant::now();
        host::decode(&[filter], 0, input, bytemuck::cast_slice_mut(&mut values))?;
        seconds += start.elapsed().as_secs_f64();
    }
    Ok(seconds * layout.bytes() as f64 / (samples * bytes) as f64)
}

/// Moves the variable's bytes a record at a time. A read first writes its file.
fn transfer(job: &Job, path: &Path) -> Result<f64> {
    let calls = Job::plain(job.layout, true).calls();
    let mut values = field::buffer(&job.layout, &calls);
    let array = (job.memory == Memory::Device).then(|| DeviceArray::new(&values)).transpose()?;
    let device = array.as_ref().map(|array| span_of(array, values.len())).transpose()?;
    let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut values);
    let len = calls[0].values() * size_of::<f32>();
    let mut pass = |writes: bool| -> Result<f64> {
        let start = Instant::now();
        let file =
            File::options().read(true).write(true).create(true).truncate(writes).open(path)?;
        let direct = DeviceFile::new(&file, true, CufilePolicy::Require);
        for (call, position) in calls.iter().zip((0..).step_by(len)) {
            let at = call.offset * size_of::<f32>();
            match device.as_ref().map(|span| span.slice(at, len)) {
                Some(span) => {
                    let transfer = if writes { DeviceFile::write_at } else { DeviceFile::read_at };
                    transfer(&direct, &span, position).map_err(|error| anyhow!("{error:?}"))?;
                }
                None if writes => file.write_all_at(&bytes[at..at + len], position)?,
                None => file.read_exact_at(&mut bytes[at..at + len], position)?,
            }
        }
        Ok(start.elapsed().as_secs_f64())
    };
    let writing = pass(true)?;
    if job.writes { Ok(writing) } else { pass(false) }
}

/// The first `len` values of `array`, as the library sees a program's buffer.
fn span_of(array: &DeviceArray, len: usize) -> Result<DeviceSpan> {
    let start = classify(array.slice(0..len).pointer().cast())?;
    Ok(start
        .context("the driver does not know its own memory")?
        .extend(0, len * size_of::<f32>())?)
}
