//! The HDF5 filters that the pipeline runs itself.

/// One filter of a dataset. A chain lists them in the order of writing, as the file stores it.
///
/// HDF5's own three have names, because the kernels and the merged steps look for them. Every other
/// filter is known by its number, so a new codec changes nothing here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Filter {
    /// Appends a 4-byte checksum.
    Fletcher32,
    /// Groups the bytes of elements of `size` bytes by significance. Bytes left over stay last.
    Shuffle { size: usize },
    /// One zlib stream, at a level from 0 to 9.
    Deflate { level: u32 },
    /// A filter that stock libnetcdf loads as a plugin, such as zstd.
    Plugin { id: u32, parameters: FilterParameters, compresses: bool },
    /// A compressor that is run by the library behind HDF5's own filter, such as blosc.
    Foreign { id: u32, parameters: FilterParameters },
}

impl Filter {
    pub const DEFLATE_ID: u32 = 1;
    pub const SHUFFLE_ID: u32 = 2;
    pub const FLETCHER32_ID: u32 = 3;

    /// The filter with HDF5's number `id`, whose parameters its codec has accepted.
    pub fn new(id: u32, parameters: FilterParameters, compresses: bool) -> Self {
        match (id, parameters.values()) {
            (Self::FLETCHER32_ID, _) => Self::Fletcher32,
            (Self::SHUFFLE_ID, &[size]) => Self::Shuffle { size: size as usize },
            (Self::DEFLATE_ID, &[level]) => Self::Deflate { level },
            _ => Self::Plugin { id, parameters, compresses },
        }
    }

    pub const fn id(self) -> u32 {
        match self {
            Self::Fletcher32 => Self::FLETCHER32_ID,
            Self::Shuffle { .. } => Self::SHUFFLE_ID,
            Self::Deflate { .. } => Self::DEFLATE_ID,
            Self::Plugin { id, .. } | Self::Foreign { id, .. } => id,
        }
    }

    pub fn parameters(self) -> FilterParameters {
        match self {
            Self::Fletcher32 => FilterParameters::default(),
            Self::Shuffle { size } => FilterParameters::one(size.try_into().unwrap_or(u32::MAX)),
            Self::Deflate { level } => FilterParameters::one(level),
            Self::Plugin { parameters, .. } | Self::Foreign { parameters, .. } => parameters,
        }
    }

    pub const fn compresses(self) -> bool {
        matches!(self, Self::Deflate { .. } | Self::Plugin { compresses: true, .. })
            || self.is_foreign()
    }

    /// Whether it needs a library that another process may lack.
    pub const fn is_foreign(self) -> bool {
        matches!(self, Self::Foreign { .. })
    }
}

/// The numbers that a file stores with a filter, which HDF5 calls `cd_values`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct FilterParameters {
    values: [u32; Self::MOST],
    len: u8,
}

impl FilterParameters {
    pub const MOST: usize = 8;

    /// None if there are more than [`Self::MOST`].
    pub fn new(given: &[u32]) -> Option<Self> {
        let mut values = [0; Self::MOST];
        values.get_mut(..given.len())?.copy_from_slice(given);
        Some(Self { values, len: given.len() as u8 })
    }

    pub const fn one(value: u32) -> Self {
        let mut values = [0; Self::MOST];
        values[0] = value;
        Self { values, len: 1 }
    }

    pub fn values(&self) -> &[u32] {
        &self.values[..self.len.into()]
    }
}
