//! The bytes that a save overwrites, kept for the other processes of a `fork`.
//!
//! Their libraries know nothing of the save, and could make no sense of what it wrote. So each of them
//! holds the old bytes as if it had written them itself, and sees the file as it was.

use super::held::Held;
use crate::sys::file::read_or_zero;
use crate::sys::turn::TurnGuard;
use std::fs::File;
use std::io;

/// An entry starts with its offset, its length, and whether it is a block of metadata.
const HEADER: usize = 3 * size_of::<u64>();

/// Call before `held` is written to `file`.
pub fn record(guard: &mut TurnGuard, held: &Held, file: &File) -> io::Result<()> {
    let pieces: Vec<_> = held.within(0..file.metadata()?.len()).collect();
    guard.append(pieces.iter().map(|(_, piece)| HEADER + piece.len).sum(), |mut log| {
        for (at, piece) in pieces {
            let (header, old);
            (header, log) = log.split_at_mut(HEADER);
            (old, log) = log.split_at_mut(piece.len);
            let fields = [at, piece.len as u64, piece.is_block.into()];
            header.copy_from_slice(fields.map(u64::to_ne_bytes).as_flattened());
            read_or_zero(file, at, old)?;
        }
        Ok(())
    })
}

/// Holds what other processes have recorded, wherever nothing is held yet.
pub fn apply(guard: &mut TurnGuard, held: &mut Held, file: &File) -> io::Result<()> {
    guard.read_news(|mut log| {
        while let Some((header, rest)) = log.split_first_chunk::<HEADER>() {
            let [at, len, is_block] =
                [0, 1, 2].map(|i| u64::from_ne_bytes(header.as_chunks().0[i]));
            let old;
            (old, log) = rest.split_at(len as usize);
            for gap in held.gaps(at..at + len) {
                let bytes = &old[(gap.start - at) as usize..(gap.end - at) as usize];
                held.write(gap.start, bytes, is_block != 0 && bytes.len() == old.len(), file)?;
            }
        }
        Ok(())
    })
}
