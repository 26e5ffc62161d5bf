//! The open file, and transfers that are made at once, whatever is queued.

use super::write::Write;
use crate::disk::FileId;
use crate::error::{Error, Result, printable};
use crate::gpu::{CufilePolicy, DeviceFile, DeviceSpan, TransferError, Transport};
use crate::stages::device::copy_together;
use crate::sys::file::{free_space, read_or_zero};
use crate::sys::memory::Buffer;
use std::fs::{File, Metadata};
use std::io::{self, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// How much of a pattern is written at a time. It stays in the processor's cache.
const REPEATED_BYTES: u64 = 128 << 10;
/// Every file system that is likely to hold a netCDF file allows one of this length.
const SURELY_ALLOWED: u64 = 1 << 40;

pub struct PlainFile {
    pub id: FileId,
    pub device: DeviceFile,
    pub(super) file: Arc<File>,
    /// As it is shown in messages.
    pub(super) name: String,
    /// Its length at the open, or the end of the furthest write since, made or queued.
    pub(super) end: AtomicU64,
    pub(super) is_in_background: AtomicBool,
    pub(super) has_queue: AtomicBool,
    pub(super) is_closed: AtomicBool,
    /// Of a queued write. Nothing is written after it.
    pub(super) failure: OnceLock<Error>,
}

/// The system's number for an error is its netCDF status too.
fn status_of(error: io::Error) -> Error {
    Error::from_status(error.raw_os_error().unwrap_or(libc::EIO))
}

fn status_of_transfer(error: TransferError) -> Error {
    match error {
        TransferError::File(error) => status_of(error),
        TransferError::Gpu(error) => error,
    }
}

impl PlainFile {
    pub fn new(
        file: File,
        metadata: &Metadata,
        path: &Path,
        writable: bool,
        policy: CufilePolicy,
    ) -> Self {
        let file = Arc::new(file);
        Self {
            id: FileId::from(metadata),
            device: DeviceFile::new(file.clone(), writable, policy),
            file,
            name: printable(path.as_os_str().as_bytes()),
            end: AtomicU64::new(metadata.len()),
            is_in_background: AtomicBool::new(false),
            has_queue: AtomicBool::new(false),
            is_closed: AtomicBool::new(false),
            failure: OnceLock::new(),
        }
    }

    /// Nothing has been written from here on, unless by another process or another open.
    pub fn end(&self) -> u64 {
        self.end.load(Relaxed)
    }

    pub fn free_space(&self) -> u64 {
        free_space(&self.file)
    }

    #[inline]
    pub fn has_failed(&self) -> bool {
        self.failure.get().is_some()
    }

    pub(super) fn len_now(&self) -> Result<u64> {
        self.file.metadata().map(|metadata| metadata.len()).map_err(status_of)
    }

    pub(super) fn read_now(&self, at: u64, bytes: &mut [u8]) -> Result<()> {
        // A damaged header can name an offset that no file has. A read would not say so.
        if at > SURELY_ALLOWED {
            (&*self.file).seek(SeekFrom::Start(at)).map_err(status_of)?;
        }
        read_or_zero(&self.file, at, bytes).map_err(status_of)
    }

    pub(super) fn read_device_now(&self, at: u64, span: &DeviceSpan) -> Result<Transport> {
        self.device.read_at(span, at).map_err(status_of_transfer)
    }

    pub(super) fn write_bytes_now(&self, at: u64, bytes: &[u8]) -> Result<()> {
        self.file.write_all_at(bytes, at).map_err(status_of)
    }

    pub(super) fn write_now(&self, write: &Write) -> Result<()> {
        match write {
            Write::Bytes(at, bytes) => self.write_bytes_now(*at, bytes),
            Write::Repeated(range, pattern) => {
                let mut bytes =
                    Buffer::new((range.end - range.start).min(REPEATED_BYTES) as usize)?;
                pattern.paint(range.start, &mut bytes);
                range.clone().step_by(REPEATED_BYTES as usize).try_for_each(|at| {
                    self.write_bytes_now(at, &bytes[..REPEATED_BYTES.min(range.end - at) as usize])
                })
            }
            Write::Device(write) => {
                let transport =
                    self.device.write(&mut write.pieces.clone(), u64::MAX, copy_together);
                let why_staged = transport.map_err(status_of_transfer)?.why_staged();
                why_staged.into_iter().for_each(&write.on_staged);
                Ok(())
            }
        }
    }
}
