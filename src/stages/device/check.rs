//! Checks each kernel against the host stage, once in each context, before data is trusted to it.
//!
//! Results are compared on the device, so that no data is copied to the host. Only the encoder's
//! output comes over, to be inflated.

use super::chain::{self, Chain};
use super::float_mode::{FloatMode, without_trace};
use super::jobs::{CompareJob, MOST_THREADS, SEGMENT_BYTES};
use super::launch::{Kernel, Queue, declined};
use super::samples;
use super::transfer::{Direction, Transfer};
use crate::error::{Error, ErrorKind, Result, warn};
use crate::gpu::{DeviceSpan, Gpu};
use crate::model::{Axis, Conversion, Filter, Number, QuantizeMode, RangeStatus, Window};
use crate::stages::host;
use crate::sys::memory::Buffer;
use crate::sys::{HostSpan, HostSpanMut, lock};
use rustc_hash::FxHashSet;
use std::sync::{LazyLock, Mutex};

#[derive(Clone, Copy)]
pub enum Check<'a> {
    Copy,
    Convert(&'a Transfer, Number),
    Checksum,
    Shuffle,
    Unshuffle,
    /// Of elements of this size, each of which has loads of its own.
    Deflate(usize),
}

/// What picks a kernel's branches.
#[derive(PartialEq, Eq, Hash)]
enum Variant {
    Convert {
        direction: Direction,
        numbers: Option<(Number, Number)>,
        swap: bool,
        quantize: Option<QuantizeMode>,
        float_mode: FloatMode,
    },
    Deflate(usize),
}

/// By the id of the context.
#[derive(Default)]
struct Verdicts {
    passed: FxHashSet<(u64, Kernel, Option<Variant>)>,
    failed: FxHashSet<(u64, Kernel)>,
}

static VERDICTS: LazyLock<Mutex<Verdicts>> = LazyLock::new(Mutex::default);

impl<'a> Check<'a> {
    pub fn of_transfer(transfer: &'a Transfer) -> Self {
        transfer.numbers.map_or(Self::Copy, |(from, _)| Self::Convert(transfer, from))
    }

    /// A checksum is seen only through the shuffle kernel, so that is checked before it.
    pub fn of_chain(chain: &Chain) -> impl Iterator<Item = Self> {
        let (summed, deflated) = (chain.checksum.is_some(), chain.deflate.is_some());
        [
            (Self::Shuffle, summed || !deflated),
            (Self::Checksum, summed),
            (Self::Deflate(chain.planes), deflated),
        ]
        .into_iter()
        .filter_map(|(check, needed)| needed.then_some(check))
    }

    /// Fails if the kernel has ever given a wrong result on `gpu`. A check that could not run is
    /// tried again the next time.
    pub fn require(self, gpu: &Gpu) -> Result<()> {
        let kernel = self.kernel();
        let key = (gpu.id(), kernel, self.variant());
        // It is held throughout, so that threads do not each make the same check.
        let mut verdicts = lock(&VERDICTS);
        if verdicts.failed.contains(&(gpu.id(), kernel)) {
            return Err(mismatch(gpu, kernel));
        }
        if verdicts.passed.contains(&key) {
            return Ok(());
        }
        if without_trace(|| self.passes(gpu))? {
            verdicts.passed.insert(key);
            return Ok(());
        }
        verdicts.failed.insert((gpu.id(), kernel));
        let error = mismatch(gpu, kernel);
        warn(&error);
        Err(error)
    }

    fn kernel(self) -> Kernel {
        match self {
            Self::Copy => Kernel::Copy,
            Self::Convert(..) => Kernel::Convert,
            Self::Checksum => Kernel::Checksum,
            Self::Shuffle => Kernel::Shuffle,
            Self::Unshuffle => Kernel::Unshuffle,
            Self::Deflate(_) => Kernel::Deflate,
        }
    }

    fn variant(self) -> Option<Variant> {
        match self {
            Self::Convert(&Transfer { direction, conversion, numbers, float_mode }, _) => {
                let (swap, quantize) = (conversion.swap, conversion.quantize.map(|it| it.mode));
                Some(Variant::Convert { direction, numbers, swap, quantize, float_mode })
            }
            Self::Deflate(size) => Some(Variant::Deflate(size)),
            _ => None,
        }
    }

    fn passes(self, gpu: &Gpu) -> Result<bool> {
        const SHUFFLE: Filter = Filter::Shuffle { size: 4 };
        match self {
            Self::Copy => copies(gpu),
            Self::Convert(transfer, from) => converts(gpu, transfer, from),
            Self::Checksum => filters(gpu, &[Filter::Fletcher32, SHUFFLE]),
            Self::Shuffle => filters(gpu, &[SHUFFLE]),
            Self::Unshuffle => unshuffles(gpu),
            Self::Deflate(size) => deflates(gpu, size),
        }
    }
}

fn mismatch(gpu: &Gpu, kernel: Kernel) -> Error {
    declined(format!(
        "the kernel {} failed its self-check on {gpu:?}, so its work is staged through the host; \
         please report this with the GPU model and driver version",
        kernel.name()
    ))
}

/// Copies values of every width, with rows in reverse order.
fn copies(gpu: &Gpu) -> Result<bool> {
    const AREA: usize = 2048;
    let windows = [1, 2, 4, 8, 16].map(|width: usize| {
        let rows = Axis { count: 7, user_step: -256, chunk_step: 272, flips: false };
        let row = Axis { count: 15 * width, user_step: 1, chunk_step: 1, flips: true };
        Window::new(1536 + width, width.ilog2() as usize * AREA, false, [rows, row])
    });
    let transfer = Transfer::new(Direction::Gather, &Conversion::copy(1))?;
    transfers(gpu, &transfer, &samples::noise(AREA), &windows, 5 * AREA)
}

/// Converts awkward values, and then a zero alone, which is never out of range.
fn converts(gpu: &Gpu, transfer: &Transfer, from: Number) -> Result<bool> {
    let Transfer { direction, conversion, .. } = transfer;
    let mut source = samples::numbers(from);
    if conversion.swap && *direction == Direction::Scatter {
        source.chunks_mut(from.size()).for_each(<[u8]>::reverse);
    }
    let count = source.len() / from.size();
    let size = direction.order(conversion.memory, conversion.file).1.size();
    Ok(transfers(gpu, transfer, &source, &[Window::run(count)], count * size)?
        && transfers(gpu, transfer, &source, &[Window::run(1)], size)?)
}

fn transfers(
    gpu: &Gpu,
    transfer: &Transfer,
    source: &[u8],
    windows: &[Window],
    target_len: usize,
) -> Result<bool> {
    let mut expected = vec![0xa5; target_len];
    let (mut queue, [from]) = uploading(gpu, source)?;
    let to = queue.upload(&expected)?;
    let conversion = &transfer.conversion;
    let mut range = RangeStatus::InRange;
    for window in windows {
        range |= match transfer.direction {
            Direction::Gather => {
                host::gather(conversion, HostSpan::reading(source), window, &mut expected)
            }
            Direction::Scatter => {
                host::scatter(conversion, source, window, &mut HostSpanMut::writing(&mut expected))
            }
        };
    }
    let (user, chunk) = transfer.direction.order(&from, &to);
    let parts: Vec<_> = windows.iter().map(|window| (chunk.clone(), window)).collect();
    Ok(transfer.run(queue, user, &parts)? == range && holds(&to, &expected)?)
}

/// More than one block's worth for every filter, and not a whole number of elements.
const FILTER_BYTES: usize = 33_003;

fn filters(gpu: &Gpu, filters: &[Filter]) -> Result<bool> {
    let mut chunk = Buffer::new(FILTER_BYTES)?;
    chunk.copy_from_slice(&samples::noise(FILTER_BYTES));
    let (queue, chunks) = uploading(gpu, &chunk)?;
    let results = Chain::of(filters)?.encode(queue, &chunks, chain::AT_ONCE)?;
    holds(&results[0].span(), &host::encode(filters, chunk, 1)?)
}

fn unshuffles(gpu: &Gpu) -> Result<bool> {
    let shuffled = samples::noise(FILTER_BYTES);
    let mut expected = vec![0; FILTER_BYTES];
    host::unshuffle(4, &shuffled, &mut expected);
    let (queue, chunks) = uploading(gpu, &shuffled)?;
    let results = chain::unshuffle(queue, 4, &chunks)?;
    holds(&results[0].span(), &expected)
}

/// Codes one segment as runs, stores the next, and compresses a third that has matches in that too.
fn deflates(gpu: &Gpu, size: usize) -> Result<bool> {
    let filters = [Filter::Shuffle { size }, Filter::Deflate { level: 1 }];
    let noise = samples::noise(SEGMENT_BYTES as usize);
    let runs = vec![7; SEGMENT_BYTES as usize];
    let stream = [&runs, &noise, &samples::compressible(12_001), &noise[20_000..20_500]].concat();
    let mut chunk = vec![0; stream.len()];
    host::unshuffle(size, &stream, &mut chunk);
    let (queue, chunks) = uploading(gpu, &chunk)?;
    let results = match Chain::of(&filters)?.encode(queue, &chunks, chain::AT_ONCE) {
        Err(error) if error == chain::impossible_length() => return Ok(false),
        other => other?,
    };
    let mut stored = Buffer::new(results[0].len())?;
    results[0].span().copy_to_host(&mut stored)?;
    let mut decoded = vec![0; stream.len()];
    match host::decode(&filters[1..], 0, stored, &mut decoded) {
        Err(error) if error.kind == ErrorKind::GpuMemory => Err(error),
        outcome => Ok(outcome.is_ok() && decoded == stream),
    }
}

/// A queue that begins by uploading a chunk.
fn uploading(gpu: &Gpu, bytes: &[u8]) -> Result<(Queue, [DeviceSpan; 1])> {
    let mut queue = Queue::on(gpu)?;
    let chunk = queue.upload(bytes)?;
    Ok((queue, [chunk]))
}

/// Whether `span` holds exactly `expected`.
fn holds(span: &DeviceSpan, expected: &[u8]) -> Result<bool> {
    if span.len() != expected.len() {
        return Ok(false);
    }
    let equal = span.gpu().flag()?;
    let mut queue = Queue::on(span.gpu())?;
    let job = CompareJob {
        left: span.address(),
        right: queue.upload(expected)?.address(),
        bytes: expected.len() as u64,
        verdict: equal.address(),
    };
    queue.launch(Kernel::Compare, 1, MOST_THREADS, &job)?;
    queue.stream.synchronize()?;
    Ok(equal.get() as usize == expected.len())
}
