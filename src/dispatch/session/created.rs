//! The open datasets that libnetcdf has created in files of ours, and how it did.

use crate::disk::DiskFile;
use crate::native::hdf5::Hid;
use crate::native::{CreationList, Dataset, Recipe};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::sync::{Arc, Weak};

/// How many different lists a new one is compared with.
const RECENT: usize = 16;

/// With its file, because HDF5 hands out the same ids again after `H5close`.
type InFile = (Weak<DiskFile>, Arc<Recipe>);

#[derive(Default)]
pub struct Created {
    /// By the dataset's stack and its id there.
    recipes: FxHashMap<(usize, Hid), InFile>,
    recent: VecDeque<InFile>,
}

fn is_in(disk: &Arc<DiskFile>, (of, _): &InFile) -> bool {
    of.as_ptr() == Arc::as_ptr(disk)
}

impl Created {
    pub fn note(&mut self, dataset: Dataset, list: CreationList) {
        let Some(disk) = dataset.driver_handle().and_then(DiskFile::with_handle) else { return };
        let Some(encoded) = list.encode() else { return };
        let known = self.recent.iter().find(|it| is_in(&disk, it) && it.1.encoded == encoded);
        let recipe = known.cloned().unwrap_or_else(|| {
            let new = (Arc::downgrade(&disk), Arc::new(Recipe::new(encoded)));
            self.recent.truncate(RECENT - 1);
            self.recent.push_front(new.clone());
            new
        });
        self.recipes.insert((dataset.hdf5.stack, dataset.id), recipe);
    }

    /// A dataset is planned once, so its recipe is given once.
    pub fn take(&mut self, dataset: Dataset, disk: &Arc<DiskFile>) -> Option<Arc<Recipe>> {
        let recipe = self.recipes.remove(&(dataset.hdf5.stack, dataset.id))?;
        is_in(disk, &recipe).then_some(recipe.1)
    }

    /// Call as libnetcdf closes the dataset.
    pub fn forget(&mut self, dataset: Dataset) {
        self.recipes.remove(&(dataset.hdf5.stack, dataset.id));
        if self.recipes.is_empty() {
            *self = Self::default();
        }
    }
}
