//! The libraries that a library needs from its own folder.
//!
//! In netCDF4's wheels up to 1.7.2, only the Python extension tells the loader about that folder.
//! Their libnetcdf loads without Python only once its neighbours have been loaded.

use std::fs::File;
use std::path::{Path, PathBuf};

use elf::ElfStream;
use elf::abi::DT_NEEDED;
use elf::endian::AnyEndian;

/// All of them, direct or not, each after those that it needs itself.
pub fn needed_by(library: &Path) -> Vec<PathBuf> {
    let mut ordered = Vec::new();
    visit(library, &mut vec![library.into()], &mut ordered);
    ordered
}

fn visit(library: &Path, seen: &mut Vec<PathBuf>, ordered: &mut Vec<PathBuf>) {
    for name in needed_names(library).unwrap_or_default() {
        let neighbour = library.with_file_name(name);
        if neighbour.is_file() && !seen.contains(&neighbour) {
            seen.push(neighbour.clone());
            visit(&neighbour, seen, ordered);
            ordered.push(neighbour);
        }
    }
}

fn needed_names(library: &Path) -> Option<Vec<String>> {
    let mut elf = ElfStream::<AnyEndian, _>::open_stream(File::open(library).ok()?).ok()?;
    let needed = elf.dynamic().ok()??.into_iter().filter(|entry| entry.d_tag == DT_NEEDED);
    let offsets: Vec<_> = needed.map(|entry| entry.d_val() as usize).collect();
    let (_, names) = elf.dynamic_symbol_table().ok()??;
    offsets.into_iter().map(|offset| Some(names.get(offset).ok()?.into())).collect()
}
