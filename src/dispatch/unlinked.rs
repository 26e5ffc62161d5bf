//! Objects that libnetcdf has deleted, kept alive until the file on disk has let go of them.
//!
//! libnetcdf replaces a dataset when a dimension gets its coordinate variable, or a variable a late
//! `_FillValue`. HDF5 would give the old header's space to the new one at once, and a header is the
//! one thing that a commit cannot move out of the way. HDF5 frees no object that is open.

use crate::driver::{DiskFile, Unwritten};
use crate::native::{Link, OpenObject};
use std::sync::Arc;

/// Until libnetcdf has flushed, its definitions are half made, and no flush of ours may publish them.
#[derive(Default)]
pub struct Unlinked(Vec<(Arc<DiskFile>, OpenObject, Unwritten)>);

impl Unlinked {
    /// Call before the link is removed.
    pub fn keep(&mut self, link: Link) {
        let disk =
            link.driver_handle().and_then(DiskFile::with_handle).filter(|it| it.is_writable());
        self.0.extend(disk.and_then(|disk| Some((disk.clone(), link.open()?, disk.unwritten()))));
    }

    pub fn is_half_defined(&self, disk: &Arc<DiskFile>) -> bool {
        self.0.iter().any(|(of, ..)| Arc::ptr_eq(of, disk))
    }

    /// Call after the file has been flushed, and before it is closed.
    pub fn release(&mut self, disk: &Arc<DiskFile>) {
        // After H5close, an id may be another object's.
        self.0.retain(|(disk, ..)| !disk.is_closed());
        for (_, object, _) in self.0.extract_if(.., |(of, ..)| Arc::ptr_eq(of, disk)) {
            if let Some(address) = object.close() {
                disk.note_deleted(address);
            }
        }
    }
}
