//! What libnetcdf has said of a file's variables, so that it need not be asked at every call.

use crate::error::Result;
use crate::native::netcdf::{Netcdf, VariableInfo};
use std::cell::RefCell;
use std::ffi::c_int;
use std::sync::Arc;

/// What it takes to tell the size of a call.
#[derive(Clone, Copy)]
pub struct Outline {
    pub rank: usize,
    pub value_bytes: usize,
    /// `usize::MAX` if it has records.
    pub values: usize,
}

type Known = (Outline, Arc<VariableInfo>);

/// By their ids. A signal handler that finds them in use does without.
#[derive(Default)]
pub struct Variables(RefCell<Vec<Option<Known>>>);

impl Variables {
    pub fn get(&self, netcdf: &Netcdf, ncid: c_int, varid: c_int) -> Result<Arc<VariableInfo>> {
        let index = varid as usize;
        if let Some((_, known)) = self.0.try_borrow().ok().and_then(|all| all.get(index)?.clone()) {
            return Ok(known);
        }
        let info = Arc::new(netcdf.variable(ncid, varid, false)?);
        let values = info.limits.iter().fold(1usize, |values, &limit| values.saturating_mul(limit));
        let outline = Outline { rank: info.rank(), value_bytes: info.element.size(), values };
        if let Ok(mut all) = self.0.try_borrow_mut() {
            let len = all.len().max(index + 1);
            all.resize(len, None);
            all[index] = Some((outline, info.clone()));
        }
        Ok(info)
    }

    /// None until [`Self::get`] has been asked about the variable.
    #[inline(always)]
    pub fn outline(&self, varid: c_int) -> Option<Outline> {
        Some(self.0.try_borrow().ok()?.get(varid as usize)?.as_ref()?.0)
    }

    pub(super) fn forget(&self) {
        _ = self.0.try_borrow_mut().map(|mut all| all.clear());
    }
}
