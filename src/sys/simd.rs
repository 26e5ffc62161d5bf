//! Vector instructions, chosen at run time.

#[cfg(target_arch = "x86_64")]
pub use avx2::detected as has_avx2;

/// Runs `work`, compiled for AVX2 and BMI2 where the processor has them.
///
/// Only code that is inlined gains, so mark the closure and what it calls `#[inline(always)]`.
#[inline(always)]
pub fn widest<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if avx2::detected() {
        // SAFETY: the processor has the features.
        return unsafe { avx2::run(work) };
    }
    work()
}

/// Starts to fetch what follows `bytes`. The processor does not do that by itself across a page's end.
#[inline(always)]
pub fn prefetch_after(bytes: &[u8]) {
    let next = bytes.as_ptr_range().end;
    #[cfg(target_arch = "x86_64")]
    for line in 0..4 {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        // SAFETY: a prefetch never faults, so any address will do.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(next.wrapping_add(64 * line).cast()) };
    }
    let _ = next;
}

/// How many bytes from `at` on, up to `most`, equal those `distance` before them.
#[inline(always)]
pub fn common_prefix(bytes: &[u8], at: usize, distance: usize, most: usize) -> usize {
    let (ahead, behind) = (&bytes[at..], &bytes[at - distance..]);
    let most = most.min(ahead.len());
    let mut len = 0;
    for (a, b) in ahead.as_chunks::<32>().0.iter().zip(behind.as_chunks().0) {
        let equal = equal_bytes(a, b);
        if equal != u64::from(u32::MAX) || len + a.len() >= most {
            return most.min(len + equal.trailing_ones() as usize);
        }
        len += a.len();
    }
    len + ahead[len..most].iter().zip(&behind[len..]).take_while(|(a, b)| a == b).count()
}

/// Bit `i` says that `a[i]` equals `b[i]`. `N` is a multiple of 16, up to 64.
#[inline(always)]
pub fn equal_bytes<const N: usize>(a: &[u8; N], b: &[u8; N]) -> u64 {
    let mut equal = 0;
    for i in 0..N / 16 {
        equal |= u64::from(equal_of_16(a.as_chunks().0[i], b.as_chunks().0[i])) << (16 * i);
    }
    equal
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn equal_of_16(a: [u8; 16], b: [u8; 16]) -> u16 {
    use std::arch::x86_64::{_mm_cmpeq_epi8, _mm_movemask_epi8};
    // SAFETY: every x86-64 processor has SSE2.
    unsafe { _mm_movemask_epi8(_mm_cmpeq_epi8(bytemuck::cast(a), bytemuck::cast(b))) as u16 }
}

#[cfg(not(target_arch = "x86_64"))]
use equal_of_16_in_words as equal_of_16;

#[cfg(any(test, not(target_arch = "x86_64")))]
#[inline(always)]
fn equal_of_16_in_words(a: [u8; 16], b: [u8; 16]) -> u16 {
    const LOW: u64 = 0x7f7f_7f7f_7f7f_7f7f;
    let differing = u128::from_le_bytes(a) ^ u128::from_le_bytes(b);
    // The top bit of each zero byte is set, and the product gathers those in the top byte.
    let zeros = |word: u64| !(((word & LOW) + LOW) | word | LOW);
    let gathered = |word: u64| (zeros(word).wrapping_mul(0x0002_0408_1020_4081) >> 56) as u16;
    gathered(differing as u64) | gathered((differing >> 64) as u64) << 8
}

/// Shuffles leading elements of `N` bytes, a power of two, into planes that start `stride` bytes
/// apart. Returns how many it did.
pub fn split_planes<const N: usize>(elements: &[u8], planes: &mut [u8], stride: usize) -> usize {
    #[cfg(target_arch = "x86_64")]
    if avx2::detected() {
        // SAFETY: the processor has the features.
        return unsafe { avx2::split_planes::<N>(elements, planes, stride) };
    }
    let _ = (elements, planes, stride);
    0
}

/// The inverse of [`split_planes`].
pub fn join_planes<const N: usize>(planes: &[u8], stride: usize, elements: &mut [u8]) -> usize {
    #[cfg(target_arch = "x86_64")]
    if avx2::detected() {
        // SAFETY: the processor has the features.
        return unsafe { avx2::join_planes::<N>(planes, stride, elements) };
    }
    let _ = (elements, planes, stride);
    0
}

/// Each half of a vector works on 16 elements of its own. A round of packing or unpacking rotates
/// the bits of every byte's index by one, so log2(N) rounds make the transpose.
#[cfg(target_arch = "x86_64")]
mod avx2 {
    use bytemuck::{bytes_of, cast, pod_read_unaligned as load};
    use once_cell::race::OnceBool;
    use std::arch::x86_64::*;

    #[inline]
    pub fn detected() -> bool {
        static DETECTED: OnceBool = OnceBool::new();
        DETECTED.get_or_init(|| {
            is_x86_feature_detected!("avx2")
                && is_x86_feature_detected!("bmi1")
                && is_x86_feature_detected!("bmi2")
                && is_x86_feature_detected!("lzcnt")
                && is_x86_feature_detected!("popcnt")
        })
    }

    #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
    pub fn run<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    #[target_feature(enable = "avx2")]
    pub fn split_planes<const N: usize>(
        elements: &[u8],
        planes: &mut [u8],
        stride: usize,
    ) -> usize {
        let low_bytes = _mm256_set1_epi16(0xff);
        for (i, group) in elements.chunks_exact(32 * N).enumerate() {
            let mut vectors = [_mm256_setzero_si256(); N];
            for (j, vector) in vectors.iter_mut().enumerate() {
                let (low, high) = (&group[16 * j..][..16], &group[16 * (N + j)..][..16]);
                *vector = _mm256_set_m128i(load(high), load(low));
            }
            for _ in 0..N.ilog2() {
                let before = vectors;
                for j in 0..N / 2 {
                    let (a, b) = (before[2 * j], before[2 * j + 1]);
                    let even = (_mm256_and_si256(a, low_bytes), _mm256_and_si256(b, low_bytes));
                    let odd = (_mm256_srli_epi16::<8>(a), _mm256_srli_epi16::<8>(b));
                    vectors[j] = _mm256_packus_epi16(even.0, even.1);
                    vectors[N / 2 + j] = _mm256_packus_epi16(odd.0, odd.1);
                }
            }
            for (j, vector) in vectors.iter().enumerate() {
                planes[j * stride + 32 * i..][..32].copy_from_slice(bytes_of(vector));
            }
        }
        elements.len() / (32 * N) * 32
    }

    #[target_feature(enable = "avx2")]
    pub fn join_planes<const N: usize>(planes: &[u8], stride: usize, elements: &mut [u8]) -> usize {
        for (i, group) in elements.chunks_exact_mut(32 * N).enumerate() {
            let mut vectors = [_mm256_setzero_si256(); N];
            for (j, vector) in vectors.iter_mut().enumerate() {
                *vector = load(&planes[j * stride + 32 * i..][..32]);
            }
            for _ in 0..N.ilog2() {
                let before = vectors;
                for j in 0..N / 2 {
                    vectors[2 * j] = _mm256_unpacklo_epi8(before[j], before[N / 2 + j]);
                    vectors[2 * j + 1] = _mm256_unpackhi_epi8(before[j], before[N / 2 + j]);
                }
            }
            for (j, vector) in vectors.into_iter().enumerate() {
                let [low, high]: [[u8; 16]; 2] = cast(vector);
                group[16 * j..][..16].copy_from_slice(&low);
                group[16 * (N + j)..][..16].copy_from_slice(&high);
            }
        }
        elements.len() / (32 * N) * 32
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn words_compare_as_vectors_do() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..10_000 {
            let [a, b] = [(); 2].map(|()| [(); 16].map(|()| random.u8(..) & 0x81));
            let expected: u16 = (0..16).map(|i| u16::from(a[i] == b[i]) << i).sum();
            assert_eq!(
                [super::equal_of_16(a, b), super::equal_of_16_in_words(a, b)],
                [expected; 2]
            );
        }
    }
}
