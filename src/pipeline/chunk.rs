//! A chunk in host memory.

use super::view::View;
use crate::error::Result;
use crate::model::{Conversion, Direction, Plan, RangeStatus, Window};
use crate::report::meters;
use crate::stages::host;
use crate::sys::memory::Buffer;

/// Below this, values are copied from and to the cache on the spot.
pub const SMALL: usize = 32 << 10;

/// A whole chunk in host memory, with no filter applied but perhaps the leading shuffle.
pub struct HostChunk {
    pub bytes: Buffer,
    pub shuffled: bool,
}

impl HostChunk {
    /// The chunk of `len` bytes that was `stored` without the filters whose bits are set in `skipped`.
    /// With `lazy`, a leading shuffle is left in place.
    pub fn decode(
        plan: &Plan,
        (stored, skipped): (Buffer, u32),
        len: usize,
        lazy: bool,
    ) -> Result<Self> {
        if plan.filters.is_empty() {
            return Ok(Self { bytes: stored, shuffled: false });
        }
        let shuffled = lazy && plan.leading_shuffle().is_some() && skipped & 1 == 0;
        let mut bytes = Buffer::new(len)?;
        decode_into(plan, skipped | u32::from(shuffled), stored, &mut bytes)?;
        Ok(Self { bytes, shuffled })
    }

    /// The values in order.
    pub fn plain(&mut self, plan: &Plan) -> Result<&mut [u8]> {
        if let Some(size) = plan.leading_shuffle().filter(|_| self.shuffled) {
            let mut bytes = Buffer::new(self.bytes.len())?;
            host::unshuffle(size, &self.bytes, &mut bytes);
            *self = Self { bytes, shuffled: false };
        }
        Ok(&mut self.bytes)
    }

    /// Copies values out to the caller. With `for_more`, a short run leaves the chunk plain, so that
    /// the next can be copied on the spot.
    pub fn deliver(
        &mut self,
        plan: &Plan,
        conversion: &Conversion,
        view: &mut View,
        for_more: bool,
    ) -> Result<RangeStatus> {
        let (size, first) = (plan.element.size(), view.window().chunk);
        if self.shuffled
            && plan.leading_shuffle() == Some(size)
            && (!for_more || is_long(plan, view.window()))
            && let Some(run) = view.verbatim(conversion)
        {
            host::unshuffle_from(size, &self.bytes, first, run);
            return Ok(RangeStatus::InRange);
        }
        Ok(view.scatter(conversion, self.plain(plan)?))
    }

    /// The bytes to store.
    pub fn encode(self, plan: &Plan) -> Result<Buffer> {
        let stored = match plan.leading_shuffle().filter(|_| self.shuffled) {
            Some(planes) => host::encode(&plan.filters[1..], self.bytes, planes),
            None => host::encode(&plan.filters, self.bytes, 1),
        }?;
        meters::count_chunk(Direction::Put, plan, stored.len());
        Ok(stored)
    }
}

/// Undoes the filters of a stored chunk, but for those whose bits are set in `skipped`.
pub fn decode_into(plan: &Plan, skipped: u32, stored: Buffer, chunk: &mut [u8]) -> Result<()> {
    let len = stored.len();
    host::decode(&plan.filters, skipped, stored, chunk)?;
    meters::count_chunk(Direction::Get, plan, len);
    Ok(())
}

/// Whether a window is worth unshuffling by itself.
pub fn is_long(plan: &Plan, window: &Window) -> bool {
    window.values() * plan.element.size() >= SMALL.min(plan.chunk_bytes())
}

/// The offset in the caller's buffer of `len` bytes that are the window's, just as they are stored.
pub fn verbatim(conversion: &Conversion, window: &Window, len: usize) -> Option<usize> {
    let size = conversion.file.size();
    (conversion.is_copy() && window.is_run() && window.values() * size == len)
        .then_some(window.user * size)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Element, Filter, Slab};
    use crate::sys::HostSpanMut;

    /// The cache serves small gets on the spot only from a chunk that is plain.
    #[test]
    fn only_a_short_get_with_more_to_come_unshuffles_the_chunk() {
        let (element, values) = (Element::Bytes(4), SMALL);
        let plan = Plan {
            element,
            swap: false,
            limits: [values][..].into(),
            chunk: [values][..].into(),
            contiguous: false,
            allocates_early: false,
            filters: vec![Filter::Shuffle { size: 4 }],
            fill: None,
        };
        let plain: Vec<u8> = (0..values as u32).flat_map(u32::to_le_bytes).collect();
        let mut chunk = HostChunk { bytes: Buffer::new(plain.len()).unwrap(), shuffled: true };
        host::shuffle(4, &plain, &mut chunk.bytes);
        let conversion = Conversion::copy(4);
        for (count, for_more, stays_shuffled) in
            [(SMALL / 4, true, true), (1, false, true), (1, true, false)]
        {
            let (slab, mut got) =
                (Slab::new(&[5], &[count], None, None, false), vec![0; 4 * count]);
            let mut user = HostSpanMut::writing(&mut got);
            for (_, mut view) in View::parts(&mut user, 4, &slab, &plan.chunk) {
                assert_eq!(
                    chunk.deliver(&plan, &conversion, &mut view, for_more),
                    Ok(RangeStatus::InRange)
                );
            }
            assert!(got == plain[20..][..4 * count]);
            assert_eq!(chunk.shuffled, stays_shuffled);
        }
    }
}
