//! What we know of a writable netCDF-4 file that `NCGDS_COMPRESS` names.

use crate::config::compress::Codec;
use crate::native::netcdf::VariableInfo;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ffi::c_int;

pub struct Compression {
    /// None for a file that this process has not created.
    pub codec: Option<Codec>,
    /// By group: how many of its variables have their storage decided.
    pub decided: FxHashMap<c_int, c_int>,
    /// The groups and ids of the others, if the program has chosen their chunks.
    pub own_chunks: FxHashSet<(c_int, c_int)>,
    /// If the program may take it for a classic file.
    pub as_classic: Option<AsClassic>,
}

/// The state that a classic file would have.
pub struct AsClassic {
    pub is_in_define_mode: bool,
    /// It has never left define mode.
    pub is_new: bool,
    /// The variables from this id on were defined since it last did.
    pub first_new_variable: c_int,
    /// In this define mode, an attribute that may be stored has been deleted or renamed.
    pub has_removed_attribute: bool,
    pub is_filling: bool,
    /// The record variables whose datasets have another fill value than this one. None if a
    /// definition may have changed that.
    pub to_refill: Option<Vec<(VariableInfo, Vec<u8>)>>,
    /// It has at least so many.
    pub records: usize,
}
