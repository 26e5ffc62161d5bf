//! The kernels' parameters, tables and constants. Each has a twin in `cuda/`, which explains it.

use bytemuck::{Pod, Zeroable};

pub const WALK_TILE: u32 = 8192;
pub const CHECKSUM_TILE: u32 = 32768;
pub const SHUFFLE_TILE: u32 = 4096;
pub const SHORTEST_LANE: u32 = 43;
pub const SEGMENT_BYTES: u32 = MOST_THREADS * 129;
/// The launch bound of every kernel.
pub const MOST_THREADS: u32 = 256;
/// Kernels count values and bytes in 32 bits, with room to overshoot.
pub const MOST_ITEMS: usize = 0xf000_0000;

macro_rules! shared_with_kernels {
    ($($name:ident { $($field:ident: $type:ty),* $(,)? })*) => {$(
        #[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
        #[repr(C)]
        pub struct $name {
            $(pub $field: $type),*
        }
    )*};
}

shared_with_kernels! {
    Loop { from_step: i64, to_step: i64, count: u32, flips: u32 }
    Side { address: u64, bytes: u64, first: u64 }
    Part {
        from: Side,
        to: Side,
        first_block: u32,
        values: u32,
        first_loop: u32,
        loop_count: u32,
        odd: u32,
        width: u32,
    }
    Walk { parts: u64, loops: u64, part_count: u32, loop_count: u32 }

    Type { kind: u32, bytes: u32 }
    Flush { inputs: u32, results: u32 }
    Binade { one_more_digit_from: u64, one_bit_less_from: u64, digits: i32, bits: i32 }
    Quantize { mode: u32, keep: u32, fill: u64, binades: u64, bits_per_digit: f64 }
    ConvertJob {
        walk: Walk,
        quantize: Quantize,
        from: Type,
        to: Type,
        flush: Flush,
        swap_first: u32,
        swap_last: u32,
        out_of_range_from: f64,
        out_of_range: u64,
    }

    CompareJob { left: u64, right: u64, bytes: u64, verdict: u64 }

    Chunk { data: u64, target: u64, fletcher: [u64; 2], adler: [u64; 2] }
    Batch {
        chunks: u64,
        chunk_count: u32,
        blocks_per_chunk: u32,
        data_bytes: u32,
        bytes: u32,
        planes: u32,
        plane_bytes: u32,
        blocks_before: u32,
        unused: u32,
    }
    DeflateJob { batch: Batch, results: u64, lengths: u64, depth: u32, header: u32 }
}

/// The values of `Type::kind`.
pub mod class {
    pub const SIGNED: u32 = 0;
    pub const UNSIGNED: u32 = 1;
    pub const REAL: u32 = 2;
}

/// The values of `Quantize::mode`. Zero leaves values alone.
pub mod mode {
    pub const BIT_GROOM: u32 = 1;
    pub const BIT_ROUND: u32 = 2;
    pub const GRANULAR_BIT_ROUND: u32 = 3;
}
