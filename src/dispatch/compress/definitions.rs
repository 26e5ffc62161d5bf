//! The program's definitions: those that choose a variable's chunks, and those that a classic file
//! would take, but that netCDF-4 would refuse or spoil.

use super::fill::{put_everywhere, with_other_fill};
use super::state::with_compression;
use super::storage;
use crate::disk::DiskFile;
use crate::dispatch::interception::{self, Interception};
use crate::dispatch::routes::gds;
use crate::dispatch::session::{
    self,
    compression::{AsClassic, Compression},
};
use crate::error::{Error, Result, code};
use crate::native::Stack;
use crate::native::netcdf::{FILL_VALUE, NcType, Netcdf, type_bytes};
use crate::pipeline;
use crate::sys::library_lock::LibraryLock;
use std::cell::Cell;
use std::ffi::{CStr, c_int};
use std::sync::Arc;

/// The name of an attribute or a dimension for the length of one call.
const STAND_IN: &CStr = c"ncgds_stand_in";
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
    /// `put_as` makes the same call with another name.
    Attribute {
        varid: c_int,
        name: &'a CStr,
        xtype: NcType,
        len: usize,
        put_as: &'a dyn Fn(&CStr) -> c_int,
    },
    /// An attribute is deleted or renamed.
    AttributeName,
    DimensionName,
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
    let lock = &LibraryLock::take();
    let adapted = with_compression(lock, stack, ncid, |compression, disk| {
        let real = || Error::check(real());
        let Some(mut classic) = compression.as_classic.take() else {
            return real().map(|()| note_storage(compression, ncid, definition));
        };
        let netcdf = &stack.netcdf;
        let outcome =
            Adapter { lock, stack, netcdf, ncid, disk, compression, classic: &mut classic }
                .define(definition, &real);
        compression.as_classic = Some(classic);
        outcome.map(|()| note_storage(compression, ncid, definition))
    });
    adapted.map_or_else(real, |outcome| outcome.map_or_else(Error::surface, |()| code::NOERR))
}

fn note_storage(compression: &mut Compression, ncid: c_int, definition: Definition) {
    if let Definition::Storage { varid } = definition {
        compression.own_chunks.insert((ncid, varid));
    }
}

/// A classic file keeps what was changed in data mode. And netCDF-4 cannot take back a coordinate
/// variable, for which it has deleted its dimension.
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
            || (classic.first_new_variable..netcdf.overview(ncid).ok()?.0).any(is_coordinate);
        must_be_saved.then(|| netcdf.save_definitions(ncid))
    });
}

struct Adapter<'a> {
    lock: &'a LibraryLock,
    stack: &'static Stack,
    netcdf: &'a Netcdf,
    ncid: c_int,
    disk: &'a Arc<DiskFile>,
    compression: &'a mut Compression,
    classic: &'a mut AsClassic,
}

type Real<'a> = &'a dyn Fn() -> Result<()>;

impl Adapter<'_> {
    fn define(&mut self, definition: Definition, real: Real) -> Result<()> {
        match definition {
            Definition::Begin => {
                real()?;
                self.classic.is_in_define_mode = true;
                self.read_all_variables()
            }
            Definition::End => self.end(real),
            Definition::Storage { .. } => real(),
            // What is never written takes no space, so netCDF-4 is always left to fill.
            Definition::FillMode { mode: mode @ (FILL | NO_FILL), old_mode } => {
                let was_filling = std::mem::replace(&mut self.classic.is_filling, mode == FILL);
                old_mode.inspect(|old| old.set(if was_filling { FILL } else { NO_FILL }));
                Ok(())
            }
            Definition::FillMode { .. } => real(),
            Definition::VariableFill { varid, is_filled, put_as } => {
                let info = self.netcdf.variable(self.ncid, varid, true)?;
                match put_as.filter(|_| is_filled) {
                    Some(_) if self.is_new(varid) => self.changing_fill(real),
                    Some(put_as) => self.put_attribute(varid, FILL_VALUE, (info.xtype, 1), put_as),
                    None => Ok(()),
                }
            }
            Definition::Attribute { varid, name, xtype, len, put_as } => {
                self.put_attribute(varid, name, (xtype, len), put_as)
            }
            Definition::AttributeName => self.changing_fill(real),
            Definition::DimensionName => self.by_itself(real),
            Definition::VariableName { varid, .. } if self.is_new(varid) => real(),
            Definition::VariableName { varid, name } => self.rename_variable(varid, name, real),
        }
    }

    /// Whether libnetcdf has yet to make the variable's dataset.
    fn is_new(&self, varid: c_int) -> bool {
        varid >= self.compression.decided.get(&self.ncid).copied().unwrap_or(0)
    }

    fn changing_fill(&mut self, change: Real) -> Result<()> {
        self.classic.to_refill = None;
        change()
    }

    /// libnetcdf reads a variable's dimensions when it is first used. That fails once one of them has
    /// been replaced, by a rename or a coordinate variable.
    fn read_all_variables(&self) -> Result<()> {
        (0..self.netcdf.overview(self.ncid)?.0)
            .try_for_each(|varid| self.netcdf.variable_name(self.ncid, varid).map(drop))
    }

    fn end(&mut self, real: Real) -> Result<()> {
        let (netcdf, ncid) = (self.netcdf, self.ncid);
        match real() {
            // Without the classic model, a put or a sync has left define mode already.
            Err(error)
                if error.status() == code::ENOTINDEFINE && self.classic.is_in_define_mode => {}
            outcome => outcome?,
        }
        let new = self.classic.first_new_variable..netcdf.overview(ncid)?.0;
        (self.classic.is_in_define_mode, self.classic.is_new) = (false, false);
        (self.classic.first_new_variable, self.classic.to_refill) = (new.end, None);
        for (info, fill) in
            with_other_fill(netcdf, ncid, new)?.iter().filter(|_| self.classic.is_filling)
        {
            let records = netcdf.shape(info)?.first().copied().unwrap_or(0);
            put_everywhere(self.lock, self.stack, info, fill, 0..records)?;
        }
        Ok(())
    }

    /// Has libnetcdf write its definitions, and leave define mode. False if it was not in that.
    fn write_definitions(&mut self) -> Result<bool> {
        pipeline::let_queue_go_first(&mut self.lock.held_throughout(), self.disk);
        gds::sync_extents(self.lock, &mut session::get(self.lock).files.borrow_mut());
        _ = storage::decide(self.netcdf, self.ncid, self.compression);
        match self.netcdf.end_definitions(self.ncid) {
            Err(error) if error.status() == code::ENOTINDEFINE => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    fn in_define_mode(&mut self, change: Real) -> Result<()> {
        if self.classic.is_in_define_mode {
            return change();
        }
        self.netcdf.redefine(self.ncid);
        let outcome = change();
        self.write_definitions().and(outcome)
    }

    /// libnetcdf loses values if it is to write a rename together with other changes.
    fn by_itself(&mut self, rename: Real) -> Result<()> {
        if self.classic.is_new {
            return rename();
        }
        self.read_all_variables()?;
        let was_in_define_mode = self.write_definitions()?;
        if was_in_define_mode {
            self.netcdf.redefine(self.ncid);
        }
        let outcome = rename();
        self.netcdf.redefine(self.ncid);
        self.write_definitions()?;
        if was_in_define_mode {
            self.netcdf.redefine(self.ncid);
        }
        outcome
    }

    /// A variable that takes its dimension's name loses its values. A dimension can take the variable's.
    fn rename_variable(&mut self, varid: c_int, name: &CStr, real: Real) -> Result<()> {
        let (netcdf, ncid) = (self.netcdf, self.ncid);
        let first_dimension =
            netcdf.variable(ncid, varid, true).ok().and_then(|it| it.dimids.first().copied());
        let Some(dimid) =
            netcdf.dimension_named(ncid, name).filter(|&it| Some(it) == first_dimension)
        else {
            return self.by_itself(real);
        };
        let rename_dimension = |adapter: &mut Self, name| {
            adapter.by_itself(&|| {
                netcdf.redefine(ncid);
                netcdf.rename_dimension(ncid, dimid, name)
            })
        };
        rename_dimension(self, STAND_IN)?;
        let outcome = self.by_itself(real);
        rename_dimension(self, name).and(outcome)
    }

    fn put_attribute(
        &mut self,
        varid: c_int,
        name: &CStr,
        (xtype, len): (NcType, usize),
        put_as: &dyn Fn(&CStr) -> c_int,
    ) -> Result<()> {
        let (netcdf, ncid) = (self.netcdf, self.ncid);
        let put_as = |name: &CStr| Error::check(put_as(name));
        let padded =
            |(xtype, len): (NcType, usize)| type_bytes(xtype).saturating_mul(len).div_ceil(4);
        let old = netcdf.attribute(ncid, varid, name);
        let fits_in_data_mode = old.is_some_and(|old| padded((xtype, len)) <= padded(old));
        let is_fill = name == FILL_VALUE && varid >= 0;
        let is_fit_for_dataset = || {
            self.is_new(varid)
                && len == 1
                && netcdf.variable(ncid, varid, true).is_ok_and(|it| it.xtype == xtype)
        };
        if is_fill && (self.classic.is_in_define_mode || fits_in_data_mode) && !is_fit_for_dataset()
        {
            self.classic.to_refill = None;
            pipeline::let_queue_go_first(&mut self.lock.held_throughout(), self.disk);
            // libnetcdf refuses a put of this attribute, but not a rename.
            return self.in_define_mode(&|| {
                old.map_or(Ok(()), |_| netcdf.rename_attribute(ncid, varid, name, STAND_IN))?;
                put_as(STAND_IN).and(netcdf.rename_attribute(ncid, varid, STAND_IN, name))
            });
        }
        match put_as(name) {
            Err(error) if error.status() == code::ENOTINDEFINE && fits_in_data_mode => {
                self.in_define_mode(&|| put_as(name))
            }
            outcome => outcome,
        }
    }
}
