//! The writes of a commit, each with what it replaces.

use crate::disk::held::Piece;
use crate::store::hdf5::format::{ChunkNode, Read};
use crate::sys::limits::page_size;
use std::ops::Range;
use std::sync::Arc;

/// Slices of these are disjoint, and in the order of their offsets.
#[derive(Clone)]
pub struct Overwrite {
    pub at: u64,
    pub new: Piece,
    /// What it replaces, if it is a block of metadata below the end of the last commit.
    pub old: Option<Arc<[u8]>>,
}

impl Overwrite {
    pub fn end(&self) -> u64 {
        self.at + self.new.len as u64
    }

    /// The two versions, if one block replaces another of its kind.
    pub fn versions(&self) -> Option<(&[u8], &[u8])> {
        let (old, new) = (self.old.as_deref()?, self.new.on_host()?);
        (old.get(..4)? == new.get(..4)?).then_some((old, new))
    }

    /// The two versions, if it replaces one node of a chunk index with another.
    pub fn nodes(&self) -> Option<(ChunkNode<'_>, ChunkNode<'_>)> {
        let (old, new) = self.versions()?;
        Some((ChunkNode::parse(old)?, ChunkNode::parse(new)?))
    }

    pub fn starts_with(&self, signature: &[u8]) -> bool {
        self.new.is_block && self.new.on_host().is_some_and(|new| new.starts_with(signature))
    }

    pub fn is_unchanged(&self) -> bool {
        self.versions().is_some_and(|(old, new)| old == new)
    }

    /// The write of only those values that lie in `range`.
    pub fn within(&self, range: Range<u64>) -> Option<Self> {
        let (at, end) = (self.at.max(range.start), self.end().min(range.end));
        let part = || self.new.part((at - self.at) as usize..(end - self.at) as usize);
        (at < end).then(|| Self { at, new: part(), old: None })
    }
}

/// The indices of the writes that touch `range`.
pub fn overlapping(writes: &[Overwrite], range: &Range<u64>) -> Range<usize> {
    let first = writes.partition_point(|write| write.end() <= range.start);
    first..first + writes[first..].iter().take_while(|write| write.at < range.end).count()
}

/// The file as the last commit left it.
#[derive(Clone, Copy)]
pub struct OnDisk<'a> {
    pub read: Read<'a>,
    /// The offset of the superblock.
    pub base: u64,
    pub synced: u64,
}

impl OnDisk<'_> {
    /// Where the chunk is that a leaf names.
    pub fn chunk(&self, leaf: &ChunkNode, child: usize) -> Range<u64> {
        let (address, len) = leaf.child(child);
        let at = address.saturating_add(self.base);
        at..at.saturating_add(len)
    }

    /// Where a chunk of the `old` leaf is, if `writes` could leave it spoilt. A kill cannot tear a
    /// write within one page, so such a write may replace a chunk whose entry stays as it is.
    pub fn chunk_at_risk(
        &self,
        (old, new): (&ChunkNode, &ChunkNode),
        child: usize,
        writes: &[Overwrite],
    ) -> Option<Range<u64>> {
        let chunk = Some(self.chunk(old, child)).filter(|chunk| chunk.end <= self.synced)?;
        let is_safe = match &writes[overlapping(writes, &chunk)] {
            [] => true,
            [only] => {
                let page = page_size() as u64;
                only.at / page == (only.end() - 1) / page
                    && only.new.on_host().is_some()
                    && old.has_same_entry(new, child)
            }
            _ => false,
        };
        (!is_safe).then_some(chunk)
    }
}
