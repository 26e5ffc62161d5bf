//! Moves values of any size between a strided row and adjacent bytes, and swaps their bytes.

use super::fill::fill;
use crate::sys::simd::widest;
use crate::sys::{HostSpan, HostSpanMut};

/// Gives `$body` a `$size` that is a constant for the sizes of numbers.
macro_rules! with_constant {
    ($size:ident, $body:expr) => {
        with_constant!($size, $body; 1, 2, 4, 8)
    };
    ($size:ident, $body:expr; $($constant:literal),*) => {
        match $size {
            $($constant => {
                let $size = $constant;
                $body
            })*
            _ => $body,
        }
    };
}

/// Evenly spaced values of `size` bytes in a span. `first` and `step` count values.
#[derive(Clone, Copy)]
pub struct Row {
    pub size: usize,
    pub first: usize,
    pub step: isize,
}

impl Row {
    /// The row without its first `count` values.
    #[inline]
    pub fn skip(self, count: usize) -> Self {
        Self { first: self.index(count), ..self }
    }

    #[inline(always)]
    fn index(&self, i: usize) -> usize {
        self.first.wrapping_add_signed(self.step.wrapping_mul(i as isize))
    }

    /// The first `count` values, if they are adjacent.
    #[inline]
    pub fn adjacent<'a>(&self, memory: HostSpan<'a>, count: usize) -> Option<&'a [u8]> {
        (self.step == 1 || count == 1)
            .then(|| memory.run(self.first * self.size, count * self.size))
    }

    /// Fills `values` from the start of the row.
    pub fn read(&self, memory: HostSpan, values: &mut [u8]) {
        let size = self.size;
        match self.step {
            0 => fill(values, memory.run(self.first * size, size)),
            2 if matches!(size, 1 | 2 | 4 | 8) => {
                let source = memory.run(self.first * size, 2 * values.len() - size);
                widest(
                    #[inline(always)]
                    || every_second(size, source, values),
                );
            }
            _ => with_constant!(size, {
                for (i, value) in values.chunks_exact_mut(size).enumerate() {
                    value.copy_from_slice(memory.run(self.index(i) * size, size));
                }
            }),
        }
    }

    /// Stores `values` at the start of the row, and touches nothing between them.
    pub fn write(&self, mut memory: HostSpanMut, values: &[u8]) {
        let size = self.size;
        with_constant!(size, {
            for (i, value) in values.chunks_exact(size).enumerate() {
                memory.run_mut(self.index(i) * size, size).copy_from_slice(value);
            }
        })
    }
}

/// Loads pairs as one wide integer and keeps the first half, a form that compilers vectorise.
#[inline(always)]
fn every_second(size: usize, source: &[u8], values: &mut [u8]) {
    macro_rules! narrow {
        ($pair:ty => $one:ty) => {
            for (value, pair) in values.as_chunks_mut().0.iter_mut().zip(source.as_chunks().0) {
                *value = (<$pair>::from_le_bytes(*pair) as $one).to_le_bytes();
            }
        };
    }
    match size {
        1 => narrow!(u16 => u8),
        2 => narrow!(u32 => u16),
        4 => narrow!(u64 => u32),
        _ => narrow!(u128 => u64),
    }
    let last = values.len() - size;
    values[last..].copy_from_slice(&source[2 * last..]);
}

/// Reverses the bytes of each number of `size` bytes.
pub fn swap(size: usize, values: &mut [u8]) {
    macro_rules! swap_each {
        ($type:ty) => {
            for value in values.as_chunks_mut().0 {
                *value = <$type>::from_le_bytes(*value).to_be_bytes();
            }
        };
    }
    widest(
        #[inline(always)]
        || match size {
            2 => swap_each!(u16),
            4 => swap_each!(u32),
            8 => swap_each!(u64),
            _ => {}
        },
    );
}
