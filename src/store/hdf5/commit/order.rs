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
//! Every block of a fractal heap names the heap's header, so to copy that is to copy the whole heap.
//! A heap that only gains links or attributes, or only loses some, therefore keeps its header in
//! place and is switched by a write of its own: before the object's if it grows, and after if it
//! shrinks. In between it merely has entries that no index names.
//!
//! Some changes are only sound together: a renamed dimension is a new dataset, which its group and
//! each of its variables must name at the same moment. Then headers are copied too, with all that
//! points to them, up to the root group. Step 2 turns the superblock to that root, and one more
//! write after step 4 turns it back, which switches every object at once.
//!
//! Then nothing points to the copies, and the file is laid out as HDF5 wanted. Most commits only
//! append, and need no copy. Nor does a chunk that only [other chunks](super::redo) replace.

use super::overwrite::{OnDisk, Overwrite, overlapping};
use super::owners::Owners;
use super::writer::{Bytes, Old, Step};
use crate::store::hdf5::format::{
    Block, ChunkNode, Growth, Hierarchy, Image, Kind, MemberChange, NewMembers, Object, Outline,
    Read, Revision, Superblock, Ties, heap_with_both, replaced_addresses,
};
use rustc_hash::{FxHashMap, FxHashSet};
use std::borrow::Cow;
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
    Dataset(Part),
    /// After those, since it may gain links to any of them.
    Group(Part),
    /// The superblock, if it has pointed to a copy of the hierarchy until now.
    Root,
    /// A heap of strings and vlens that loses objects, once nothing points to those.
    PrunedHeap,
}

/// The writes that switch one object, earliest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    GrowingHeap,
    Header,
    ShrinkingHeap,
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

/// What a commit does below the end of the last.
#[derive(Clone, Copy)]
pub struct Change<'a> {
    pub writes: &'a [Overwrite],
    pub disk: OnDisk<'a>,
    pub superblock: &'a Superblock,
    /// Reads the file as the commit will leave it.
    pub read_new: Read<'a>,
}

/// Blocks that [`Object`] knows, but for the header. One that no object owns is in free space.
const OWNED: [&[u8]; 9] =
    [b"OCHK", b"BTHD", b"BTIN", b"BTLF", b"FRHP", b"FHIB", b"FHDB", b"FSHD", b"FSSE"];

fn is_owned(write: &Overwrite) -> bool {
    OWNED.iter().any(|signature| write.starts_with(signature))
}

impl Order {
    /// Whether it matters that HDF5 has written a block just as it was. An index is, when a
    /// filtered chunk is replaced by one of the same size. An object's block is, when it passes to
    /// another object that has the same to keep in it. So is a header in a deleted one's place.
    pub fn needs_unchanged(write: &Overwrite, is_deleted: impl Fn(u64) -> bool) -> bool {
        if write.starts_with(b"OHDR") { is_deleted(write.at) } else { !write.starts_with(b"GCOL") }
    }

    /// With no detour.
    pub fn direct(writes: &[Overwrite], end: u64) -> Self {
        let stage = |write: &Overwrite| match write.versions() {
            _ if write.starts_with(b"GCOL") => Stage::GlobalHeap,
            None => Stage::Unreferenced,
            Some((old, new)) if is_owned(write) && old == new => Stage::Unreferenced,
            Some((_, new)) => match (ChunkNode::parse(new), Outline::of_header(new)) {
                (Some(node), _) => Stage::ChunkIndex(Reverse(node.level)),
                (_, Some(outline)) => stage_of_object(outline.is_group, Part::Header),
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
    pub fn safe(change: Change, end: u64, owners: &mut Owners) -> Self {
        let Change { writes, disk, .. } = change;
        owners.forget_gone(disk.base, disk.synced);
        let mut planner = Planner { order: Self::direct(writes, end), writes, disk };
        let swaps_dimension = writes.iter().any(|write| may_swap_dimension(write, disk));
        let changes_objects = swaps_dimension
            || writes.iter().any(|write| {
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
            planner.protect_objects(change, owners, swaps_dimension);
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

fn stage_of_object(is_group: bool, part: Part) -> Stage {
    if is_group { Stage::Group(part) } else { Stage::Dataset(part) }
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

/// Whether a heap that pointed to a header points elsewhere at the same index. A variable then has
/// another dimension, though none of its own blocks need change.
fn may_swap_dimension(write: &Overwrite, OnDisk { read, base, synced }: OnDisk) -> bool {
    let is_header = |address: u64| {
        let at = address.saturating_add(base);
        at < synced && read(at, 4).is_some_and(|start| *start == *b"OHDR")
    };
    write.versions().filter(|_| write.starts_with(b"GCOL")).is_some_and(|(old, new)| {
        replaced_addresses(old, new).is_none_or(|replaced| replaced.into_iter().any(is_header))
    })
}

struct Planner<'a> {
    order: Order,
    writes: &'a [Overwrite],
    disk: OnDisk<'a>,
}

impl<'a> Planner<'a> {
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
        let parse = |(index, write): (usize, &'a Overwrite)| {
            write.nodes().map(|(old, new)| (index, old, new))
        };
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
                        Copy::Bytes(child.bytes.into_owned())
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
            if let (Some(old), Cow::Owned(new)) = (&self.writes[index].old, node.bytes) {
                self.order.redirections.push(Redirection {
                    at,
                    old: old.to_vec(),
                    new,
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

    fn protect_objects(&mut self, change: Change, owners: &mut Owners, swaps_dimension: bool) {
        let OnDisk { read, base, synced } = self.disk;
        let images = (Image { read, base }, Image { read: change.read_new, base });
        owners.read_missing(images.0, synced);
        let mut changed = BTreeSet::new();
        for (write, stage) in self.writes.iter().zip(&mut self.order.stages) {
            if !write.is_unchanged() {
                changed.extend(owners.headers_of(write.at..write.end()));
            }
            if is_owned(write) {
                *stage = Stage::Unreferenced;
            } else if write.starts_with(b"OHDR") {
                owners.note_header(write.at);
                if owners.takes_over(write.at - base) {
                    *stage = Stage::Unreferenced;
                }
            }
        }
        let touched = owners.touched_by(self.writes.iter().map(|write| write.at..write.end()));
        let mut revisions = Vec::new();
        for header in changed {
            match owners.revision(header, &touched, images) {
                Some(revision) => revisions.push(revision),
                None => owners.start_over(header),
            }
        }

        let (groups, datasets): (Vec<_>, Vec<_>) =
            revisions.iter().partition(|revision| owners.is_group(revision.header().at()));
        let root = change.superblock.root().filter(|_| {
            swaps_dimension
                || datasets.iter().any(|dataset| changes_dimensions(dataset, images))
                || may_need_each_other(&groups, images.1)
        });
        let hierarchy = root.and_then(|root| Hierarchy::read(images, root));
        for (objects, is_group) in [(datasets, false), (groups, true)] {
            for object in objects {
                if !hierarchy.as_ref().is_some_and(|it| it.headers.contains(&object.header().at()))
                {
                    self.protect(object, is_group, images.0);
                }
            }
        }
        if let Some((hierarchy, root)) = hierarchy.zip(root) {
            self.protect_hierarchy(hierarchy, root, change.superblock);
        }
        owners.apply(&revisions);
    }

    /// The write that replaces a block with another of its kind, and the new bytes.
    fn new_version(&self, block: &Block) -> Option<(usize, &'a [u8])> {
        let write = self.write_at(block.at())?;
        self.writes[write].versions().map(|(_, new)| (write, new))
    }

    /// Makes one write switch all that a reader sees of the object.
    fn protect(&mut self, object: &Revision, is_group: bool, disk: Image) {
        let stage = |part| stage_of_object(is_group, part);
        let (header, mut risked) = (object.header(), self.at_risk(&object.old));
        let changes =
            |block: &&&Block| self.new_version(block).is_none_or(|(_, new)| *new != *block.bytes);
        // A block that is written as it was may be another object's now, if this one lets go of it.
        if let [only] = risked.iter().filter(changes).collect::<Vec<_>>()[..]
            && let Some((write, new)) = self.new_version(only)
            && (risked.len() == 1 || only.keeps_addresses_in(new))
        {
            self.order.stages[write] = stage(Part::Header);
            return;
        }
        // Nothing can stand in for a header. Only an object that has been deleted loses it.
        if risked.is_empty()
            || (risked[0].at() == header.at() && self.new_version(header).is_none())
        {
            return;
        }

        let (mut staying, mut whole_heaps) = (vec![(header, Part::Header)], Vec::new());
        for heap in object.old.iter().filter(|it| matches!(it.pointer.kind, Kind::HeapHeader(_))) {
            match object.growth_of(heap) {
                Some(Growth::LosesNone) => {
                    staying.push((heap, Part::GrowingHeap));
                    // A block of it that only gains messages serves the old index too.
                    risked.retain(|block| {
                        let write = self.new_version(block).map(|(write, _)| write);
                        let write = write.filter(|_| object.keeps_direct_block(heap, block));
                        write
                            .inspect(|&it| self.order.stages[it] = stage(Part::GrowingHeap))
                            .is_none()
                    });
                }
                Some(Growth::GainsNone) => staying.push((heap, Part::ShrinkingHeap)),
                None => whole_heaps
                    .extend(Object::read_part(disk, heap.pointer, |_| true).unwrap_or_default()),
            }
        }
        let stays = |at| staying.iter().any(|(block, _)| block.at() == at);
        let blocks = object.old.iter().chain(&whole_heaps);
        // Most of their pointers lead to parts that have no reason to move.
        let offsets: FxHashSet<u64> = blocks.clone().map(Block::at).collect();
        let mut followers = Vec::with_capacity(2 * offsets.len());
        for block in blocks.clone() {
            followers.extend(
                block.targets().filter(|to| offsets.contains(to)).map(|to| (to, block.at())),
            );
        }
        let moved = self.move_aside(blocks, followers, risked, stays);
        for (block, part) in staying {
            let overwrite = self.new_version(block).map(|(write, _)| write);
            if let Some(write) = overwrite {
                self.order.stages[write] = stage(part);
            }
            let new = block.redirected(|at| moved.get(&at).copied());
            if *new != *block.bytes {
                let restore = overwrite.is_none().then_some(stage(part));
                let (at, old) = (block.at(), block.bytes.to_vec());
                self.order.redirections.push(Redirection { at, old, new, restore });
            }
        }
    }

    /// Makes one write switch every group and dataset. No copy may be planned after this, since the
    /// superblock also gives the end of the file.
    fn protect_hierarchy(&mut self, hierarchy: Hierarchy, root: u64, superblock: &Superblock) {
        let Hierarchy { blocks, followers, .. } = hierarchy;
        // With one switch for all, no block can belong to two objects, so only its bytes matter.
        let changes = |block: &&Block| {
            let writes = &self.writes[overlapping(self.writes, &block.pointer.range())];
            !writes.iter().all(Overwrite::is_unchanged)
        };
        let risked = blocks.iter().filter(changes).collect();
        let moved = self.move_aside(blocks.iter(), followers, risked, |_| false);
        let end = self.order.end.max(superblock.end());
        self.order.redirections.extend(moved.get(&root).map(|&copy| Redirection {
            at: superblock.at,
            old: superblock.with_end(end),
            new: superblock.with_root_and_end(copy, end),
            restore: Some(Stage::Root),
        }));
    }

    fn at_risk<'b>(&self, blocks: &'b [Block]) -> Vec<&'b Block> {
        blocks.iter().filter(|block| self.is_overwritten(block.pointer.range())).collect()
    }

    /// Copies the `risked` ones of `blocks`, and the [`followers`](Hierarchy::followers) of each that
    /// is copied, but for any that `stays`. Gives the offsets of the copies by those of the originals.
    fn move_aside<'b>(
        &mut self,
        blocks: impl Iterator<Item = &'b Block>,
        mut followers: Vec<(u64, u64)>,
        risked: Vec<&'b Block>,
        stays: impl Fn(u64) -> bool,
    ) -> FxHashMap<u64, u64> {
        let by_offset: FxHashMap<u64, &Block> = blocks.map(|block| (block.at(), block)).collect();
        followers.sort_unstable();
        let (mut pending, mut moving) = (risked, Vec::new());
        let (mut moved, mut next) = (FxHashMap::default(), self.order.end);
        moved.reserve(by_offset.len());
        while let Some(block) = pending.pop() {
            let at = block.at();
            if !stays(at) && !moved.contains_key(&at) {
                moved.insert(at, next);
                next += block.pointer.len;
                moving.push(block);
                let first = followers.partition_point(|&(leader, _)| leader < at);
                let its_own = followers[first..].iter().take_while(|&&(leader, _)| leader == at);
                pending.extend(its_own.filter_map(|(_, follower)| by_offset.get(follower)));
            }
        }
        for block in moving {
            self.copy(match block.bytes.is_empty() {
                true => Copy::Of(block.pointer.range()),
                false => Copy::Bytes(block.redirected(|at| moved.get(&at).copied())),
            });
        }
        moved
    }
}

/// Whether a variable's dimensions become other datasets between the `old` file and the `new`.
fn changes_dimensions(dataset: &Revision, (old, new): (Image, Image)) -> bool {
    let header = dataset.header().at();
    dataset.may_change_dimensions() && Ties::read(old, header) != Ties::read(new, header)
}

/// Whether two groups change their members, and one may rely on the other's new ones.
fn may_need_each_other(groups: &[&Revision], new: Image) -> bool {
    if groups.len() < 2 {
        return false;
    }
    let mut changes: Vec<_> = groups.iter().map(|group| group.member_change()).collect();
    changes.retain(|change| !matches!(change, MemberChange::None));
    let read = |change| match change {
        MemberChange::Gains(headers) => NewMembers::read(new, headers),
        _ => None,
    };
    changes.len() > 1 && {
        let gains: Option<Vec<_>> = changes.into_iter().map(read).collect();
        gains.is_none_or(|gains| NewMembers::any_needs_another(&gains))
    }
}
