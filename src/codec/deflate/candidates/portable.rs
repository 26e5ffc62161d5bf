//! The steps for any processor, which also define what the others must give.

use super::group::{
    Arrivals, FAR_NEARER, Found, GROUP, LONG_FACTORS, LONG_KEY, Place, SHORT_FACTOR, Seen, Steps,
};
use crate::codec::deflate::symbols::WINDOW;
use crate::sys::simd::equal_bytes;

pub static STEPS: Steps = Steps { hash: [hash::<false>, hash::<true>], choose };

fn hash<const LONG: bool>(
    seen: &Seen,
    Place { base, period, bits }: Place,
    arrivals: &mut Arrivals,
) {
    let word = |at: usize| u32::from_le(bytemuck::pod_read_unaligned(&seen[at..at + 4]));
    for i in 0..GROUP {
        let (hash, check) = if LONG {
            let last = word(i + LONG_KEY - 4).wrapping_mul(LONG_FACTORS[1]);
            let hash = word(i).wrapping_mul(LONG_FACTORS[0]).wrapping_add(last);
            (hash, hash << 16)
        } else {
            let hash = word(i).wrapping_mul(SHORT_FACTOR);
            (hash, hash << 8)
        };
        arrivals.slots[i] = hash >> (32 - bits);
        arrivals.entries[i] = check.wrapping_add(base + i as u32);
        arrivals.replaced[i] = arrivals.entries[i].wrapping_sub(period);
    }
}

fn choose([short, long]: &[Arrivals; 2], found: &mut Found, links: &mut [u16; GROUP]) {
    let distance = |arrivals: &Arrivals, i: usize| {
        let difference = arrivals.entries[i].wrapping_sub(arrivals.replaced[i]);
        if difference <= WINDOW as u32 { difference as u16 } else { 0 }
    };
    let mut is_long = [false; GROUP + 1];
    for i in 0..GROUP {
        links[i] = distance(long, i);
        is_long[i] = links[i] > 0;
        found.distances[i] = if is_long[i] { links[i] } else { distance(short, i) };
    }
    let mut is_start = [0; GROUP];
    for i in 0..GROUP {
        let (here, next) = (found.distances[i], found.distances[i + 1]);
        let yields = is_long[i + 1] | (next.wrapping_sub(1) < here >> FAR_NEARER);
        is_start[i] = u8::from(is_long[i] | ((here > 0) & !yields));
    }
    for (starts, is_start) in found.starts.iter_mut().zip(is_start.as_chunks().0) {
        *starts = equal_bytes(is_start, &[1; 64]);
    }
}
