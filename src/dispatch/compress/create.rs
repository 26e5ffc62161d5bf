//! Which files the setting applies to, and the format that a new one gets.

use super::state;
use crate::codec::zstandard;
use crate::config::compress::Codec;
use crate::dispatch::session::compression::{AsClassic, Compression};
use crate::dispatch::session::{self, File};
use crate::error::{Error, ErrorKind, Result, code};
use crate::native::netcdf::mode;
use crate::native::{Stack, hooks};
use crate::sys::library_lock::LibraryLock;
use std::ffi::c_int;
use std::path::Path;

const FORMAT_BITS: c_int =
    mode::NETCDF4 | mode::CLASSIC_MODEL | mode::OFFSET_64BIT | mode::DATA_64BIT;

/// A file that is to be created with a codec.
#[derive(Clone, Copy)]
pub struct NewFile {
    pub mode: c_int,
    /// The program has asked for a classic format.
    is_converted: bool,
}

/// None if the file is to be left as the program has asked for it.
pub fn choose_for_create(
    stack: &'static Stack,
    path: &Path,
    asked: c_int,
    codec: Codec,
) -> Result<Option<NewFile>> {
    let format = match asked & FORMAT_BITS {
        0 => stack.netcdf.default_format(),
        format => format,
    };
    let model = match format & !mode::CLASSIC_MODEL {
        mode::NETCDF4 => None,
        // Other processes are to read it while it is open, which they cannot do with netCDF-4.
        _ if asked & mode::SHARE != 0 => return Ok(None),
        0 | mode::OFFSET_64BIT => Some(mode::CLASSIC_MODEL),
        mode::DATA_64BIT => Some(0),
        _ => return Ok(None),
    };
    let is_device = path.metadata().is_ok_and(|it| !it.is_file());
    let Some(hdf5) = hooks::install(stack).ok().filter(|_| !is_device) else { return Ok(None) };
    if matches!(codec, Codec::Zstd(_)) && !hdf5.has_filter(zstandard::CODEC.id) {
        let cause = format!(
            "NCGDS_COMPRESS asks for {codec} in {}, but this libnetcdf has no zstd filter; use \
             deflate1, or set HDF5_PLUGIN_PATH to the folder of netCDF's plugins",
            path.display()
        );
        return Err(Error::because(ErrorKind::Status(code::ENOFILTER), cause));
    }
    let mode = model.map_or(asked, |model| asked & !FORMAT_BITS | mode::NETCDF4 | model);
    Ok(Some(NewFile { mode, is_converted: model.is_some() }))
}

/// Call once a writable file that the setting names is open. It is `new` if it was created for that.
///
/// A file that is opened keeps its format. If this process has created it, its new variables get the
/// codec too. Any other of the classic model may be an earlier run's, whose program takes it for classic.
pub fn begin(
    lock: &LibraryLock,
    file: &mut File,
    codec: Codec,
    new: Option<NewFile>,
) -> Option<()> {
    let (netcdf, id) = (&file.stack.netcdf, file.id.filter(|_| file.disk().is_some())?);
    let mut created = session::get(lock).compressed_files.borrow_mut();
    created.extend(new.map(|new| (id, new.is_converted)));
    let was_converted = created.get(&id).copied();
    let is_as_classic = was_converted.unwrap_or(file.format.is_classic_model());
    if was_converted.is_none() && !is_as_classic {
        return None;
    }
    let count = |group| Some((group, netcdf.overview(group).ok()?.0));
    let decided =
        netcdf.groups_from(file.ncid).ok()?.into_iter().map(count).collect::<Option<_>>()?;
    let as_classic = is_as_classic.then_some(AsClassic {
        is_in_define_mode: new.is_some(),
        is_new: new.is_some(),
        first_new_variable: count(file.ncid)?.1,
        has_removed_attribute: false,
        is_filling: true,
        to_refill: None,
        records: 0,
    });
    let codec = was_converted.map(|_| codec);
    file.compression =
        Some(Box::new(Compression { codec, decided, own_chunks: Default::default(), as_classic }));
    state::note_one();
    Some(())
}
