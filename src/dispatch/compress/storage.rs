//! Giving new variables their chunks and the codec.

use super::chunks::chunk_shape;
use super::state::with_compression;
use crate::dispatch::session::compression::Compression;
use crate::error::Result;
use crate::model::Element;
use crate::native::Stack;
use crate::native::netcdf::{Dimensions, Netcdf};
use crate::sys::library_lock::LibraryLock;
use std::ffi::c_int;

/// Call before anything that may have libnetcdf make the datasets of the file's new variables. Until
/// then, the program may choose their storage itself.
#[inline]
pub fn decide_storage(lock: &LibraryLock, stack: &Stack, ncid: c_int) {
    // A variable that is missed is only left uncompressed, and the report says so.
    with_compression(lock, stack, ncid, |compression, _| {
        _ = decide(&stack.netcdf, ncid, compression)
    });
}

pub(super) fn decide(netcdf: &Netcdf, ncid: c_int, compression: &mut Compression) -> Result<()> {
    let mut dimensions = Dimensions::default();
    for group in netcdf.groups_from(ncid & !0xffff)? {
        let variables = netcdf.overview(group)?.0;
        let new = compression.decided.insert(group, variables).unwrap_or(0)..variables;
        let Some(codec) = compression.codec else { continue };
        for varid in new {
            let info = netcdf.variable_among(&mut dimensions, group, varid, true, false)?;
            let has_own_chunks = compression.own_chunks.remove(&(group, varid));
            let is_array_of_numbers = info.rank() > 0 && matches!(info.element, Element::Number(_));
            if !is_array_of_numbers || netcdf.has_filter(group, varid) {
                continue;
            }
            if !has_own_chunks {
                _ = netcdf.define_chunks(&info, &chunk_shape(&info.limits, info.element.size()));
            }
            // The program may have asked for contiguous or compact storage, which can have no filter.
            if netcdf.is_chunked(group, varid) {
                _ = netcdf.define_codec(group, varid, codec);
            }
        }
    }
    Ok(())
}
