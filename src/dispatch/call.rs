//! One put or get, as the exports hand it over, and its buffer.

use crate::error::{Error, Result, code};
use crate::gpu::{self, DeviceSpan};
use crate::model::{Dims, Direction, Element, Reach, Slab};
use crate::native::netcdf::{NcType, Variable, types};
use crate::native::{ArrayArg, BufferArg, Stack};
use crate::pipeline::User;
use std::ffi::c_int;

/// Which values a call names. A null count is the whole length, and a null stride is 1.
#[derive(Clone, Copy)]
pub enum Shape<'a> {
    Whole,
    One(ArrayArg<'a, usize>),
    Slab {
        start: ArrayArg<'a, usize>,
        count: ArrayArg<'a, usize>,
        stride: ArrayArg<'a, isize>,
        /// Present in the `varm` family, where it may still be null.
        map: Option<ArrayArg<'a, isize>>,
    },
}

pub struct Call<'a> {
    pub stack: &'static Stack,
    pub direction: Direction,
    pub ncid: c_int,
    pub varid: c_int,
    pub memory: NcType,
    pub shape: Shape<'a>,
    pub buffer: BufferArg<'a>,
    /// Makes the same call in libnetcdf, on the buffer given.
    pub real: &'a dyn Fn(BufferArg) -> c_int,
}

impl<'a> Call<'a> {
    pub fn forward(&self) -> Result<()> {
        Error::check((self.real)(self.buffer))
    }

    /// The start of the buffer, if it is device memory.
    pub fn on_device(&self) -> Result<Option<DeviceSpan>> {
        if gpu::cuda_is_loaded() { gpu::classify(self.buffer.address()) } else { Ok(None) }
    }

    /// The slab, unchecked. `lengths` gives the dimensions' current lengths if they are needed.
    #[inline]
    pub fn slab(
        &self,
        variable: &Variable,
        lengths: impl FnOnce() -> Result<Dims<usize>>,
    ) -> Result<Slab> {
        let rank = variable.rank();
        let all = |value| Dims::<usize>::from_elem(value, rank);
        let needed =
            |start: ArrayArg<'a, usize>| start.get(rank).ok_or(Error::new(code::EINVALCOORDS));
        match self.shape {
            Shape::Whole => Ok(Slab::new(&all(0), &lengths()?, None, None, false)),
            Shape::One(index) => Ok(Slab::new(needed(index)?, &all(1), None, None, false)),
            Shape::Slab { start, count, stride, map } => {
                let (start, stride) = (needed(start)?, stride.get(rank));
                let slab = |count: &[usize]| {
                    Slab::new(
                        start,
                        count,
                        stride,
                        map.and_then(|map| map.get(rank)),
                        map.is_some(),
                    )
                };
                count.get(rank).map_or_else(|| Ok(slab(&lengths()?)), |count| Ok(slab(count)))
            }
        }
    }

    /// Stock's verdict on the call's memory type.
    pub fn check_type(&self, variable: &Variable) -> Result<()> {
        if matches!(self.shape, Shape::Slab { map: Some(_), .. }) && variable.xtype > types::STRING
        {
            return Err(Error::new(code::EMAPTYPE));
        }
        match variable.accepts(self.memory) {
            true => Ok(()),
            false if self.memory == types::CHAR || variable.xtype == types::CHAR => {
                Err(Error::new(code::ECHAR))
            }
            false => Err(Error::new(code::EBADTYPE)),
        }
    }

    /// What stock holds the call to. A get ends at each dimension's current length, and so does a
    /// mapped put, in every dimension but that of the records.
    pub fn bounds(
        &self,
        variable: &Variable,
        slab: &Slab,
        lengths: impl FnOnce() -> Result<Dims<usize>>,
    ) -> Result<Dims<usize>> {
        let free = match self.direction {
            Direction::Get => 0,
            Direction::Put if slab.mapped => usize::from(variable.has_records),
            Direction::Put => variable.rank(),
        };
        let mut bounds = variable.limits.clone();
        if bounds[free..].contains(&usize::MAX) {
            bounds[free..].copy_from_slice(&lengths()?[free..]);
        }
        Ok(bounds)
    }

    /// One value of the buffer. The classic model has no unsigned bytes: they pass for signed ones.
    pub fn memory_element(&self, variable: &Variable, classic_model: bool) -> Element {
        let as_signed =
            classic_model && self.memory == types::UBYTE && variable.xtype == types::BYTE;
        variable.memory_element(if as_signed { types::BYTE } else { self.memory })
    }

    /// Anchors a slab that is not empty, and gives its reach in the buffer.
    #[inline]
    pub fn reach(&self, variable: &Variable, slab: &mut Slab) -> Result<Reach> {
        if self.buffer.address().is_null() {
            return Err(Error::new(code::EINVAL));
        }
        // No buffer is that large: blame the map if there is one, and otherwise the counts.
        let status = if slab.mapped { code::EINVAL } else { code::EEDGE };
        slab.anchor(variable.memory_element(self.memory).size()).ok_or(Error::new(status))
    }

    /// The buffer, once it is known to be fit for the call and the GPU has finished with it.
    #[inline]
    pub fn user(
        &self,
        variable: &Variable,
        device: Option<&DeviceSpan>,
        reach: Reach,
    ) -> Result<User<'a>> {
        let Some(start) = device else {
            return Ok(User::Host(self.buffer.on_host(reach, self.direction == Direction::Get)));
        };
        if variable.indirect || self.memory == types::STRING {
            let cause = "strings and vlens cannot be in device memory; copy them to the host";
            return Err(Error::because(code::EINVAL, cause));
        }
        let span = start.extend(reach.before, reach.after)?;
        span.gpu().wait_for_caller()?;
        Ok(User::Device(span))
    }
}

/// The status of a call that moved every value.
pub fn range_status(out_of_range: bool) -> Result<()> {
    if out_of_range { Err(Error::new(code::ERANGE)) } else { Ok(()) }
}

/// The reverse of [`range_status`].
pub fn moved(status: Result<()>) -> Result<bool> {
    match status {
        Err(error) if error.code == code::ERANGE => Ok(true),
        other => other.map(|()| false),
    }
}
