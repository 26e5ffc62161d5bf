//! All the groups and datasets of a file.

use super::block::{Block, Image};
use super::header;
use super::object::Object;
use super::ties::{GlobalHeaps, Ties};
use rustc_hash::FxHashSet;

/// Every group and dataset of a file, as blocks that know all their pointers to each other. So any
/// of them can be moved, a header too.
pub struct Hierarchy {
    pub blocks: Vec<Block>,
    pub headers: FxHashSet<u64>,
}

impl Hierarchy {
    /// Reads all that the group at offset `root` leads to. Named types are left out: they point to
    /// nothing, and must stay where they are, since we do not know every pointer to them.
    pub fn read(image: Image, root: u64) -> Option<Self> {
        let (mut blocks, mut headers) = (Vec::new(), FxHashSet::default());
        let (mut heaps, mut pending) = (GlobalHeaps::new(), vec![root]);
        while let Some(at) = pending.pop() {
            if headers.contains(&at) {
                continue;
            }
            let Some(mut object) = Object::read(image, at) else {
                header::is_version_1_type(image.read, at).then_some(())?;
                continue;
            };
            if object.is_group() || object.rank().is_some() {
                pending.extend(Ties::follow(&mut object, image, &mut heaps)?.members);
                headers.insert(at);
                blocks.extend(object.blocks);
            }
        }
        blocks.extend(heaps.into_values());
        Some(Self { blocks, headers })
    }
}
