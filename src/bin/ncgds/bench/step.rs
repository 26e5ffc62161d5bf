//! The child process of the benchmark: it does one thing, and prints the answer as JSON.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::clock::{Stopwatch, Timing, after_computing};
use super::dataset::{BLOSC_FILTER, BZIP2_FILTER, Library, ZSTD_FILTER, format_flag};
use super::field::{self, Field};
use super::job::{Access, Call, Job};
use super::store::Store;
use super::{bare, model};
use crate::libnetcdf::{NC_HDF5GDS, NC_NETCDF4, Netcdf};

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
                let dataset = library.create(&self.file, NC_NETCDF4)?;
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
            Request::Time { job, preloaded } => {
                use_the_heap_as_a_model_has();
                if let Some(warm_up) = job.warm_up() {
                    time(&library, &warm_up, preloaded, &self.file)?;
                    if job.writes {
                        std::fs::remove_file(&self.file)?;
                    }
                }
                json!(time(&library, &job, preloaded, &self.file)?)
            }
            Request::TimeBare(job) => json!(bare::time(&library, &job, &self.file)?),
        };
        crate::stdout::print(&format!("{answer}\n"))?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Until a process has freed a large block, glibc gives zlib's tables back to the system after each
/// chunk. That makes stock up to half as slow again as it is in a real program.
fn use_the_heap_as_a_model_has() {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(16 << 20)));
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
    let flags = if preloaded && job.is_opted_in && !layout.is_classic() { NC_HDF5GDS } else { 0 };
    library.initialize()?;
    if let Access::Model(after) = job.access {
        return model::time(library, job, after, (path, flags), |dataset, call| {
            store.transfer(dataset, job, call, preloaded)
        });
    }
    // A read checks its values before it reuses the buffer, with the clock stopped. Reading ahead
    // would go on meanwhile, so the reads that are reported have one lap.
    let lap = layout.distinct_records();
    let laps = calls.chunk_by(|a, b| a.start[0] / lap == b.start[0] / lap);
    let (mut checking, mut inside, mut expected) = (0.0, 0.0, vec![0; each_call * size]);

    let stopwatch = Stopwatch::start();
    let dataset = if writes {
        library.create(path, format_flag(&layout) | flags)?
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
