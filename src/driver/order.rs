//! An order for the writes of a commit in which the file is valid after each one.
//!
//! HDF5 changes its structures in place, and hands the space of an old chunk or block to the next
//! new one at once. So a commit makes a detour:
//!
//! 1. Whatever the file still points to, and is about to lose, is copied past its end.
//! 2. The pointers are turned to the copies. The file holds the same values as before.
//! 3. All that nothing points to is written.
//! 4. The blocks that cannot move are written. Each switches one node of an index, or one whole
//!    object, to its new state.
//!
//! Then the copies are cut off, and the file is laid out just as HDF5 wanted. Most commits only
//! append, and need no copy. Nor does a chunk that only [other chunks](super::redo) replace.

use super::overwrite::{OnDisk, Overwrite, overlapping};
use super::owners::Owners;
use super::writer::{Bytes, Old, Step};
use crate::format::{Block, ChunkNode, Object, Outline, heap_with_both};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// When an overwrite is made, earliest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// A heap of strings and vlens, which values and attributes point into.
    GlobalHeap,
    Unreferenced,
    /// A parent goes before its children: a chunk that is entered below a key that does not cover
    /// it yet would stay hidden from a later writer.
    ChunkIndex(Reverse<u8>),
    /// A structure that we do not know.
    Other,
    /// After its index, so that a record appears only once its values are there.
    Dataset,
    /// After those, since it may gain links to any of them.
    Group,
    /// A heap of strings and vlens that loses objects, once nothing points to those.
    PrunedHeap,
}

/// What is put past the end of the file.
pub enum Copy {
    Of(Range<u64>),
    Bytes(Vec<u8>),
}

impl Copy {
    pub fn len(&self) -> u64 {
        match self {
            Self::Of(range) => range.end - range.start,
            Self::Bytes(bytes) => bytes.len() as u64,
        }
    }
}

/// A block that is pointed at copies for a while, or a heap that has both old and new objects.
pub struct Redirection {
    pub at: u64,
    pub old: Vec<u8>,
    pub new: Vec<u8>,
    /// When to put `old` back, if no overwrite replaces the block anyway.
    pub restore: Option<Stage>,
}

pub struct Order {
    /// One for each overwrite.
    pub stages: Vec<Stage>,
    /// One for each overwrite: whether the last commit may need the bytes under it.
    pub needs_undo: Vec<bool>,
    /// They lie one after another, up to `end`.
    pub copies: Vec<Copy>,
    pub end: u64,
    pub redirections: Vec<Redirection>,
    /// They are written with the other heaps. One that grows may need the redirections first.
    interim_heaps: Vec<Redirection>,
}

/// Blocks that [`Object`] knows, but for the header. One that no object owns is in free space.
const OWNED: [&[u8]; 9] =
    [b"OCHK", b"BTHD", b"BTIN", b"BTLF", b"FRHP", b"FHIB", b"FHDB", b"FSHD", b"FSSE"];

impl Order {
    /// Whether it matters that HDF5 has written a block just as it was. An index is, when a
    /// filtered chunk is replaced by one of the same size.
    pub fn needs_unchanged(write: &Overwrite) -> bool {
        ![b"OHDR", b"GCOL"].iter().any(|signature| write.starts_with(*signature))
            && !OWNED.iter().any(|signature| write.starts_with(signature))
    }

    /// With no detour.
    pub fn direct(writes: &[Overwrite], end: u64) -> Self {
        let stage = |write: &Overwrite| match write.versions() {
            _ if write.starts_with(b"GCOL") => Stage::GlobalHeap,
            None => Stage::Unreferenced,
            Some((_, new)) => match (ChunkNode::parse(new), Outline::of_header(new)) {
                (Some(node), _) => Stage::ChunkIndex(Reverse(node.level)),
                (_, Some(outline)) => stage_of_object(outline.is_group),
                _ => Stage::Other,
            },
        };
        Self {
            stages: writes.iter().map(stage).collect(),
            needs_undo: vec![true; writes.len()],
            copies: vec![],
            end,
            redirections: vec![],
            interim_heaps: vec![],
        }
    }

    /// With copies from `end` on.
    pub fn safe(writes: &[Overwrite], end: u64, disk: OnDisk, owners: &mut Owners) -> Self {
        let mut planner = Planner { order: Self::direct(writes, end), writes, disk };
        let changes_objects = writes.iter().any(|write| {
            may_change_objects(write) || owners.is_deleted(write.at.wrapping_sub(disk.base))
        });
        // Otherwise values replace only free space, the same elements, or a chunk at risk.
        let is_opaque = |stage: &Stage| matches!(stage, Stage::GlobalHeap | Stage::Other);
        planner
            .order
            .needs_undo
            .fill(changes_objects || planner.order.stages.iter().any(is_opaque));
        planner.protect_chunks();
        planner.protect_heaps();
        if changes_objects {
            planner.protect_objects(owners);
        }
        planner.order
    }

    /// The redirections, and then the overwrites.
    pub fn steps<'a>(&'a self, writes: &'a [Overwrite]) -> impl Iterator<Item = Step<'a>> {
        let redirected: FxHashMap<u64, &[u8]> = self
            .redirections
            .iter()
            .chain(&self.interim_heaps)
            .map(|block| (block.at, &block.new[..]))
            .collect();
        let mut staged = Vec::with_capacity(writes.len());
        for (index, write) in writes.iter().enumerate() {
            let old = match (redirected.get(&write.at), &write.old) {
                (Some(now), _) if now.len() == write.new.len => Old::Known(now),
                (Some(_), _) => Old::Unknown,
                _ if write.is_unchanged() => continue,
                (_, Some(old)) => Old::Shared(old),
                _ if self.needs_undo[index] => Old::Unknown,
                _ => Old::NotNeeded,
            };
            staged.push((
                self.stages[index],
                Step { at: write.at, new: Bytes::Held(&write.new), old },
            ));
        }
        let step = |at, new: &'a [u8], old: &'a [u8]| Step {
            at,
            new: Bytes::Plain(new),
            old: Old::Known(old),
        };
        for block in &self.redirections {
            staged
                .extend(block.restore.map(|stage| (stage, step(block.at, &block.old, &block.new))));
        }
        for heap in &self.interim_heaps {
            staged.push((Stage::GlobalHeap, step(heap.at, &heap.new, &heap.old)));
        }
        staged.sort_by_key(|(stage, step)| (*stage, step.at));
        let redirections =
            self.redirections.iter().map(move |block| step(block.at, &block.new, &block.old));
        redirections.chain(staged.into_iter().map(|(_, step)| step))
    }
}

fn stage_of_object(is_group: bool) -> Stage {
    if is_group { Stage::Group } else { Stage::Dataset }
}

/// False for all that appending or rewriting values leads to, which spares reading every object.
fn may_change_objects(write: &Overwrite) -> bool {
    match write.versions() {
        Some((old, new)) if old == new => false,
        Some((old, new)) if write.starts_with(b"OHDR") => {
            Outline::of_header(old) != Outline::of_header(new)
        }
        _ => write.new.is_block && !write.starts_with(b"TREE") && !write.starts_with(b"GCOL"),
    }
}

struct Planner<'a> {
    order: Order,
    writes: &'a [Overwrite],
    disk: OnDisk<'a>,
}

impl Planner<'_> {
    fn is_overwritten(&self, range: Range<u64>) -> bool {
        !overlapping(self.writes, &range).is_empty()
    }

    fn write_at(&self, at: u64) -> Option<usize> {
        self.writes.binary_search_by_key(&at, |write| write.at).ok()
    }

    /// Gives the copy's offset.
    fn copy(&mut self, copy: Copy) -> u64 {
        let at = self.order.end;
        self.order.end += copy.len();
        self.order.copies.push(copy);
        at
    }

    /// A chunk only loses its space when its entry is renewed, so the nodes that are written name
    /// every chunk at risk. A node whose border moves must switch together with its parent.
    fn protect_chunks(&mut self) {
        let base = self.disk.base;
        let parse =
            |(index, write): (usize, &Overwrite)| write.nodes().map(|(old, new)| (index, old, new));
        let mut nodes: Vec<_> = self.writes.iter().enumerate().filter_map(parse).collect();
        nodes.sort_by_key(|(_, old, _)| old.level);
        // By offset: the write, the old node with its children redirected, and if its border moves.
        let mut unmoved = BTreeMap::<u64, (usize, ChunkNode, bool)>::new();
        for (index, old, new) in nodes {
            let mut node = old.clone();
            for child in 0..old.children {
                let at = old.child(child).0.saturating_add(base);
                let copy = if old.level == 0 {
                    self.disk.chunk_at_risk((&old, &new), child, self.writes).map(|chunk| {
                        self.order.needs_undo[overlapping(self.writes, &chunk)].fill(true);
                        Copy::Of(chunk)
                    })
                } else if matches!(unmoved.get(&at), Some((_, _, true))) {
                    unmoved.remove(&at).map(|(write, child, _)| {
                        self.order.stages[write] = Stage::Unreferenced;
                        Copy::Bytes(child.bytes)
                    })
                } else {
                    None
                };
                if let Some(copy) = copy {
                    node.set_child(child, self.copy(copy) - base);
                }
            }
            unmoved.insert(self.writes[index].at, (index, node, old.moves_border_in(&new)));
        }
        for (at, (index, node, _)) in unmoved {
            if let Some(old) = self.writes[index].old.as_deref().filter(|old| *old != node.bytes) {
                self.order.redirections.push(Redirection {
                    at,
                    old: old.to_vec(),
                    new: node.bytes,
                    restore: None,
                });
            }
        }
    }

    /// What points into a heap cannot be redirected, so the heap serves both versions meanwhile.
    fn protect_heaps(&mut self) {
        for (write, stage) in self.writes.iter().zip(&mut self.order.stages) {
            if *stage == Stage::GlobalHeap
                && let Some((old, new)) = write.versions()
                && let Some(new) = heap_with_both(old, new)
            {
                *stage = Stage::PrunedHeap;
                let (at, old) = (write.at, old.to_vec());
                self.order.interim_heaps.push(Redirection { at, old, new, restore: None });
            }
        }
    }

    fn protect_objects(&mut self, owners: &mut Owners) {
        let OnDisk { read, base, synced } = self.disk;
        owners.update(read, base, synced);
        let mut headers = BTreeSet::new();
        for (write, stage) in self.writes.iter().zip(&mut self.order.stages) {
            headers.extend(owners.overlapping(write.at..write.end()).map(|(_, header)| header));
            if OWNED.iter().any(|signature| write.starts_with(signature)) {
                *stage = Stage::Unreferenced;
            }
        }
        headers.retain(|header| !owners.is_deleted(header - base));
        for (write, stage) in self.writes.iter().zip(&mut self.order.stages) {
            if write.starts_with(b"OHDR") {
                owners.note_header(write.at);
                if owners.takes_over(write.at - base) {
                    *stage = Stage::Unreferenced;
                }
            }
        }
        for header in headers {
            owners.note_header(header);
            if let Some(object) = Object::read(read, base, header) {
                self.protect(&object);
            }
        }
    }

    /// Makes one write switch the whole object.
    fn protect(&mut self, Object { blocks, is_group }: &Object) {
        let stage = stage_of_object(*is_group);
        let at_risk =
            |block: &&Block| self.is_overwritten(block.at..block.at + block.bytes.len() as u64);
        let new_version = |block: &Block| {
            self.write_at(block.at).filter(|&write| self.writes[write].versions().is_some())
        };
        let (header, risked) = (&blocks[0], blocks.iter().filter(at_risk).collect::<Vec<_>>());
        if let [only] = risked[..]
            && let Some(write) = new_version(only)
        {
            self.order.stages[write] = stage;
            return;
        }
        let new_header = new_version(header);
        // Nothing can stand in for a header. Only an object that has been deleted loses it.
        if risked.is_empty() || (at_risk(&header) && new_header.is_none()) {
            return;
        }

        // A block moves if it is at risk, or points to one that moves.
        let mut pointing_at = FxHashMap::<u64, Vec<&Block>>::default();
        for block in blocks {
            block.targets().for_each(|to| pointing_at.entry(to).or_default().push(block));
        }
        let (mut pending, mut moving) = (risked, Vec::new());
        let (mut moved, mut next) = (FxHashMap::default(), self.order.end);
        while let Some(block) = pending.pop() {
            if block.at != header.at && !moved.contains_key(&block.at) {
                moved.insert(block.at, next);
                next += block.bytes.len() as u64;
                moving.push(block);
                pending.extend(pointing_at.remove(&block.at).unwrap_or_default());
            }
        }
        let redirected = |block: &Block| block.redirected(|at| moved.get(&at).copied());
        for block in moving {
            self.copy(Copy::Bytes(redirected(block)));
        }
        if let Some(write) = new_header {
            self.order.stages[write] = stage;
        }
        self.order.redirections.push(Redirection {
            at: header.at,
            old: header.bytes.clone(),
            new: redirected(header),
            restore: new_header.is_none().then_some(stage),
        });
    }
}
