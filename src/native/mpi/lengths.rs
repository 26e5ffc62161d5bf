//! Asking libnetcdf for the length of an unlimited dimension without the other ranks.
//!
//! It finds the length by looking at each variable, and for a collective one takes the largest over
//! all ranks. But datasets only grow collectively, so every rank has the same. While we ask, we
//! therefore answer libnetcdf's reduction with this rank's own value.

use crate::error::{Error, ErrorKind, Result};
use crate::native::{Stack, functions};
use crate::sys::{imports, scoped};
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

functions!(Functions {
    MPI_Allreduce(*const c_void, *mut c_void, c_int, usize, usize, usize) -> c_int,
    MPI_Type_size_x(usize, *mut i64) -> c_int,
    ;
});

/// It is set under the library lock, which a fork waits for.
static MPI: OnceLock<Functions> = OnceLock::new();

thread_local! {
    static IS_ALONE: Cell<bool> = const { Cell::new(false) };
}

/// Call before [`without_other_ranks`] is used on this libnetcdf.
pub fn hook_reductions(stack: &Stack) -> Result<()> {
    const NAME: &str = "MPI_Allreduce";
    let library = stack.library().behind_global();
    let functions = Functions::load(&library).map_err(super::lacks)?;
    MPI.get_or_init(|| functions);
    let imports = library.imports();
    let has_none = imports.iter().all(|import| import.name().to_bytes() != NAME.as_bytes());
    // SAFETY: the hook has the signature of the function that it replaces.
    if has_none || unsafe { imports::redirect(&imports, NAME, reduce as *const c_void) } {
        return Ok(());
    }
    Err(Error::because(ErrorKind::Unavailable, "cannot reach libnetcdf's calls to MPI"))
}

/// Runs `inquire`, which asks libnetcdf for nothing but the lengths of dimensions.
pub fn without_other_ranks<R>(inquire: impl FnOnce() -> R) -> R {
    scoped::with_value(&IS_ALONE, true, inquire)
}

unsafe extern "C" fn reduce(
    mine: *const c_void,
    result: *mut c_void,
    count: c_int,
    datatype: usize,
    operation: usize,
    comm: usize,
) -> c_int {
    /// `MPI_IN_PLACE` is 1 or -1, and no buffer is so near address 0.
    const NO_BUFFER: usize = 4096;
    let Some(mpi) = MPI.get() else { return 1 };
    // SAFETY: libnetcdf's own arguments. It reduces plain integers, so both buffers have this size.
    unsafe {
        if !IS_ALONE.get() {
            return (mpi.MPI_Allreduce)(mine, result, count, datatype, operation, comm);
        }
        let mut size = 0;
        let status = (mpi.MPI_Type_size_x)(datatype, &mut size);
        if (mine as isize).unsigned_abs() > NO_BUFFER {
            std::ptr::copy(mine.cast::<u8>(), result.cast(), size as usize * count as usize);
        }
        status
    }
}
