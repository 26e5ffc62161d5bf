//! The library's constructor and destructor. With no report wanted, they cost one `getenv`.

use super::pnetcdf;
use crate::sys::guard::contain;
use crate::sys::library::Library;
use crate::sys::loader;
use crate::sys::process::keeping_errno;
use crate::{config, report};

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn construct() {
        // C promises that `main` starts with an `errno` of 0.
        contain(|| keeping_errno(at_load));
    }
    construct
};

fn at_load() {
    // The `ncgds` command has this code too, but is no guest of a program.
    let path = || loader::path_at(at_load as *const () as usize);
    if let Some(to) = config::report_now()
        && path().is_some_and(|path| loader::is_named(&path, "libncgds"))
    {
        // A shell may end without printing. Python loads libnetcdf later, perhaps only in its workers.
        let has = |name| Library::global().symbol(name).is_some();
        report::prepare(Some(&to).filter(|_| has("nc_strerror") || has("Py_IsInitialized")));
        pnetcdf::watch();
    }
}

/// The library is never unloaded, so this runs at exit.
#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = {
    extern "C" fn destruct() {
        contain(report::at_unload);
    }
    destruct
};
