//! What we know of a file that ranks share.

use super::admission::Lengths;
use crate::model::Dims;
use crate::pipeline::ranks::SharedFile;
use crate::sys::library_lock::UnderLock;
use rustc_hash::FxHashMap;
use std::ffi::c_int;

pub struct Parallel {
    pub file: SharedFile,
    pub classic_model: bool,
    /// It was created, not opened.
    pub is_new: bool,
    pub lengths: UnderLock<Lengths>,
    /// By ncid and varid.
    pub extents: UnderLock<FxHashMap<(c_int, c_int), KnownExtent>>,
}

/// How long a variable was, and the version of the lengths at that time.
pub type KnownExtent = (Dims<usize>, u64);

impl Parallel {
    pub fn new(file: SharedFile, classic_model: bool, is_new: bool) -> Self {
        let (lengths, extents) =
            (UnderLock::new(Lengths::default()), UnderLock::new(FxHashMap::default()));
        Self { file, classic_model, is_new, lengths, extents }
    }
}
