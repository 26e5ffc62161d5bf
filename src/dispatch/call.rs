//! One put or get, as the exports hand it over, and its buffer.
//!
//! This is where the caller's promise about its pointers is kept. The buffer is lent once, for just
//! the values that the call's own arguments name.

use super::interception;
use crate::error::{Error, ErrorKind, Result, code};
use crate::gpu::{self, DeviceSpan};
use crate::model::{Dims, Direction, Element, RangeStatus, Reach, Slab};
use crate::native::netcdf::{NcType, VariableInfo, types};
use crate::native::{ArrayArg, Stack};
use crate::pipeline::CallerBuffer;
use crate::sys::signals::Section;
use crate::sys::{HostSpan, HostSpanMut};
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ops::Deref;

/// Which values a call names. A null count is the whole length, and a null stride is 1.
#[derive(Clone, Copy)]
pub enum Shape<'a> {
    Whole,
    One(ArrayArg<'a, usize>),
    Slab {
        start: ArrayArg<'a, usize>,
        count: ArrayArg<'a, usize>,
        /// These are present in the families that have them, where they may still be null.
        stride: Option<ArrayArg<'a, isize>>,
        map: Option<ArrayArg<'a, isize>>,
    },
    /// A Python array with strides. It lies as under a map, but has the rules of `nc_put_vars`.
    Spread {
        start: ArrayArg<'a, usize>,
        count: ArrayArg<'a, usize>,
        stride: ArrayArg<'a, isize>,
        steps: ArrayArg<'a, isize>,
    },
}

impl<'a> Shape<'a> {
    /// The counts that the call gives, if it has such an argument. `rank` must be its variable's.
    #[inline(always)]
    pub(super) fn counts(&self, rank: usize) -> Option<&'a [usize]> {
        match *self {
            Self::Whole | Self::One(_) => None,
            // SAFETY: the rank is that of the call's variable.
            Self::Slab { count, .. } | Self::Spread { count, .. } => unsafe { count.get(rank) },
        }
    }

    /// Whether it has no map, and no stride but 1. `rank` must be its variable's.
    #[inline(always)]
    pub(super) fn is_in_order(&self, rank: usize) -> bool {
        match *self {
            Self::Whole | Self::One(_) => true,
            Self::Spread { .. } => false,
            Self::Slab { stride, map, .. } => {
                // SAFETY: the rank is that of the call's variable.
                let strides = stride.and_then(|stride| unsafe { stride.get(rank) }).unwrap_or(&[]);
                map.is_none_or(|map| map.is_null()) && strides.iter().all(|&stride| stride == 1)
            }
        }
    }
}

pub struct Call<'a> {
    pub stack: &'static Stack,
    pub direction: Direction,
    pub ncid: c_int,
    pub varid: c_int,
    pub memory: NcType,
    pub(super) shape: Shape<'a>,
    buffer: *mut c_void,
    is_lent: Cell<bool>,
    /// Makes the same call in libnetcdf, on the buffer given.
    real: &'a dyn Fn(*mut c_void) -> c_int,
}

/// The slab that a call names, unchecked.
pub struct Request<'i> {
    slab: Slab,
    info: &'i VariableInfo,
    /// Once the slab has been anchored.
    reach: Option<Reach>,
}

impl Deref for Request<'_> {
    type Target = Slab;

    fn deref(&self) -> &Slab {
        &self.slab
    }
}

impl Request<'_> {
    pub fn into_slab(self) -> Slab {
        self.slab
    }
}

impl<'a> Call<'a> {
    /// # Safety
    /// The arguments meet libnetcdf's contract for such a call throughout `'a`, except that `buffer`
    /// may be null or device memory. `real` makes that call, on any buffer that is as large.
    pub unsafe fn new(
        stack: &'static Stack,
        direction: Direction,
        (ncid, varid): (c_int, c_int),
        memory: NcType,
        shape: Shape<'a>,
        buffer: *mut c_void,
        real: &'a dyn Fn(*mut c_void) -> c_int,
    ) -> Self {
        Self {
            stack,
            direction,
            ncid,
            varid,
            memory,
            shape,
            buffer,
            is_lent: Cell::new(false),
            real,
        }
    }

    /// Lends `work` a put of ours, of one `value` to all the places that a start and counts name.
    /// libnetcdf cannot make it.
    pub fn of_one_value<R>(
        stack: &'static Stack,
        info: &VariableInfo,
        (start, count): (&[usize], &[usize]),
        value: &[u8],
        work: impl FnOnce(&Call) -> R,
    ) -> R {
        let rank = info.rank();
        assert!((start.len(), count.len(), value.len()) == (rank, rank, info.element.size()));
        let (stride, steps) = (Dims::from_elem(1isize, rank), Dims::from_elem(0isize, rank));
        // SAFETY: the arrays have the variable's rank, and steps of 0 reach the one value, to read it.
        work(&unsafe {
            let (start, count) = (ArrayArg::new(start.as_ptr()), ArrayArg::new(count.as_ptr()));
            let (stride, steps) = (ArrayArg::new(stride.as_ptr()), ArrayArg::new(steps.as_ptr()));
            let (shape, buffer) =
                (Shape::Spread { start, count, stride, steps }, value.as_ptr() as _);
            Call::new(
                stack,
                Direction::Put,
                (info.ncid, info.varid),
                types::NAT,
                shape,
                buffer,
                &|_| code::EINVAL,
            )
        })
    }

    pub fn has_buffer(&self) -> bool {
        !self.buffer.is_null()
    }

    /// Whether it is of the `varm` family.
    pub fn is_varm(&self) -> bool {
        matches!(self.shape, Shape::Slab { map: Some(_), .. })
    }

    /// Has the variable's attributes read if libnetcdf would do that for this call. In a shared file
    /// that is collective, so a rank that makes another call in its place must do it too.
    pub fn inquire_as_stock(&self, info: &VariableInfo) {
        let inquires = match self.shape {
            // An array must have a start, so the other ranks have not left it out.
            Shape::One(start) | Shape::Slab { start, .. }
                if start.is_null() && info.rank() == 0 =>
            {
                true
            }
            Shape::One(_) | Shape::Spread { .. } => false,
            Shape::Slab { stride: Some(stride), .. } if stride.is_null() => true,
            Shape::Slab { stride: None, .. } if self.memory == types::NAT => true,
            _ => !self.is_explicit(),
        };
        if inquires {
            self.stack.netcdf.read_attributes(info);
        }
    }

    /// Whether its own arguments give its counts, and its values are packed.
    pub fn is_explicit(&self) -> bool {
        match self.shape {
            Shape::One(_) => true,
            Shape::Slab { count, map: None, .. } => !count.is_null(),
            Shape::Whole | Shape::Slab { .. } | Shape::Spread { .. } => false,
        }
    }

    pub fn forward(&self) -> Result<()> {
        Error::check((self.real)(self.buffer))
    }

    /// [`Call::forward`] on a copy of all the bytes that the request reaches.
    pub fn forward_on(&self, request: &Request, bytes: &mut [u8]) -> Result<()> {
        let reach = request.reach.filter(|reach| reach.before + reach.after == bytes.len());
        let before = reach.ok_or(Error::new(ErrorKind::Internal))?.before;
        Error::check((self.real)(bytes[before..].as_mut_ptr().cast()))
    }

    /// The start of the buffer, if it is device memory. Host memory is ready for use on return, as far as
    /// the program has asked for that by naming a stream or by the flag. So is managed memory.
    pub fn locate_buffer(&self) -> Result<Option<DeviceSpan>> {
        if !gpu::cuda_is_loaded() {
            return Ok(None);
        }
        // The driver takes locks that a signal handler would need to close our files.
        let _section = Section::enter();
        match gpu::classify(self.buffer)? {
            None if interception::has_flag(self.stack, self.ncid) => {
                gpu::wait_for_named_stream()?;
                gpu::wait_if_kernels_can_reach(self.buffer).map(|()| None)
            }
            None => gpu::wait_for_named_stream().map(|()| None),
            Some(span) if span.is_managed() => span.gpu().wait_for_caller().map(|()| Some(span)),
            device => Ok(device),
        }
    }

    /// The same call with a null buffer, which moves nothing.
    pub fn without_buffer(&self) -> Self {
        Self { buffer: std::ptr::null_mut(), is_lent: Cell::new(false), ..*self }
    }

    fn is_about(&self, info: &VariableInfo) -> bool {
        (info.ncid, info.varid) == (self.ncid, self.varid)
    }

    /// `lengths` gives the dimensions' current lengths if they are needed.
    #[inline]
    pub fn request<'i>(
        &self,
        info: &'i VariableInfo,
        lengths: impl FnOnce() -> Result<Dims<usize>>,
    ) -> Result<Request<'i>> {
        assert!(self.is_about(info));
        let rank = info.rank();
        let all = |value| Dims::<usize>::from_elem(value, rank);
        // SAFETY: the rank is that of the call's variable.
        let (indices, steps) = unsafe {
            (|it: ArrayArg<'a, usize>| it.get(rank), |it: ArrayArg<'a, isize>| it.get(rank))
        };
        let needed = |start| indices(start).ok_or(Error::from_status(code::EINVALCOORDS));
        let slab = match self.shape {
            Shape::Whole => Slab::new(&all(0), &lengths()?, None, None, false),
            Shape::One(index) => Slab::new(needed(index)?, &all(1), None, None, false),
            Shape::Slab { start, count, stride, map } => {
                let start = needed(start)?;
                let slab = |count: &[usize]| {
                    Slab::new(
                        start,
                        count,
                        stride.and_then(steps),
                        map.and_then(steps),
                        map.is_some(),
                    )
                };
                match indices(count) {
                    Some(count) => slab(count),
                    None => slab(&lengths()?),
                }
            }
            Shape::Spread { start, count, stride, steps: map } => {
                Slab::new(needed(start)?, needed(count)?, steps(stride), steps(map), false)
            }
        };
        Ok(Request { slab, info, reach: None })
    }

    /// Stock's verdict on the call's memory type.
    pub fn check_type(&self, info: &VariableInfo) -> Result<()> {
        if self.is_varm() && info.xtype > types::STRING {
            return Err(Error::from_status(code::EMAPTYPE));
        }
        match info.accepts(self.memory) {
            true => Ok(()),
            false if self.memory == types::CHAR || info.xtype == types::CHAR => {
                Err(Error::from_status(code::ECHAR))
            }
            false => Err(Error::from_status(code::EBADTYPE)),
        }
    }

    /// What stock holds the call to. A get ends at each dimension's current length, and so does a
    /// mapped put, in every dimension but that of the records.
    pub fn bounds(
        &self,
        info: &VariableInfo,
        slab: &Slab,
        lengths: impl FnOnce() -> Result<Dims<usize>>,
    ) -> Result<Dims<usize>> {
        let free = match self.direction {
            Direction::Get => 0,
            Direction::Put if slab.mapped => usize::from(info.has_records),
            Direction::Put => info.rank(),
        };
        let mut bounds = info.limits.clone();
        if bounds[free..].contains(&usize::MAX) {
            bounds[free..].copy_from_slice(&lengths()?[free..]);
        }
        Ok(bounds)
    }

    /// One value of the buffer. The classic model has no unsigned bytes: they pass for signed ones.
    pub fn memory_element(&self, info: &VariableInfo, classic_model: bool) -> Element {
        let as_signed = classic_model && self.memory == types::UBYTE && info.xtype == types::BYTE;
        info.memory_element(if as_signed { types::BYTE } else { self.memory })
    }

    /// [`Self::buffer`], but managed memory whose pages are on the host is lent as host memory.
    #[inline]
    pub fn buffer_where_it_lies(
        &self,
        request: &mut Request,
        device: Option<&DeviceSpan>,
    ) -> Result<CallerBuffer<'a>> {
        match (self.buffer(request, device)?, request.reach) {
            (CallerBuffer::Device(span), Some(reach)) if span.is_managed_and_on_host() => {
                Ok(self.lend_on_host(reach))
            }
            (buffer, _) => Ok(buffer),
        }
    }

    /// Anchors a request that is not empty, and lends the buffer if it is fit for it.
    #[inline]
    pub fn buffer(
        &self,
        request: &mut Request,
        device: Option<&DeviceSpan>,
    ) -> Result<CallerBuffer<'a>> {
        let info = request.info;
        assert!(self.is_about(info));
        if !self.has_buffer() {
            return Err(Error::new(ErrorKind::Invalid));
        }
        // No buffer is that large: blame the map if there is one, and otherwise the counts.
        let status = if request.mapped { code::EINVAL } else { code::EEDGE };
        request.reach = request.slab.anchor(info.memory_element(self.memory).size());
        let Reach { before, after } = request.reach.ok_or(Error::from_status(status))?;
        if let Some(start) = device {
            if info.indirect || self.memory == types::STRING {
                let cause = "strings and vlens cannot be in device memory; copy them to the host";
                return Err(Error::because(ErrorKind::Invalid, cause));
            }
            return start.extend(before, after).map(CallerBuffer::Device);
        }
        Ok(self.lend_on_host(Reach { before, after }))
    }

    /// `Reach` is that of the call's anchored request.
    #[inline]
    fn lend_on_host(&self, Reach { before, after }: Reach) -> CallerBuffer<'a> {
        assert!(!self.is_lent.replace(true));
        let (start, len) = (self.buffer.cast::<u8>().wrapping_sub(before), before + after);
        // SAFETY: the caller has promised these bytes, and they are lent to nobody else.
        unsafe {
            match self.direction {
                Direction::Put => CallerBuffer::Source(HostSpan::from_raw(start, len)),
                Direction::Get => CallerBuffer::Destination(HostSpanMut::from_raw(start, len)),
            }
        }
    }

    /// Ends the loan of the buffer.
    pub fn take_back(&self, _: CallerBuffer<'a>) {
        self.is_lent.set(false);
    }
}

/// The status of a call that moved every value.
pub fn range_status(range: RangeStatus) -> Result<()> {
    if range == RangeStatus::OutOfRange { Err(Error::from_status(code::ERANGE)) } else { Ok(()) }
}

/// The reverse of [`range_status`].
pub fn range_of(status: Result<()>) -> Result<RangeStatus> {
    match status {
        Err(error) if error.status() == code::ERANGE => Ok(RangeStatus::OutOfRange),
        other => other.map(|()| RangeStatus::InRange),
    }
}
