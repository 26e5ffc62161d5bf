//! Writing chunks that have their places.

use crate::disk::{DiskFile, Place};
use crate::pipeline::encode::{CufileByteCount, Encoded};
use crate::sys::memory::Buffer;
use crate::sys::workers::{Job, Task};
use std::sync::Arc;

/// Claims the places of some chunks, without waiting. Gives the job that writes them, unless that
/// has to wait for its turn, when it is started by itself.
pub fn start_write(
    file: &Arc<DiskFile>,
    chunks: Vec<(Place, Encoded)>,
    mut counted: Vec<CufileByteCount>,
) -> (Task<()>, Option<Job>) {
    let start = chunks.iter().map(|(place, _)| place.at).min().unwrap_or(0);
    let end = chunks.iter().map(|(place, chunk)| place.at + chunk.len() as u64).max().unwrap_or(0);
    let under_way = chunks.iter().find_map(|(_, chunk)| match chunk {
        Encoded::Device { span, .. } => Some(span.gpu().promise_to_write()),
        Encoded::Host(_) => None,
    });
    file.claim_for_job(start, (end - start) as usize, under_way.is_some(), move |claim| {
        // Locals are dropped last to first, so the memory is back before anyone stops waiting.
        let (_under_way, mut promises, mut spans) = (under_way, Vec::new(), Vec::new());
        for (place, chunk) in joined(chunks) {
            match chunk {
                Encoded::Host(bytes) => claim.write(place.at, &bytes, place.space)?,
                Encoded::Device { span, for_packing } => {
                    spans.push((place, span));
                    promises.push(for_packing);
                }
            }
        }
        if !spans.is_empty()
            && let Some(why) = claim.write_device(&spans)?
        {
            counted.iter_mut().for_each(|it| it.demote(why.clone()));
        }
        Ok(())
    })
}

/// Makes one write of small chunks that lie side by side. Copying them costs less than a call.
pub fn joined(chunks: Vec<(Place, Encoded)>) -> Vec<(Place, Encoded)> {
    const SMALL: usize = 16 << 10;
    let is_small = |chunk: &Encoded| matches!(chunk, Encoded::Host(bytes) if bytes.len() <= SMALL);
    let (mut writes, mut chunks) = (Vec::new(), chunks.into_iter().peekable());
    while let Some((first, chunk)) = chunks.next() {
        let (mut len, may_join) = (chunk.len(), is_small(&chunk));
        let mut run = vec![(first, chunk)];
        while let Some((place, next)) = chunks.next_if(|(place, next)| {
            may_join
                && is_small(next)
                && place.at == first.at + len as u64
                && place.space == first.space
        }) {
            len += next.len();
            run.push((place, next));
        }
        let Some(mut all) = (run.len() > 1).then(|| Buffer::new(len).ok()).flatten() else {
            writes.extend(run);
            continue;
        };
        for (place, chunk) in run {
            if let Encoded::Host(bytes) = chunk {
                all[(place.at - first.at) as usize..][..bytes.len()].copy_from_slice(&bytes);
            }
        }
        writes.push((first, Encoded::Host(all)));
    }
    writes
}
