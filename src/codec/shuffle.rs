//! HDF5's shuffle filter: byte `j` of every element goes to plane `j`. Bytes left over stay last.
//!
//! HDF5 defines it by [its source](https://github.com/HDFGroup/hdf5/blob/develop/src/H5Zshuffle.c).

use super::interface::{CORRUPT, Codec, Support};
use crate::model::Filter;
use crate::sys::memory::Buffer;
use crate::sys::simd::{join_planes, split_planes};

pub const CODEC: Codec = Codec {
    id: Filter::SHUFFLE_ID,
    compresses: false,
    check: |parameters| match parameters {
        [1..=u32::MAX] => Support::Supported,
        // HDF5 refuses most of these as well, but divides by a size of 0.
        _ => Support::Invalid,
    },
    encode: |parameters, bytes, _| {
        let mut shuffled = Buffer::new(bytes.len())?;
        shuffle(parameters[0] as usize, bytes, &mut shuffled);
        Ok(shuffled)
    },
    decode: |parameters, stored, bytes| {
        unshuffle(parameters[0] as usize, stored, bytes.get_mut(..stored.len()).ok_or(CORRUPT)?);
        Ok(stored.len())
    },
    growth: |_| 0,
};

/// Elements that the plain loops take at once, so that their passes stay in the cache.
const BLOCK: usize = 1024;

/// `src` and `dst` are equally long.
pub fn shuffle(size: usize, src: &[u8], dst: &mut [u8]) {
    shuffle_joined(size, src, &[], dst);
}

/// `src` and `dst` are equally long.
pub fn unshuffle(size: usize, src: &[u8], dst: &mut [u8]) {
    unshuffle_parted(size, src, dst, &mut []);
}

/// Shuffles `body` followed by a short `tail`, which saves joining them first.
pub fn shuffle_joined(size: usize, body: &[u8], tail: &[u8], dst: &mut [u8]) {
    assert_eq!(body.len() + tail.len(), dst.len());
    let layout = Layout::new(size, dst.len());
    let Layout { size, stride } = layout;
    let (elements, rest) = body.split_at(body.len() / size * size);
    let done = match size {
        1 => {
            dst[..body.len()].copy_from_slice(body);
            body.len()
        }
        2 => split_planes::<2>(elements, dst, stride),
        4 => split_planes::<4>(elements, dst, stride),
        8 => split_planes::<8>(elements, dst, stride),
        _ => 0,
    };
    for (block, elements) in elements[done * size..].chunks(BLOCK.saturating_mul(size)).enumerate()
    {
        for plane in 0..size {
            let bytes = &mut dst[plane * stride + done + block * BLOCK..];
            for (byte, element) in bytes.iter_mut().zip(elements.chunks_exact(size)) {
                *byte = element[plane];
            }
        }
    }
    for (i, &byte) in rest.iter().chain(tail).enumerate() {
        dst[layout.place(elements.len() + i)] = byte;
    }
}

/// The inverse of [`shuffle_joined`].
pub fn unshuffle_parted(size: usize, src: &[u8], body: &mut [u8], tail: &mut [u8]) {
    assert_eq!(body.len() + tail.len(), src.len());
    let layout = Layout::new(size, src.len());
    let (elements, rest) = body.split_at_mut(body.len() / layout.size * layout.size);
    unshuffle_from(layout.size, src, 0, elements);
    for (i, byte) in rest.iter_mut().chain(tail).enumerate() {
        *byte = src[layout.place(elements.len() + i)];
    }
}

/// Unshuffles just enough of `src` to fill `elements`, starting with element `first`.
pub fn unshuffle_from(size: usize, src: &[u8], first: usize, elements: &mut [u8]) {
    let (stride, src) = (src.len() / size, &src[first..]);
    let done = match size {
        1 => {
            elements.copy_from_slice(&src[..elements.len()]);
            elements.len()
        }
        2 => join_planes::<2>(src, stride, elements),
        4 => join_planes::<4>(src, stride, elements),
        8 => join_planes::<8>(src, stride, elements),
        _ => 0,
    };
    let blocks = elements[done * size..].chunks_mut(BLOCK.saturating_mul(size));
    for (block, elements) in blocks.enumerate() {
        for plane in 0..size {
            let bytes = &src[plane * stride + done + block * BLOCK..];
            for (byte, element) in bytes.iter().zip(elements.chunks_exact_mut(size)) {
                element[plane] = *byte;
            }
        }
    }
}

/// `size` planes of `stride` bytes.
#[derive(Clone, Copy)]
struct Layout {
    size: usize,
    stride: usize,
}

impl Layout {
    fn new(size: usize, len: usize) -> Self {
        let size = size.max(1);
        Self { size, stride: len / size }
    }

    /// Where the byte at `offset` goes.
    fn place(self, offset: usize) -> usize {
        let element = offset / self.size;
        if element < self.stride { offset % self.size * self.stride + element } else { offset }
    }
}
