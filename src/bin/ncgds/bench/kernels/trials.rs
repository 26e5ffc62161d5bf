//! Gives each kernel its input, times it, and checks its output on the host.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use ncgds::gpu::{DeviceBuffer, DeviceSpan, Gpu};
use ncgds::model::{Axis, Conversion, Element, Filter, Number, Window};
use ncgds::stages::device::Stages;
use ncgds::stages::host;
use ncgds::sys::memory::Buffer;
use serde::Serialize;

use crate::bench::field::floats;
use crate::bench::results::Times;
use crate::bench::weather;
use crate::bench::workloads::Size;

const FLOAT: usize = size_of::<f32>();
const FILTERS: [Filter; 2] = [Filter::Shuffle { size: FLOAT }, Filter::Deflate { level: 1 }];
/// The points on each side of a plane that a model does not save.
const HALO: usize = 3;
/// One call can be too short to time, so a run repeats it for this long.
const SHORTEST_RUN: Duration = Duration::from_millis(20);

#[derive(Clone, Copy)]
pub enum Kernel {
    /// Doubles into chunks of floats.
    Convert,
    /// Planes with halos into chunks, as in a put.
    GatherHalos,
    /// The reverse, as in a get.
    ScatterHalos,
    /// Shuffle, and deflate at level 1.
    Deflate(Data),
    Unshuffle,
}

#[derive(Clone, Copy)]
pub enum Data {
    Noise,
    /// The built-in field's wind.
    Smooth,
    /// Its sea temperature, with land.
    Masked,
}

#[derive(Serialize)]
pub struct Measured {
    /// For one call.
    pub seconds: Times,
    /// What compression has left of the chunks.
    pub stored_bytes: Option<usize>,
}

/// Each chunk is a plane of `rows` by `columns` floats.
pub struct Trials {
    gpu: Gpu,
    stages: Stages,
    rows: usize,
    columns: usize,
    repeats: u16,
}

impl Trials {
    pub fn on_first_gpu(size: Size, repeats: u16) -> Result<Self> {
        let gpu = Gpu::open(0)?;
        let (rows, columns) = (256 / size.divisor(), 512 / size.divisor());
        Ok(Self { stages: Stages::of(&gpu)?, gpu, rows, columns, repeats })
    }

    pub fn chunk_bytes(&self) -> usize {
        self.rows * self.columns * FLOAT
    }

    pub fn measure(&self, kernel: Kernel, chunks: usize) -> Result<Measured> {
        let data = if let Kernel::Deflate(data) = kernel { data } else { Data::Smooth };
        let values = self.values(data, chunks);
        let seconds = match kernel {
            Kernel::Convert => {
                let doubles: Vec<f64> = floats(&values).map(f64::from).collect();
                let conversion =
                    Conversion::between(Element::Number(Number::F64), Element::Number(Number::F32));
                self.gather(&conversion, bytemuck::cast_slice(&doubles), 0, &values)
            }
            Kernel::GatherHalos => {
                self.gather(&Conversion::copy(FLOAT), &self.with_halos(&values), HALO, &values)
            }
            Kernel::ScatterHalos => self.scatter(&values),
            Kernel::Deflate(_) => return self.deflate(&values),
            Kernel::Unshuffle => self.unshuffle(&values),
        };
        Ok(Measured { seconds: seconds?, stored_bytes: None })
    }

    fn gather(
        &self,
        conversion: &Conversion,
        array: &[u8],
        halo: usize,
        values: &[u8],
    ) -> Result<Times> {
        let (array, chunks) = (self.upload(array)?, self.upload(&vec![0; values.len()])?);
        let windows = self.windows(&chunks, halo);
        let parts: Vec<_> = self.split(&chunks).into_iter().zip(&windows).collect();
        let (seconds, _) = self.time(|| Ok(self.stages.gather(conversion, &array, &parts)?))?;
        ensure!(*download(&chunks)? == *values, "the chunks have wrong values");
        Ok(seconds)
    }

    fn scatter(&self, values: &[u8]) -> Result<Times> {
        let expected = self.with_halos(values);
        let (array, chunks) = (self.upload(&vec![0; expected.len()])?, self.upload(values)?);
        let (windows, copy) = (self.windows(&chunks, HALO), Conversion::copy(FLOAT));
        let parts: Vec<_> = self.split(&chunks).into_iter().zip(&windows).collect();
        let (seconds, _) = self.time(|| Ok(self.stages.scatter(&copy, &array, &parts)?))?;
        ensure!(*download(&array)? == *expected, "the array has wrong values");
        Ok(seconds)
    }

    fn deflate(&self, values: &[u8]) -> Result<Measured> {
        let chunks = self.split(&self.upload(values)?);
        let (seconds, stored) = self.time(|| Ok(self.stages.encode(&FILTERS, &chunks)?))?;
        let mut decoded = vec![0; values.len()];
        for (stored, chunk) in stored.iter().zip(decoded.chunks_mut(self.chunk_bytes())) {
            host::decode(&FILTERS, 0, download(&stored.span())?, chunk)?;
        }
        ensure!(decoded == values, "the chunks inflate to wrong values");
        Ok(Measured { seconds, stored_bytes: Some(stored.iter().map(DeviceBuffer::len).sum()) })
    }

    fn unshuffle(&self, values: &[u8]) -> Result<Times> {
        let (mut bytes, len) = (vec![0; values.len()], self.chunk_bytes());
        for (chunk, shuffled) in values.chunks(len).zip(bytes.chunks_mut(len)) {
            host::shuffle(FLOAT, chunk, shuffled);
        }
        let chunks = self.split(&self.upload(&bytes)?);
        let (seconds, results) = self.time(|| Ok(self.stages.unshuffle(FLOAT, &chunks)?))?;
        for (result, chunk) in results.iter().zip(bytes.chunks_mut(len)) {
            result.span().copy_to_host(chunk)?;
        }
        ensure!(bytes == values, "the chunks have wrong values");
        Ok(seconds)
    }

    /// The seconds of a call in each run, and the result of the last call. An untimed call comes
    /// first, and pays for the kernel's self-check and for memory from the driver.
    fn time<T>(&self, call: impl Fn() -> Result<T>) -> Result<(Times, T)> {
        let (mut seconds, mut result) = (Times::default(), call()?);
        for _ in 0..self.repeats {
            let (start, mut calls) = (Instant::now(), 0.0);
            while calls == 0.0 || start.elapsed() < SHORTEST_RUN {
                // Its memory serves the next call.
                drop(result);
                result = call()?;
                calls += 1.0;
            }
            seconds.push(start.elapsed().as_secs_f64() / calls);
        }
        Ok((seconds, result))
    }

    fn values(&self, data: Data, chunks: usize) -> Vec<u8> {
        let kind = match data {
            Data::Smooth => weather::WIND,
            Data::Masked => weather::SEA_TEMPERATURE,
            Data::Noise => {
                let words = (chunks * self.chunk_bytes() / size_of::<u64>()) as u64;
                return (0..words).flat_map(|i| weather::scramble(i).to_ne_bytes()).collect();
            }
        };
        let mut bytes = vec![0; chunks * self.chunk_bytes()];
        for (i, plane) in bytes.chunks_mut(self.chunk_bytes()).enumerate() {
            weather::plane(i * weather::KINDS + kind, 0..self.rows, 0..self.columns, plane);
        }
        bytes
    }

    /// The planes of `values`, each in a frame of zeros.
    fn with_halos(&self, values: &[u8]) -> Vec<u8> {
        let side = [0; HALO * FLOAT];
        let edge = vec![0; HALO * (self.columns + 2 * HALO) * FLOAT];
        let mut pieces = Vec::<&[u8]>::new();
        for plane in values.chunks(self.chunk_bytes()) {
            pieces.push(&edge);
            pieces.extend(plane.chunks(self.columns * FLOAT).flat_map(|row| [&side, row, &side]));
            pieces.push(&edge);
        }
        pieces.concat()
    }

    /// Where each of the `chunks` lies in an array whose planes have `halo` points on every side.
    fn windows(&self, chunks: &DeviceSpan, halo: usize) -> Vec<Window> {
        let (height, width) = (self.rows + 2 * halo, self.columns + 2 * halo);
        let axis = |count, user_step: usize, chunk_step| Axis {
            count,
            user_step: user_step as isize,
            chunk_step,
            flips: false,
        };
        let axes = [axis(self.rows, width, self.columns), axis(self.columns, 1, 1)];
        let window = |plane| Window::new((plane * height + halo) * width + halo, 0, false, axes);
        (0..chunks.len() / self.chunk_bytes()).map(window).collect()
    }

    fn split(&self, chunks: &DeviceSpan) -> Vec<DeviceSpan> {
        let len = self.chunk_bytes();
        (0..chunks.len()).step_by(len).map(|at| chunks.slice(at, len)).collect()
    }

    fn upload(&self, bytes: &[u8]) -> Result<DeviceSpan> {
        let span = self.gpu.alloc(bytes.len())?.span();
        span.copy_from_host(bytes)?;
        Ok(span)
    }
}

fn download(span: &DeviceSpan) -> Result<Buffer> {
    let mut bytes = Buffer::new(span.len())?;
    span.copy_to_host(&mut bytes)?;
    Ok(bytes)
}
