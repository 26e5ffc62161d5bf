//! What a commit adds to a group, and whether that can appear before what it adds to the others.

use super::message::{DATASPACE, LAYOUT, messages};
use super::{Object, Read, Ties};
use rustc_hash::FxHashSet;

/// A group's new members, and all below those. Objects are known by the offsets of their headers.
#[derive(Default)]
pub struct Gain {
    objects: FxHashSet<u64>,
    /// Those that the new variables use.
    dimensions: FxHashSet<u64>,
}

impl Gain {
    /// From the `old` ties of a group to the `new`, in the file that `read` gives with the latter.
    ///
    /// None if the group also loses a member, or if we cannot follow what uses what: nothing tells
    /// us who uses a named type, and a coordinate variable names its further dimensions by number.
    pub fn between(old: &Ties, new: &Ties, read: Read, base: u64) -> Option<Self> {
        let is_new = |member: &u64| old.members.binary_search(member).is_err();
        let mut pending: Vec<u64> = new.members.iter().copied().filter(is_new).collect();
        if new.members.len() - pending.len() != old.members.len() {
            return None;
        }
        let mut gain = Self::default();
        while let Some(at) = pending.pop() {
            if gain.objects.insert(at) {
                let object = Object::read(read, base, at)?;
                let ties = Ties::of(&object, read, base)?;
                if !object.is_group && rank(&object)? > ties.dimensions.len().max(1) {
                    return None;
                }
                pending.extend(ties.members);
                gain.dimensions.extend(ties.dimensions.into_iter().flat_map(|(.., it)| it));
            }
        }
        Some(gain)
    }

    /// Whether a new variable of one group uses a new dimension of another.
    pub fn any_needs_another(gains: &[Self]) -> bool {
        let all: FxHashSet<u64> = gains.iter().flat_map(|gain| &gain.objects).copied().collect();
        gains
            .iter()
            .any(|gain| gain.dimensions.difference(&gain.objects).any(|it| all.contains(it)))
    }
}

/// None unless the object is a dataset.
fn rank(object: &Object) -> Option<usize> {
    let messages = messages(object)?;
    let find = |kind| messages.iter().find(|message| message.kind == kind);
    let space = find(LAYOUT).and(find(DATASPACE))?;
    object.blocks[space.block].bytes.get(space.body + 1).map(|&rank| rank.into())
}
