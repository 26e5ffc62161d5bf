//! `H5FD_class_t` in its two layouts, and its registration.
//!
//! The structs of the `hdf5-metno-sys` crate do not match C's, so ours are checked against the
//! headers of each HDF5 that the tests find.

use super::callbacks::{self, Handle, TWO_FREE_LISTS};
use super::handle::Public;
use super::{listed_ids, sharing};
use crate::disk::DiskFile;
use crate::error::Result;
use crate::native::hdf5::{Hdf5, Herr, Hid};
use crate::native::{MAX_STACKS, for_each_stack};
use crate::sys::guard;
use std::ffi::{CStr, c_char, c_int, c_uint, c_ulong, c_void};
use std::mem::offset_of;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

const NAME: &CStr = c"gds";
/// "nc" in ASCII. The HDF Group's plugin of the same name has 512.
const VALUE: c_int = 0x6e63;

/// A callback that we leave null.
type Unused = usize;
type Terminate = extern "C" fn() -> Herr;

/// From `open` to `query`, in any driver's class.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Callbacks {
    pub open: unsafe extern "C" fn(*const c_char, c_uint, Hid, u64) -> *mut Public,
    pub close: unsafe extern "C" fn(*mut Public) -> Herr,
    pub cmp: Option<unsafe extern "C" fn(&Public, &Public) -> c_int>,
    pub query: Option<unsafe extern "C" fn(Option<&Public>, Option<&mut c_ulong>) -> Herr>,
}

/// From the name to `write`.
#[repr(C)]
struct Head {
    name: *const c_char,
    maxaddr: u64,
    fc_degree: c_int,
    terminate: Option<Terminate>,
    superblock_and_lists: [Unused; 10],
    callbacks: Callbacks,
    get_type_map: extern "C" fn(&Handle, &mut [c_int; 7]) -> Herr,
    alloc_and_free: [Unused; 2],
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
    assert!(offset_of!(Head, terminate) == 24 && offset_of!(Head, callbacks) == 112);
    assert!(offset_of!(Head, get_eoa) == 168 && offset_of!(Head, write) == 208);
    assert!(offset_of!(OldClass, tail) == 216 && size_of::<OldClass>() == 280);
    assert!(offset_of!(Class, head) == 8 && offset_of!(Class, tail) == 256);
    assert!(offset_of!(Class, del) == 288 && size_of::<Class>() == 336);
};

// SAFETY: the only pointer in it is to a constant string.
unsafe impl Sync for Class {}

/// Where the [`Callbacks`] are in the class at `class`, which has the layout of that HDF5.
pub(super) fn callbacks_in(class: usize, hdf5: &Hdf5) -> *mut Callbacks {
    let offset = match hdf5.has_named_drivers() {
        true => offset_of!(Class, head.callbacks),
        false => offset_of!(OldClass, head.callbacks),
    };
    (class + offset) as *mut Callbacks
}

/// For the plugin, which knows no other driver.
const ALONE: Callbacks = Callbacks {
    open: callbacks::open,
    close: callbacks::close,
    cmp: Some(callbacks::compare),
    query: Some(callbacks::query),
};

fn head_for<const STACK: usize>() -> Head {
    let (open, query) = (sharing::open_by_us::<STACK>, sharing::query_by_us::<STACK>);
    head(Some(forget::<STACK>), Callbacks { open, query: Some(query), ..ALONE })
}

const fn head(terminate: Option<Terminate>, callbacks: Callbacks) -> Head {
    const CLOSE_WEAK: c_int = 1;
    Head {
        name: NAME.as_ptr(),
        maxaddr: i64::MAX as u64,
        fc_degree: CLOSE_WEAK,
        terminate,
        superblock_and_lists: [0; 10],
        callbacks,
        get_type_map: callbacks::get_type_map,
        alloc_and_free: [0; 2],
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

const fn class(head: Head) -> Class {
    Class {
        version: 1,
        value: VALUE,
        head,
        vector_and_selection_io: [0; 4],
        tail: TAIL,
        del: callbacks::delete,
        ctl: 0,
        fl_map: TWO_FREE_LISTS,
    }
}

/// The driver's id in each stack, or 0 before it is registered and after `H5close`.
static REGISTERED: [AtomicI64; MAX_STACKS] = [const { AtomicI64::new(0) }; MAX_STACKS];

extern "C" fn forget<const STACK: usize>() -> Herr {
    REGISTERED[STACK].store(0, Relaxed);
    guard::contain(|| DiskFile::close_images_of(STACK));
    0
}

/// Call as a stack's libnetcdf goes. Its HDF5 may stay or go, and the index may next be another's.
pub fn withdraw(stack: usize) {
    listed_ids::stop_watching(stack);
    if REGISTERED[stack].swap(0, Relaxed) != 0 {
        sharing::uninstall(stack);
    }
}

/// False until the first [`register`], and again after `H5close`.
pub fn is_registered(hdf5: &Hdf5) -> bool {
    REGISTERED[hdf5.stack].load(Relaxed) != 0
}

/// Gives the driver's id. From then on, HDF5 tells us when it has shut down.
pub fn register(hdf5: &Hdf5) -> Result<Hid> {
    let id = &REGISTERED[hdf5.stack];
    if !is_registered(hdf5) {
        let head = for_each_stack!(head_for)[hdf5.stack];
        let (new, old) =
            (class(head()), OldClass { head: head(), tail: TAIL, fl_map: TWO_FREE_LISTS });
        let class = if hdf5.has_named_drivers() {
            (&raw const new).cast()
        } else {
            (&raw const old).cast()
        };
        // SAFETY: the layout is this version's, and HDF5 copies the struct.
        id.store(unsafe { hdf5.register_driver(class) }?, Relaxed);
    }
    Ok(id.load(Relaxed))
}

/// Makes `fapl` use our driver.
pub fn select(hdf5: &Hdf5, fapl: Hid) -> Result<()> {
    let id = register(hdf5)?;
    if hdf5.has_named_drivers() {
        hdf5.set_driver_by_name(fapl, NAME, None)?;
    }
    // For HDF5 without names, and for a process in which another driver took the name first.
    hdf5.set_driver(fapl, id)
}

/// The class for HDF5's plugin loader, which exists from 1.14 on.
pub fn plugin_class() -> *const c_void {
    static PLUGIN: Class = class(head(None, ALONE));
    (&raw const PLUGIN).cast()
}
