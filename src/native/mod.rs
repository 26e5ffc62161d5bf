//! The real libnetcdf, HDF5 and MPI: finding them, calling them safely, and hooking into them.
//!
//! Every difference between their versions is dealt with here.

mod args;
mod callers;
mod dataset;
mod file;
mod filters;
pub mod hdf5;
pub mod hooks;
mod io;
pub mod mpi;
mod namesakes;
pub mod netcdf;
pub mod other_users;
mod plugin_imports;
mod recipe;
mod shutdown;
mod stack;
mod storage;
mod symbol;
pub mod token;
pub mod unloading;
mod user_formats;

pub use crate::sys::library::Library;
pub use args::ArrayArg;
pub use dataset::{ChunkLookup, Dataset, StockCache};
pub use file::{Hdf5File, Link, OpenObject};
pub use io::{Io, Packed};
pub use recipe::{CreationList, Recipe};
pub use stack::{ENTRY_SPACING, MAX_STACKS, Stack};
pub use storage::Header;
pub use symbol::Symbol;

/// Declares a table of C functions and `load`, which finds them or names the first one missing.
/// Those after the `;` exist in some versions only.
macro_rules! functions {
    ($table:ident {
        $($name:ident($($arg:ty),*) -> $ret:ty,)*
        ; $($maybe:ident($($maybe_arg:ty),*) -> $maybe_ret:ty,)*
    }) => {
        #[allow(non_snake_case)]
        pub struct $table {
            $(pub $name: unsafe extern "C" fn($($arg),*) -> $ret,)*
            $(pub $maybe: Option<unsafe extern "C" fn($($maybe_arg),*) -> $maybe_ret>,)*
        }

        impl $table {
            pub(in $crate::native) fn load(library: &$crate::native::Library) -> std::result::Result<Self, &'static str> {
                // SAFETY: the table gives each function the signature of its C declaration.
                unsafe {
                    Ok(Self {
                        $($name: library.function(stringify!($name)).ok_or(stringify!($name))?,)*
                        $($maybe: library.function(stringify!($maybe)),)*
                    })
                }
            }
        }
    };
}
use functions;

/// The instances of a function whose first generic argument is a stack's index, by that index.
macro_rules! for_each_stack {
    ($function:ident) => {{
        let instances: [_; $crate::native::MAX_STACKS] = [
            $function::<0>,
            $function::<1>,
            $function::<2>,
            $function::<3>,
            $function::<4>,
            $function::<5>,
            $function::<6>,
            $function::<7>,
        ];
        instances
    }};
}
pub(crate) use for_each_stack;
