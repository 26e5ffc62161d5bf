//! The ways that a put or get can take. Imports point down this list.

// Through the pipeline, on a file of this process alone. What that cannot store goes via libnetcdf.
pub mod gds;
mod via_libnetcdf;

// On a classic file.
pub mod classic;

// On a file that ranks share.
pub mod parallel;

// To libnetcdf, staged or counted.
pub mod stock;
