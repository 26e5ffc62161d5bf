//! Errors, their netCDF status codes, and the one line on stderr that explains some of them.

use crate::stderr;
use std::ffi::c_int;
use std::fmt;
use std::sync::Arc;

/// The netCDF status codes that we return or look for.
pub mod code {
    use std::ffi::c_int;

    pub const NOERR: c_int = 0;
    pub const EINVAL: c_int = -36;
    pub const ENOTINDEFINE: c_int = -38;
    pub const EINVALCOORDS: c_int = -40;
    pub const ENAMEINUSE: c_int = -42;
    pub const EBADTYPE: c_int = -45;
    pub const ECHAR: c_int = -56;
    pub const EEDGE: c_int = -57;
    pub const ESTRIDE: c_int = -58;
    pub const ERANGE: c_int = -60;
    pub const ENOMEM: c_int = -61;
    pub const EIO: c_int = -68;
    pub const EINTERNAL: c_int = -92;
    pub const EHDFERR: c_int = -101;
    pub const ENOPAR: c_int = -114;
    pub const EMAPTYPE: c_int = -121;
    pub const ENOTBUILT: c_int = -128;
    pub const EMPI: c_int = -131;
    pub const ENOFILTER: c_int = -136;
}

/// What has gone wrong. Code decides by this, and only a caller in C gets a status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// What libnetcdf has returned, or would for the call's arguments.
    Status(c_int),
    /// A setting or a buffer is bad.
    Invalid,
    /// The file is damaged or cannot be read or written, or HDF5 has refused a call on it.
    File,
    HostMemory,
    GpuMemory,
    /// CUDA or cuFile has failed.
    Gpu,
    Mpi,
    /// The libraries, or the GPU's kernels, cannot do this.
    Unavailable,
    /// A fault of ours.
    Internal,
}

/// A failure, with its cause when the status alone cannot tell it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub kind: ErrorKind,
    pub cause: Option<Arc<str>>,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// A failure whose status speaks for itself.
    pub const fn new(kind: ErrorKind) -> Self {
        Self { kind, cause: None }
    }

    pub const fn from_status(status: c_int) -> Self {
        Self::new(ErrorKind::Status(status))
    }

    /// A failure whose cause and remedy are printed when it reaches the caller.
    pub fn because(kind: ErrorKind, cause: impl fmt::Display) -> Self {
        Self { kind, cause: Some(cause.to_string().into()) }
    }

    pub fn status(&self) -> c_int {
        match self.kind {
            ErrorKind::Status(status) => status,
            ErrorKind::Invalid => code::EINVAL,
            ErrorKind::File => code::EHDFERR,
            ErrorKind::HostMemory | ErrorKind::GpuMemory => code::ENOMEM,
            ErrorKind::Gpu => code::EIO,
            ErrorKind::Mpi => code::EMPI,
            ErrorKind::Unavailable => code::ENOTBUILT,
            ErrorKind::Internal => code::EINTERNAL,
        }
    }

    /// Turns the status of a libnetcdf call into a result.
    pub fn check(status: c_int) -> Result<()> {
        if status == code::NOERR { Ok(()) } else { Err(Self::from_status(status)) }
    }

    /// The status as it is told to other ranks. No status of ours is below 2.
    pub fn as_byte(&self) -> u8 {
        u8::try_from(-self.status()).ok().filter(|&byte| byte > 1).unwrap_or(-code::EHDFERR as u8)
    }

    pub fn from_byte(byte: u8) -> Self {
        Self::from_status(-c_int::from(byte))
    }

    /// Prints the cause, if there is one, and gives the status to return to C.
    pub fn surface(self) -> c_int {
        if let Some(cause) = &self.cause {
            warn(cause);
        }
        self.status()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.cause {
            Some(cause) => f.write_str(cause),
            None => write!(f, "netCDF status {}", self.status()),
        }
    }
}

impl std::error::Error for Error {}

/// Writes one line to stderr, in one piece.
pub fn warn(message: impl fmt::Display) {
    stderr::write(&format!("ncgds: {}\n", printable(message.to_string().as_bytes())));
}

/// A name as text: itself if it is UTF-8, and else with the stray bytes as `\xNN`.
pub fn text(name: &[u8]) -> String {
    name.utf8_chunks().fold(String::new(), |text, piece| {
        format!("{text}{}{}", piece.valid(), piece.invalid().escape_ascii())
    })
}

/// Text that is safe on a terminal and stays on one line: control characters and bytes that are
/// not UTF-8 become escapes.
pub fn printable(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for piece in bytes.utf8_chunks() {
        for c in piece.valid().chars() {
            if c.is_control() || matches!(c, '\u{2028}' | '\u{2029}') {
                text.extend(c.escape_default());
            } else {
                text.push(c);
            }
        }
        text.extend(piece.invalid().escape_ascii().map(char::from));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::printable;

    #[test]
    fn hostile_names_stay_on_one_line() {
        assert_eq!(printable(b"a\n\x1b[2J\xff\"\xc3\xa9"), "a\\n\\u{1b}[2J\\xff\"é");
    }
}
