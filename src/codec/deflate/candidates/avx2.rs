//! The steps of `portable.rs` in AVX2. The compiler does not find these instructions by itself.

use super::group::{
    Arrivals, FAR_NEARER, Found, GROUP, LONG_FACTORS, LONG_KEY, Place, SHORT_FACTOR, Seen, Steps,
};
use crate::sys::simd::has_avx2;
use bytemuck::{Pod, cast, cast_slice, pod_read_unaligned};
use std::arch::x86_64::*;

/// None if the processor lacks the instructions.
pub fn steps() -> Option<&'static Steps> {
    // SAFETY: the steps are handed out only if the processor has the instructions.
    static STEPS: Steps = unsafe {
        Steps {
            hash: [
                |seen, place, arrivals| hash::<false>(seen, place, arrivals),
                |seen, place, arrivals| hash::<true>(seen, place, arrivals),
            ],
            choose: |arrivals, found, links| choose(arrivals, found, links),
        }
    };
    has_avx2().then_some(&STEPS)
}

/// The vector that `values` start with.
#[inline(always)]
fn load<V: Pod, T: Pod>(values: &[T]) -> V {
    pod_read_unaligned(&cast_slice(values)[..size_of::<V>()])
}

/// The shuffle that makes eight overlapping words of bytes, the first of which starts at `from`.
const fn words(from: usize) -> [u8; 32] {
    let (mut order, mut i) = ([0; 32], 0);
    while i < order.len() {
        order[i] = (from + i / 4 + i % 4) as u8;
        i += 1;
    }
    order
}

#[target_feature(enable = "avx2")]
fn hash<const LONG: bool>(
    seen: &Seen,
    Place { base, period, bits }: Place,
    arrivals: &mut Arrivals,
) {
    let shift = _mm256_set1_epi32(32 - bits as i32);
    let lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    let mut positions = _mm256_add_epi32(_mm256_set1_epi32(base as i32), lanes);
    for eighth in 0..GROUP / 8 {
        let bytes = _mm256_broadcastsi128_si256(load(&seen[8 * eighth..]));
        let times = |order: [u8; 32], factor: u32| {
            let words = _mm256_shuffle_epi8(bytes, cast(order));
            _mm256_mullo_epi32(words, _mm256_set1_epi32(factor as i32))
        };
        let (hash, check) = if LONG {
            let last = times(const { words(LONG_KEY - 4) }, LONG_FACTORS[1]);
            let hash = _mm256_add_epi32(times(const { words(0) }, LONG_FACTORS[0]), last);
            (hash, _mm256_slli_epi32::<16>(hash))
        } else {
            let hash = times(const { words(0) }, SHORT_FACTOR);
            (hash, _mm256_slli_epi32::<8>(hash))
        };
        arrivals.slots.as_chunks_mut::<8>().0[eighth] = cast(_mm256_srlv_epi32(hash, shift));
        let entries = _mm256_add_epi32(check, positions);
        arrivals.entries.as_chunks_mut::<8>().0[eighth] = cast(entries);
        let in_a_run = _mm256_sub_epi32(entries, _mm256_set1_epi32(period as i32));
        arrivals.replaced.as_chunks_mut::<8>().0[eighth] = cast(in_a_run);
        positions = _mm256_add_epi32(positions, _mm256_set1_epi32(8));
    }
}

#[target_feature(enable = "avx2")]
fn choose([short, long]: &[Arrivals; 2], found: &mut Found, links: &mut [u16; GROUP]) {
    // Packing works on each half of a vector by itself.
    let in_order = |packed| _mm256_permute4x64_epi64::<0b11_01_10_00>(packed);
    let less_one = |values| _mm256_sub_epi16(values, _mm256_set1_epi16(1));
    let is_zero = |values| _mm256_cmpeq_epi16(values, _mm256_setzero_si256());
    let distances = |arrivals: &Arrivals, at: usize| {
        let difference =
            |at| _mm256_sub_epi32(load(&arrivals.entries[at..]), load(&arrivals.replaced[at..]));
        // The packing saturates, and the window is half of what is left.
        let packed = in_order(_mm256_packus_epi32(difference(at), difference(at + 8)));
        _mm256_andnot_si256(_mm256_srai_epi16::<15>(less_one(packed)), packed)
    };
    for sixteenth in 0..GROUP / 16 {
        let (short, long) = (distances(short, 16 * sixteenth), distances(long, 16 * sixteenth));
        links.as_chunks_mut::<16>().0[sixteenth] = cast(long);
        let either = _mm256_or_si256(long, _mm256_and_si256(short, is_zero(long)));
        found.distances.as_chunks_mut::<16>().0[sixteenth] = cast(either);
    }

    let bits = |masks: [__m256i; 4]| {
        let half = |a, b| _mm256_movemask_epi8(in_order(_mm256_packs_epi16(a, b))) as u32;
        u64::from(half(masks[0], masks[1])) | u64::from(half(masks[2], masks[3])) << 32
    };
    let is_poor = |at: usize| {
        let (here, next) = (load(&found.distances[at..]), load(&found.distances[at + 1..]));
        let excess = _mm256_subs_epu16(_mm256_srli_epi16::<FAR_NEARER>(here), less_one(next));
        _mm256_or_si256(is_zero(here), _mm256_cmpgt_epi16(excess, _mm256_setzero_si256()))
    };
    let is_short = |at: usize| is_zero(load(&links[at..]));
    let mut long_after = 0;
    for at in (0..GROUP / 64).rev().map(|quarter| 64 * quarter) {
        let long = !bits([is_short(at), is_short(at + 16), is_short(at + 32), is_short(at + 48)]);
        let poor = bits([is_poor(at), is_poor(at + 16), is_poor(at + 32), is_poor(at + 48)]);
        found.starts[at / 64] = long | !(poor | long >> 1 | long_after << 63);
        long_after = long;
    }
}
