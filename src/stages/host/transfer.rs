//! Moves a window of values between the caller's buffer and a chunk, converting on the way.

use super::cast::{Converter, any_reaches, converter};
use super::quantize::{Parity, quantize};
use super::strided::{Row, swap};
use crate::model::{Conversion, Element, Quantize, RangeStatus, Window};
use crate::sys::simd::prefetch_after;
use crate::sys::{HostSpan, HostSpanMut};
use std::ops::Range;

/// How many numbers pass through all steps at once, staying in the first-level cache.
const TILE: usize = 512;
/// The tile for rows so short that clearing a whole one would be most of the work.
const SMALL_TILE: usize = 8;
const WIDEST_NUMBER: usize = 8;

/// Copies the window from the caller's buffer into `chunk`.
#[inline]
pub fn gather(
    conversion: &Conversion,
    user: HostSpan,
    window: &Window,
    chunk: &mut [u8],
) -> RangeStatus {
    if window.is_run() && only_changes_type(conversion) && conversion.quantize.is_none() {
        let (in_user, in_chunk) = run_bytes(conversion, window);
        let from = user.run(in_user.start, in_user.len());
        return convert_run(conversion.memory, conversion.file, from, &mut chunk[in_chunk]);
    }
    gather_rows(conversion, user, window, chunk)
}

fn gather_rows(
    conversion: &Conversion,
    user: HostSpan,
    window: &Window,
    chunk: &mut [u8],
) -> RangeStatus {
    let steps = Steps {
        swap_first: false,
        out_of_range_from: conversion.out_of_range_from,
        convert: converter_between(conversion.memory, conversion.file),
        quantize: conversion.quantize.as_ref(),
        swap_last: conversion.swap,
    };
    steps.run(window, user, HostSpanMut::writing(chunk), |user_at, chunk_at| {
        rows(conversion, window, user_at, chunk_at)
    })
}

/// Copies the window from `chunk` into the caller's buffer.
///
/// It borrows no byte of `user` but those of the window's own elements, so threads may scatter
/// windows that interleave, each through its own alias.
#[inline]
pub fn scatter(
    conversion: &Conversion,
    chunk: &[u8],
    window: &Window,
    user: &mut HostSpanMut,
) -> RangeStatus {
    if window.is_run() && only_changes_type(conversion) {
        let (in_user, in_chunk) = run_bytes(conversion, window);
        let to = user.run_mut(in_user.start, in_user.len());
        return convert_run(conversion.file, conversion.memory, &chunk[in_chunk], to);
    }
    scatter_rows(conversion, chunk, window, user.reborrow())
}

fn scatter_rows(
    conversion: &Conversion,
    chunk: &[u8],
    window: &Window,
    user: HostSpanMut,
) -> RangeStatus {
    let steps = Steps {
        swap_first: conversion.swap,
        out_of_range_from: conversion.out_of_range_from,
        convert: converter_between(conversion.file, conversion.memory),
        quantize: None,
        swap_last: false,
    };
    steps.run(window, HostSpan::reading(chunk), user, |user_at, chunk_at| {
        let (user, chunk) = rows(conversion, window, user_at, chunk_at);
        (chunk, user)
    })
}

#[inline]
fn only_changes_type(conversion: &Conversion) -> bool {
    !conversion.swap && conversion.out_of_range_from.is_none()
}

/// The bytes of a window that is one run: in the caller's buffer, then in the chunk.
#[inline]
fn run_bytes(conversion: &Conversion, window: &Window) -> (Range<usize>, Range<usize>) {
    let bytes = |first: usize, size: usize| first * size..(first + window.row().count) * size;
    (bytes(window.user, conversion.memory.size()), bytes(window.chunk, conversion.file.size()))
}

#[inline]
fn convert_run(from: Element, to: Element, source: &[u8], target: &mut [u8]) -> RangeStatus {
    apply(converter_between(from, to), source, target)
}

#[inline]
fn apply(convert: Option<Converter>, source: &[u8], target: &mut [u8]) -> RangeStatus {
    match convert {
        Some(convert) => convert(source, target),
        None => {
            target.copy_from_slice(source);
            RangeStatus::InRange
        }
    }
}

/// One pass through the window's innermost loop: the caller's side, then the chunk's.
#[inline(always)]
fn rows(conversion: &Conversion, window: &Window, user_at: usize, chunk_at: usize) -> (Row, Row) {
    let axis = window.row();
    let chunk_step = axis.chunk_step as isize;
    (
        Row { size: conversion.memory.size(), first: user_at, step: axis.user_step },
        Row { size: conversion.file.size(), first: chunk_at, step: chunk_step },
    )
}

#[inline]
fn converter_between(from: Element, to: Element) -> Option<Converter> {
    match (from, to) {
        (Element::Number(from), Element::Number(to)) if from != to => Some(converter(from, to)),
        _ => None,
    }
}

/// What happens to a value on its way, in order.
struct Steps<'a> {
    swap_first: bool,
    out_of_range_from: Option<f64>,
    convert: Option<Converter>,
    quantize: Option<&'a Quantize>,
    swap_last: bool,
}

impl Steps<'_> {
    /// `rows` turns a position in the buffer and one in the chunk into a row of `source` and one
    /// of `target`.
    #[inline(always)]
    fn run(
        &self,
        window: &Window,
        source: HostSpan,
        mut target: HostSpanMut,
        rows: impl Fn(usize, usize) -> (Row, Row),
    ) -> RangeStatus {
        let count = window.row().count;
        let only_converts = !self.swap_first && !self.swap_last && self.quantize.is_none();
        if only_converts && self.convert.is_none() {
            each_row(window, |user, chunk, _| {
                copy(source, target.reborrow(), rows(user, chunk), count);
                RangeStatus::InRange
            })
        } else if count <= SMALL_TILE {
            self.run_tiled::<{ SMALL_TILE * WIDEST_NUMBER }>(window, source, target, rows)
        } else {
            self.run_tiled::<{ TILE * WIDEST_NUMBER }>(window, source, target, rows)
        }
    }

    fn run_tiled<const BYTES: usize>(
        &self,
        window: &Window,
        source: HostSpan,
        mut target: HostSpanMut,
        rows: impl Fn(usize, usize) -> (Row, Row),
    ) -> RangeStatus {
        let (mut before, mut after) = ([0; BYTES], [0; BYTES]);
        let (axis, tile) = (window.row(), BYTES / WIDEST_NUMBER);
        each_row(window, |user, chunk, first_odd| {
            // A tile holds an even number of values, so each starts with the row's parity.
            let parity = Parity { first_odd, flips: axis.flips };
            let (from, to) = rows(user, chunk);
            let mut range = RangeStatus::InRange;
            for done in (0..axis.count).step_by(tile) {
                let (from, to, count) =
                    (from.skip(done), to.skip(done), tile.min(axis.count - done));
                let values = self.load(source, from, count, &mut before);
                prefetch_after(values);
                if let Some(magnitude) = self.out_of_range_from {
                    range |=
                        RangeStatus::out_of_range_if(any_reaches(magnitude, from.size, values));
                }
                let len = count * to.size;
                let store = |run: &mut [u8]| self.store(values, run, to.size, parity);
                if to.step == 1 {
                    range |= store(target.run_mut(to.first * to.size, len));
                } else {
                    range |= store(&mut after[..len]);
                    to.write(target.reborrow(), &after[..len]);
                }
            }
            range
        })
    }

    /// The first `count` values of `row`, adjacent and in this machine's byte order.
    #[inline]
    fn load<'a>(
        &self,
        source: HostSpan<'a>,
        row: Row,
        count: usize,
        tile: &'a mut [u8],
    ) -> &'a [u8] {
        let tile = &mut tile[..count * row.size];
        match row.adjacent(source, count) {
            Some(values) if !self.swap_first => return values,
            Some(values) => tile.copy_from_slice(values),
            None => row.read(source, tile),
        }
        if self.swap_first {
            swap(row.size, tile);
        }
        tile
    }

    #[inline]
    fn store(&self, source: &[u8], target: &mut [u8], size: usize, parity: Parity) -> RangeStatus {
        let range = apply(self.convert, source, target);
        if let Some(settings) = self.quantize {
            quantize(settings, size, target, parity);
        }
        if self.swap_last {
            swap(size, target);
        }
        range
    }
}

/// Visits every row.
#[inline(always)]
fn each_row(
    window: &Window,
    mut visit: impl FnMut(usize, usize, bool) -> RangeStatus,
) -> RangeStatus {
    if window.axes.len() == 1 {
        return visit(window.user, window.chunk, window.odd);
    }
    let mut range = RangeStatus::InRange;
    window.for_each_row(|user, chunk, odd| range |= visit(user, chunk, odd));
    range
}

/// Copies `count` values unchanged.
#[inline]
fn copy(source: HostSpan, mut target: HostSpanMut, (from, to): (Row, Row), count: usize) {
    let (at, len) = (to.first * to.size, count * to.size);
    match (from.adjacent(source, count), to.step == 1) {
        (Some(values), true) => target.run_mut(at, len).copy_from_slice(values),
        (Some(values), false) => to.write(target, values),
        (None, true) => from.read(source, target.run_mut(at, len)),
        (None, false) => (0..count).for_each(|i| {
            copy(source, target.reborrow(), (from.skip(i), to.skip(i)), 1);
        }),
    }
}
