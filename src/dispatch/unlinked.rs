//! Objects that libnetcdf has deleted, kept alive until the file on disk has let go of them.
//!
//! libnetcdf replaces a dataset when a dimension gets its coordinate variable, or a variable a late
//! `_FillValue`. HDF5 would give the old header's space to the new one at once, and a commit that
//! switches objects one by one cannot move a header out of the way. HDF5 frees no object that is
//! open.

use crate::disk::DiskFile;
use crate::native::{Link, OpenObject};
use crate::store::hdf5;
use std::sync::Arc;

#[derive(Default)]
pub struct Unlinked(Vec<(Arc<DiskFile>, OpenObject)>);

impl Unlinked {
    /// Call before the link is removed.
    pub fn keep(&mut self, link: Link) {
        let disk =
            link.driver_handle().and_then(DiskFile::with_handle).filter(|it| it.is_writable());
        self.0.extend(disk.and_then(|disk| Some((disk, link.open()?))));
    }

    /// Call after libnetcdf has flushed the file, and before it closes it.
    pub fn release(&mut self, disk: &Arc<DiskFile>) {
        disk.note_synced();
        // After H5close, an id may be another object's.
        self.0.retain(|(disk, ..)| !disk.is_closed());
        for (_, object) in self.0.extract_if(.., |(of, ..)| Arc::ptr_eq(of, disk)) {
            if let Some(address) = object.close() {
                hdf5::note_deleted(disk, address);
            }
        }
    }
}
