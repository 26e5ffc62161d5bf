//! What becomes of a file once accepted data cannot be written.

use super::committer::Failure;
use super::file::{DiskFile, State};
use crate::error::{Error, ErrorKind, Result};
use crate::gpu::TransferError;
use crate::sys::guard;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static HAS_ANY_FAILED: AtomicBool = AtomicBool::new(false);

/// False if no file of this process has ever failed.
pub fn has_any_failed() -> bool {
    HAS_ANY_FAILED.load(Relaxed)
}

impl DiskFile {
    /// The error that ended this file's writing, if any. Only the first answer has the cause.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.has_failed()
            && let State::Failed { error, .. } = &*self.state()
        {
            let explained = self.explained.swap(true, Relaxed);
            return Err(if explained { Error::new(error.kind) } else { error.clone() });
        }
        Ok(())
    }

    #[inline]
    pub fn has_failed(&self) -> bool {
        if self.commits && guard::panics() != self.panics {
            self.fail("an internal error in ncgds");
        }
        self.troubled.load(Relaxed) && matches!(*self.state(), State::Failed { .. })
    }

    /// Accepted data cannot be written. Gives the error to return in the meantime.
    pub fn fail(&self, cause: impl std::fmt::Display) -> Error {
        self.fail_keeping(self.synced(), cause)
    }

    fn fail_keeping(&self, keep: u64, cause: impl std::fmt::Display) -> Error {
        let message = format!("cannot write {}: {cause}", self.name);
        if !self.for_netcdf {
            return Error::because(ErrorKind::File, message);
        }
        let remedy = "it keeps all that was synced, so close it and open it again";
        let error = Error::because(ErrorKind::File, format!("{message}; {remedy}"));
        HAS_ANY_FAILED.store(true, Relaxed);
        let state = &mut *self.state_mut();
        match state {
            State::Failed { .. } => {}
            State::Live if self.turn.get().is_none() => {
                self.set_state(state, State::Failed { error, keep })
            }
            // Another process may have made the file longer.
            _ => self.set_state(state, State::Failed { error, keep: u64::MAX }),
        }
        Error::new(ErrorKind::File)
    }

    pub(super) fn write_failed(&self, error: io::Error) -> Error {
        self.fail(with_remedy(error))
    }

    pub(super) fn read_failed(&self, error: TransferError) -> Error {
        self.has_failed_read.store(true, Relaxed);
        match error {
            TransferError::Gpu(error) => error,
            TransferError::File(error) => Error::because(
                ErrorKind::File,
                format!("cannot read {}: {error}; check the file system", self.name),
            ),
        }
    }

    pub(super) fn commit_failed(&self, Failure { error, undone }: Failure) -> Error {
        let cause = match error {
            TransferError::File(error) => with_remedy(error),
            TransferError::Gpu(error) => error.to_string(),
        };
        self.fail_keeping(if undone { self.synced() } else { u64::MAX }, cause)
    }
}

fn with_remedy(error: io::Error) -> String {
    match error.raw_os_error() {
        Some(libc::ENOSPC | libc::EDQUOT) => format!("{error}, free some space"),
        Some(libc::EFBIG) => format!("{error}, raise the limit (ulimit -f)"),
        _ => error.to_string(),
    }
}
