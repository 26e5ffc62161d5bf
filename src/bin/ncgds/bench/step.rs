//! The child process of the benchmark: it does one thing, and prints the answer as JSON.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::dataset::{Library, Values};
use super::job::{Access, Call, Job, Memory};
use super::{bare, field};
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
    /// The answer is the seconds from create or open to the end of close.
    Time { job: Job, preloaded: bool },
    /// The answer is the seconds that [`bare::time`] gives.
    TimeBare(Job),
}

#[derive(Serialize, Deserialize)]
pub struct Stack {
    pub netcdf_version: String,
    pub hdf5_version: String,
    pub zstd: bool,
}

impl Step {
    pub fn run(self) -> Result<ExitCode> {
        let netcdf = Netcdf::load(&self.netcdf)?;
        let library = Library::bind(&netcdf)?;
        let answer = match serde_json::from_str(&self.request)? {
            Request::Describe => {
                let dataset = library.create(&self.file, false, 0)?;
                let zstd = dataset.has_zstd();
                dataset.close()?;
                json!(Stack {
                    netcdf_version: netcdf.version()?,
                    hdf5_version: netcdf.hdf5()?.0,
                    zstd
                })
            }
            Request::Time { job, preloaded } => json!(time(&library, &job, preloaded, &self.file)?),
            Request::TimeBare(job) => json!(bare::time(&library, &job, &self.file)?),
        };
        super::results::print(&format!("{answer}\n"))?;
        Ok(ExitCode::SUCCESS)
    }
}

/// A job's values, in memory that has all been touched.
enum Store {
    Floats(Vec<f32>),
    Doubles(Vec<f64>),
    /// With the host buffer that stock needs for one call.
    Device(DeviceArray, Vec<f32>),
}

impl Store {
    fn new(memory: Memory, values: Vec<f32>, each_call: usize) -> Result<Self> {
        Ok(match memory {
            Memory::Floats => Self::Floats(values),
            Memory::Doubles => Self::Doubles(values.into_iter().map(f64::from).collect()),
            Memory::Device => Self::Device(DeviceArray::new(&values)?, vec![f32::NAN; each_call]),
        })
    }

    /// Whether the values of `call` are `expected`.
    fn holds(&mut self, call: &Call, expected: &[f32]) -> Result<bool> {
        let range = call.offset..call.offset + expected.len();
        Ok(match self {
            Self::Floats(values) => values[range] == *expected,
            Self::Doubles(values) => {
                values[range].iter().zip(expected).all(|(&a, &b)| a == f64::from(b))
            }
            Self::Device(array, host) => {
                array.slice(range).copy_to_host(host)?;
                host == expected
            }
        })
    }
}

fn time(library: &Library, job: &Job, preloaded: bool, path: &Path) -> Result<f64> {
    let Job { layout, writes, .. } = *job;
    let calls = job.calls();
    let (each_call, extent) = (calls[0].values(), calls.iter().map(|call| call.offset).max());
    let values = match writes {
        true => field::buffer(&layout, &calls),
        false => vec![f32::NAN; extent.unwrap_or(0) + each_call],
    };
    let mut store = Store::new(job.memory, values, each_call)?;
    let flags = if preloaded && job.flagged { NC_HDF5GDS } else { 0 };
    // A read checks its values before it reuses the buffer, with the clock stopped.
    let lap = layout.distinct_records();
    let laps = calls.chunk_by(|a, b| a.start[0] / lap == b.start[0] / lap);
    let (mut checking, mut expected) = (0.0, vec![0.0; each_call]);

    let start = Instant::now();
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
            field::fill(&layout, call, &mut expected);
            ensure!(store.holds(call, &expected)?, "wrong values at {:?}", call.start);
        }
        Ok(start.elapsed().as_secs_f64())
    };
    for calls in laps {
        checking += check(&mut store, std::mem::replace(&mut unchecked, calls))?;
        for call in calls {
            let range = call.offset..call.offset + each_call;
            match &mut store {
                Store::Floats(all) => {
                    dataset.transfer(writes, call, Values::Floats(&mut all[range]))?
                }
                Store::Doubles(all) => {
                    dataset.transfer(writes, call, Values::Doubles(&mut all[range]))?
                }
                Store::Device(array, host) => {
                    let slice = array.slice(range);
                    if preloaded {
                        dataset.transfer(writes, call, Values::Device(slice))?;
                    } else if writes {
                        slice.copy_to_host(host)?;
                        dataset.transfer(writes, call, Values::Floats(host))?;
                    } else {
                        dataset.transfer(writes, call, Values::Floats(host))?;
                        slice.copy_from_host(host)?;
                    }
                }
            }
            if job.access == Access::Frames && call.variable + 1 == layout.variables {
                dataset.sync()?;
            }
        }
    }
    dataset.close()?;
    let seconds = start.elapsed().as_secs_f64() - checking;
    check(&mut store, unchecked)?;
    Ok(seconds)
}
