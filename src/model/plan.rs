//! How a variable is stored. It is worked out once, and holds for the host and the device.

use super::{Conversion, Dims, Element, Filter, Quantize};

/// The coordinates of a chunk's first element.
pub type Key = Dims<usize>;

/// Contiguous storage is handled as if it were made of chunks of at most this size.
const BLOCK_BYTES: usize = 128 << 10;

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub element: Element,
    /// The file's byte order is not this machine's.
    pub swap: bool,
    /// Each dimension's fixed length, or `usize::MAX` if it is unlimited.
    pub limits: Dims<usize>,
    pub chunk: Dims<usize>,
    /// The chunks are our own blocks of a contiguous variable. The last of a row may be short.
    pub contiguous: bool,
    /// HDF5 gives chunks their space as soon as the variable grows to reach them.
    pub allocates_early: bool,
    pub filters: Vec<Filter>,
    /// One element, as stored, that stands wherever nothing was written. None under `NC_NOFILL`.
    pub fill: Option<Vec<u8>>,
}

impl Plan {
    /// The shape of the blocks of a contiguous variable. Each is one run of the file.
    pub fn blocks(shape: &[usize], element_size: usize) -> Dims<usize> {
        Self::blocks_of(BLOCK_BYTES, shape, element_size)
    }

    pub fn blocks_of(bytes: usize, shape: &[usize], element_size: usize) -> Dims<usize> {
        let mut room = (bytes / element_size).max(1);
        let mut block: Dims<usize> = shape.into();
        for length in block.iter_mut().rev() {
            let whole = (*length).max(1);
            *length = whole.min(room);
            room = (room / whole).max(1);
        }
        block
    }

    pub fn conversion(&self, memory: Element, quantize: Option<Quantize>) -> Conversion {
        Conversion { swap: self.swap, quantize, ..Conversion::between(memory, self.element) }
    }

    pub fn chunk_bytes(&self) -> usize {
        self.chunk.iter().product::<usize>() * self.element.size()
    }

    /// The size of what HDF5 allocates at once: contiguous storage, or an unfiltered chunk.
    pub fn storage_bytes(&self) -> u64 {
        let shape = if self.contiguous { &self.limits } else { &self.chunk };
        (shape.iter().product::<usize>() * self.element.size()) as u64
    }

    /// The size of one chunk before any filter.
    pub fn bytes_of(&self, key: &Key) -> usize {
        if self.contiguous { self.values_of(key) * self.element.size() } else { self.chunk_bytes() }
    }

    /// How many of a chunk's elements can ever hold a value. The others pad an edge chunk.
    pub fn values_of(&self, key: &Key) -> usize {
        self.values_within(key, &self.limits)
    }

    pub fn values_within(&self, key: &Key, extent: &[usize]) -> usize {
        let axes = key.iter().zip(&self.chunk).zip(extent);
        axes.map(|((origin, chunk), length)| length.saturating_sub(*origin).min(*chunk)).product()
    }

    pub fn is_padded(&self, key: &Key) -> bool {
        self.values_of(key) * self.element.size() < self.bytes_of(key)
    }

    /// Where a block lies in contiguous storage.
    pub fn block_offset(&self, key: &Key) -> u64 {
        let index = key.iter().zip(&self.limits).fold(0, |index, (at, length)| index * length + at);
        (index * self.element.size()) as u64
    }

    /// What a new chunk is made of before values arrive.
    pub fn background(&self) -> &[u8] {
        self.fill.as_deref().unwrap_or(&[0])
    }

    /// The element size, if the chain starts by shuffling. That step is then often merged with the
    /// copy from or to the caller's buffer.
    pub fn leading_shuffle(&self) -> Option<usize> {
        match self.filters.first() {
            Some(&Filter::Shuffle { size }) => Some(size),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_is_one_run_of_bounded_size() {
        assert!(Plan::blocks(&[], 8).is_empty());
        assert_eq!(Plan::blocks(&[7, 3], 4)[..], [7, 3]);
        assert_eq!(Plan::blocks(&[9, 1000, 1000], 4)[..], [1, 32, 1000]);
        assert_eq!(Plan::blocks(&[9, 1 << 30], 8)[..], [1, 1 << 14]);
        assert_eq!(Plan::blocks(&[5], 1 << 21)[..], [1]);
    }
}
