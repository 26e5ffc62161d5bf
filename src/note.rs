//! Why values took a slower way than they could have, for the report.
//!
//! A note is shown as "cause; remedy", or as a cause alone if nothing can be done about it. The text
//! is made from the note, and never read back.

use crate::error::{Error, ErrorKind};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::sync::Arc;

/// What would avoid a note's cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Remedy {
    None,
    Anyone(&'static str),
    /// Only the program that defines the file can do this.
    Creator(&'static str),
    /// The text of the cause, which comes from elsewhere, ends with it.
    InCause,
}

/// Which of a variable's bytes a remedy would speed up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Helps {
    /// Those that were staged, or left to libnetcdf.
    SlowerPaths,
    Staged,
    Cufile,
    Pipeline,
    /// None, perhaps, but it would compress those that were written.
    Size,
}

/// A note as one program is to read it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Wording {
    pub text: String,
    pub helps: Option<Helps>,
}

/// Declares [`Note`], with the cause and the remedy of each variant.
macro_rules! notes {
    ($($name:ident $(($field:ident: $type:ty))? => $cause:literal, $remedy:expr;)*) => {
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub enum Note {
            $($name $(($type))?,)*
        }

        impl Note {
            fn cause(&self) -> String {
                match self {
                    $(Self::$name $(($field))? => format!($cause $(, $field = $field)?),)*
                }
            }

            fn remedy(&self) -> Remedy {
                use Remedy::*;
                match self {
                    $(Self::$name { .. } => $remedy,)*
                }
            }
        }
    };
}

notes! {
    // The whole file is left to libnetcdf.
    UserFormat => "the file has a user-defined format", None;
    Pnetcdf => "the file is PnetCDF's, so device data is staged", Creator("create it with NC_NETCDF4");
    OtherFormat => "the file is neither netCDF-4/HDF5 nor classic", Creator("create it with NC_NETCDF4");
    Unbuffered => "the classic file has NC_SHARE", Anyone("leave that out, and call nc_sync where needed");
    UnknownClassic => "ncgds does not know how this libnetcdf reaches a classic file",
        Anyone("use netCDF 4.7 to 4.10, and a regular file");
    InMemory => "the file is in memory", None;
    NotOnDisk => "the file is not on disk", None;
    OpenWithAnotherDriver => "the file was already open with another driver", None;
    SwitchedOff => "NCGDS_VFD is off", Anyone("set it to gds");
    NotOptedIn => "the file has not opted in", Anyone("pass NC_HDF5GDS, or use ncgds run");
    AnotherDriver => "another HDF5 driver was asked for", Anyone("set NCGDS_VFD=gds");
    OpenedOutOfReach => "libnetcdf opened the file out of our reach", None;
    HeldByHdf5 => "HDF5 already had this file open", Anyone("close it there first");
    HasGuest => "the program opened the file through HDF5 too", Anyone("close it with netCDF before that");
    Hdf5Unwatched => "ncgds cannot see what else the program does with this HDF5",
        Anyone("use its default driver, and version 1.14 or later");
    Unhookable(error: Error) => "{error}", InCause;

    // A variable is left to libnetcdf.
    Indirect => "strings and vlens are left to libnetcdf", None;
    ForeignType => "the stored type needs HDF5's own conversion", Creator("use a native type");
    UnfilteredInMemory => "values that are in memory with no filter are left to libnetcdf", None;
    SmallInMemory => "a variable of under 32 KiB that is in memory is left to libnetcdf", None;
    Layout => "compact, virtual or external storage", Creator("make it chunked or contiguous");
    Shape => "the dataset's shape differs from its dimensions", Anyone("rewrite it with nccopy");
    Linked => "it is behind an external link", Anyone("open the file that holds it");
    Bounded => "the dataset has a maximum size on an unlimited dimension", Anyone("rewrite it with nccopy");
    ForeignDimension => "its unlimited dimension is another group's",
        Creator("define that in this group or one above it");
    UnknownFilter => "a filter that ncgds does not know",
        Anyone("if it is a thread-safe plugin, see NCGDS_TRUSTED_FILTERS");
    MissingFilter => "HDF5 lacks the filter", Anyone("set HDF5_PLUGIN_PATH");
    ProgramsOwnFilter => "the filter's code is not known to be a plugin's",
        Anyone("load its plugin from HDF5_PLUGIN_PATH");
    HiddenFilter => "ncgds cannot reach a thread-safe library for the filter",
        Anyone("load its plugin from HDF5_PLUGIN_PATH");
    FilterPadsRows => "szip would pad the chunk's short rows",
        Creator("make its last dimension a multiple of the pixels per block");
    FilterSettings =>
        "the filter has unusual parameters, chunks of over 512 MiB, or a BLOSC_ variable set for it", None;

    // A call is left to libnetcdf.
    SmallCall => "small calls on a classic file are left to libnetcdf", None;
    AwkwardCall => "the map names an element twice, or the records are short and of uneven size", None;
    OutOfRange => "libnetcdf converts values that are out of range for a classic file", None;

    // In a file that ranks share.
    StorageUnseen => "ncgds could not learn how the variable is stored", None;
    HugeChunks => "its filtered chunks are over 1 GiB", Creator("make them smaller");
    FilterOfParallelHdf5 => "parallel HDF5 runs this filter", Creator("use deflate or zstd");
    CollectiveIndex => "ncgds cannot use this kind of chunk index with this HDF5",
        Anyone("rewrite the file with nccopy");
    ReadOnly => "the file is open for reading", Anyone("pass NC_WRITE");
    IndependentPut => "an independent put of a filtered variable is left to HDF5", Anyone("use NC_COLLECTIVE");
    UnfilteredHostData => "host data with no filter goes through libnetcdf's MPI-IO", None;
    SharedChunks => "ranks share chunks", Anyone("give each rank whole chunks");
    PartOfChunk => "the call covers part of a chunk", Anyone("give each rank whole chunks");
    LockedByProgram => "the program has locked the file", Anyone("unlock it, or use NC_COLLECTIVE");
    NameOfMpiIo => "only MPI-IO can open the file by this name", Anyone("leave out its prefix");

    // Device data goes through the host.
    DecodedOnHost => "filtered chunks are decoded on the host", None;
    ShortRuns => "the values lie in short runs, far apart in the file", None;
    CompressorOnHost => "this compressor runs on the host", Anyone("deflate runs on the GPU");
    HeldOnHost => "the space was a rewritten chunk's, so the values waited in host memory for the next sync", None;
    GpuOutOfMemory => "the GPU is out of memory", Anyone("free some, or raise NCGDS_DEVICE_MEMORY");
    HostOutOfMemory => "the host is out of memory", Anyone("free some, or lower NCGDS_MEMORY");
    KernelsUnusable(error: Error) => "the GPU's stages failed: {error}", InCause;
    GpuFailed(error: Error) => "the GPU's stages failed: {error}", None;
    CufileOff => "NCGDS_CUFILE is off", Anyone("unset it to use cuFile");
    CufileRefused(why: Arc<str>) => "{why}", InCause;
    CufileFailed(why: Arc<str>) => "{why}", None;
    CompatibilityMode(why: &'static str) =>
        "cuFile is in compatibility mode, and copies through host memory: {why}", InCause;

    // A file that NCGDS_BACKGROUND names is synced and closed within the call.
    SharedInForeground => "a file that ranks share is not synced or closed in the background", None;
    Hdf5UsedInForeground =>
        "other code in the process calls HDF5, so the file is not synced or closed in the background",
        Anyone("write it from a program that uses only netCDF");

    SharedNotCompressed => "NCGDS_COMPRESS leaves a file that ranks share as it is", None;
    NotForCompression => "NCGDS_COMPRESS leaves a file as it is if that has NC_SHARE, or cannot be accelerated", None;
    Uncompressed => "the values are not compressed",
        Creator("NCGDS_COMPRESS='*' would compress them, with no change to the program");
    WrittenByPnetcdf => "PnetCDF wrote this output, which ncgds can neither speed up nor compress",
        Creator("choose the program's netCDF-4 output, with deflate");
    WorkersShareCore => "the workers share the calling thread's only core",
        Anyone("start the process on more cores, or name others in NCGDS_CPUS");
}

impl Note {
    /// For data that was staged because its work on the GPU failed.
    pub fn of_gpu_failure(error: &Error) -> Self {
        match error.kind {
            ErrorKind::GpuMemory => Self::GpuOutOfMemory,
            ErrorKind::HostMemory => Self::HostOutOfMemory,
            ErrorKind::Unavailable => Self::KernelsUnusable(error.clone()),
            _ => Self::GpuFailed(error.clone()),
        }
    }

    pub fn wording(&self, is_for_writer: bool) -> Wording {
        Wording { text: self.text(is_for_writer), helps: self.helps(is_for_writer) }
    }

    /// None if there is no remedy for a program that can, or cannot, write the file.
    fn helps(&self, is_for_writer: bool) -> Option<Helps> {
        match (self.remedy(), self) {
            (Remedy::None, _) => None,
            (Remedy::Creator(_), _) if !is_for_writer => None,
            // Host data gains nothing from netCDF-4 in PnetCDF's place, unless it is also compressed.
            (_, Self::Pnetcdf) => Some(Helps::Staged),
            (_, Self::CompatibilityMode(_)) => Some(Helps::Cufile),
            (_, Self::Uncompressed | Self::WrittenByPnetcdf) => Some(Helps::Size),
            (_, Self::WorkersShareCore | Self::Hdf5UsedInForeground) => Some(Helps::Pipeline),
            _ => Some(Helps::SlowerPaths),
        }
    }

    /// A program that can only read a file is not told how to create it.
    pub fn text(&self, is_for_writer: bool) -> String {
        match self.remedy() {
            Remedy::Creator(_) if !is_for_writer => self.cause(),
            Remedy::Anyone(remedy) | Remedy::Creator(remedy) => {
                format!("{}; {remedy}", self.cause())
            }
            Remedy::None | Remedy::InCause => self.cause(),
        }
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text(true))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::memory::Buffer;

    #[test]
    fn a_reader_keeps_only_the_advice_that_it_can_follow() {
        assert_eq!(Note::Layout.text(false), "compact, virtual or external storage");
        assert_eq!(Note::Layout.helps(false), None);
        assert_eq!(Note::Layout.helps(true), Some(Helps::SlowerPaths));
        for note in [Note::MissingFilter, Note::InMemory] {
            assert_eq!((note.text(false), note.helps(false)), (note.text(true), note.helps(true)));
        }
    }

    #[test]
    fn a_host_that_is_out_of_memory_is_not_blamed_on_the_gpu() {
        let on_host = Buffer::new(1 << 62).err().unwrap();
        assert_eq!(Note::of_gpu_failure(&on_host), Note::HostOutOfMemory);
        assert_eq!(Note::of_gpu_failure(&Error::new(ErrorKind::GpuMemory)), Note::GpuOutOfMemory);
        assert_eq!(on_host.status(), Error::new(ErrorKind::GpuMemory).status());
    }
}
