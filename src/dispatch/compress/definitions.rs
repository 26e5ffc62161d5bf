//! The program's definitions: those that choose a variable's chunks, and those that a classic file
//! would take, but that netCDF-4 would refuse or spoil.

use super::adapter::{Adapter, Change};
use super::attributes::{self, Attribute};
use super::fill::{put_everywhere, with_other_fill};
use super::renames;
use super::state::with_compression;
use crate::dispatch::interception::{self, Interception};
use crate::error::{Error, Result, code};
use crate::native::Stack;
use crate::native::netcdf::FILL_VALUE;
use crate::sys::library_lock::LibraryLock;
use std::cell::Cell;
use std::ffi::{CStr, c_int};

/// The two modes of `nc_set_fill`.
const FILL: c_int = 0;
const NO_FILL: c_int = 0x100;

/// What a call defines.
#[derive(Clone, Copy)]
pub enum Definition<'a> {
    /// `nc_redef`.
    Begin,
    /// `nc_enddef`.
    End,
    /// A variable's layout, or the lengths of its chunks.
    Storage {
        varid: c_int,
    },
    FillMode {
        mode: c_int,
        old_mode: Option<&'a Cell<c_int>>,
    },
    /// `nc_def_var_fill`. If it gives a value, `put_as` puts that as an attribute of any name.
    VariableFill {
        varid: c_int,
        is_filled: bool,
        put_as: Option<&'a dyn Fn(&CStr) -> c_int>,
    },
    Attribute(Attribute<'a>),
    /// An attribute is deleted, or loses this name.
    AttributeName {
        varid: c_int,
        name: &'a CStr,
    },
    Dimension {
        name: &'a CStr,
    },
    DimensionName {
        dimid: c_int,
        name: &'a CStr,
    },
    VariableName {
        varid: c_int,
        name: &'a CStr,
    },
}

/// Runs `real`, which is such a call on the file of `ncid`, or does what it would on a classic file.
pub fn define(
    stack: &'static Stack,
    ncid: c_int,
    definition: Definition,
    real: &dyn Fn() -> c_int,
) -> c_int {
    if interception::of(stack, ncid) != Interception::Pipeline {
        return real();
    }
    let (lock, change) = (&LibraryLock::take(), &|| Error::check(real()));
    let outcome = with_compression(lock, stack, ncid, |compression, disk| {
        if let Definition::Storage { varid } = definition {
            return change().map(|()| _ = compression.own_chunks.insert((ncid, varid)));
        }
        let Some(mut classic) = compression.as_classic.take() else { return change() };
        let netcdf = &stack.netcdf;
        let file =
            &mut Adapter { lock, stack, netcdf, ncid, disk, compression, classic: &mut classic };
        let outcome = as_on_classic_file(file, definition, change);
        compression.as_classic = Some(classic);
        outcome
    });
    outcome.map_or_else(real, |outcome| outcome.map_or_else(Error::surface, |()| code::NOERR))
}

fn as_on_classic_file(file: &mut Adapter, definition: Definition, real: Change) -> Result<()> {
    match definition {
        Definition::Begin => {
            real()?;
            (file.classic.is_in_define_mode, file.classic.has_removed_attribute) = (true, false);
            file.read_all_variables()
        }
        Definition::End => end(file, real),
        // What is never written takes no space, so netCDF-4 is always left to fill.
        Definition::FillMode { mode: mode @ (FILL | NO_FILL), old_mode } => {
            let was_filling = std::mem::replace(&mut file.classic.is_filling, mode == FILL);
            old_mode.inspect(|old| old.set(if was_filling { FILL } else { NO_FILL }));
            Ok(())
        }
        Definition::VariableFill { .. } if !file.classic.is_in_define_mode => {
            Err(Error::from_status(code::ENOTINDEFINE))
        }
        Definition::VariableFill { varid, is_filled, put_as } => {
            let xtype = file.netcdf.variable(file.ncid, varid, true)?.xtype;
            match put_as.filter(|_| is_filled) {
                Some(_) if file.is_new(varid) => real(),
                Some(put_as) => attributes::put(
                    file,
                    Attribute { varid, name: FILL_VALUE, xtype, len: 1, put_as },
                ),
                None => Ok(()),
            }
        }
        Definition::Attribute(attribute) => attributes::put(file, attribute),
        Definition::AttributeName { varid, name } => attributes::remove(file, varid, name, real),
        Definition::Dimension { name } => renames::define_dimension(file, name, real),
        Definition::DimensionName { dimid, name } => {
            renames::rename_dimension(file, dimid, name, real)
        }
        Definition::VariableName { varid, name } => {
            renames::rename_variable(file, varid, name, real)
        }
        Definition::Storage { .. } | Definition::FillMode { .. } => real(),
    }
}

fn end(file: &mut Adapter, real: Change) -> Result<()> {
    let (netcdf, ncid, classic) = (file.netcdf, file.ncid, &mut *file.classic);
    match real() {
        // Without the classic model, a put or a sync has left define mode already.
        Err(error) if error.status() == code::ENOTINDEFINE && classic.is_in_define_mode => {}
        outcome => outcome?,
    }
    let new = classic.first_new_variable..netcdf.overview(ncid)?.0;
    (classic.is_in_define_mode, classic.is_new) = (false, false);
    (classic.first_new_variable, classic.to_refill) = (new.end, None);
    // Under `NC_NOFILL` too, since `nc_def_var_fill` overrides that for its variable.
    with_other_fill(netcdf, ncid, new)?.iter().try_for_each(|(info, fill)| {
        let records = netcdf.shape(info)?.first().copied().unwrap_or(0);
        put_everywhere(file.lock, file.stack, info, fill, 0..records)
    })
}

/// A close ends the definitions of a classic file.
pub fn before_close(lock: &LibraryLock, stack: &'static Stack, ncid: c_int) -> Result<()> {
    let netcdf = &stack.netcdf;
    let outcome = with_compression(lock, stack, ncid, |compression, disk| {
        let mut classic = compression.as_classic.take_if(|classic| classic.is_in_define_mode)?;
        let file =
            &mut Adapter { lock, stack, netcdf, ncid, disk, compression, classic: &mut classic };
        Some(file.write_definitions().and_then(|_| end(file, &|| Ok(()))))
    });
    outcome.flatten().unwrap_or(Ok(()))
}

/// A classic file keeps what was changed in data mode. And netCDF-4 cannot take back a change for
/// which it has deleted something: an attribute's new name, or a dimension's coordinate variable.
pub fn before_abort(lock: &LibraryLock, stack: &Stack, ncid: c_int) {
    let netcdf = &stack.netcdf;
    with_compression(lock, stack, ncid, |compression, _| {
        let classic = compression.as_classic.as_ref().filter(|classic| !classic.is_new)?;
        let is_coordinate = |varid| {
            netcdf
                .variable_name(ncid, varid)
                .is_ok_and(|name| netcdf.dimension_named(ncid, &name).is_some())
        };
        let must_be_saved = !classic.is_in_define_mode
            || classic.has_removed_attribute
            || (classic.first_new_variable..netcdf.overview(ncid).ok()?.0).any(is_coordinate);
        must_be_saved.then(|| netcdf.save_definitions(ncid))
    });
}
