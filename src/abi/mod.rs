//! The exported symbols.
//!
//! Each `nc_*` export has the contract of libnetcdf's function of that name, and that is what makes
//! the pointers valid here. Stock `netcdf.h` declares them; `netcdf_gds.h` declares the rest.

mod barriers;
mod data;
mod definitions;
mod entry;
mod extensions;
mod files;
mod inquiries;
mod loader;
mod pnetcdf;
mod python;
mod version2;
