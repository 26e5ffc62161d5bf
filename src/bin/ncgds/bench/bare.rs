//! The part of a job that no library can avoid, alone and on one thread: the codec for compressed
//! data, a copy for the time inside puts, and otherwise the raw transfer between memory and a file.

use std::fs::File;
use std::hint::black_box;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, bail};
use ncgds::codec::zstandard;
use ncgds::gpu::{CufilePolicy, DeviceFile, DeviceSpan, classify};
use ncgds::model::Filter;
use ncgds::stages::host;
use ncgds::sys::memory::Buffer;
use serde::Serialize;

use super::clock::after_computing;
use super::dataset::Library;
use super::field::{Field, floats};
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
    /// A copy of each put's buffer, into memory that has been used before.
    Memcpy,
    /// A conversion of each frame, into the same.
    Conversion,
}

pub fn kind(job: &Job) -> Option<Kind> {
    match (job.layout.codec, job.memory) {
        _ if job.layout.chunks.is_none() || job.access == Access::RandomLevels => None,
        _ if job.access == Access::Paced => Some(Kind::Memcpy),
        _ if matches!(job.access, Access::Model(_)) => Some(Kind::Conversion),
        (Codec::BloscLz4 | Codec::BloscZstd | Codec::Bzip2, _) => None,
        (Codec::None, Memory::Device) => Some(Kind::Cufile),
        (Codec::None, _) => Some(Kind::Posix),
        (_, Memory::Device) => None,
        _ => Some(Kind::Codec),
    }
}

/// The seconds for all of the job's data.
pub fn time(library: &Library, job: &Job, path: &Path) -> Result<f64> {
    let (field, size) = (&Field::of(&job.layout, path)?, job.layout.value_size());
    match job.layout.codec {
        _ if job.access == Access::Paced => copy(job, field),
        _ if matches!(job.access, Access::Model(_)) => Ok(super::model::floor(job, field)),
        Codec::None => transfer(job, field, path),
        Codec::Deflate(level) => codec(library, job, field, Filter::Deflate { level }, size),
        Codec::Unshuffled(level) => codec(library, job, field, Filter::Deflate { level }, 1),
        Codec::Zstd(level) => codec(library, job, field, zstandard::filter(level), size),
        Codec::BloscLz4 | Codec::BloscZstd | Codec::Bzip2 => bail!("the codec is not ours"),
    }
}

/// The seconds that one thread takes to write a new file of `bytes`, in pieces like small chunks.
pub fn write_file(path: &Path, bytes: u64) -> Result<f64> {
    let (piece, file, start) = (vec![1; 64 << 10], File::create(path)?, Instant::now());
    for at in (0..bytes).step_by(piece.len()) {
        file.write_all_at(&piece[..piece.len().min((bytes - at) as usize)], at)?;
    }
    Ok(start.elapsed().as_secs_f64())
}

fn copy(job: &Job, field: &Field) -> Result<f64> {
    let (calls, size) = (job.calls(), job.layout.value_size());
    let (values, mut copy) = (field.buffer(&job.layout, &calls), vec![1; calls[0].values() * size]);
    let time = |call: &Call| {
        let values = &values[call.offset * size..][..copy.len()];
        after_computing(values.len(), || {
            black_box(&mut copy).copy_from_slice(values);
            Ok(())
        })
    };
    calls.iter().map(time).sum()
}

/// On chunks that have been shuffled into `planes`.
fn codec(
    library: &Library,
    job: &Job,
    field: &Field,
    filter: Filter,
    planes: usize,
) -> Result<f64> {
    let layout = &job.layout;
    let count = layout.chunks.context("a series has no codec")?;
    let bytes = count.iter().product::<usize>() * layout.value_size();
    let mut values = vec![0; bytes];
    let samples = SAMPLE.min(layout.bytes()).div_ceil(bytes);
    let mut seconds = 0.0;
    for i in 0..samples {
        let start = [i, i * count[1] % layout.shape[1], 0, 0];
        field.fill(layout, &Call { variable: 0, start, count, step: 1, offset: 0 }, &mut values);
        let mut chunk = Buffer::new(bytes)?;
        host::shuffle(planes, &values, &mut chunk);
        let stored = match filter {
            Filter::Deflate { level } if !job.writes => library.zlib(level, &chunk)?,
            _ => {
                let start = Instant::now();
                let stored = host::encode(&[filter], chunk, planes)?;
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
        host::decode(&[filter], 0, input, &mut values)?;
        seconds += start.elapsed().as_secs_f64();
    }
    Ok(seconds * layout.bytes() as f64 / (samples * bytes) as f64)
}

/// Moves the variable's bytes a record at a time. A read first writes its file.
fn transfer(job: &Job, field: &Field, path: &Path) -> Result<f64> {
    let calls = Job::plain(job.layout, true).calls();
    let (mut bytes, size) = (field.buffer(&job.layout, &calls), job.layout.value_size());
    let upload = || DeviceArray::new(&floats(&bytes).collect::<Vec<_>>());
    let array = (job.memory == Memory::Device).then(upload).transpose()?;
    let device = array.as_ref().map(|array| span_of(array, bytes.len() / size)).transpose()?;
    let len = calls[0].values() * size;
    let mut pass = |writes: bool| -> Result<f64> {
        let start = Instant::now();
        let file =
            File::options().read(true).write(true).create(true).truncate(writes).open(path)?;
        let direct = DeviceFile::new(file.try_clone()?.into(), true, CufilePolicy::Require);
        for (call, position) in calls.iter().zip((0..).step_by(len)) {
            let at = call.offset * size;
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
    if job.warm_up().is_some() {
        pass(true)?;
        std::fs::remove_file(path)?;
    }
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
