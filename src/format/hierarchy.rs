//! Groups and datasets together with what ties them to each other: links, and the references
//! between variables and their dimensions.

use super::message::{LAYOUT, messages};
use super::reference::{Outside, references};
use super::{Block, Object, Read, global_heap, header};
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

/// Every group and dataset of a file, as blocks that know all their pointers to each other. So any
/// of them can be moved, a header too.
pub struct Hierarchy {
    pub blocks: Vec<Block>,
    pub headers: FxHashSet<u64>,
}

impl Hierarchy {
    /// Reads all that the group at offset `root` leads to. Named types are left out: they point to
    /// nothing, and must stay where they are, since we do not know every pointer to them.
    pub fn read(read: Read, base: u64, root: u64) -> Option<Self> {
        let (mut blocks, mut headers) = (Vec::new(), FxHashSet::default());
        let (mut heaps, mut pending) = (Heaps::new(read, base), vec![root]);
        while let Some(at) = pending.pop() {
            if headers.contains(&at) {
                continue;
            }
            let Some(mut object) = Object::read(read, base, at) else {
                header::is_version_1_type(read, at).then_some(())?;
                continue;
            };
            if object.is_group || messages(&object)?.iter().any(|it| it.kind == LAYOUT) {
                let (ties, pointers) = follow_references(&object, &mut heaps)?;
                for (block, field) in pointers {
                    object.blocks[block].pointers.push(field);
                }
                pending.extend(ties.members);
                headers.insert(at);
                blocks.extend(object.blocks);
            }
        }
        blocks.extend(heaps.by_offset.into_values());
        Some(Self { blocks, headers })
    }
}

/// The other objects that one cannot be read without. All addresses are offsets in the file.
#[derive(Default, PartialEq, Eq)]
pub struct Ties {
    /// The headers of a group's members, in order.
    pub(super) members: Vec<u64>,
    /// For each dimension of a variable: the heap and the index of its list, and the headers in
    /// that.
    pub(super) dimensions: Vec<(u64, u64, Vec<u64>)>,
}

impl Ties {
    pub fn of(object: &Object, read: Read, base: u64) -> Option<Self> {
        follow_references(object, &mut Heaps::new(read, base)).map(|(ties, _)| ties)
    }
}

/// Also gives each field that points out of the object, after the index of its block. The heaps
/// that those lead to learn where their own pointers are.
fn follow_references(object: &Object, heaps: &mut Heaps) -> Option<(Ties, Vec<(usize, usize)>)> {
    let (mut ties, mut pointers) = (Ties::default(), Vec::new());
    for message in messages(object)? {
        let block = &object.blocks[message.block];
        for (field, outside) in references(&block.bytes, &message)? {
            // An empty vlen has no heap.
            let Some(to) = block.target(field).filter(|&to| to != heaps.base) else { continue };
            pointers.push((message.block, field));
            match outside {
                Outside::Member => ties.members.push(to),
                Outside::User => {}
                Outside::InHeap => _ = heaps.get(to)?,
                Outside::ReferencesInHeap { index } => {
                    let heap = heaps.get(to)?;
                    let list = global_heap::find(&heap.bytes, index)?;
                    let fields = (0..list.len() / 8).map(|reference| list.start + 8 * reference);
                    let headers = fields.clone().filter_map(|field| heap.target(field)).collect();
                    heap.pointers.extend(fields);
                    ties.dimensions.push((to, index, headers));
                }
            }
        }
    }
    ties.members.sort_unstable();
    Some((ties, pointers))
}

/// The global heaps that have been read.
struct Heaps<'a> {
    read: Read<'a>,
    base: u64,
    by_offset: BTreeMap<u64, Block>,
}

impl<'a> Heaps<'a> {
    fn new(read: Read<'a>, base: u64) -> Self {
        Self { read, base, by_offset: BTreeMap::new() }
    }

    fn get(&mut self, at: u64) -> Option<&mut Block> {
        Some(match self.by_offset.entry(at) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(global_heap::read(self.read, self.base, at)?),
        })
    }
}
