//! What HDF5 keeps at the start of every driver's open file.

use std::cell::Cell;
use std::ffi::{c_uint, c_ulong};

/// The flags of an open.
pub mod access {
    use std::ffi::c_uint;

    pub const READ: c_uint = 0;
    pub const WRITE: c_uint = 0x1;
    pub const TRUNCATE: c_uint = 0x2;
    pub const EXCLUSIVE: c_uint = 0x4;
    pub const CREATE: c_uint = 0x10;
    pub const CREATION: c_uint = TRUNCATE | EXCLUSIVE | CREATE;
}

/// `H5FD_t`, which HDF5 fills in.
#[repr(C)]
#[derive(Default)]
pub struct Public {
    driver_id: Cell<i64>,
    class: Cell<usize>,
    file_number: Cell<c_ulong>,
    access_flags: Cell<c_uint>,
    features: Cell<c_ulong>,
    rest: [Cell<u64>; 5],
}

// c_tests/api/hdf5_abi.c holds the same numbers against each HDF5's headers.
const _: () = {
    use std::mem::offset_of;
    assert!(offset_of!(Public, class) == 8 && offset_of!(Public, access_flags) == 24);
    assert!(offset_of!(Public, features) == 32 && size_of::<Public>() == 80);
};

impl Public {
    /// The address of HDF5's copy of the driver's class.
    pub fn class(&self) -> usize {
        self.class.get()
    }

    /// Only the class of the driver that made the handle may be given.
    pub(super) fn set_class(&self, class: usize) {
        self.class.set(class);
    }

    pub fn access_flags(&self) -> c_uint {
        self.access_flags.get()
    }

    pub fn add_features(&self, features: c_ulong) {
        self.features.set(self.features.get() | features);
    }
}
