//! Decides what becomes of each block of a segment: it is coded with its runs alone, searched
//! quickly, or searched thoroughly.
//!
//! The thorough search gives zlib's size. Every block earns a share of its own size as an allowance,
//! and a faster way is taken if what it is estimated to forgo fits in what has been earned. For runs
//! that estimate comes from a survey, and for the quick search from the matches that it has made.

use super::bits::Bits;
use super::block::Block;
use super::coding::Coding;
use super::effort::Effort;
use super::quick::Quick;
use super::stake::{Input, Stake};
use super::survey::Survey;
use super::symbols::WINDOW;
use super::thorough::Thorough;
use super::tokens::Tokens;
use super::{planes, risk, runs};
use crate::codec::segments::Segment;
use std::ops::Range;

/// Up to this many bytes are too few for a survey.
const SMALL_SEGMENT: usize = 8192;
/// Fewer bytes leave too little room for what the quick search may lose.
const TINY_SEGMENT: usize = 2048;
/// Up to this many, a survey takes about as long as the quick search.
const MODEST_SEGMENT: usize = 24_000;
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
    /// Whether the quick search remembers another input.
    is_quick_stale: bool,
}

impl Pass<'_> {
    fn run(mut self, bits: &mut Bits) {
        let bytes = self.input.bytes;
        let mut at = self.segment.range.start - self.origin;
        self.tables.thorough.clear();
        self.tables.survey.clear(bytes.len());
        self.survey_window_before(at);
        loop {
            at = self.advance(at, bits);
            if at == bytes.len() {
                return;
            }
        }
    }

    /// Writes a block or more from `start`, and gives their end.
    fn advance(&mut self, start: usize, bits: &mut Bits) -> usize {
        let Input { bytes, period, effort, .. } = self.input;
        let window = start.saturating_sub(WINDOW);
        if (TINY_SEGMENT..=MODEST_SEGMENT).contains(&bytes.len()) && effort.trusts_quick() {
            return self.search(window, start, bits);
        }
        if bytes.len() <= SMALL_SEGMENT {
            return self.search_thoroughly(window, start..bytes.len(), bits);
        }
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
        let first = if is_apart { start } else { window };
        if stake.missed_by_quick() <= self.balance + stake.earned() {
            // The search keeps most of the runs, and so of their lead.
            self.balance += stake.lead / 2;
            return self.search(first, start, bits);
        }
        let end =
            if stake.is_close(self.balance) { stake.range.end } else { self.plane_end(start) };
        self.search_thoroughly(first, start..end, bits)
    }

    /// Writes a few blocks of a plane with the quick search, and gives their end. From the first that
    /// cannot afford it, the search is thorough. Sources lie from `first` on.
    fn search(&mut self, first: usize, mut at: usize, bits: &mut Bits) -> usize {
        let (Input { bytes, effort, period, .. }, end) = (self.input, self.plane_end(at));
        if std::mem::take(&mut self.is_quick_stale) || self.tables.quick.is_past(at) {
            self.tables.quick.clear(self.segment.plane, period, effort.patience);
        }
        self.tables.quick.skip_to(first);
        for _ in 0..=UNSURVEYED {
            self.fill_by_search(at, 0, |it, limit| {
                it.quick.extend(&mut it.block, bytes, limit, effort.patience)
            });
            if self.tables.block.is_noise(bytes, effort.allowance) {
                // Storing it may spend the other half.
                self.balance += effort.earnings(8 * self.tables.block.range().len()) / 2;
                return self.write(None, bits);
            }
            let coding = self.coding();
            let risk = risk::of(&self.tables.block, &coding, &effort, self.input.has_planes);
            if !self.afford(effort.earnings(coding.cost), risk) {
                return self.search_thoroughly(first.max(at.saturating_sub(WINDOW)), at..end, bits);
            }
            // Then runs may well do for the next block.
            let is_marginal = 16 * coding.match_bits < coding.cost;
            at = self.write(Some(coding), bits);
            if at >= end || is_marginal {
                break;
            }
        }
        at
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

    /// [`Self::fill`], but a plane that repeats the one before needs no `search`.
    fn fill_by_search(
        &mut self,
        start: usize,
        stop: usize,
        mut search: impl FnMut(&mut Encoder, usize),
    ) {
        let (bytes, plane) = (self.input.bytes, self.segment.plane);
        // A lazy search finds that source by itself, or a nearer one.
        let may_copy = self.input.effort.depth.is_greedy();
        self.fill(start, stop, |it, limit| {
            if !(may_copy && planes::extend_by_copy(&mut it.block, bytes, limit, plane)) {
                search(it, limit);
            }
        });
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

    /// Writes blocks that cover `range`, or as long as matches are not scarce, and gives their end.
    fn search_thoroughly(&mut self, first: usize, range: Range<usize>, bits: &mut Bits) -> usize {
        let (bytes, depth, mut at) = (self.input.bytes, self.input.effort.depth, range.start);
        self.tables.thorough.skip_to(first);
        loop {
            self.fill_by_search(at, range.end, |it, limit| {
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
            Some(coding) => self.tables.tokens.write(&self.tables.block, &coding, last, bits),
            None => bits.store(&self.input.bytes[range.clone()], last),
        }
        range.end
    }
}
