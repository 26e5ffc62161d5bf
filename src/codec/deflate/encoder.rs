//! Decides what becomes of each block of a segment: it is coded with its runs alone, searched
//! quickly, or searched thoroughly.
//!
//! The thorough search gives zlib's size. Every block earns a share of its own size as an allowance,
//! and a faster way is taken if what it is estimated to forgo fits in what has been earned.

use super::bits::Bits;
use super::block::Block;
use super::coding::Coding;
use super::effort::{Depth, Effort};
use super::quick::Quick;
use super::runs;
use super::stake::{Input, Stake};
use super::survey::Survey;
use super::symbols::WINDOW;
use super::thorough::Thorough;
use super::tokens::Tokens;
use crate::codec::segments::Segment;
use std::ops::Range;

/// Up to this many bytes are too few for a survey, and are searched thoroughly.
const SMALL_SEGMENT: usize = 8192;
const FEWEST_PROBES: usize = 40;
/// How many blocks the quick search may add to one that was surveyed.
const UNSURVEYED: usize = 4;

/// The tables, which outlast a segment.
pub struct Encoder {
    block: Block,
    tokens: Tokens,
    survey: Survey,
    quick: Quick,
    thorough: Thorough,
}

impl Encoder {
    pub fn new() -> Self {
        let (survey, quick, thorough) = (Survey::new(), Quick::new(), Thorough::new());
        Self { block: Block::new(), tokens: Tokens::new(), survey, quick, thorough }
    }

    /// Writes the blocks of `segment`.
    pub fn compress(&mut self, segment: &Segment, effort: Effort, bits: &mut Bits) {
        // Matches may reach back into the segment before, as the reader has that by then.
        let origin = segment.range.start.saturating_sub(WINDOW);
        let (bytes, has_planes) = (&segment.bytes[origin..segment.range.end], segment.has_planes());
        let period = if has_planes { 1 } else { runs::period(bytes) };
        let input = Input { bytes, has_planes, period, effort };
        let (tables, balance, surveyed, surveyed_end, is_quick_stale) = (self, 0, 0, 0, true);
        Pass { tables, segment, origin, input, balance, surveyed, surveyed_end, is_quick_stale }
            .run(bits);
    }
}

/// The work on one segment. Positions count from `origin` of the chunk, and sizes are in bits.
struct Pass<'a> {
    tables: &'a mut Encoder,
    segment: &'a Segment<'a>,
    origin: usize,
    input: Input<'a>,
    /// What has been earned and not spent.
    balance: usize,
    /// How many blocks have been surveyed.
    surveyed: usize,
    /// Where the last of them ends.
    surveyed_end: usize,
    /// Whether the quick search remembers another input, or bytes that are still ahead.
    is_quick_stale: bool,
}

impl Pass<'_> {
    fn run(mut self, bits: &mut Bits) {
        let Input { bytes, effort, .. } = self.input;
        let mut at = self.segment.range.start - self.origin;
        self.tables.thorough.clear();
        self.tables.survey.clear(bytes.len());
        self.survey_window_before(at);
        loop {
            at = match bytes.len() {
                ..=SMALL_SEGMENT => self.search_thoroughly(0, at..bytes.len(), effort.depth, bits),
                _ => self.advance(at, bits),
            };
            if at == bytes.len() {
                return;
            }
        }
    }

    /// Writes a block or more from `start`, and gives their end.
    fn advance(&mut self, start: usize, bits: &mut Bits) -> usize {
        let Input { bytes, period, effort: Effort { depth, .. }, .. } = self.input;
        let starts_plane = (self.origin + start).is_multiple_of(self.segment.plane);
        if !starts_plane {
            self.survey_window_before(start);
        }
        self.fill(start, 0, |it, limit| runs::extend(&mut it.block, bytes, limit, period));
        let (stake, coding) = self.survey();
        if self.afford(stake.earned(), stake.missed_by_runs() + stake.doubt) {
            return self.write(coding, bits);
        }
        // Entering the planes before takes time, which is saved if the survey saw no use for them.
        let is_apart =
            starts_plane && start >= SMALL_SEGMENT && 32 * stake.gain.from_before <= stake.gain.all;
        let first = if is_apart { start } else { start.saturating_sub(WINDOW) };

        let mut missed = stake.missed_by_quick();
        if missed + stake.doubt <= self.balance + stake.earned() {
            match self.search_quickly(first, &stake, bits) {
                Ok(end) => return end,
                Err(measured) => missed = missed.max(measured),
            }
        }
        if let Some(shallow) = depth.shallower()
            && 4 * stake.gain.fragile < stake.cost
            && self.afford(0, missed / 2 + stake.doubt)
        {
            return self.search_thoroughly(first, stake.range, shallow, bits);
        }
        let end =
            if stake.is_close(self.balance) { stake.range.end } else { self.plane_end(start) };
        self.search_thoroughly(first, start..end, depth, bits)
    }

    /// Books both amounts, unless that would leave a debt.
    fn afford(&mut self, earned: usize, spent: usize) -> bool {
        (self.balance + earned).checked_sub(spent).map(|left| self.balance = left).is_some()
    }

    fn plane_end(&self, at: usize) -> usize {
        self.segment.plane_end(self.origin + at) - self.origin
    }

    /// Makes a block from `start`. It ends with its plane, or at `stop` if that is ahead, unless it
    /// would be too small.
    fn fill(&mut self, start: usize, stop: usize, mut extend: impl FnMut(&mut Encoder, usize)) {
        self.tables.block.start_at(start);
        let mut at = start;
        while at < self.input.bytes.len() && !self.tables.block.is_worth_a_header() {
            extend(self.tables, self.plane_end(at).min(if at < stop { stop } else { usize::MAX }));
            at = self.tables.block.range().end;
        }
    }

    /// Shows the survey what it has missed of the bytes that a match at `start` can reach: those of
    /// the segment before, or those that a search has written beyond its block.
    fn survey_window_before(&mut self, start: usize) {
        self.surveyed_end = self.surveyed_end.max(start.saturating_sub(WINDOW));
        while self.surveyed_end < start {
            self.tables.block.start_at(self.surveyed_end);
            runs::extend(&mut self.tables.block, self.input.bytes, start, self.input.period);
            self.survey();
        }
    }

    fn survey(&mut self) -> (Stake, Option<Coding>) {
        // The errors of many blocks even out.
        self.surveyed += 1;
        let probes = (self.input.effort.probes / self.surveyed).max(FEWEST_PROBES);
        let Encoder { block, tokens, survey, .. } = &mut *self.tables;
        self.surveyed_end = block.range().end;
        Stake::of(self.input, block, tokens, survey, probes)
    }

    /// Writes the block that was surveyed and a few more of its plane, and gives their end. If it
    /// misses more than can be afforded, it gives that instead. Sources lie from `first` on.
    fn search_quickly(
        &mut self,
        first: usize,
        stake: &Stake,
        bits: &mut Bits,
    ) -> Result<usize, usize> {
        let (Input { bytes, effort, has_planes, .. }, range) = (self.input, &stake.range);
        if std::mem::take(&mut self.is_quick_stale) {
            self.tables.quick.clear(bytes.len());
        }
        self.tables.quick.skip_to(first);
        let extend = |it: &mut Encoder, limit| {
            it.quick.extend(&mut it.block, bytes, limit, stake.shortest, has_planes)
        };
        self.tables.block.start_at(range.start);
        extend(self.tables, range.end);
        let coding = self.coding();
        let (judged, missed) = (coding.cost, stake.missed_in(&self.tables.block, coding.cost));
        let earned = effort.earnings(judged) + stake.lead;
        if !self.afford(earned, missed + stake.doubt) {
            self.is_quick_stale = true;
            return Err(missed);
        }
        let (mut at, end) = (self.write(Some(coding), bits), self.plane_end(range.start));
        for _ in 0..UNSURVEYED {
            // A full block costs up to three times as much as the one that was judged.
            if at + SMALL_SEGMENT > end
                || stake.is_marginal()
                || 3 * missed > self.balance + 3 * earned
            {
                break;
            }
            self.tables.block.start_at(at);
            extend(self.tables, end);
            let (coding, len) = (self.coding(), self.tables.block.range().len());
            let expected = if stake.has_runs { 0 } else { judged * len / range.len() };
            let unforeseen = expected.saturating_sub(coding.cost) * effort.missed[0] / 100;
            if 2 * coding.cost < expected || !self.afford(earned * coding.cost / judged, unforeseen)
            {
                // The data has changed, and repeats more.
                self.is_quick_stale = true;
                return Ok(self.search_thoroughly(
                    at.saturating_sub(WINDOW),
                    at..end,
                    effort.depth,
                    bits,
                ));
            }
            self.balance = self.balance.saturating_sub(missed * coding.cost / judged);
            at = self.write(Some(coding), bits);
        }
        Ok(at)
    }

    /// Writes blocks that cover `range`, or as long as matches are not scarce, and gives their end.
    fn search_thoroughly(
        &mut self,
        first: usize,
        range: Range<usize>,
        depth: Depth,
        bits: &mut Bits,
    ) -> usize {
        let (bytes, mut at) = (self.input.bytes, range.start);
        self.tables.thorough.skip_to(first);
        loop {
            self.fill(at, range.end, |it, limit| {
                it.thorough.extend(&mut it.block, bytes, limit, depth)
            });
            let coding = self.coding();
            self.balance += self.input.effort.earnings(coding.cost);
            at = self.write(Some(coding), bits);
            let block = &self.tables.block;
            if at >= range.end || 16 * block.range().len() < 17 * block.symbols() {
                return at;
            }
        }
    }

    /// The coding of a block that was searched.
    fn coding(&mut self) -> Coding {
        let Encoder { block, tokens, .. } = &mut *self.tables;
        Coding::new(&tokens.load(self.input.bytes, block, None))
    }

    /// Gives the end of the block.
    fn write(&mut self, coding: Option<Coding>, bits: &mut Bits) -> usize {
        let range = self.tables.block.range();
        let last = self.segment.is_last() && range.end == self.input.bytes.len();
        // Stored bytes are much quicker to write and to read.
        let coding = coding.filter(|coding| {
            let more = Bits::stored_cost(range.len()).saturating_sub(coding.cost);
            !(more <= self.input.effort.earnings(coding.cost) / 2 && self.afford(0, more))
        });
        match coding {
            Some(coding) => coding.write(&mut self.tables.tokens, last, bits),
            None => bits.store(&self.input.bytes[range.clone()], last),
        }
        range.end
    }
}
