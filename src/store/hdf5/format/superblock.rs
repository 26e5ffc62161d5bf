//! The superblock, which says where the file ends. A reader refuses any address past that end, and
//! any file that is shorter.

use super::checksum::Checksum;
use super::field::{Read, UNDEFINED, address, set_address};

/// What an HDF5 file starts with, unless it has a user block.
pub const SIGNATURE: [u8; 8] = *b"\x89HDF\r\n\x1a\n";

#[derive(Clone)]
pub struct Superblock {
    /// Its offset in the file, from which the addresses in all other structures count.
    pub at: u64,
    pub bytes: Vec<u8>,
    end_field: usize,
    root_field: usize,
    checksum: Checksum,
}

impl Superblock {
    /// Where one can be: at 0, or after a user block of 512, 1024, … bytes.
    pub fn places() -> impl Iterator<Item = u64> {
        std::iter::once(0).chain((9..63).map(|bit| 1 << bit))
    }

    /// Reads the superblock of a file of `len` bytes.
    pub fn find(read: Read, len: u64) -> Option<Self> {
        const LONGEST: usize = 100;
        let places = Self::places().take_while(|&at| at < len);
        let (at, mut bytes) = places
            .map_while(|at| Some((at, read(at, LONGEST)?.to_vec())))
            .find(|(_, bytes)| bytes.starts_with(&SIGNATURE))?;
        let (sizes, base_field, len, checksum) = match bytes[8] {
            0 => (13, 24, 96, Checksum::None),
            1 => (13, 28, 100, Checksum::None),
            2 | 3 => (9, 12, 48, Checksum::After(44)),
            _ => return None,
        };
        bytes.truncate(len);
        let known = bytes[sizes..sizes + 2] == [8, 8] && address(&bytes, base_field)? == at;
        let end_field = base_field + 16;
        let root_field = end_field + if bytes[8] < 2 { 24 } else { 8 };
        let is_sound = known && checksum.holds(&bytes);
        is_sound.then_some(Self { at, bytes, end_field, root_field, checksum })
    }

    /// The offset at which the file ends.
    pub fn end(&self) -> u64 {
        address(&self.bytes, self.end_field).unwrap_or(0)
    }

    /// Whether it has an extension, in which other programs ask for paged or lasting free space.
    pub fn has_extension(&self) -> bool {
        address(&self.bytes, self.end_field - 8) != Some(UNDEFINED)
    }

    /// The offset of the root group's header.
    pub fn root(&self) -> Option<u64> {
        address(&self.bytes, self.root_field)?.checked_add(self.at)
    }

    /// `bytes`, a later version of this superblock, with an end of at least `least_end`.
    pub fn replaced_by(&self, bytes: &[u8], least_end: u64) -> Vec<u8> {
        let later = Self { bytes: bytes.to_vec(), ..*self };
        let is_short = bytes.len() == self.bytes.len() && later.end() < least_end;
        if is_short { later.with_end(least_end) } else { later.bytes }
    }

    /// With the root group's header at the offset `root`.
    pub fn with_root_and_end(&self, root: u64, end: u64) -> Vec<u8> {
        let mut moved = self.clone();
        set_address(&mut moved.bytes, self.root_field, root - self.at);
        moved.with_end(end)
    }

    pub fn with_end(&self, end: u64) -> Vec<u8> {
        let mut bytes = self.bytes.clone();
        set_address(&mut bytes, self.end_field, end);
        self.checksum.renew(&mut bytes);
        bytes
    }
}
