//! Giving new variables their chunks and the codec.

use super::chunks::chunk_shape;
use super::state::with_compression;
use crate::dispatch::session::compression::Compression;
use crate::error::Result;
use crate::model::Element;
use crate::native::Stack;
use crate::native::netcdf::{Dimensions, Netcdf, types};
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
            if info.rank() == 0 || netcdf.has_filter(group, varid) {
                continue;
            }
            let is_numeric = matches!(info.element, Element::Number(_));
            let chunk = chunk_shape(&info.limits, info.element.size());
            // Without chunks, a large text would be filled whole at its first put.
            let is_large_text = info.xtype == types::CHAR
                && !info.limits.contains(&usize::MAX)
                && chunk != info.limits;
            if !has_own_chunks && (is_numeric || is_large_text) {
                _ = netcdf.define_chunks(&info, &chunk);
            }
            // The program may have asked for contiguous or compact storage, which can have no filter.
            if is_numeric && netcdf.is_chunked(group, varid) {
                _ = netcdf.define_codec(group, varid, codec);
            }
        }
    }
    Ok(())
}
