//! Formats that the program has registered with `nc_def_user_format`.
//!
//! Their tables may lack any function that the program does not call itself, so we must know such a
//! file without asking about it.

use super::netcdf::{Netcdf, mode};
use crate::error::code;
use std::ffi::c_int;
use std::ptr::null_mut;

/// The mode bit of each slot. Before 4.10 there are only the first two.
const SLOTS: [c_int; 10] = [
    0x40,
    0x80,
    0x1_0000,
    0x8_0000,
    0x10_0000,
    0x20_0000,
    0x40_0000,
    mode::HDF5GDS,
    0x100_0000,
    0x200_0000,
];

pub struct UserFormat {
    /// The mode bit that selects it.
    pub bit: c_int,
    /// An open selects it for any file that starts with these bytes, if there are any.
    pub magic: Vec<u8>,
}

impl Netcdf {
    pub fn user_formats(&self) -> Vec<UserFormat> {
        let Some(inquire) = self.c.nc_inq_user_format else { return Vec::new() };
        let slots = if self.version() >= (4, 10) { &SLOTS[..] } else { &SLOTS[..2] };
        let registered = |&bit: &c_int| {
            let (mut table, mut magic) = (null_mut(), [0u8; 16]);
            // SAFETY: a place for a pointer, and room for a magic number of eight bytes.
            let status = unsafe { inquire(bit, &mut table, magic.as_mut_ptr().cast()) };
            let magic = magic.into_iter().take_while(|&byte| byte != 0);
            (status == code::NOERR && !table.is_null())
                .then(|| UserFormat { bit, magic: magic.collect() })
        };
        slots.iter().filter_map(registered).collect()
    }
}
