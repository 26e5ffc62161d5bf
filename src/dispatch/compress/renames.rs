//! The names of variables and dimensions, a change of which netCDF-4 does not always survive.
//!
//! A rename fails if other definitions are waiting to be written. And a variable that becomes its dimension's
//! coordinate variable gets a new dataset, which is empty and comes last.

use super::adapter::{Adapter, Change, STAND_IN};
use crate::error::{Error, ErrorKind, Result, code, printable};
use crate::model::{Dims, Direction, Slab};
use crate::native::netcdf::{VariableInfo, types};
use crate::sys::memory::Buffer;
use std::ffi::{CStr, c_int};

pub fn define_dimension(file: &Adapter, name: &CStr, define: Change) -> Result<()> {
    let namesake = file.netcdf.variable_named(file.ncid, name);
    let is_refused_anyway = file.netcdf.dimension_named(file.ncid, name).is_some();
    if namesake.is_some() && !is_refused_anyway { Err(one_name(name)) } else { define() }
}

pub fn rename_variable(
    file: &mut Adapter,
    varid: c_int,
    name: &CStr,
    rename: Change,
) -> Result<()> {
    let (netcdf, ncid) = (file.netcdf, file.ncid);
    if let Some(old) = netcdf
        .variable_name(ncid, varid)
        .ok()
        .filter(|old| netcdf.link_name(ncid, varid).as_ref() != Ok(old))
    {
        return Err(one_name(&old));
    }
    let is_refused_anyway = netcdf.variable_named(ncid, name).is_some();
    let dimid = netcdf.dimension_named(ncid, name).filter(|_| !is_refused_anyway);
    let coordinate = coordinate_after(file, name, Some(varid), dimid)?;
    if file.is_new(varid) { rename() } else { by_itself(file, coordinate, rename) }
}

pub fn rename_dimension(
    file: &mut Adapter,
    dimid: c_int,
    name: &CStr,
    rename: Change,
) -> Result<()> {
    let (netcdf, ncid) = (file.netcdf, file.ncid);
    let is_refused_anyway = netcdf.dimension_named(ncid, name).is_some()
        || netcdf.dimension_length(ncid, dimid).is_err();
    let varid = netcdf.variable_named(ncid, name).filter(|_| !is_refused_anyway);
    let coordinate = coordinate_after(file, name, varid, Some(dimid))?;
    if file.classic.is_new { rename() } else { by_itself(file, coordinate, rename) }
}

/// libnetcdf would damage the file, or crash.
fn one_name(name: &CStr) -> Error {
    let cause = format!(
        "a dimension and a variable that is not its coordinate can share the name {} in netCDF-4 only \
         if the dimension is defined first, and neither is renamed; leave this file out of NCGDS_COMPRESS",
        printable(name.to_bytes())
    );
    Error::because(ErrorKind::Status(code::ENAMEINUSE), cause)
}

/// The variable, if there are both it and a dimension to have the `name`. It must be the dimension's
/// coordinate variable then.
fn coordinate_after(
    file: &Adapter,
    name: &CStr,
    varid: Option<c_int>,
    dimid: Option<c_int>,
) -> Result<Option<VariableInfo>> {
    let variable = varid
        .filter(|_| dimid.is_some())
        .and_then(|varid| file.netcdf.variable(file.ncid, varid, true).ok());
    match variable {
        Some(variable) if variable.dimids.first() != dimid.as_ref() => Err(one_name(name)),
        coordinate => Ok(coordinate),
    }
}

fn by_itself(file: &mut Adapter, coordinate: Option<VariableInfo>, rename: Change) -> Result<()> {
    file.read_all_variables()?;
    let was_in_define_mode = file.write_definitions()?;
    let outcome = keeping_values(file, coordinate, |file| {
        if was_in_define_mode {
            file.netcdf.redefine(file.ncid);
        }
        let outcome = rename();
        file.netcdf.redefine(file.ncid);
        file.write_definitions().and(outcome)
    });
    if was_in_define_mode {
        file.netcdf.redefine(file.ncid);
    }
    outcome
}

/// Runs `replace`, which may give the `variable` a new dataset. Both begin and end in data mode.
fn keeping_values(
    file: &mut Adapter,
    variable: Option<VariableInfo>,
    replace: impl FnOnce(&mut Adapter) -> Result<()>,
) -> Result<()> {
    let (Some(variable), netcdf, ncid) = (variable, file.netcdf, file.ncid) else {
        return replace(file);
    };
    let all = Slab::new(
        &Dims::from_elem(0, variable.rank()),
        &netcdf.shape(&variable)?,
        None,
        None,
        false,
    );
    let mut values = Buffer::new(all.values().saturating_mul(variable.element.size()))?;
    netcdf.transfer(Direction::Get, &variable, &all, types::NAT, &mut values)?;
    replace(file)?;
    netcdf.transfer(Direction::Put, &variable, &all, types::NAT, &mut values)?;
    file.classic.to_refill = None;

    // The next open numbers the variables by the age of their links.
    let in_hdf5 = file.in_hdf5();
    for later in variable.varid + 1..netcdf.overview(ncid)?.0 {
        let name = netcdf.link_name(ncid, later)?;
        in_hdf5.map_or(Ok(()), |it| {
            it.rename_link(&name, STAND_IN).and_then(|()| it.rename_link(STAND_IN, &name))
        })?;
    }
    Ok(())
}
