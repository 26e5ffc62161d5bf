//! Calls that we only stand in front of so that they are safe from any thread.
//!
//! Those that keep no state are left out, such as `nc_strerror` and `nc_free_string`. So are those
//! that came after netCDF 4.9.0, because programs test for them by name.

use super::entry::{Entry, export, forward};
use crate::dispatch;
use crate::sys::guard::contain;
use std::ffi::c_int;

/// # Safety
/// The arguments meet the contract of `entry`'s function. If it `takes_ncid`, that comes first.
#[inline(always)]
pub unsafe fn locked(entry: Entry, takes_ncid: bool) -> c_int {
    #[inline(never)]
    unsafe fn slowly(entry: &Entry, ncid: Option<c_int>) -> c_int {
        let on_classic_route = |((stack, real), ncid)| {
            // SAFETY: promised by the caller.
            dispatch::inquire_if_classic(stack, ncid, || unsafe { forward(real, entry.args) })
        };
        if let Some(status) = entry.known().zip(ncid).and_then(on_classic_route) {
            return status;
        }
        entry.with_real(|stack, real| {
            // SAFETY: promised by the caller.
            Ok(dispatch::exclusively(stack, ncid, || unsafe { forward(real, entry.args) }))
        })
    }
    // SAFETY: promised by the caller.
    unsafe {
        match entry.known() {
            Some((stack, real)) if takes_ncid && dispatch::needs_no_lock() => {
                dispatch::without_lock(stack, entry.int(0), || forward(real, entry.args))
            }
            _ => slowly(&entry.copied(), takes_ncid.then(|| entry.int(0))),
        }
    }
}

macro_rules! locked {
    ($takes_ncid:literal: $($name:literal)*) => {$(
        export!($name, |entry| locked(entry, $takes_ncid));
    )*};
}

locked!(true:
    "nc_inq" "nc_inq_ndims" "nc_inq_nvars" "nc_inq_natts" "nc_inq_format" "nc_inq_format_extended"
    "nc_inq_path" "nc_inq_base_pe" "nc_set_base_pe" "nc_show_metadata" "nc_inq_rec"
    "nc_inq_dimid" "nc_inq_dimids" "nc_inq_dimname" "nc_inq_unlimdim" "nc_inq_unlimdims"

    "nc_inq_ncid" "nc_inq_grps" "nc_inq_grp_ncid" "nc_inq_grp_full_ncid" "nc_inq_grp_parent"
    "nc_inq_grpname" "nc_inq_grpname_full" "nc_inq_grpname_len"

    "nc_inq_var" "nc_inq_varid" "nc_inq_varids" "nc_inq_varname" "nc_inq_vartype" "nc_inq_varndims"
    "nc_inq_vardimid" "nc_inq_varnatts" "nc_inq_filter_avail" "nc_var_par_access"
    "nc_inq_var_blosc" "nc_inq_var_bzip2" "nc_inq_var_chunking" "nc_inq_var_chunking_ints"
    "nc_inq_var_deflate" "nc_inq_var_endian" "nc_inq_var_fill" "nc_inq_var_filter"
    "nc_inq_var_filter_ids" "nc_inq_var_filter_info" "nc_inq_var_fletcher32" "nc_inq_var_quantize"
    "nc_inq_var_szip" "nc_inq_var_zstandard" "nc_get_var_chunk_cache" "nc_get_var_chunk_cache_ints"
    "nc_def_var_blosc" "nc_def_var_bzip2" "nc_def_var_deflate" "nc_def_var_endian" "nc_def_var_filter"
    "nc_def_var_fletcher32" "nc_def_var_quantize" "nc_def_var_szip" "nc_def_var_zstandard"

    "nc_inq_att" "nc_inq_attid" "nc_inq_attlen" "nc_inq_attname" "nc_inq_atttype"
    "nc_get_att" "nc_get_att_text" "nc_get_att_string" "nc_get_att_float" "nc_get_att_double"
    "nc_get_att_schar" "nc_get_att_uchar" "nc_get_att_ubyte" "nc_get_att_short" "nc_get_att_ushort"
    "nc_get_att_int" "nc_get_att_uint" "nc_get_att_long" "nc_get_att_longlong" "nc_get_att_ulonglong"

    "nc_inq_type" "nc_inq_typeid" "nc_inq_typeids" "nc_inq_user_type" "nc_inq_opaque" "nc_inq_vlen"
    "nc_inq_enum" "nc_inq_enum_ident" "nc_inq_enum_member" "nc_get_vlen_element" "nc_put_vlen_element"
    "nc_inq_compound" "nc_inq_compound_name" "nc_inq_compound_size" "nc_inq_compound_nfields"
    "nc_inq_compound_field" "nc_inq_compound_fieldname" "nc_inq_compound_fieldindex"
    "nc_inq_compound_fieldoffset"
    "nc_inq_compound_fieldtype" "nc_inq_compound_fieldndims" "nc_inq_compound_fielddim_sizes"
    "nc_reclaim_data" "nc_reclaim_data_all" "nc_copy_data" "nc_copy_data_all" "nc_dump_data"
);
// These concern the whole library, or two files. The first may come before the process opts in.
locked!(false:
    "nc_initialize" "nc_delete" "nc_delete_mp" "nc_def_user_format" "nc_inq_user_format"
    "nc_set_default_format" "nc_get_alignment" "nc_set_alignment" "nc_inq_type_equal"
    "nc_get_chunk_cache" "nc_get_chunk_cache_ints" "nc_set_chunk_cache_ints"
);
export!("nc_finalize", |entry| {
    contain(dispatch::finish_all);
    contain(dispatch::close_kept_files);
    locked(entry, false)
});
export!("nc_set_chunk_cache", |entry, preemption| entry.with_real(|stack, real| {
    let real = std::mem::transmute::<usize, unsafe extern "C" fn(usize, usize, f32) -> c_int>(real);
    Ok(dispatch::exclusively(stack, None, || real(entry.args[0], entry.args[1], preemption)))
}));
