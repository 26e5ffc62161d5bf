//! The buffers of a job.

use anyhow::Result;

use super::dataset::{Dataset, Values};
use super::field::floats;
use super::job::{Call, Job, Memory};
use crate::device::DeviceArray;

/// A job's values, in memory that has all been touched.
pub enum Store {
    Stored(Vec<u8>),
    Doubles(Vec<f64>),
    /// With the host buffer that stock needs for one call.
    Device(DeviceArray, Vec<f32>),
}

impl Store {
    pub fn new(memory: Memory, bytes: Vec<u8>, each_call: usize) -> Result<Self> {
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
    pub fn holds(&mut self, call: &Call, size: usize, expected: &[u8]) -> Result<bool> {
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
    pub fn transfer(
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
