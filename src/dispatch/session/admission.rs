//! What libnetcdf has told us of a file's variables, so that it need not be asked at every call.

use crate::error::Result;
use crate::model::{Dims, Direction, Quantize, Slab};
use crate::native::netcdf::{Dimensions, Netcdf, VariableInfo};
use crate::note::Note;
use crate::pipeline::Variable;
use rustc_hash::FxHashMap;
use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// Some variable of the process may have pending growth. It changes under the library lock.
static MAY_HAVE_GROWN: AtomicBool = AtomicBool::new(false);
/// A bit for each dimid, modulo 64, whose length has been learnt in any file.
static LEARNT: AtomicU64 = AtomicU64::new(0);

/// Whether libnetcdf has been told of the growth from every put that has returned.
#[inline]
pub fn is_libnetcdf_up_to_date() -> bool {
    !MAY_HAVE_GROWN.load(Relaxed)
}

pub fn set_libnetcdf_up_to_date(is_up_to_date: bool) {
    MAY_HAVE_GROWN.store(!is_up_to_date, Relaxed);
}

/// False if no [`Lengths`] has this dimension, so that it is not worth a lock to look.
#[inline]
pub fn may_know_length(dimid: c_int) -> bool {
    LEARNT.load(Relaxed) & bit_of(dimid) != 0
}

#[inline]
fn bit_of(dimid: c_int) -> u64 {
    1 << (dimid as u32 % u64::BITS)
}

/// Who stores a variable: the pipeline, or libnetcdf.
pub type Storage = std::result::Result<Arc<Variable>, Note>;

/// What libnetcdf has admitted on one variable.
#[derive(Default)]
pub struct Admission {
    pub storage: Option<Storage>,
    /// The epoch in which a put and a get last found the storage.
    pub epochs: [Option<u64>; 2],
    pub quantize: Option<Quantize>,
    /// The highest index put so far, along each unlimited dimension.
    pub reach: Dims<usize>,
    /// libnetcdf has not been told of `reach`.
    pub has_pending_growth: bool,
}

impl Admission {
    /// The variable in the pipeline, if libnetcdf has admitted such a call in this epoch.
    #[inline]
    pub fn current(&self, epoch: u64, direction: Direction) -> Option<&Arc<Variable>> {
        self.storage
            .as_ref()?
            .as_ref()
            .ok()
            .filter(|_| self.epochs[direction as usize] == Some(epoch))
    }

    /// Notes a put. True if it goes further than any before it.
    #[inline]
    pub fn extend(&mut self, info: &VariableInfo, slab: &Slab) -> bool {
        self.reach.resize(info.rank(), 0);
        let mut grew = false;
        for ((reach, axis), &limit) in self.reach.iter_mut().zip(&slab.axes).zip(&info.limits) {
            if limit == usize::MAX && axis.last() > *reach {
                (*reach, grew) = (axis.last(), true);
            }
        }
        grew
    }
}

/// The lengths of a file's dimensions. To tell an unlimited one, libnetcdf visits every variable.
#[derive(Default)]
pub struct Lengths {
    pub limits: Dimensions,
    /// Of the unlimited ones, by dimid: the length, and the group through which it was asked for.
    known: FxHashMap<c_int, (usize, c_int)>,
    /// They hold while the session has this version.
    version: u64,
}

impl Lengths {
    pub fn get(&self, version: u64, ncid: c_int, dimid: c_int) -> Option<usize> {
        let &(length, group) = self.known.get(&dimid).filter(|_| self.version == version)?;
        (ncid == group || ncid == group & !0xffff).then_some(length)
    }

    /// The lengths of a variable's dimensions, if they are all known.
    pub fn of(&self, version: u64, info: &VariableInfo) -> Option<Dims<usize>> {
        let length = |(dimid, &limit)| match limit {
            usize::MAX => self.known.get(dimid).filter(|_| self.version == version).map(|it| it.0),
            fixed => Some(fixed),
        };
        info.dimids.iter().zip(&info.limits).map(length).collect()
    }

    /// Asks libnetcdf, which must know of all growth.
    pub fn learn(
        &mut self,
        version: u64,
        netcdf: &Netcdf,
        info: &VariableInfo,
    ) -> Result<Dims<usize>> {
        if std::mem::replace(&mut self.version, version) != version {
            self.known.clear();
        }
        let lengths = netcdf.shape(info)?;
        for ((&dimid, &limit), &length) in info.dimids.iter().zip(&info.limits).zip(&lengths) {
            if limit == usize::MAX {
                self.known.insert(dimid, (length, info.ncid));
                LEARNT.fetch_or(bit_of(dimid), Relaxed);
            }
        }
        Ok(lengths)
    }

    /// Notes a put through the pipeline.
    #[inline]
    pub fn extend(&mut self, info: &VariableInfo, slab: &Slab) {
        for (&dimid, axis) in info.dimids.iter().zip(&slab.axes) {
            if let Some((length, _)) = self.known.get_mut(&dimid) {
                *length = (axis.last() + 1).max(*length);
            }
        }
    }
}
