//! Functions of other libraries that have the names of our exports.
//!
//! HDF4 has its own `ncopen`, `ncvarput` and the rest of the version 2 interface. The loader binds
//! even HDF4's calls of them to us, so we hand such a call to the function that it would have found.

use super::callers::ByCaller;
use super::stack::WITNESS;
use super::{Library, Stack};
use crate::sys::signals::Section;

static BY_CALLER: ByCaller<(usize, &str), Option<usize>> = ByCaller::new();

pub fn is_of_version_2(name: &str) -> bool {
    !name.starts_with("nc_")
}

/// The function that the code at `caller` means by `name`, unless that is a libnetcdf's.
pub fn for_caller(caller: usize, name: &'static str) -> Option<usize> {
    // This spares most programs a search for each function that they use.
    if Stack::only().is_some() && !is_of_version_2(name) {
        return None;
    }
    let _section = Section::enter();
    if let Some(known) = BY_CALLER.get(&(caller, name)) {
        return known;
    }
    let object = Library::containing(caller);
    let namesake = find(object.as_ref(), name);
    if let Some(home) = namesake.and_then(Library::containing) {
        step_aside(&home);
    }
    BY_CALLER.insert((caller, name), namesake);
    namesake
}

/// The same for an object. None stands for code that we cannot place.
pub fn find(object: Option<&Library>, name: &str) -> Option<usize> {
    let (shim, global) = (Library::shim(), Library::next());
    let scopes = || [Some(&global), object].into_iter().flatten();
    let definer_in = |scope: &Library| scope.provider(name).filter(|it| Some(it) != shim.as_ref());
    let has_netcdf = |scope: &Library| scope.symbol(WITNESS).is_some();
    let definer = scopes().find_map(definer_in).or_else(|| {
        // After a tail call, the return address is not the caller's.
        let all = Library::named_like("");
        (!all.iter().any(has_netcdf)).then(|| all.iter().find_map(definer_in))?
    })?;
    // What stands in front of a libnetcdf under the names of today's interface is a profiler. We
    // call it in libnetcdf's place.
    let is_profiler = !is_of_version_2(name) && scopes().any(has_netcdf);
    let is_namesake = !is_profiler && !definer.defines(WITNESS);
    definer.symbol(name).filter(|_| is_namesake).map(|address| address.addr().get())
}

/// Points a library's calls of its own functions past us. They then cost nothing, and its tail
/// calls go right although a libnetcdf is loaded too.
fn step_aside(home: &Library) {
    let Some(shim) = Library::shim() else { return };
    for import in home.imports() {
        let Ok(name) = import.name().to_str() else { continue };
        if name.starts_with("nc")
            && shim.defines(name)
            && let Some(function) = find(Some(home), name)
        {
            // SAFETY: it is the function that the loader would have bound, were it not for us.
            unsafe { import.redirect(function as *const _) };
        }
    }
}
