//! The numbers and addresses within a structure. All are little-endian.

use std::sync::Arc;

/// Gives so many bytes from an offset of the file.
pub type Read<'a> = &'a dyn Fn(u64, usize) -> Option<Arc<[u8]>>;

/// The address of nothing.
pub const UNDEFINED: u64 = u64::MAX;

/// The number of `size` bytes at `at`.
#[inline]
pub fn number(bytes: &[u8], at: usize, size: usize) -> Option<u64> {
    let field = bytes.get(at..at.checked_add(size)?).filter(|_| size <= 8)?;
    let mut padded = [0; 8];
    padded[..size].copy_from_slice(field);
    Some(u64::from_le_bytes(padded))
}

#[inline]
pub fn address(bytes: &[u8], at: usize) -> Option<u64> {
    number(bytes, at, 8)
}

pub fn set_address(bytes: &mut [u8], at: usize, address: u64) {
    bytes[at..at + 8].copy_from_slice(&address.to_le_bytes());
}
