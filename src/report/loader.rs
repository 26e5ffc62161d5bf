//! The library's constructor and destructor. With no report wanted, they cost one `getenv`.

use super::process;
use crate::sys::guard::contain;
use crate::sys::process::keeping_errno;

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn construct() {
        // C promises that `main` starts with an `errno` of 0.
        contain(|| keeping_errno(process::at_load));
    }
    construct
};

/// The library is never unloaded, so this runs at exit.
#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = {
    extern "C" fn destruct() {
        contain(process::at_unload);
    }
    destruct
};
