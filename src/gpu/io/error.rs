//! Which side of a transfer has failed.

use crate::error::Error;
use std::io;

#[derive(Debug)]
pub enum TransferError {
    File(io::Error),
    Gpu(Error),
}

impl From<io::Error> for TransferError {
    fn from(error: io::Error) -> Self {
        Self::File(error)
    }
}

impl From<Error> for TransferError {
    fn from(error: Error) -> Self {
        Self::Gpu(error)
    }
}

pub type TransferResult<T = ()> = Result<T, TransferError>;
