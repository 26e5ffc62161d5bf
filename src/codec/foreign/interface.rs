//! What the file of each borrowed filter fills in.

use crate::codec::interface::{Codec, Support};
use crate::error::{Error, ErrorKind};
use crate::model::{Filter, FilterParameters};
use std::ffi::c_void;
use std::ptr::NonNull;

/// These libraries count bytes in 32 bits.
const LARGEST_CHUNK: usize = 512 << 20;
/// With parameters that were checked, and room for any result, nothing else makes them fail.
pub(super) const NO_MEMORY: Error = Error::new(ErrorKind::HostMemory);

pub struct Foreign {
    /// Its functions may only be called once `bind` has succeeded.
    pub(super) codec: Codec,
    pub home: Home,
    /// Finds the library's functions, unless it has them already.
    pub(super) bind: fn(find: Finder) -> Option<()>,
    /// The number of bytes of which the filter's input must be a multiple.
    pub(super) unit: fn(parameters: &[u32]) -> usize,
    /// Whether a chunk can grow by much. Stock then stores it unfiltered, which we do not.
    pub can_grow_much: fn(parameters: &[u32]) -> bool,
}

/// Where a filter's library can be reached from.
#[derive(Clone, Copy)]
pub enum Home {
    Hdf5,
    /// The plugin that HDF5 has loaded for it.
    Plugin,
}

/// Gives the address of a function in a filter's [`Home`], which stays loaded from then on.
pub(super) type Finder<'a> = &'a dyn Fn(&str) -> Option<NonNull<c_void>>;

/// # Safety
/// `F` is the type of a pointer to the function.
pub(super) unsafe fn function<F: Copy>(find: Finder, name: &str) -> Option<F> {
    const { assert!(size_of::<F>() == size_of::<usize>()) };
    // SAFETY: promised by the caller.
    find(name).map(|address| unsafe { std::mem::transmute_copy(&address) })
}

impl Foreign {
    /// False if the library is not there, or is not one that we know.
    ///
    /// # Safety
    /// What `find` gives is the function of that name, and is never unloaded.
    pub unsafe fn bind(&self, find: Finder) -> bool {
        (self.bind)(find).is_some()
    }

    /// The filter that follows the `earlier` ones on chunks of `chunk_bytes`. None if we cannot be
    /// sure that it takes every chunk.
    pub fn parse(
        &self,
        parameters: &[u32],
        earlier: &[Filter],
        chunk_bytes: usize,
    ) -> Option<Filter> {
        let kept = FilterParameters::new(parameters)?;
        if chunk_bytes > LARGEST_CHUNK || (self.codec.check)(parameters) != Support::Supported {
            return None;
        }
        let len = earlier.iter().try_fold(chunk_bytes, |len, filter| match filter {
            Filter::Shuffle { .. } => Some(len),
            Filter::Fletcher32 => Some(len + size_of::<u32>()),
            _ => None,
        });
        let unit = (self.unit)(parameters);
        let fits = unit == 1 || len.is_some_and(|len| len.is_multiple_of(unit));
        fits.then_some(Filter::Foreign { id: self.codec.id, parameters: kept })
    }
}
