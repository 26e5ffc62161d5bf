//! Open files, and the route that each one's calls take: forward, gds or parallel.

mod barrier;
mod call;
mod data;
mod gds;
mod leftover;
mod lifecycle;
mod open;
mod parallel;
mod select;
mod session;
mod stock;
mod unlinked;

pub use barrier::{Barrier, barrier, close};
pub use call::{Call, Shape};
pub use data::{data, is_plain};
pub use open::{Opening, open};
pub use session::has_pipeline;
