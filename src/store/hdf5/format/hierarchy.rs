//! All the groups and datasets of a file.

use super::block::{Block, Image};
use super::header;
use super::object::Object;
use super::ties::{GlobalHeap, GlobalHeaps, Ties};
use rustc_hash::{FxHashMap, FxHashSet};

/// Every group and dataset of a file, as blocks that know all their pointers to each other. So any
/// of them can be moved, a header too.
pub struct Hierarchy {
    pub blocks: Vec<Block>,
    pub headers: FxHashSet<u64>,
    /// Pairs of offsets: if the first block moves, so must the second.
    pub followers: Vec<(u64, u64)>,
}

impl Hierarchy {
    /// Reads all that the group at offset `root` leads to in the `old` file, which is about to
    /// become the `new`. Named types are left out: they point to nothing, and must stay where they
    /// are, since we do not know every pointer to them.
    pub fn read((old, new): (Image, Image), root: u64) -> Option<Self> {
        let (mut blocks, mut headers) = (Vec::new(), FxHashSet::default());
        let (mut heaps, mut pending) = (GlobalHeaps::new(), vec![root]);
        let (mut followers, mut new_heaps) = (Vec::new(), FxHashMap::default());
        while let Some(at) = pending.pop() {
            if headers.contains(&at) {
                continue;
            }
            let Some(mut object) = Object::read(old, at) else {
                header::is_version_1_type(old.read, at).then_some(())?;
                continue;
            };
            if !object.is_group() && object.rank().is_none() {
                continue;
            }
            let (ties, holders) = Ties::follow(&mut object, old, &mut heaps)?;
            // One heap has the lists of many variables. Those whose lists it keeps can go on using
            // it while others use its copy, unless their dimensions move.
            for (list, holder) in ties.dimensions.iter().zip(holders.of_dimensions) {
                let later =
                    new_heaps.entry(list.heap).or_insert_with(|| GlobalHeap::read(new, list.heap));
                if later.as_ref().and_then(|it| it.object(list.index))
                    != heaps[&list.heap].object(list.index)
                {
                    followers.push((list.heap, holder));
                }
                followers.extend(list.headers.iter().map(|&dimension| (dimension, holder)));
            }
            followers.extend(holders.of_values.into_iter().map(|(holder, heap)| (heap, holder)));
            for block in &object.blocks {
                let others = block.targets().filter(|to| !heaps.contains_key(to));
                followers.extend(others.map(|to| (to, block.at())));
            }
            pending.extend(ties.members);
            headers.insert(at);
            blocks.extend(object.blocks);
        }
        for heap in heaps.into_values() {
            followers.extend(heap.block.targets().map(|to| (to, heap.block.at())));
            blocks.push(heap.block);
        }
        Some(Self { blocks, headers, followers })
    }
}
