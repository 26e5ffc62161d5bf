//! Definitions whose arguments matter to `NCGDS_COMPRESS`. Without that setting, each is like any other
//! of its kind.

use super::barriers::barrier;
use super::entry::{Args, Entry, export, forward};
use super::inquiries::locked;
use crate::dispatch::{self, Attribute, Barrier, Definition};
use crate::native::Stack;
use crate::native::netcdf::types;
use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int};

const CHUNKED: c_int = 0;

/// Where a call has the arguments that say what it defines.
#[derive(Clone, Copy)]
enum Form {
    Plain(Definition<'static>),
    Storage,
    FillMode,
    VariableFill,
    /// `nc_put_att_text` and `nc_put_att_string` take no type.
    Attribute(Option<c_int>),
    AttributeName,
    Dimension,
    DimensionName,
    VariableName,
}

/// `kind` is None for a call that needs no barrier as it stands.
///
/// # Safety
/// The arguments meet the contract of `entry`'s function, which is of that form.
#[inline(always)]
unsafe fn definition(entry: Entry, kind: Option<Barrier>, form: Form) -> c_int {
    #[inline(never)]
    unsafe fn adapted(entry: &Entry, kind: Barrier, form: Form) -> c_int {
        entry.with_real(|stack, real| {
            // SAFETY: promised by the caller.
            dispatch::barrier(stack, entry.int(0), kind, || unsafe {
                define(stack, real, entry.args, form)
            })
        })
    }
    // SAFETY: promised by the caller.
    unsafe {
        match kind {
            _ if dispatch::is_any_compressed() => {
                adapted(&entry.copied(), kind.unwrap_or(Barrier::ChangeInMemory), form)
            }
            Some(kind) => barrier(entry, kind, 0, false),
            None => locked(entry, true),
        }
    }
}

/// # Safety
/// `args` meet the contract of the `real` function, which is of that form.
unsafe fn define(stack: &'static Stack, real: usize, args: Args, form: Form) -> c_int {
    let (ncid, varid) = (args[0] as c_int, args[1] as c_int);
    // SAFETY: each argument is read as what it is in this form, and passed on as such.
    unsafe {
        let text_at =
            |index: usize| (args[index] as *const c_char).as_ref().map(|text| CStr::from_ptr(text));
        let name = || text_at(2);
        let with_name = |name: &CStr| {
            let mut args = args;
            args[2] = name.as_ptr() as usize;
            forward(real, args)
        };
        let value_as = |name: &CStr| stack.netcdf.put_one_value(ncid, varid, name, args[3] as _);
        let definition = match form {
            Form::Plain(definition) => Some(definition),
            // Without lengths, the call leaves the chunks to libnetcdf.
            Form::Storage => (args[2] as c_int != CHUNKED || args[3] != 0)
                .then_some(Definition::Storage { varid }),
            Form::FillMode => Some(Definition::FillMode {
                mode: args[1] as c_int,
                old_mode: (args[2] as *const Cell<c_int>).as_ref(),
            }),
            Form::VariableFill => Some(Definition::VariableFill {
                varid,
                is_filled: args[2] as c_int == 0,
                put_as: if args[3] == 0 { None } else { Some(&value_as) },
            }),
            Form::Attribute(xtype) => name().map(|name| {
                let (xtype, len) =
                    xtype.map_or((args[3] as c_int, args[4]), |xtype| (xtype, args[3]));
                Definition::Attribute(Attribute { varid, name, xtype, len, put_as: &with_name })
            }),
            Form::AttributeName => name().map(|name| Definition::AttributeName { varid, name }),
            Form::Dimension => text_at(1).map(|name| Definition::Dimension { name }),
            Form::DimensionName => {
                name().map(|name| Definition::DimensionName { dimid: args[1] as c_int, name })
            }
            Form::VariableName => name().map(|name| Definition::VariableName { varid, name }),
        };
        let as_it_is = || forward(real, args);
        definition.map_or_else(as_it_is, |definition| {
            dispatch::define(stack, ncid, definition, &as_it_is)
        })
    }
}

macro_rules! definitions {
    ($kind:expr, $form:expr; $($name:literal)*) => {$(
        export!($name, |entry| definition(entry, $kind, $form));
    )*};
}

definitions!(Some(Barrier::ChangeInMemory), Form::Plain(Definition::Begin); "nc_redef");
definitions!(Some(Barrier::EndDefinitions), Form::Plain(Definition::End); "nc_enddef" "nc__enddef");
definitions!(Some(Barrier::Change), Form::AttributeName; "nc_rename_att" "nc_del_att");
definitions!(Some(Barrier::Change), Form::Dimension; "nc_def_dim");
definitions!(Some(Barrier::Change), Form::DimensionName; "nc_rename_dim");
definitions!(Some(Barrier::Change), Form::VariableName; "nc_rename_var");
definitions!(None, Form::Storage; "nc_def_var_chunking" "nc_def_var_chunking_ints");
definitions!(None, Form::FillMode; "nc_set_fill");
definitions!(None, Form::VariableFill; "nc_def_var_fill");
definitions!(Some(Barrier::ChangeInMemory), Form::Attribute(Some(types::CHAR)); "nc_put_att_text");
definitions!(Some(Barrier::ChangeInMemory), Form::Attribute(Some(types::STRING)); "nc_put_att_string");
definitions!(Some(Barrier::ChangeInMemory), Form::Attribute(None);
    "nc_put_att" "nc_put_att_float" "nc_put_att_double"
    "nc_put_att_schar" "nc_put_att_uchar" "nc_put_att_ubyte" "nc_put_att_short" "nc_put_att_ushort"
    "nc_put_att_int" "nc_put_att_uint" "nc_put_att_long" "nc_put_att_longlong" "nc_put_att_ulonglong"
);
