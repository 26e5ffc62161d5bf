//! The properties with which libnetcdf has created a dataset.
//!
//! To give a dataset's properties, HDF5 copies them all and reads the object's header, which is most
//! of the cost of a first put. Datasets that were created alike need that only once.

use super::hdf5::{DEFAULT, Hdf5, Hid, call};
use super::storage::CHUNKED;
use crate::error::{Error, ErrorKind, Result};
use crate::model::{Element, Plan};
use crate::sys::lock;
use std::sync::Mutex;

/// Room for a chunk shape, a few filters and the fill value of a number. Longer lists are ignored.
const MOST_BYTES: usize = 1024;

/// The list that libnetcdf has just given to `H5Dcreate2`.
#[derive(Clone, Copy)]
pub struct CreationList {
    pub(super) hdf5: &'static Hdf5,
    pub(super) id: Hid,
}

impl CreationList {
    /// All that the list says, if it is for plain chunks.
    pub fn encode(&self) -> Option<Vec<u8>> {
        let (hdf5, id, mut options) = (self.hdf5, self.id, 0);
        // The encoding leaves these options out.
        let is_plain = call!(hdf5, H5Pget_layout(id)) == Ok(CHUNKED)
            && call!(hdf5, H5Pget_chunk_opts(id, &mut options)).is_ok()
            && options == 0;
        is_plain.then(|| hdf5.quietly(|| self.encoded().ok()))?
    }

    fn encoded(&self) -> Result<Vec<u8>> {
        let c = &self.hdf5.c;
        let encode = |to: *mut u8, len: &mut usize| {
            // SAFETY: `to` is null, or has the length that HDF5 has just asked for.
            match unsafe {
                match (c.H5Pencode2, c.H5Pencode) {
                    (Some(encode), _) => encode(self.id, to.cast(), len, DEFAULT),
                    (None, Some(encode)) => encode(self.id, to.cast(), len),
                    (None, None) => -1,
                }
            } {
                0.. if *len <= MOST_BYTES => Ok(()),
                _ => Err(Error::new(ErrorKind::File)),
            }
        };
        let mut len = 0;
        encode(std::ptr::null_mut(), &mut len)?;
        let mut bytes = vec![0; len];
        encode(bytes.as_mut_ptr(), &mut len).map(|()| bytes)
    }
}

/// What the datasets of one file share that were created with equal lists.
pub struct Recipe {
    pub encoded: Vec<u8>,
    /// The plan of the one that was checked last.
    checked: Mutex<Option<Plan>>,
}

impl Recipe {
    pub fn new(encoded: Vec<u8>) -> Self {
        Self { encoded, checked: Mutex::new(None) }
    }

    /// HDF5 completes a list from the dataset's type and shape, so those must be the same as well.
    pub(super) fn plan(&self, element: Element, swap: bool, limits: &[usize]) -> Option<Plan> {
        let is_alike =
            |it: &&Plan| (it.element, it.swap, &it.limits[..]) == (element, swap, limits);
        lock(&self.checked).as_ref().filter(is_alike).cloned()
    }

    pub(super) fn note_checked(&self, plan: &Plan) {
        // A size does not tell one user type from another.
        if let Element::Number(_) = plan.element {
            *lock(&self.checked) = Some(plan.clone());
        }
    }
}
