//! The loader's list of the shared objects in this process. Looking at it keeps none of them loaded.

use std::ffi::{CStr, CString, c_int, c_void};

/// How many objects have ever been loaded.
pub(super) fn loads() -> u64 {
    let mut loads = 0;
    each_object(|info| {
        loads = info.dlpi_adds;
        false
    });
    loads
}

/// In the order of loading. The program's own is empty.
pub fn paths() -> Vec<CString> {
    let mut paths = Vec::new();
    each_object(|info| {
        // SAFETY: the loader's names are C strings, and stay while it lends us `info`.
        let path = unsafe { info.dlpi_name.as_ref().map_or(c"", |name| CStr::from_ptr(name)) };
        paths.push(path.into());
        true
    });
    paths
}

/// Whether the last part of `path` starts with `stem`.
pub fn is_named(path: &CStr, stem: &str) -> bool {
    let file = path.to_bytes().rsplit(|&byte| byte == b'/').next();
    file.is_some_and(|file| file.starts_with(stem.as_bytes()))
}

/// Whether this library comes before the C library. It was then loaded as the program started, and
/// its exports take the place of the C library's.
pub fn is_before_libc() -> bool {
    let mut is_before = false;
    each_object(|info| {
        is_before = holds(info, is_before_libc as *const () as usize);
        !is_before && !holds(info, libc::gnu_get_libc_version as *const () as usize)
    });
    is_before
}

pub fn in_one_object(a: usize, b: usize) -> bool {
    let mut are_in_one = false;
    each_object(|info| {
        are_in_one = holds(info, a) && holds(info, b);
        !are_in_one
    });
    are_in_one
}

/// The object's segments, each with its kind and its addresses.
pub fn segments(info: &libc::dl_phdr_info) -> impl Iterator<Item = (u32, std::ops::Range<usize>)> {
    // SAFETY: the loader's record comes with its program headers.
    let headers = unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
    headers.iter().map(|header| {
        let start = (info.dlpi_addr + header.p_vaddr) as usize;
        (header.p_type, start..start + header.p_memsz as usize)
    })
}

fn holds(info: &libc::dl_phdr_info, address: usize) -> bool {
    segments(info).any(|(kind, range)| kind == libc::PT_LOAD && range.contains(&address))
}

/// Visits the objects in order, for as long as `visit` returns true.
#[inline]
pub fn each_object<F: FnMut(&libc::dl_phdr_info) -> bool>(mut visit: F) {
    unsafe extern "C" fn step<F: FnMut(&libc::dl_phdr_info) -> bool>(
        info: *mut libc::dl_phdr_info,
        _size: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid record, and the closure that we gave it.
        c_int::from(!unsafe { (*visit.cast::<F>())(&*info) })
    }
    // SAFETY: the closure outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(step::<F>), (&raw mut visit).cast()) };
}
