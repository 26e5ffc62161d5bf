//! What a block stands to lose against zlib if it is not searched thoroughly. Sizes are in bits.
//!
//! The constants are fitted to the sizes that zlib gives on real and on generated variables.

use super::bits::Bits;
use super::block::Block;
use super::coding::Coding;
use super::effort::Effort;
use super::gain::{Gain, Sampling};
use super::survey::Survey;
use super::symbols::{LONGEST_MATCH, Match};
use super::tokens::Tokens;
use std::ops::Range;

/// The survey of a block with fewer symbols may be wrong by [`DOUBT`].
const SMALL_BLOCK: usize = 6144;
const DOUBT: usize = 384;

/// What the blocks of a segment have in common.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub bytes: &'a [u8],
    pub has_planes: bool,
    /// The distance of runs.
    pub period: usize,
    pub effort: Effort,
}

pub struct Stake {
    pub range: Range<usize>,
    /// With runs alone.
    pub cost: usize,
    pub gain: Gain,
    /// What zlib spends on the runs and the literals, more than we do.
    pub lead: usize,
    pub doubt: usize,
    has_planes: bool,
    effort: Effort,
}

impl Stake {
    /// Surveys a block of runs at about `probes` places. Unless it is noise, `tokens` takes it, and
    /// it gets a coding.
    pub fn of(
        input: Input,
        block: &Block,
        tokens: &mut Tokens,
        survey: &mut Survey,
        probes: usize,
    ) -> (Self, Option<Coding>) {
        let Input { has_planes, effort, .. } = input;
        let (own, symbols) = (&input.bytes[block.range()], block.symbols());
        let is_noise = block.is_noise(input.bytes, effort.allowance);
        let mut sampling = Sampling {
            bytes: own.len(),
            cost: Bits::stored_cost(own.len()),
            literal_bits: 8,
            is_plane: has_planes,
            farthest_short: effort.depth.farthest_short(),
            probes,
        };
        let (mut gain, coding) = if is_noise {
            (survey.gain::<true>(own.iter().copied(), |_| 8, sampling), None)
        } else {
            let counts = tokens.load(input.bytes, block, Some(input.period as u16));
            let coding = Coding::new(&counts);
            sampling.cost = sampling.cost.min(coding.cost);
            sampling.literal_bits = coding.literal_bits(&counts);
            let (list, costs) = (tokens.list(), Tokens::costs(&coding.lengths));
            let cut = list.iter().map(|&token| token as u8);
            (survey.gain::<false>(cut, |i| costs[usize::from(list[i])], sampling), Some(coding))
        };
        let (cost, runs) = (sampling.cost, block.matches());
        gain.all += cost * runs.len() / symbols * effort.unseen / 100;

        let range = block.range();
        let doubt = if symbols < SMALL_BLOCK { DOUBT } else { 0 };
        let mut stake = Self { range, cost, gain, lead: 0, doubt, has_planes, effort };
        if effort.depth.is_greedy() && !stake.is_repetitive() {
            let by_chance = stake.lost_to_chance(symbols - runs.len(), sampling.literal_bits);
            stake.lead = (lead(runs, has_planes) + by_chance).min(cost / 4);
        }
        (stake, coding)
    }

    /// What zlib loses by the short matches that it finds by chance, which cost more than their
    /// literals. The survey sees few of them.
    fn lost_to_chance(&self, literals: usize, literal_bits: usize) -> usize {
        let hundredths_each = match (self.has_planes, literal_bits) {
            _ if !self.effort.counts_on_chance => 0,
            (true, ..4) => 40,
            (true, 4) => 25,
            (false, 6..8) if 8 * self.gain.all < self.cost => 8,
            _ => 0,
        };
        literals * hundredths_each / 100
    }

    /// Near the most that a survey can show, the block might shrink to next to nothing.
    fn is_repetitive(&self) -> bool {
        100 * self.gain.all > 39 * self.cost || 100 * self.gain.fragile > 42 * self.cost
    }

    /// What the block adds to the balance if it keeps to its runs.
    pub fn earned(&self) -> usize {
        let wasted = if self.effort.depth.is_greedy() { self.gain.wasted / 3 } else { 0 };
        self.effort.earnings(self.cost.saturating_sub(self.gain.all)) + self.lead + wasted
    }

    /// What runs alone forgo. Long repeats overlap less than the gain allows for.
    pub fn missed_by_runs(&self) -> usize {
        let Gain { all, fragile, wasted, .. } = self.gain;
        if self.is_repetitive() { self.cost } else { all.max(fragile.saturating_sub(wasted)) }
    }

    /// About the least that the quick search will be charged. Matches cost more than they save.
    pub fn missed_by_quick(&self) -> usize {
        if self.is_repetitive() && !self.effort.trusts_quick() {
            return self.cost;
        }
        self.gain.all * self.effort.missed / 1000
    }

    /// Whether the next block may well do without a thorough search, given this `balance`.
    pub fn is_close(&self, balance: usize) -> bool {
        let (gain, is_greedy) = (self.gain.all, self.effort.depth.is_greedy());
        (is_greedy && 8 * gain < self.cost) || (3 * gain < self.cost && gain <= 4 * balance)
    }
}

fn is_longest(run: &Match) -> bool {
    usize::from(run.len) == LONGEST_MATCH
}

/// At its greedy levels, zlib takes a run from an earlier one, and goes on with a long run from a
/// whole match back. Those distances take more bits than ours.
fn lead(runs: &[Match], has_planes: bool) -> usize {
    let goes_on =
        |pair: &&[Match]| is_longest(&pair[0]) & (pair[0].at + LONGEST_MATCH as u32 == pair[1].at);
    let shortest = if has_planes { 0 } else { 24 };
    let others = runs.iter().filter(|run| run.len >= shortest && !is_longest(run));
    5 * runs.windows(2).filter(goes_on).count() + 2 * others.count()
}
