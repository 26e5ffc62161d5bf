//! Printing, for a command whose output may be piped into `head`.

use std::io::{ErrorKind, Write};

use anyhow::Result;
use serde::Serialize;

/// Writes to stdout. A reader that has gone away is not an error.
pub fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(&(serde_json::to_string_pretty(value)? + "\n"))
}
