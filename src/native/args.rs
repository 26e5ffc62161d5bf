//! The caller's arrays.

use std::marker::PhantomData;

/// A start, count, stride or map argument.
#[derive(Clone, Copy)]
pub struct ArrayArg<'a, T>(*const T, PhantomData<&'a [T]>);

impl<'a, T> ArrayArg<'a, T> {
    /// # Safety
    /// `start` is null, or has an element for each dimension of the variable throughout `'a`.
    pub unsafe fn new(start: *const T) -> Self {
        Self(start, PhantomData)
    }

    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    /// The array for a variable of `rank` dimensions. A scalar needs none.
    ///
    /// # Safety
    /// `rank` is that of the call's variable.
    pub unsafe fn get(self, rank: usize) -> Option<&'a [T]> {
        if rank == 0 {
            return Some(&[]);
        }
        // SAFETY: promised by `new` and by the caller.
        (!self.0.is_null()).then(|| unsafe { std::slice::from_raw_parts(self.0, rank) })
    }
}
