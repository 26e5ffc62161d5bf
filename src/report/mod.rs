//! Which path the bytes took, why, and whether ncgds helped. `docs/report.md` is the user's view.
//!
//! Imports point down this list.

// The start and the end of the process.
#[allow(unsafe_code)]
mod loader;
mod process;

// What is printed at exit.
mod summary;

mod no_files;

// What is printed or appended at each close.
mod publish;
mod table;

// The whole process, and its forked children.
mod children;
mod totals;

mod remedies;

// One file, and one variable.
mod file;

mod tally;

// What is measured while a report is wanted.
pub mod clock;
pub mod meters;

mod identity;

pub use file::{FileReport, VariableReport, text};
pub use process::{expect_files, note_open, start};
pub use publish::publish;
pub use tally::{Path, Tally};
