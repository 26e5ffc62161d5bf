//! The child process of the benchmark: it does one thing, and prints the answer as JSON.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::bare;
use super::clock::{Stopwatch, Timing, after_computing};
use super::dataset::{BLOSC_FILTER, BZIP2_FILTER, Dataset, Library, Values, ZSTD_FILTER};
use super::field::{self, Field, floats};
use super::job::{Access, Call, Job, Memory};
use crate::device::DeviceArray;
use crate::libnetcdf::{NC_HDF5GDS, Netcdf};

#[derive(clap::Args)]
pub struct Step {
    netcdf: PathBuf,
    file: PathBuf,
    /// A `Request` as JSON.
    request: String,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// The answer is a [`Stack`].
    Describe,
    /// Saves the values of a user's variable. The answer is its source and the shape of its planes.
    Extract { file: OsString, variable: String, index: usize },
    /// The answer is the [`Timing`] from create or open to the end of close.
    Time { job: Job, preloaded: bool },
    /// The answer is the seconds that [`bare::time`] gives.
    TimeBare(Job),
}

#[derive(Serialize, Deserialize)]
pub struct Stack {
    pub netcdf_version: String,
    pub hdf5_version: String,
    pub zstd: bool,
    pub blosc: bool,
    pub bzip2: bool,
}

impl Step {
    pub fn run(self) -> Result<ExitCode> {
        let netcdf = Netcdf::load(&self.netcdf)?;
        let library = Library::bind(&netcdf)?;
        let answer = match serde_json::from_str(&self.request)? {
            Request::Describe => {
                let dataset = library.create(&self.file, false, 0)?;
                let [zstd, blosc, bzip2] =
                    [ZSTD_FILTER, BLOSC_FILTER, BZIP2_FILTER].map(|id| dataset.has_filter(id));
                dataset.close()?;
                json!(Stack {
                    netcdf_version: netcdf.version()?,
                    hdf5_version: netcdf.hdf5()?.0,
                    zstd,
                    blosc,
                    bzip2
                })
            }
            Request::Extract { file, variable, index } => {
                let dataset = library.open(file.as_ref(), 0)?;
                let (source, shape, values) = dataset.planes(&variable, index)?;
                std::fs::write(field::saved(&self.file, index), values)?;
                json!((source, shape))
            }
            Request::Time { job, preloaded } => json!(time(&library, &job, preloaded, &self.file)?),
            Request::TimeBare(job) => json!(bare::time(&library, &job, &self.file)?),
        };
        super::stdout::print(&format!("{answer}\n"))?;
        Ok(ExitCode::SUCCESS)
    }
}

/// A job's values, in memory that has all been touched.
enum Store {
    Stored(Vec<u8>),
    Doubles(Vec<f64>),
    /// With the host buffer that stock needs for one call.
    Device(DeviceArray, Vec<f32>),
}

impl Store {
    fn new(memory: Memory, bytes: Vec<u8>, each_call: usize) -> Result<Self> {
        Ok(match memory {
            Memory::Stored => Self::Stored(bytes),
            Memory::Doubles => Self::Doubles(floats(&bytes).map(f64::from).collect()),
            Memory::Device => {
                let array = DeviceArray::new(&floats(&bytes).collect::<Vec<_>>())?;
                Self::Device(array, vec![f32::NAN; each_call])
            }
        })
    }

    /// Whether the values of `call`, each of `size` bytes in the file, are `expected`.
    fn holds(&mut self, call: &Call, size: usize, expected: &[u8]) -> Result<bool> {
        let range = call.offset..call.offset + call.values();
        Ok(match self {
            Self::Stored(bytes) => bytes[range.start * size..range.end * size] == *expected,
            Self::Doubles(all) => floats(expected).map(f64::from).eq(all[range].iter().copied()),
            Self::Device(array, host) => {
                array.slice(range).copy_to_host(host)?;
                bytemuck::cast_slice::<_, u8>(host) == expected
            }
        })
    }

    #[inline]
    fn transfer(
        &mut self,
        dataset: &Dataset,
        job: &Job,
        call: &Call,
        preloaded: bool,
    ) -> Result<()> {
        let (range, size) = (call.offset..call.offset + call.values(), job.layout.value_size());
        let transfer = |values: Values| dataset.transfer(job.writes, call, values);
        match self {
            Self::Stored(all) => {
                let bytes = &mut all[range.start * size..range.end * size];
                let is_own = job.layout.source.is_some();
                transfer(if is_own { Values::Untyped(bytes, size) } else { Values::Floats(bytes) })
            }
            Self::Doubles(all) => transfer(Values::Doubles(&mut all[range])),
            Self::Device(array, _) if preloaded => transfer(Values::Device(array.slice(range))),
            Self::Device(array, host) if job.writes => {
                array.slice(range).copy_to_host(host)?;
                transfer(Values::Floats(bytemuck::cast_slice_mut(host)))
            }
            Self::Device(array, host) => {
                transfer(Values::Floats(bytemuck::cast_slice_mut(host)))?;
                array.slice(range).copy_from_host(host)
            }
        }
    }
}

fn time(library: &Library, job: &Job, preloaded: bool, path: &Path) -> Result<Timing> {
    let Job { layout, writes, .. } = *job;
    let (calls, field, size) = (job.calls(), Field::of(&layout, path)?, layout.value_size());
    let (each_call, extent) = (calls[0].values(), calls.iter().map(|call| call.offset).max());
    let bytes = match writes {
        true => field.buffer(&layout, &calls),
        false => vec![0xff; (extent.unwrap_or(0) + each_call) * size],
    };
    let mut store = Store::new(job.memory, bytes, each_call)?;
    let flags = if preloaded && job.flagged { NC_HDF5GDS } else { 0 };
    // A read checks its values before it reuses the buffer, with the clock stopped. Reading ahead
    // would go on meanwhile, so the reads that are reported have one lap.
    let lap = layout.distinct_records();
    let laps = calls.chunk_by(|a, b| a.start[0] / lap == b.start[0] / lap);
    let (mut checking, mut inside, mut expected) = (0.0, 0.0, vec![0; each_call * size]);

    library.initialize()?;
    let stopwatch = Stopwatch::start();
    let dataset = if writes {
        library.create(path, layout.classic, flags)?
    } else {
        library.open(path, flags)?
    };
    if writes {
        dataset.define(&layout)?;
    }
    let mut unchecked: &[Call] = &[];
    let mut check = |store: &mut Store, calls: &[Call]| -> Result<f64> {
        let start = Instant::now();
        for call in calls.iter().filter(|_| !writes) {
            field.fill(&layout, call, &mut expected);
            ensure!(store.holds(call, size, &expected)?, "wrong values at {:?}", call.start);
        }
        Ok(start.elapsed().as_secs_f64())
    };
    for calls in laps {
        checking += check(&mut store, std::mem::replace(&mut unchecked, calls))?;
        for call in calls {
            let mut transfer = || store.transfer(&dataset, job, call, preloaded);
            match job.access {
                Access::Paced => inside += after_computing(each_call * size, transfer)?,
                _ => transfer()?,
            }
            if job.access == Access::Frames && call.variable + 1 == layout.variables {
                dataset.sync()?;
            }
        }
    }
    dataset.close()?;
    let timing = stopwatch.read();
    check(&mut store, unchecked)?;
    let wall = if job.access == Access::Paced { inside } else { timing.wall - checking };
    Ok(Timing { wall, ..timing })
}
