//! The caller's pointers. Their promise is made once, where they enter, and used from safe code.

use crate::model::Reach;
use crate::sys::HostSpan;
use std::ffi::c_void;
use std::marker::PhantomData;

/// A start, count, stride or map argument.
#[derive(Clone, Copy)]
pub struct ArrayArg<'a, T>(*const T, PhantomData<&'a [T]>);

impl<'a, T> ArrayArg<'a, T> {
    pub const NULL: Self = Self(std::ptr::null(), PhantomData);

    /// # Safety
    /// `start` is null, or has an element for each dimension of the variable throughout `'a`.
    pub unsafe fn new(start: *const T) -> Self {
        Self(start, PhantomData)
    }

    /// The array for a variable of `rank` dimensions. A scalar needs none.
    pub fn get(self, rank: usize) -> Option<&'a [T]> {
        if rank == 0 {
            return Some(&[]);
        }
        // SAFETY: promised by `new`.
        (!self.0.is_null()).then(|| unsafe { std::slice::from_raw_parts(self.0, rank) })
    }
}

/// The buffer of a put or get, in host or device memory.
#[derive(Clone, Copy)]
pub struct BufferArg<'a>(*mut c_void, PhantomData<&'a [u8]>);

impl<'a> BufferArg<'a> {
    /// # Safety
    /// If `start` is host memory, it holds every value that the call names throughout `'a`.
    pub unsafe fn new(start: *mut c_void) -> Self {
        Self(start, PhantomData)
    }

    /// A copy of the caller's buffer, whose pointer lies `reach.before` bytes into `bytes`.
    pub fn within(bytes: &'a mut [u8], reach: Reach) -> Self {
        assert_eq!(bytes.len(), reach.before + reach.after);
        Self(bytes.as_mut_ptr().wrapping_add(reach.before).cast(), PhantomData)
    }

    pub fn address(self) -> *mut c_void {
        self.0
    }

    /// The buffer as host memory, given the reach of the call.
    pub fn on_host(self, reach: Reach, writable: bool) -> HostSpan<'a> {
        let start = self.0.cast::<u8>().wrapping_sub(reach.before);
        // SAFETY: promised by `new`.
        unsafe { HostSpan::from_raw(start, reach.before + reach.after, writable) }
    }
}
