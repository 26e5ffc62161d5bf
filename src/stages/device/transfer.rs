//! Gather, scatter and fill, without the first-use check.

use super::float_mode::{FloatMode, without_trace};
use super::granular;
use super::jobs::{self, ConvertJob, Flush, Type, class, mode};
use super::launch::{Kernel, Queue, declined};
use super::walk::{Route, Routes, Start, Stride, WIDEST};
use crate::error::Result;
use crate::gpu::{DeviceSpan, Gpu};
use crate::model::{Conversion, Element, Number, Quantize, QuantizeMode, RangeStatus, Window};
use smallvec::smallvec;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    Gather,
    Scatter,
}

impl Direction {
    /// The source, then the target.
    pub fn order<T>(self, user: T, chunk: T) -> (T, T) {
        match self {
            Self::Gather => (user, chunk),
            Self::Scatter => (chunk, user),
        }
    }
}

/// What a gather or a scatter does to each value, on this thread.
#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    pub direction: Direction,
    pub conversion: Conversion,
    /// The source and target types, unless bytes are only copied.
    pub numbers: Option<(Number, Number)>,
    pub float_mode: FloatMode,
}

impl Transfer {
    pub fn new(direction: Direction, conversion: &Conversion) -> Result<Self> {
        let quantize = conversion.quantize.filter(|_| direction == Direction::Gather);
        let conversion = Conversion { quantize, ..*conversion };
        let numbers = match direction.order(conversion.memory, conversion.file) {
            _ if conversion.is_copy() => None,
            (Element::Number(from), Element::Number(to)) => Some((from, to)),
            _ => return Err(declined("only numbers can be converted")),
        };
        let is_real = |number| type_of(number).kind == class::REAL;
        let float_mode = match numbers {
            Some((from, to)) if is_real(from) || is_real(to) => FloatMode::of_this_thread()?,
            _ => FloatMode::default(),
        };
        Ok(Self { direction, conversion, numbers, float_mode })
    }

    pub fn run(
        &self,
        mut queue: Queue,
        user: &DeviceSpan,
        parts: &[(DeviceSpan, &Window)],
    ) -> Result<RangeStatus> {
        let flag = self.numbers.map(|_| queue.stream.gpu().flag()).transpose()?;
        let mut routes = Routes::default();
        queue.reach(user)?;
        for (chunk, window) in parts {
            queue.reach(chunk)?;
            let route = self.route(user, chunk, window);
            routes.add(&if self.numbers.is_some() { route } else { route.widened() })?;
        }
        let (Some((from, to)), Some(flag)) = (self.numbers, &flag) else {
            return routes
                .run(&mut queue, Kernel::Copy, |walk| walk)
                .map(|()| RangeStatus::InRange);
        };

        let quantize = match &self.conversion.quantize {
            Some(settings) => without_trace(|| self.quantizing(settings, &mut queue))?,
            None => jobs::Quantize::default(),
        };
        let (swap_first, swap_last) = self.direction.order(0, self.conversion.swap.into());
        let FloatMode { flushes_inputs, flushes_results } = self.float_mode;
        routes.run(&mut queue, Kernel::Convert, |walk| ConvertJob {
            walk,
            quantize,
            from: type_of(from),
            to: type_of(to),
            flush: Flush { inputs: flushes_inputs.into(), results: flushes_results.into() },
            swap_first,
            swap_last,
            out_of_range_from: self.conversion.out_of_range_from.unwrap_or(f64::NAN),
            out_of_range: flag.address(),
        })?;
        Ok(RangeStatus::out_of_range_if(flag.get() != 0))
    }

    fn route<'a>(&self, user: &'a DeviceSpan, chunk: &'a DeviceSpan, window: &Window) -> Route<'a> {
        let (user_size, chunk_size) = (self.conversion.memory.size(), self.conversion.file.size());
        let (from, to) = self.direction.order(
            Start { span: user, offset: window.user * user_size, size: user_size },
            Start { span: chunk, offset: window.chunk * chunk_size, size: chunk_size },
        );
        let strides = window.axes.iter().rev().map(|axis| {
            let user_step = axis.user_step * user_size as isize;
            let (from, to) =
                self.direction.order(user_step, (axis.chunk_step * chunk_size) as isize);
            Stride { count: axis.count, from, to, flips: axis.flips }
        });
        Route { from, to, strides: strides.collect(), odd: window.odd }
    }

    fn quantizing(&self, settings: &Quantize, queue: &mut Queue) -> Result<jobs::Quantize> {
        let (keep, bits_per_digit) = (settings.keep(), Quantize::BITS_PER_DIGIT);
        let (mode, binades) = match settings.mode {
            QuantizeMode::BitGroom => (mode::BIT_GROOM, 0),
            QuantizeMode::BitRound => (mode::BIT_ROUND, 0),
            QuantizeMode::GranularBitRound => {
                let binades = queue.upload(granular::binades(self.float_mode)?)?;
                (mode::GRANULAR_BIT_ROUND, binades.address())
            }
        };
        let fill = match self.conversion.file.size() {
            4 => (settings.fill as f32).to_bits().into(),
            _ => settings.fill.to_bits(),
        };
        Ok(jobs::Quantize { mode, keep, fill, binades, bits_per_digit })
    }
}

fn type_of(number: Number) -> Type {
    use Number::*;
    let kind = match number {
        I8 | I16 | I32 | I64 => class::SIGNED,
        U8 | U16 | U32 | U64 => class::UNSIGNED,
        F32 | F64 => class::REAL,
    };
    Type { kind, bytes: number.size() as u32 }
}

/// A fill is a copy whose source stands still: one row of the pattern, repeated.
pub fn fill(gpu: &Gpu, chunks: &[DeviceSpan], pattern: &[u8]) -> Result<()> {
    /// Long enough that threads seldom change rows, short enough to stay in the first-level cache.
    const ROW: usize = 16 << 10;
    let pattern = if pattern.is_empty() { &[0] } else { pattern };
    let Some(longest) = chunks.iter().map(DeviceSpan::len).max().filter(|&len| len > 0) else {
        return Ok(());
    };
    // A whole number of the widest values, unless the pattern is so long that this would be waste.
    let unit = if pattern.len() < ROW { WIDEST } else { 1 };
    let repeats = longest.min(ROW).div_ceil(pattern.len()).next_multiple_of(unit);

    let mut queue = Queue::on(gpu)?;
    let row = queue.upload(&pattern.repeat(repeats))?;
    let mut routes = Routes::default();
    for chunk in chunks {
        queue.reach(chunk)?;
        let (rows, rest) = (chunk.len() / row.len(), chunk.len() % row.len());
        for (offset, count, size) in [(0, rows, row.len()), (chunk.len() - rest, 1, rest)] {
            let route = Route {
                from: Start { span: &row, offset: 0, size },
                to: Start { span: chunk, offset, size },
                strides: smallvec![Stride { count, from: 0, to: row.len() as isize, flips: false }],
                odd: false,
            };
            routes.add(&route.widened())?;
        }
    }
    routes.run(&mut queue, Kernel::Copy, |walk| walk)
}
