//! Which path the bytes took, why, and where the time went. `docs/report.md` is the user's view.
//!
//! A process keeps all that it has yet to report on a scoreboard, which outlives it. Whoever finds the
//! scoreboard of a process that has ended turns it into lines of JSON. A summary is the sum of such
//! lines. Imports point down this list.

// The start and the end of the process.
mod process;

// What a process counts while it runs.
pub mod clock;
mod live;
pub mod meters;
mod open_file;
mod tally;

// What a scoreboard says, and where that goes.
mod collect;
pub mod job_log;
mod snapshot;

// The report as text, and as values.
mod file;
mod lines;
mod readings;
mod remedies;
mod summary;
mod table;
mod totals;

pub use collect::{collect_ended, lines_of_running};
pub use file::{Counts, FileReport, VariableReport};
pub use lines::Job;
pub use open_file::{Access, OpenFile};
pub use process::{at_unload, count_from_now, prepare, so_far, start};
pub use readings::Meter;
pub use summary::summary;
pub use tally::{Path, Tally};
pub use totals::Totals;
