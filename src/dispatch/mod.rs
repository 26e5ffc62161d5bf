//! Open files, and the route that each one's calls take: forward, gds, classic or parallel.
//!
//! Imports point down this list.

// The entry points.
mod data;
mod open;
mod unloading;

mod barrier;
mod closing;

mod gpu_thread;

mod deferral;

mod select;

mod lifecycle;

mod compress;
mod events;
mod kept;
mod outsiders;

mod reporting;

mod routes;

// What we know of open files.
mod session;

mod unlinked;

mod exclusion;

mod background;

mod interception;

#[allow(unsafe_code)]
mod call;

pub use barrier::{Barrier, barrier, inquire_length, needs_no_barrier};
pub use call::{Call, Shape};
pub use closing::close;
pub use compress::{Attribute, Definition, are_there_any as is_any_compressed, define};
pub use data::{data, forward_if_plain};
pub use deferral::{finish_all, wait};
pub use exclusion::{exclusively, inquire_if_classic, needs_no_lock, without_lock};
pub use kept::close_all_for_guest as close_kept_files;
pub use open::{Opening, open};
pub use reporting::is_every_call_timed;
pub use session::admission::{is_libnetcdf_up_to_date, may_know_length};
