//! What the ordinary and the direct transfers of a file have in common.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// The unit of DMA, and of the rule that direct and buffered transfers keep apart.
pub const PAGE: usize = 4096;

/// Reads, with zeros past the end of the file.
pub fn read_or_zero(file: &File, mut at: u64, mut buffer: &mut [u8]) -> io::Result<()> {
    while !buffer.is_empty() {
        match file.read_at(buffer, at) {
            Ok(0) => break,
            Ok(read) => (at, buffer) = (at + read as u64, &mut buffer[read..]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    buffer.fill(0);
    Ok(())
}
