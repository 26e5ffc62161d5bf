//! What the doctor has found, which is also its JSON.

use ncgds::gpu::Survey;
use serde::Serialize;

use super::settings;
use super::step::Libraries;
use super::trial::RoundTrip;

#[derive(Default, Serialize)]
pub struct Findings {
    pub version: &'static str,
    pub library: Option<String>,
    pub directory: String,
    pub libraries: Option<Libraries>,
    /// How the libnetcdf of `libraries` was found.
    pub found_by: Option<String>,
    pub also_checked: Option<SecondNetcdf>,
    /// Why the Python that was asked has named no libnetcdf.
    pub python_note: Option<String>,
    pub gpu: Survey,
    /// Whether device memory reaches the directory by DMA under the settings in force.
    pub dma: bool,
    pub settings: Vec<settings::Row>,
    pub round_trip: Option<RoundTrip>,
    /// What keeps ncgds from working, each with its remedy.
    pub problems: Vec<String>,
    /// What only makes it slower, or spoils a library that the user may never need.
    pub warnings: Vec<String>,
}

/// Where Python and compiled programs load different libraries, the one that is not `libraries`.
#[derive(Serialize)]
pub struct SecondNetcdf {
    pub found_by: String,
    pub libraries: Option<Libraries>,
    pub round_trip: Option<RoundTrip>,
}
