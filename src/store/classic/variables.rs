//! What libnetcdf has said of a file's variables, so that it need not be asked at every call.

use crate::error::Result;
use crate::native::netcdf::{Netcdf, VariableInfo};
use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::rc::Rc;

/// What it takes to tell the size of a call.
#[derive(Clone, Copy)]
pub struct Outline {
    pub rank: usize,
    pub value_bytes: usize,
    /// In all, or in one record.
    pub values: usize,
    /// The dimension of its records, if it has any.
    pub records: Option<c_int>,
}

pub struct Variable {
    pub info: VariableInfo,
    /// By direction: the last large call had a value that is out of range, so the next is likely to.
    pub was_out_of_range: [Cell<bool>; 2],
}

type Known = (Outline, Rc<Variable>);

/// By their ids. A signal handler that finds them in use does without.
#[derive(Default)]
pub struct Variables(RefCell<Vec<Option<Known>>>);

impl Variables {
    pub fn get(&self, netcdf: &Netcdf, ncid: c_int, varid: c_int) -> Result<Rc<Variable>> {
        let index = varid as usize;
        if let Some((_, known)) = self.0.try_borrow().ok().and_then(|all| all.get(index)?.clone()) {
            return Ok(known);
        }
        let info = netcdf.variable(ncid, varid, false)?;
        let fixed = &info.limits[usize::from(info.has_records)..];
        let outline = Outline {
            rank: info.rank(),
            value_bytes: info.element.size(),
            values: fixed.iter().fold(1usize, |values, &limit| values.saturating_mul(limit)),
            records: info.dimids.first().copied().filter(|_| info.has_records),
        };
        let variable = Rc::new(Variable { info, was_out_of_range: Default::default() });
        if let Ok(mut all) = self.0.try_borrow_mut() {
            let len = all.len().max(index + 1);
            all.resize(len, None);
            all[index] = Some((outline, variable.clone()));
        }
        Ok(variable)
    }

    /// None until [`Self::get`] has been asked about the variable.
    #[inline(always)]
    pub(super) fn outline(&self, varid: c_int) -> Option<Outline> {
        Some(self.0.try_borrow().ok()?.get(varid as usize)?.as_ref()?.0)
    }

    pub(super) fn forget(&self) {
        _ = self.0.try_borrow_mut().map(|mut all| all.clear());
    }
}
