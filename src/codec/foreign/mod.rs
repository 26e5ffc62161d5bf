//! Filters whose compressor is not in this library, but in the one that HDF5's own filter uses.
//!
//! For blosc, bzip2 and szip we call that library, and not the filter's function around it, because those functions are not
//! fit for workers. blosc's goes through one global context, behind a mutex. bzip2's allocates
//! through HDF5 and szip's reports to its error stack, so both need HDF5's lock. They also refuse a
//! chunk that would grow, which takes a filter mask or loses the chunk. We leave it room to grow.
//!
//! A filter belongs in the table if it is lossless, since the cache serves values that were never encoded,
//! and if it takes every chunk, since a failure behind the caller's back fails the whole file.
//! Any other plugin has to be [`trusted`].

mod blosc;
mod bzip2;
mod szip;
pub mod trusted;

use super::interface::{Codec, Support};
use crate::error::{Error, code};
use crate::model::{Filter, FilterParameters};
use std::ffi::c_void;
use std::ptr::NonNull;

static FOREIGN: &[Foreign] = &[blosc::FILTER, bzip2::FILTER, szip::FILTER];

/// These libraries count bytes in 32 bits.
const LARGEST_CHUNK: usize = 512 << 20;
/// With parameters that were checked, and room for any result, nothing else makes them fail.
const NO_MEMORY: Error = Error::new(code::ENOMEM);

pub struct Foreign {
    /// Its functions may only be called once `bind` has succeeded.
    codec: Codec,
    pub home: Home,
    /// Finds the library's functions, unless it has them already.
    bind: fn(find: Finder) -> Option<()>,
    /// The number of bytes of which the filter's input must be a multiple.
    unit: fn(parameters: &[u32]) -> usize,
}

/// Where a filter's library can be reached from.
#[derive(Clone, Copy)]
pub enum Home {
    Hdf5,
    /// The plugin that HDF5 has loaded for it.
    Plugin,
}

/// Gives the address of a function in a filter's [`Home`], which stays loaded from then on.
type Finder<'a> = &'a dyn Fn(&str) -> Option<NonNull<c_void>>;

/// # Safety
/// `F` is the type of a pointer to the function.
unsafe fn function<F: Copy>(find: Finder, name: &str) -> Option<F> {
    const { assert!(size_of::<F>() == size_of::<usize>()) };
    // SAFETY: promised by the caller.
    find(name).map(|address| unsafe { std::mem::transmute_copy(&address) })
}

pub fn with_id(id: u32) -> Option<&'static Foreign> {
    FOREIGN.iter().find(|foreign| foreign.codec.id == id)
}

pub(super) fn codec(id: u32) -> Option<&'static Codec> {
    with_id(id).map(|foreign| &foreign.codec).or_else(|| trusted::with_id(id))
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
