//! A read or write that libnetcdf has asked of HDF5, and the calls that we make in its place.

use super::Dataset;
use super::hdf5::{Hid, call};
use crate::error::{Error, ErrorKind, Result};
use crate::model::{Dims, Direction, Element, Slab};
use std::ffi::{c_int, c_void};
use std::ptr::{null, null_mut};

/// An `H5Dwrite` or `H5Dread` that has not been made yet.
pub struct Io {
    pub dataset: Dataset,
    pub memory_type: Hid,
    pub(super) direction: Direction,
    /// In memory, then in the file.
    pub(super) spaces: [Hid; 2],
    pub(super) properties: Hid,
    pub(super) buffer: *mut c_void,
}

/// Packed values in host memory.
pub enum Packed<'a> {
    Source(&'a [u8]),
    Either(&'a mut [u8]),
}

impl Io {
    /// Makes the call.
    pub fn proceed(&self) -> Result<()> {
        let (hdf5, [memory, file]) = (self.dataset.hdf5, self.spaces);
        let (id, datatype) = (self.dataset.id, self.memory_type);
        match self.direction {
            Direction::Put => {
                call!(hdf5, H5Dwrite(id, datatype, memory, file, self.properties, self.buffer))
            }
            Direction::Get => {
                call!(hdf5, H5Dread(id, datatype, memory, file, self.properties, self.buffer))
            }
        }
        .map(drop)
    }

    /// Makes the call for numbers in this machine's byte order. Before 4.10, libnetcdf describes
    /// them in the file's order once the file has been reopened, and so stores them swapped.
    pub fn proceed_native(&self) -> Result<()> {
        let hdf5 = self.dataset.hdf5;
        match hdf5.own(call!(hdf5, H5Tget_native_type(self.memory_type, 0))) {
            Ok(native) => Self { memory_type: native.1, ..*self }.proceed(),
            Err(_) => self.proceed(),
        }
    }

    /// Makes the call for `element`s as they are in memory.
    pub fn proceed_with(&self, element: Element) -> Result<()> {
        match element {
            Element::Number(_) => self.proceed_native(),
            Element::Bytes(_) => self.proceed(),
        }
    }

    /// Call for a transfer of so many `bytes` of strings or vlens. HDF5 would allocate and clear
    /// 1 MiB to convert even one of them. The list of properties is made for this call alone.
    pub fn fit_conversion_buffer(&self, bytes: usize) {
        const SMALL: usize = 16 << 10;
        const COMPOUND: c_int = 6;
        let (hdf5, list) = (self.dataset.hdf5, self.properties);
        // In the file, a string takes twice the bytes of its pointer. A compound can have any
        // number of unused bytes there.
        if 2 * bytes <= SMALL
            && call!(hdf5, H5Tget_class(self.memory_type)).is_ok_and(|class| class != COMPOUND)
        {
            let _ =
                hdf5.quietly(|| call!(hdf5, H5Pset_buffer(list, SMALL, null_mut(), null_mut())));
        }
    }

    /// Makes the call, but moves nothing. It is how a rank takes part in a collective one.
    pub fn proceed_empty(&self, element: Element) -> Result<()> {
        for space in self.spaces {
            let _ = call!(self.dataset.hdf5, H5Sselect_none(space));
        }
        self.proceed_with(element)
    }

    /// Makes the call on another slab, and so [with nothing](Self::proceed_empty) if it has to.
    pub fn proceed_on(&self, element: Element, slab: &Slab, values: Packed) -> Result<()> {
        const SET: c_int = 0;
        let (buffer, len) = match values {
            Packed::Either(bytes) => (bytes.as_mut_ptr(), bytes.len()),
            Packed::Source(bytes) => {
                assert_eq!(self.direction, Direction::Put);
                (bytes.as_ptr().cast_mut(), bytes.len())
            }
        };
        let hdf5 = self.dataset.hdf5;
        let each =
            |of: fn(_) -> usize| slab.axes.iter().map(|it| of(it) as u64).collect::<Dims<_>>();
        let (start, stride) = (each(|axis| axis.start), each(|axis| axis.stride));
        let count = each(|axis| axis.count);
        let select = || {
            let file = hdf5.own(call!(hdf5, H5Dget_space(self.dataset.id)))?;
            let rank = call!(hdf5, H5Sget_simple_extent_ndims(file.1))?;
            if rank as usize != count.len() || self.bytes_of(slab.values()) > len {
                return Err(Error::new(ErrorKind::File));
            }
            let (start, stride, count) = (start.as_ptr(), stride.as_ptr(), count.as_ptr());
            if rank > 0 {
                call!(hdf5, H5Sselect_hyperslab(file.1, SET, start, stride, count, null()))?;
            }
            Ok([hdf5.own(call!(hdf5, H5Screate_simple(rank, count, null())))?, file])
        };
        match select() {
            Ok([memory, file]) => {
                Self { spaces: [memory.1, file.1], buffer: buffer.cast(), ..*self }
                    .proceed_with(element)
            }
            Err(error) => self.proceed_empty(element).and(Err(error)),
        }
    }

    /// The same call on other values. Panics if they are fewer than libnetcdf was given.
    pub fn with_values<R>(&self, values: &mut [u8], f: impl FnOnce(&Self) -> R) -> R {
        let hdf5 = self.dataset.hdf5;
        let count = call!(hdf5, H5Sget_simple_extent_npoints(self.spaces[0])).unwrap_or(i64::MAX);
        assert!(self.bytes_of(count as usize) <= values.len());
        f(&Self { buffer: values.as_mut_ptr().cast(), ..*self })
    }

    fn bytes_of(&self, values: usize) -> usize {
        // SAFETY: HDF5 checks the id.
        values.saturating_mul(unsafe { (self.dataset.hdf5.c.H5Tget_size)(self.memory_type) })
    }

    pub fn is_collective(&self) -> bool {
        let mut mode = 0;
        // SAFETY: HDF5 checks the id, and writes one integer.
        let asked = self
            .dataset
            .hdf5
            .c
            .H5Pget_dxpl_mpio
            .map(|get| unsafe { get(self.properties, &mut mode) });
        asked == Some(0) && mode == 1
    }
}
