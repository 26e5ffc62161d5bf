//! A variable's fill value, and its quantizing, which spares that value.

use super::variable::Answers;
use super::{NcType, Netcdf, VariableInfo, types};
use crate::error::{Error, Result};
use crate::model::{Quantize, QuantizeMode};
use std::ffi::{CStr, c_void};
use std::ptr::null_mut;

pub const FILL_VALUE: &CStr = c"_FillValue";
const DEFAULT_REAL_FILL: f64 = 9.969_209_968_386_869e36;

/// `NC_FILL_BYTE` and the other numbers of its kind.
fn default_fill(xtype: NcType) -> Option<Vec<u8>> {
    Some(match xtype {
        types::BYTE => (i8::MIN + 1).to_ne_bytes().into(),
        types::SHORT => (i16::MIN + 1).to_ne_bytes().into(),
        types::INT => (i32::MIN + 1).to_ne_bytes().into(),
        types::INT64 => (i64::MIN + 2).to_ne_bytes().into(),
        types::UBYTE => u8::MAX.to_ne_bytes().into(),
        types::USHORT => u16::MAX.to_ne_bytes().into(),
        types::UINT => u32::MAX.to_ne_bytes().into(),
        types::UINT64 => (u64::MAX - 1).to_ne_bytes().into(),
        types::FLOAT => (DEFAULT_REAL_FILL as f32).to_ne_bytes().into(),
        types::DOUBLE => DEFAULT_REAL_FILL.to_ne_bytes().into(),
        _ => return None,
    })
}

impl Netcdf {
    /// Whether the variable is filled. If so, its fill value is copied to `value`, unless that is null.
    fn inquire_fill(&self, variable: &VariableInfo, value: *mut c_void) -> Result<bool> {
        let (&VariableInfo { ncid, varid, is_shared, .. }, mut no_fill) = (variable, 0);
        let answers = Answers { no_fill: &mut no_fill, fill: value, ..Answers::default() };
        self.inquire(ncid, varid, is_shared, answers)?;
        Ok(no_fill == 0)
    }

    pub fn is_filled(&self, variable: &VariableInfo) -> bool {
        self.inquire_fill(variable, null_mut()) == Ok(true)
    }

    /// What a classic file would fill the variable with now, if it can have such a variable and fill.
    pub fn classic_fill(&self, variable: &VariableInfo) -> Option<Vec<u8>> {
        let &VariableInfo { ncid, varid, xtype, .. } = variable;
        let mut value = default_fill(xtype).or((xtype == types::CHAR).then(|| vec![0]))?;
        match self.attribute(ncid, varid, FILL_VALUE) {
            None => Some(value),
            Some(found) if found == (xtype, 1) => {
                ask!(self.nc_get_att(ncid, varid, FILL_VALUE.as_ptr(), value.as_mut_ptr().cast()))
                    .ok()
                    .map(|()| value)
            }
            Some(_) => None,
        }
    }

    pub fn quantize(&self, variable: &VariableInfo) -> Option<Quantize> {
        let (ncid, varid) = (variable.ncid, variable.varid);
        let real = matches!(variable.xtype, types::FLOAT | types::DOUBLE);
        let inquire = self.c.nc_inq_var_quantize.filter(|_| real)?;
        let (mut mode, mut precision) = (0, 0);
        // SAFETY: two integers for the answer.
        Error::check(unsafe { inquire(ncid, varid, &mut mode, &mut precision) }).ok()?;
        let mode = match mode {
            1 => QuantizeMode::BitGroom,
            2 => QuantizeMode::GranularBitRound,
            3 => QuantizeMode::BitRound,
            _ => return None,
        };
        Some(Quantize { mode, precision: precision as u32, fill: self.real_fill(variable) })
    }

    /// The fill value of floats or doubles. libnetcdf keeps one apart from the attribute, which may
    /// have been deleted, but does not tell it under `NC_NOFILL`.
    fn real_fill(&self, variable: &VariableInfo) -> f64 {
        let (&VariableInfo { ncid, varid, xtype, .. }, mut value) = (variable, [0u8; 8]);
        match (self.inquire_fill(variable, value.as_mut_ptr().cast()), xtype, value) {
            (Ok(true), types::FLOAT, [a, b, c, d, ..]) => {
                return f32::from_ne_bytes([a, b, c, d]).into();
            }
            (Ok(true), ..) => return f64::from_ne_bytes(value),
            _ => {}
        }
        let mut fill = DEFAULT_REAL_FILL;
        if let Some((_, 1)) = self.attribute(ncid, varid, FILL_VALUE) {
            let _ = ask!(self.nc_get_att_double(ncid, varid, FILL_VALUE.as_ptr(), &mut fill));
        }
        fill
    }

    /// What a get gives past the variable's own records. Under `NC_NOFILL` libnetcdf does not tell,
    /// and heeds the attribute only in a file that it has `created`.
    pub fn fill_value(&self, variable: &VariableInfo, created: bool) -> Vec<u8> {
        let (&VariableInfo { ncid, varid, xtype, .. }, name) = (variable, FILL_VALUE.as_ptr());
        let mut value = default_fill(xtype).unwrap_or_else(|| vec![0; variable.element.size()]);
        let room = value.as_mut_ptr().cast();
        if self.inquire_fill(variable, room) == Ok(false)
            && created
            && self.attribute(ncid, varid, FILL_VALUE) == Some((xtype, 1))
        {
            let _ = ask!(self.nc_get_att(ncid, varid, name, room));
        }
        value
    }
}
