//! The HDF5 filters that the pipeline runs itself.

/// One filter of a dataset. A chain lists them in the order of writing, as the file stores it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Filter {
    /// Appends a 4-byte checksum.
    Fletcher32,
    /// Groups the bytes of elements of `size` bytes by significance. Bytes left over stay last.
    Shuffle { size: usize },
    /// One zlib stream, at a level from 0 to 9.
    Deflate { level: u32 },
    /// One zstd frame that states its content size.
    Zstd { level: i32 },
}

impl Filter {
    pub const fn compresses(self) -> bool {
        matches!(self, Self::Deflate { .. } | Self::Zstd { .. })
    }
}
