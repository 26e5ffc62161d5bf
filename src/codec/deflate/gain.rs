//! From the repeats that a survey has met to the bits that matches would save.
//!
//! The constants are fitted to the sizes that zlib gives on real and on generated variables.

use super::symbols::SHORTEST_MATCH;

/// How far a repeat is followed in each direction.
pub const REACH: usize = 16;
/// A match that saves this many bits is no accident.
const LONG: usize = 24;

/// What the survey must know of a block.
#[derive(Clone, Copy)]
pub struct Sampling {
    /// The bytes that its tokens stand for, and the bits that they cost.
    pub bytes: usize,
    pub cost: usize,
    /// About the bits of a literal.
    pub literal_bits: usize,
    /// Whether the bytes are one of each element, not all of them in turn.
    pub is_plane: bool,
    /// The farthest that a match of three bytes is taken from.
    pub farthest_short: usize,
    pub probes: usize,
}

/// A repeat that a probe has met. Its length and distance count tokens.
pub struct Hit {
    pub len: usize,
    pub distance: usize,
    /// What its tokens cost now.
    pub bits: usize,
    /// The least length at which the probe would have met it.
    pub key: usize,
    /// Whether its source lies before the block.
    pub from_before: bool,
}

/// In bits.
#[derive(Clone, Copy, Default)]
pub struct Gain {
    pub all: usize,
    /// The part in long or regular repeats.
    pub fragile: usize,
    /// The part whose source lies before the block.
    pub from_before: usize,
    /// What zlib would lose by matches that cost more than their literals.
    pub wasted: usize,
}

impl Gain {
    /// Sums up the `hits` of a probe in every `step` of `tokens` tokens.
    pub fn of(hits: &[Hit], tokens: usize, step: usize, sampling: Sampling) -> Self {
        // About the extra bits of the distance in bytes.
        let spread = 16 * sampling.bytes / tokens.max(1);
        let reach = |hit: &Hit| (hit.distance * spread / 16).max(1).ilog2().min(15) as usize;
        let (mut lens, mut reaches) = ([0; 2 * REACH + 1], [0; 16]);
        for hit in hits {
            lens[hit.len] += 1;
            reaches[reach(hit)] += 1;
        }
        // A match is the cheaper, the more there are of its length and of about its distance.
        let surprise = |count: usize, of: usize| (of / count.max(1)).max(1).ilog2() as usize;
        let probes = tokens / step;
        // Many matches of one length have hardly any cost but their distance.
        let is_uniform = sampling.literal_bits >= 6
            && 8 * hits.len() >= probes
            && lens.iter().any(|&count| 8 * count >= 7 * hits.len());
        let (mut sum, mut long, mut lost, mut regular, mut last) = (Self::default(), 0, 0, 0, 0);
        for hit in hits {
            if hit.len == SHORTEST_MATCH && hit.distance > sampling.farthest_short {
                continue;
            }
            let reach = reach(hit);
            // Among whole elements, a match takes out the high bytes, which makes the rest cheaper.
            let least = match (is_uniform, sampling.is_plane) {
                (true, _) => 0,
                (false, false) => 1,
                (false, true) => 3,
            };
            let cost = least
                + reach
                + surprise(lens[hit.len], hits.len())
                + surprise(reaches[reach], probes);
            let saved = hit.bits.saturating_sub(cost);
            // At so many places a probe would have met this match, or one that overlaps it.
            let places = hit.len.saturating_sub(hit.key) + 2;
            let share = saved * step / places;
            *(if saved >= LONG { &mut long } else { &mut sum.all }) += share;
            sum.from_before += if hit.from_before { share } else { 0 };
            lost += cost.saturating_sub(hit.bits) * step / hit.len;
            if hit.distance == std::mem::replace(&mut last, hit.distance) {
                regular += hit.bits * step / hit.len;
            }
        }
        // zlib takes matches that do not pay too. Where chance makes many, the rest are overrated.
        let lost = if sampling.is_plane { lost * 3 / 5 } else { 0 };
        let wasted = lost.saturating_sub(sum.all);
        let all = sum.all.saturating_sub(lost) + long - (long / 2).min(wasted) + regular / 8;
        // Repeats overlap, and the more so the more there are.
        let apart = |bits: usize| bits * sampling.cost / (sampling.cost + all).max(1);
        Self {
            all: apart(all),
            fragile: apart(long + regular / 2),
            from_before: apart(sum.from_before),
            wasted,
        }
    }
}
