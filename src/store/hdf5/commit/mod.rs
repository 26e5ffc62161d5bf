//! Takes an HDF5 file on disk from one sync to the next. Imports point down this list.

mod run;

mod order;
mod redo;

mod overwrite;
mod owners;
mod writer;

use super::format::Superblock;
use crate::disk::{Committer, DiskFile, Failure, Known, Pending};
use crate::sys::file::read_vec;
use owners::Owners;
use run::Commit;
use std::fs::File;
use std::sync::Arc;

/// What is known of one file between its commits.
#[derive(Default)]
pub struct Hdf5Committer {
    superblock: Option<Superblock>,
    owners: Owners,
    /// HDF5 has written values by itself since the last commit.
    has_hdf5_values: bool,
}

impl Hdf5Committer {
    /// Whether HDF5 may give the space that metadata has freed to values, and the other way round.
    pub fn may_mix_free_space(&self, is_new: bool) -> bool {
        is_new || self.superblock.as_ref().is_some_and(|it| !it.has_extension())
    }

    /// HDF5 has read or written the header of an object at this offset.
    pub fn note_header(&mut self, at: u64) {
        self.owners.note_header(at);
    }

    pub fn note_hdf5_values(&mut self) {
        self.has_hdf5_values = true;
    }

    fn commit_of<'a>(&mut self, pending: Pending<'a>) -> Commit<'a> {
        let (superblock, has_hdf5_values) = (self.superblock.clone(), self.has_hdf5_values);
        Commit { pending, superblock, has_hdf5_values }
    }
}

/// The object with its header at `address` is gone, and nothing on disk points to it.
pub fn note_deleted(disk: &DiskFile, address: u64) {
    disk.with_committer(|it: &mut Hdf5Committer| it.owners.note_deleted(address));
}

impl Committer for Hdf5Committer {
    fn survey(&mut self, file: &File, len: u64, known: &mut Known) -> u64 {
        self.superblock =
            Superblock::find(&|at, len| read_vec(file, at, len).ok().map(Arc::from), len);
        let Some(superblock) = &self.superblock else { return len };
        known.replace(superblock.at, &superblock.bytes);
        superblock.end().min(len)
    }

    fn commit(&mut self, pending: Pending) -> Result<(), Failure> {
        self.superblock = self.commit_of(pending).run(&mut self.owners)?;
        self.has_hdf5_values = false;
        Ok(())
    }

    fn changes_contents(&mut self, pending: Pending) -> bool {
        self.commit_of(pending).changes_contents()
    }
}
