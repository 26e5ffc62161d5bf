//! Moves a window of values between the caller's buffer and a chunk, converting on the way.

use super::cast::{Converter, converter};
use super::quantize::{Parity, quantize};
use super::strided::{Row, swap};
use crate::model::{Conversion, Element, Quantize, Window};
use crate::sys::HostSpan;
use std::ops::Range;

/// How many numbers pass through all steps at once, staying in the first-level cache.
const TILE: usize = 512;
/// The tile for rows so short that clearing a whole one would be most of the work.
const SMALL_TILE: usize = 8;
const WIDEST_NUMBER: usize = 8;

/// Copies the window from the caller's buffer into `chunk`. True if a value was out of range.
#[inline]
pub fn gather(conversion: &Conversion, user: HostSpan, window: &Window, chunk: &mut [u8]) -> bool {
    if window.is_run() && !conversion.swap && conversion.quantize.is_none() {
        let (in_user, in_chunk) = run_bytes(conversion, window);
        let from = user.run(in_user.start, in_user.len());
        return convert_run(conversion.memory, conversion.file, from, &mut chunk[in_chunk]);
    }
    gather_rows(conversion, user, window, chunk)
}

fn gather_rows(conversion: &Conversion, user: HostSpan, window: &Window, chunk: &mut [u8]) -> bool {
    let steps = Steps {
        swap_first: false,
        convert: converter_between(conversion.memory, conversion.file),
        quantize: conversion.quantize.as_ref(),
        swap_last: conversion.swap,
    };
    let chunk = HostSpan::writing(chunk);
    steps.run(window, |user_at, chunk_at| rows(conversion, window, user, user_at, chunk, chunk_at))
}

/// Copies the window from `chunk` into the caller's buffer. True if a value was out of range.
#[inline]
pub fn scatter(conversion: &Conversion, chunk: &[u8], window: &Window, user: HostSpan) -> bool {
    if window.is_run() && !conversion.swap {
        let (in_user, in_chunk) = run_bytes(conversion, window);
        return user.with_run_mut(in_user.start, in_user.len(), |to| {
            convert_run(conversion.file, conversion.memory, &chunk[in_chunk], to)
        });
    }
    scatter_rows(conversion, chunk, window, user)
}

fn scatter_rows(conversion: &Conversion, chunk: &[u8], window: &Window, user: HostSpan) -> bool {
    let steps = Steps {
        swap_first: conversion.swap,
        convert: converter_between(conversion.file, conversion.memory),
        quantize: None,
        swap_last: false,
    };
    let chunk = HostSpan::reading(chunk);
    steps.run(window, |user_at, chunk_at| {
        let (user, chunk) = rows(conversion, window, user, user_at, chunk, chunk_at);
        (chunk, user)
    })
}

/// Repeats `pattern` all over `chunk`. An empty pattern stands for zeros.
pub fn fill(chunk: &mut [u8], pattern: &[u8]) {
    /// Copies come from a prefix of about this size, which stays in the first-level cache.
    const PREFIX: usize = 8 << 10;
    if pattern.iter().all(|&byte| byte == pattern[0]) {
        return chunk.fill(pattern.first().copied().unwrap_or(0));
    }
    let mut done = pattern.len().min(chunk.len());
    chunk[..done].copy_from_slice(&pattern[..done]);
    let mut prefix = done;
    while done < chunk.len() {
        let len = prefix.min(chunk.len() - done);
        chunk.copy_within(..len, done);
        done += len;
        if prefix < PREFIX {
            prefix = done;
        }
    }
}

/// The bytes of a window that is one run: in the caller's buffer, then in the chunk.
#[inline]
fn run_bytes(conversion: &Conversion, window: &Window) -> (Range<usize>, Range<usize>) {
    let bytes = |first: usize, size: usize| first * size..(first + window.row().count) * size;
    (bytes(window.user, conversion.memory.size()), bytes(window.chunk, conversion.file.size()))
}

#[inline]
fn convert_run(from: Element, to: Element, source: &[u8], target: &mut [u8]) -> bool {
    apply(converter_between(from, to), source, target)
}

#[inline]
fn apply(convert: Option<Converter>, source: &[u8], target: &mut [u8]) -> bool {
    match convert {
        Some(convert) => convert(source, target),
        None => {
            target.copy_from_slice(source);
            false
        }
    }
}

/// One pass through the window's innermost loop: the caller's side, then the chunk's.
#[inline(always)]
fn rows<'a>(
    conversion: &Conversion,
    window: &Window,
    user: HostSpan<'a>,
    user_at: usize,
    chunk: HostSpan<'a>,
    chunk_at: usize,
) -> (Row<'a>, Row<'a>) {
    let axis = window.row();
    let chunk_step = axis.chunk_step as isize;
    (
        Row { memory: user, size: conversion.memory.size(), first: user_at, step: axis.user_step },
        Row { memory: chunk, size: conversion.file.size(), first: chunk_at, step: chunk_step },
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
    convert: Option<Converter>,
    quantize: Option<&'a Quantize>,
    swap_last: bool,
}

impl Steps<'_> {
    /// `rows` gives the source and the target for a position in the buffer and one in the chunk.
    #[inline(always)]
    fn run<'a>(&self, window: &Window, rows: impl Fn(usize, usize) -> (Row<'a>, Row<'a>)) -> bool {
        let count = window.row().count;
        let only_converts = !self.swap_first && !self.swap_last && self.quantize.is_none();
        if only_converts && self.convert.is_none() {
            each_row(window, |user, chunk, _| copy(rows(user, chunk), count))
        } else if count <= SMALL_TILE {
            self.run_tiled::<{ SMALL_TILE * WIDEST_NUMBER }>(window, rows)
        } else {
            self.run_tiled::<{ TILE * WIDEST_NUMBER }>(window, rows)
        }
    }

    fn run_tiled<'a, const BYTES: usize>(
        &self,
        window: &Window,
        rows: impl Fn(usize, usize) -> (Row<'a>, Row<'a>),
    ) -> bool {
        let (mut before, mut after) = ([0; BYTES], [0; BYTES]);
        let (axis, tile) = (window.row(), BYTES / WIDEST_NUMBER);
        each_row(window, |user, chunk, first_odd| {
            // A tile holds an even number of values, so each starts with the row's parity.
            let parity = Parity { first_odd, flips: axis.flips };
            let (from, to) = rows(user, chunk);
            let mut out_of_range = false;
            for done in (0..axis.count).step_by(tile) {
                let (from, to, count) =
                    (from.skip(done), to.skip(done), tile.min(axis.count - done));
                let source = self.load(from, count, &mut before);
                let len = count * to.size;
                let store = |target: &mut [u8]| self.store(source, target, to.size, parity);
                if to.step == 1 {
                    out_of_range |= to.memory.with_run_mut(to.first * to.size, len, store);
                } else {
                    out_of_range |= store(&mut after[..len]);
                    to.write(&after[..len]);
                }
            }
            out_of_range
        })
    }

    /// The first `count` values of `row`, adjacent and in this machine's byte order.
    #[inline]
    fn load<'a>(&self, row: Row<'a>, count: usize, tile: &'a mut [u8]) -> &'a [u8] {
        let tile = &mut tile[..count * row.size];
        match row.adjacent(count) {
            Some(values) if !self.swap_first => return values,
            Some(values) => tile.copy_from_slice(values),
            None => row.read(tile),
        }
        if self.swap_first {
            swap(row.size, tile);
        }
        tile
    }

    #[inline]
    fn store(&self, source: &[u8], target: &mut [u8], size: usize, parity: Parity) -> bool {
        let out_of_range = apply(self.convert, source, target);
        if let Some(settings) = self.quantize {
            quantize(settings, size, target, parity);
        }
        if self.swap_last {
            swap(size, target);
        }
        out_of_range
    }
}

/// Visits every row, and tells whether any visit returned true.
#[inline(always)]
fn each_row(window: &Window, mut visit: impl FnMut(usize, usize, bool) -> bool) -> bool {
    if window.axes.len() == 1 {
        return visit(window.user, window.chunk, window.odd);
    }
    let mut any = false;
    window.for_each_row(|user, chunk, odd| any |= visit(user, chunk, odd));
    any
}

/// Copies `count` values unchanged, so none is out of range.
#[inline]
fn copy((from, to): (Row, Row), count: usize) -> bool {
    let (at, len) = (to.first * to.size, count * to.size);
    match (from.adjacent(count), to.step == 1) {
        (Some(values), true) => to.memory.with_run_mut(at, len, |to| to.copy_from_slice(values)),
        (Some(values), false) => to.write(values),
        (None, true) => to.memory.with_run_mut(at, len, |to| from.read(to)),
        (None, false) => (0..count).for_each(|i| {
            copy((from.skip(i), to.skip(i)), 1);
        }),
    }
    false
}
