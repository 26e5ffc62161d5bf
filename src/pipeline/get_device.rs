//! A get into device memory. Unfiltered bytes come through cuFile. Filtered chunks are decoded by
//! host threads, and the GPU unshuffles, converts and scatters them.

use super::cache::{Cache, StoreId};
use super::chunk::{Data, Entry, verbatim};
use super::device::Stages;
use super::get_host::{Source, span_of};
use super::put_device::launch_len;
use super::runs::{Runs, move_span, threads_for};
use super::store::Place;
use super::transfer::Transfer;
use crate::driver::Space;
use crate::error::Result;
use crate::gpu::{DeviceBuffer, DeviceSpan, Gpu};
use crate::model::{Direction, Key, Part, Plan, Window};
use crate::sys::{lock, workers};
use std::sync::Mutex;

/// Values that are on the GPU, and have yet to reach the caller's buffer.
#[derive(Default)]
struct Arrivals {
    plain: Vec<(DeviceSpan, Window)>,
    shuffled: Vec<(DeviceSpan, Window)>,
    /// Parts of chunks that were never written.
    missing: Vec<Window>,
}

impl Cache {
    pub(super) fn get_device(
        &mut self,
        id: StoreId,
        transfer: Transfer,
        user: &DeviceSpan,
    ) -> Result<bool> {
        let plan = self.stores[id.0].plan.clone();
        self.stores[id.0].pattern.observe(transfer.slab);
        let copies = if plan.filters.is_empty() { 1 } else { 3 };
        let (mut parts, mut out_of_range) = (transfer.slab.parts(&plan.chunk).peekable(), false);
        while parts.peek().is_some() {
            let batch: Vec<Part> =
                parts.by_ref().take(launch_len(copies * plan.chunk_bytes())).collect();
            self.make_room_for(id, &batch, (copies - 1) * batch.len());
            let mut arrivals = Arrivals::default();
            let batch = self.serve_from_gpu(id, user.gpu(), batch, &mut arrivals);
            if plan.filters.is_empty() {
                self.read_unfiltered(id, transfer, user, batch, &mut arrivals)?;
            } else {
                let keys: Vec<Key> = batch.iter().map(|part| part.key.clone()).collect();
                self.decode_and_upload(id, user.gpu(), batch, &mut arrivals)?;
                if parts.peek().is_none() {
                    let whole = |window: &Window| {
                        window.values() * plan.element.size() == plan.chunk_bytes()
                    };
                    self.read_ahead(id, transfer.slab, &keys, whole);
                }
            }
            out_of_range |= arrivals.scatter(&plan, transfer, user)?;
        }
        Ok(out_of_range)
    }

    /// Takes the parts whose chunks are cached on `gpu`, and gives back the others.
    fn serve_from_gpu(
        &self,
        id: StoreId,
        gpu: &Gpu,
        mut parts: Vec<Part>,
        arrivals: &mut Arrivals,
    ) -> Vec<Part> {
        parts.retain(|part| match self.stores[id.0].entries.get(&part.key) {
            Some(Entry { data: Data::Device(chunk), .. }) if chunk.span().gpu() == gpu => {
                arrivals.plain.push((chunk.span(), part.window.clone()));
                false
            }
            _ => true,
        });
        parts
    }

    fn read_unfiltered(
        &mut self,
        id: StoreId,
        transfer: Transfer,
        user: &DeviceSpan,
        parts: Vec<Part>,
        arrivals: &mut Arrivals,
    ) -> Result<()> {
        let (mut runs, mut spans) = (Runs::default(), Vec::new());
        for part in parts {
            self.write_back(id, &part.key);
            self.await_encoding(id, &part.key);
            let Some(chunk) = self.stores[id.0].locate(&part.key)? else {
                arrivals.missing.push(part.window.broadcast());
                continue;
            };
            let span = span_of(chunk, &part, transfer.conversion.file.size());
            let place = Place { at: span.at, space: Space::Same };
            match verbatim(transfer.conversion, &part.window, span.len)
                .filter(|_| !user.is_managed())
            {
                Some(offset) => runs.push(place, offset, span.len),
                None => {
                    spans.push((place, user.gpu().alloc(span.len)?.span(), part.window.rebased()))
                }
            }
        }
        let file = &self.stores[id.0].file;
        runs.on_device(file, Direction::Get, user, transfer.tally)?;
        let threads = threads_for(spans.iter().map(|(_, span, _)| span.len()).sum());
        arrivals.plain.extend(workers::map(spans, threads, |(place, span, window)| {
            let counted = transfer.counted(&window);
            move_span(file, Direction::Get, place, &span, transfer.tally, counted)
                .map(|()| (span, window))
        })?);
        Ok(())
    }

    fn decode_and_upload(
        &mut self,
        id: StoreId,
        gpu: &Gpu,
        parts: Vec<Part>,
        arrivals: &mut Arrivals,
    ) -> Result<()> {
        let (plan, file) = (self.stores[id.0].plan.clone(), self.stores[id.0].file.clone());
        let (mut work, mut bytes) = (Vec::new(), 0);
        let planned = parts.into_iter().try_for_each(|part| {
            let source = self.source(id, &part)?;
            bytes += source.cost(&plan, &part);
            work.push((part, source));
            Ok(())
        });
        let arrivals = Mutex::new(arrivals);
        let upload = |Part { key, window }: &Part, source: Source, kept: &mut Option<Entry>| {
            let Some(entry) = source.into_entry(&plan, &file, key, true)? else {
                lock(&arrivals).missing.push(window.broadcast());
                return Ok(false);
            };
            let entry = kept.insert(entry);
            entry.was_read(window.values());
            let (chunk, size) = (entry.host()?, plan.element.size());
            let bytes = match chunk.shuffled {
                true => &chunk.bytes[..],
                false => &chunk.bytes[window.chunk * size..][..window.chunk_span() * size],
            };
            let span = gpu.alloc(bytes.len())?.span();
            span.copy_from_host(bytes)?;
            match chunk.shuffled {
                true => lock(&arrivals).shuffled.push((span, window.clone())),
                false => lock(&arrivals).plain.push((span, window.rebased())),
            }
            Ok(false)
        };
        let deliveries = workers::map(work, threads_for(bytes), |(part, source)| {
            let mut entry = None;
            let result = upload(&part, source, &mut entry);
            Ok((part.key, entry, result))
        });
        let uploaded = self.take_back(id, deliveries.map_err(|error| file.fail(error))?);
        planned.and(uploaded).map(drop)
    }
}

impl Arrivals {
    fn scatter(mut self, plan: &Plan, transfer: Transfer, user: &DeviceSpan) -> Result<bool> {
        let gpu = user.gpu();
        if let Some(fill) = plan.fill.as_ref().filter(|_| !self.missing.is_empty()) {
            let value = gpu.alloc(fill.len())?.span();
            value.copy_from_host(fill)?;
            self.plain.extend(self.missing.into_iter().map(|window| (value.clone(), window)));
        }
        if let Some(size) = plan.leading_shuffle().filter(|_| !self.shuffled.is_empty()) {
            let (chunks, windows): (Vec<_>, Vec<_>) = self.shuffled.into_iter().unzip();
            let plain = Stages::of(gpu)?.unshuffle(size, &chunks)?;
            self.plain.extend(plain.iter().map(DeviceBuffer::span).zip(windows));
        }
        let parts: Vec<_> =
            self.plain.iter().map(|(chunk, window)| (chunk.clone(), window)).collect();
        Ok(!parts.is_empty() && Stages::of(gpu)?.scatter(transfer.conversion, user, &parts)?)
    }
}
