//! `H5FD_class_t` in its two layouts, and its registration.
//!
//! The structs of the `hdf5-metno-sys` crate do not match C's, so ours are checked against the
//! headers of each HDF5 that the tests find.

use super::callbacks::{self, Handle};
use crate::error::Result;
use crate::native::MAX_STACKS;
use crate::native::hdf5::{Hdf5, Herr, Hid};
use std::ffi::{CStr, c_char, c_int, c_uint, c_ulong, c_void};
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

const NAME: &CStr = c"gds";
/// "nc" in ASCII. The HDF Group's plugin of the same name has 512.
const VALUE: c_int = 0x6e63;

/// A callback that we leave null.
type Unused = usize;
type Terminate = extern "C" fn() -> Herr;

/// From the name to `write`.
#[repr(C)]
struct Head {
    name: *const c_char,
    maxaddr: u64,
    fc_degree: c_int,
    terminate: Option<Terminate>,
    superblock_and_lists: [Unused; 10],
    open: unsafe extern "C" fn(*const c_char, c_uint, Hid, u64) -> *mut Handle,
    close: unsafe extern "C" fn(*mut Handle) -> Herr,
    cmp: extern "C" fn(&Handle, &Handle) -> c_int,
    query: extern "C" fn(Option<&Handle>, Option<&mut c_ulong>) -> Herr,
    type_map_alloc_free: [Unused; 3],
    get_eoa: extern "C" fn(&Handle, c_int) -> u64,
    set_eoa: extern "C" fn(&Handle, c_int, u64) -> Herr,
    get_eof: extern "C" fn(&Handle, c_int) -> u64,
    get_handle: extern "C" fn(&Handle, Hid, Option<&mut *const c_int>) -> Herr,
    read: unsafe extern "C" fn(&Handle, c_int, Hid, u64, usize, *mut c_void) -> Herr,
    write: unsafe extern "C" fn(&Handle, c_int, Hid, u64, usize, *const c_void) -> Herr,
}

/// From `flush` to `unlock`. `hbool_t` is a `bool` or an `unsigned`: its low byte says it all.
#[repr(C)]
struct Tail {
    flush: extern "C" fn(&Handle, Hid, u8) -> Herr,
    truncate: extern "C" fn(&Handle, Hid, u8) -> Herr,
    lock: extern "C" fn(&Handle, u8) -> Herr,
    unlock: extern "C" fn(&Handle) -> Herr,
}

/// HDF5 1.10 and 1.12.
#[repr(C)]
struct OldClass {
    head: Head,
    tail: Tail,
    fl_map: [c_int; 7],
}

/// HDF5 1.14 and 2.x.
#[repr(C)]
struct Class {
    version: c_uint,
    value: c_int,
    head: Head,
    vector_and_selection_io: [Unused; 4],
    tail: Tail,
    del: unsafe extern "C" fn(*const c_char, Hid) -> Herr,
    ctl: Unused,
    fl_map: [c_int; 7],
}

// c_tests/api/hdf5_abi.c holds the same numbers against each HDF5's headers.
const _: () = {
    use std::mem::offset_of;
    assert!(offset_of!(Head, terminate) == 24 && offset_of!(Head, open) == 112);
    assert!(offset_of!(Head, get_eoa) == 168 && offset_of!(Head, write) == 208);
    assert!(offset_of!(OldClass, tail) == 216 && size_of::<OldClass>() == 280);
    assert!(offset_of!(Class, head) == 8 && offset_of!(Class, tail) == 256);
    assert!(offset_of!(Class, del) == 288 && size_of::<Class>() == 336);
};

// SAFETY: the only pointer in it is to a constant string.
unsafe impl Sync for Class {}

const fn head(terminate: Option<Terminate>) -> Head {
    const CLOSE_WEAK: c_int = 1;
    Head {
        name: NAME.as_ptr(),
        maxaddr: i64::MAX as u64,
        fc_degree: CLOSE_WEAK,
        terminate,
        superblock_and_lists: [0; 10],
        open: callbacks::open,
        close: callbacks::close,
        cmp: callbacks::compare,
        query: callbacks::query,
        type_map_alloc_free: [0; 3],
        get_eoa: callbacks::get_eoa,
        set_eoa: callbacks::set_eoa,
        get_eof: callbacks::get_eof,
        get_handle: callbacks::get_handle,
        read: callbacks::read,
        write: callbacks::write,
    }
}

const TAIL: Tail = Tail {
    flush: callbacks::flush,
    truncate: callbacks::truncate,
    lock: callbacks::lock,
    unlock: callbacks::unlock,
};
/// One free list for metadata and one for raw data, as the default driver has.
const FREE_LISTS: [c_int; 7] = [1, 1, 1, 3, 3, 1, 1];

const fn class(terminate: Option<Terminate>) -> Class {
    Class {
        version: 1,
        value: VALUE,
        head: head(terminate),
        vector_and_selection_io: [0; 4],
        tail: TAIL,
        del: callbacks::delete,
        ctl: 0,
        fl_map: FREE_LISTS,
    }
}

/// The driver's id in each stack, or 0 before it is registered and after `H5close`.
static REGISTERED: [AtomicI64; MAX_STACKS] = [const { AtomicI64::new(0) }; MAX_STACKS];

extern "C" fn forget<const STACK: usize>() -> Herr {
    REGISTERED[STACK].store(0, Relaxed);
    0
}

/// Makes `fapl` use our driver. True if that took a registration, as it does after `H5close`.
pub fn select(hdf5: &Hdf5, fapl: Hid) -> Result<bool> {
    const FORGET: [Terminate; MAX_STACKS] = [
        forget::<0>,
        forget::<1>,
        forget::<2>,
        forget::<3>,
        forget::<4>,
        forget::<5>,
        forget::<6>,
        forget::<7>,
    ];
    let id = &REGISTERED[hdf5.stack];
    let fresh = id.load(Relaxed) == 0;
    if fresh {
        let terminate = Some(FORGET[hdf5.stack]);
        let (new, old) =
            (class(terminate), OldClass { head: head(terminate), tail: TAIL, fl_map: FREE_LISTS });
        let class = if hdf5.has_named_drivers() {
            (&raw const new).cast()
        } else {
            (&raw const old).cast()
        };
        // SAFETY: the layout is this version's, and HDF5 copies the struct.
        id.store(unsafe { hdf5.register_driver(class) }?, Relaxed);
    }
    if hdf5.has_named_drivers() {
        hdf5.set_driver_by_name(fapl, NAME, None)?;
    }
    // For HDF5 without names, and for a process in which another driver took the name first.
    hdf5.set_driver(fapl, id.load(Relaxed))?;
    Ok(fresh)
}

/// The class for HDF5's plugin loader, which exists from 1.14 on.
pub fn plugin_class() -> *const c_void {
    static PLUGIN: Class = class(None);
    (&raw const PLUGIN).cast()
}
