//! The code behind HDF5's filters, for those that the pipeline has no codec of its own for.

use super::hdf5::{Hdf5, call};
use super::{Library, plugin_imports};
use crate::codec;
use crate::codec::foreign::{self, Home, trusted};
use crate::model::Filter;
use crate::note::Note;
use std::ffi::{c_int, c_uint, c_void};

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
/// `H5Z_FILTER_RESERVED`: HDF5 lets nobody register a filter with a lower number.
const FIRST_REPLACEABLE: u32 = 256;

impl Hdf5 {
    /// The filter `id`, after the `earlier` ones, if the pipeline can borrow the code for it.
    pub(super) fn foreign_filter(
        &self,
        id: u32,
        parameters: &[u32],
        earlier: &[Filter],
        chunk_bytes: usize,
    ) -> Result<Filter, Note> {
        let known = foreign::with_id(id);
        if codec::has_own(id) {
            return Err(Note::FilterSettings);
        }
        if known.is_none() && !trusted::is_trusted(id) {
            return Err(Note::UnknownFilter);
        }
        if !self.has_filter(id) {
            return Err(Note::MissingFilter);
        }
        let Some(known) = known else { return self.trusted_filter(id, parameters) };
        if (known.can_grow_much)(parameters) {
            return Err(Note::FilterPadsRows);
        }
        let home = match known.home {
            Home::Hdf5 => self.library().clone(),
            Home::Plugin => self.plugin(id).ok_or(Note::ProgramsOwnFilter)?.0,
        };
        // SAFETY: the library that has a function is pinned as that is taken.
        if !unsafe { known.bind(&|name| home.provider(name).inspect(Library::pin)?.symbol(name)) } {
            return Err(Note::HiddenFilter);
        }
        known.parse(parameters, earlier, chunk_bytes).ok_or(Note::FilterSettings)
    }

    /// Whether a codec of ours may stand in for the filter `id`. It may not if the program has
    /// registered code of its own under that number, which need not do what the number stands for.
    pub(super) fn check_own_codec(&self, id: u32) -> Result<(), Note> {
        let is_replaced =
            id >= FIRST_REPLACEABLE && self.has_filter(id) && self.plugin(id).is_none();
        if is_replaced { Err(Note::ProgramsOwnFilter) } else { Ok(()) }
    }

    fn trusted_filter(&self, id: u32, parameters: &[u32]) -> Result<Filter, Note> {
        let (library, class) = self.plugin(id).ok_or(Note::ProgramsOwnFilter)?;
        let function = class.function.filter(|_| class.has_encoder != 0 && class.has_decoder != 0);
        let prepare = || {
            library.pin();
            plugin_imports::detach(&library, self.library())
        };
        // SAFETY: the plugin is never unloaded, `detach` sees to the allocations, and the user has
        // vouched for the rest.
        if !function.is_some_and(|function| unsafe { trusted::bind(id, function, prepare) }) {
            return Err(Note::HiddenFilter);
        }
        trusted::parse(id, parameters).ok_or(Note::FilterSettings)
    }

    /// This loads the plugin, if need be.
    pub fn has_filter(&self, id: u32) -> bool {
        self.quietly(|| call!(self, H5Zfilter_avail(id as c_int))).is_ok_and(|has| has > 0)
    }

    /// The plugin whose function HDF5 would run for a filter that it has. None if that is no plugin's.
    fn plugin(&self, id: u32) -> Option<(Library, FilterClass)> {
        let registered = self.registered_class(id)?;
        let address = |class: &FilterClass| class.function.map(|function| function as usize);
        let library = Library::containing(address(&registered)?)?;
        let offered = class_of(&library).filter(|class| class.id == registered.id)?;
        (address(&offered) == address(&registered)).then_some((library, registered))
    }

    /// No public function of HDF5 gives this, so it is None for a version that we have not checked.
    fn registered_class(&self, id: u32) -> Option<FilterClass> {
        // Early versions take only the number, and return the class. Later ones take a flag first,
        // and store the class. These arguments suit both.
        type Find =
            unsafe extern "C" fn(c_int, c_int, *mut *const FilterClass) -> *const FilterClass;
        if self.version >= (2, 3, 0) {
            return None;
        }
        let (id, mut stored) = (id as c_int, std::ptr::null());
        // SAFETY: H5Z_find only looks into a table, which has the filter. The entry is copied at once.
        unsafe {
            let returned = self.library().function::<Find>("H5Z_find")?(id, id, &mut stored);
            let is_early = stored.is_null() && self.version < (1, 14, 6);
            read_class(if is_early { returned } else { stored }).filter(|class| class.id == id)
        }
    }
}

fn class_of(plugin: &Library) -> Option<FilterClass> {
    // SAFETY: the two functions of H5PLextern.h. That of a filter gives a class.
    unsafe {
        let kind: unsafe extern "C" fn() -> c_int = plugin.function("H5PLget_plugin_type")?;
        let class: unsafe extern "C" fn() -> *const FilterClass =
            plugin.function("H5PLget_plugin_info")?;
        (kind() == FILTER_PLUGIN).then(|| read_class(class()))?
    }
}

/// # Safety
/// `class` is null, or a filter's class of some version. Each starts with that version.
unsafe fn read_class(class: *const FilterClass) -> Option<FilterClass> {
    // SAFETY: promised by the caller.
    unsafe { (*class.cast::<c_int>().as_ref()? == CLASS_VERSION).then(|| class.read()) }
}
