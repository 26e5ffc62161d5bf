//! Tells from a program's file whether preloading can reach its netCDF calls.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use elf::ElfStream;
use elf::abi::PT_INTERP;
use elf::endian::AnyEndian;
use elf::string_table::StringTable;
use elf::symbol::SymbolTable;

/// Why preloading will do nothing for `program`, with the remedy. `None` if it should work, or
/// if there is no telling, as with a script.
pub fn obstacle(program: &Path) -> Option<&'static str> {
    let metadata = program.metadata().ok().filter(|file| file.is_file())?;
    let mut elf = ElfStream::<AnyEndian, _>::open_stream(File::open(program).ok()?).ok()?;
    if !elf.segments().iter().any(|segment| segment.p_type == PT_INTERP) {
        return Some("is statically linked, so ncgds cannot reach it; link it to libnetcdf.so");
    }
    if holds_netcdf(elf.symbol_table().ok()?) || holds_netcdf(elf.dynamic_symbol_table().ok()?) {
        return Some(
            "has libnetcdf statically linked, so ncgds cannot reach it; link it to libnetcdf.so",
        );
    }
    let user = Path::new("/proc/self").metadata().ok()?.uid();
    (metadata.mode() & libc::S_ISUID != 0 && metadata.uid() != user)
        .then_some("is set-user-ID, so the loader ignores LD_PRELOAD; relink it with ncgds")
}

fn holds_netcdf(table: Option<(SymbolTable<'_, AnyEndian>, StringTable<'_>)>) -> bool {
    table.is_some_and(|(symbols, names)| {
        symbols
            .iter()
            .filter(|symbol| !symbol.is_undefined())
            .any(|symbol| matches!(names.get(symbol.st_name as usize), Ok("nc_open" | "nc_create")))
    })
}
