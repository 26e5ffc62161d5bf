//! What a file format must do to take a file from one sync to the next.

use super::held::Held;
use super::known::Known;
use super::scratch::Scratch;
use crate::gpu::{DeviceFile, TransferError};
use std::any::Any;
use std::fs::File;

/// It is only called with the file to itself.
pub trait Committer: Any + Send {
    /// Reads how the file of `len` bytes stands, and gives the end of its contents. A writer that was
    /// killed may have left bytes past that.
    fn survey(&mut self, file: &File, len: u64, known: &mut Known) -> u64;

    /// Writes all that is held, in an order that leaves the file valid after each write.
    fn commit(&mut self, pending: Pending) -> Result<(), Failure>;

    /// Whether a commit would do more than mark the file as closed.
    fn changes_contents(&mut self, pending: Pending) -> bool;
}

/// A file, and what waits to be written to it.
pub struct Pending<'a> {
    pub file: &'a File,
    pub device: &'a DeviceFile,
    pub held: &'a Held,
    pub known: &'a mut Known,
    pub scratch: &'a Scratch,
    /// The end of what the last commit left.
    pub synced: u64,
    /// The length that the file is to have.
    pub len: u64,
    /// Bytes past that length may be another process's.
    pub is_forked: bool,
    /// Another process has written the file, so the end of its contents must not move back.
    pub has_other_writer: bool,
    pub is_closing: bool,
    pub asks_late_errors: bool,
    /// Some write has gone straight to the file since the last commit.
    pub has_direct_writes: bool,
}

pub struct Failure {
    pub error: TransferError,
    /// The file is as the last commit left it. Otherwise it is valid, but needs its whole length.
    pub undone: bool,
}
