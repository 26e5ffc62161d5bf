//! The code behind HDF5's filters, for those that the pipeline has no codec of its own for.

use super::hdf5::{Hdf5, call};
use super::{Library, Unsupported, plugin_imports};
use crate::codec;
use crate::codec::foreign::{self, Home, trusted};
use crate::error::{Error, code};
use crate::model::Filter;
use std::cell::LazyCell;
use std::ffi::{CStr, c_int, c_uint, c_void};

/// `H5Z_class2_t`.
#[repr(C)]
struct FilterClass {
    version: c_int,
    id: c_int,
    has_encoder: c_uint,
    has_decoder: c_uint,
    name_and_callbacks: [*const c_void; 3],
    function: Option<trusted::Function>,
}

const CLASS_VERSION: c_int = 1;
const FILTER_PLUGIN: c_int = 0;

impl Unsupported {
    const FILTER: Self = Self(
        "a filter that ncgds does not know; if it is a thread-safe plugin, see NCGDS_TRUSTED_FILTERS",
    );
    const FILTER_MISSING: Self = Self("HDF5 lacks the filter; set HDF5_PLUGIN_PATH");
    const FILTER_HIDDEN: Self = Self(
        "ncgds cannot reach a thread-safe library for the filter; load its plugin from HDF5_PLUGIN_PATH",
    );
    const FILTER_SETTINGS: Self = Self(
        "the filter has unusual parameters, chunks of over 512 MiB, or a BLOSC_ variable set for it",
    );
}

impl Hdf5 {
    /// The filter `id`, after the `earlier` ones, if the pipeline can borrow the code for it.
    pub(super) fn foreign_filter(
        &self,
        id: u32,
        parameters: &[u32],
        earlier: &[Filter],
        chunk_bytes: usize,
    ) -> Result<Filter, Unsupported> {
        let known = foreign::with_id(id);
        if codec::has_own(id) {
            return Err(Unsupported::FILTER_SETTINGS);
        }
        if known.is_none() && !trusted::is_trusted(id) {
            return Err(Unsupported::FILTER);
        }
        // This loads the plugin, if need be.
        if !self.quietly(|| call!(self, H5Zfilter_avail(id as c_int))).is_ok_and(|has| has > 0) {
            return Err(Unsupported::FILTER_MISSING);
        }
        let Some(known) = known else { return self.trusted_filter(id, parameters) };
        let home = LazyCell::new(|| match known.home {
            Home::Hdf5 => Some(self.library()),
            Home::Plugin => self.plugin(id).map(|(library, _)| library),
        });
        // SAFETY: a `Library` is never unloaded, not even by `H5close`.
        if !unsafe { known.bind(&|name| home.as_ref()?.symbol(name)) } {
            return Err(Unsupported::FILTER_HIDDEN);
        }
        known.parse(parameters, earlier, chunk_bytes).ok_or(Unsupported::FILTER_SETTINGS)
    }

    fn trusted_filter(&self, id: u32, parameters: &[u32]) -> Result<Filter, Unsupported> {
        let find = || {
            let (library, class) = self.plugin(id)?;
            let is_whole = class.has_encoder != 0 && class.has_decoder != 0;
            class.function.filter(|_| is_whole && plugin_imports::detach(library, self.library()))
        };
        // SAFETY: a `Library` is never unloaded, `detach` sees to the allocations, and the user has
        // vouched for the rest.
        if !unsafe { trusted::bind(id, find) } {
            return Err(Unsupported::FILTER_HIDDEN);
        }
        trusted::parse(id, parameters).ok_or(Unsupported::FILTER_SETTINGS)
    }

    /// The plugin that HDF5 has loaded for a filter, from one of its folders.
    fn plugin(&self, id: u32) -> Option<(Library, &'static FilterClass)> {
        let mut folders = 0;
        call!(self, H5PLsize(&mut folders)).ok()?;
        let folder = |index| {
            let mut name = [0u8; libc::PATH_MAX as usize];
            call!(self, H5PLget(index, name.as_mut_ptr().cast(), name.len() - 1)).ok()?;
            let name = CStr::from_bytes_until_nul(&name).ok()?.to_string_lossy();
            (!name.is_empty()).then(|| format!("{}/", name.trim_end_matches('/')))
        };
        let loaded = (0..folders).filter_map(folder).flat_map(|name| Library::named_like(&name));
        loaded.filter_map(|it| Some((it, class_of(it)?))).find(|(_, class)| class.id as u32 == id)
    }
}

fn class_of(plugin: Library) -> Option<&'static FilterClass> {
    // SAFETY: the two functions of H5PLextern.h. That of a filter gives a class, which starts with
    // its version, and lives as long as the plugin.
    unsafe {
        let kind: unsafe extern "C" fn() -> c_int = plugin.function("H5PLget_plugin_type")?;
        let class: unsafe extern "C" fn() -> *const FilterClass =
            plugin.function("H5PLget_plugin_info")?;
        let class = (kind() == FILTER_PLUGIN).then(|| class()).filter(|it| !it.is_null())?;
        (*class.cast::<c_int>() == CLASS_VERSION).then(|| &*class)
    }
}
