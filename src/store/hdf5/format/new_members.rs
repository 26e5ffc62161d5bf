//! What a commit adds to a group, and whether that can appear before what it adds to the others.

use super::block::Image;
use super::object::Object;
use super::ties::{GlobalHeaps, Ties};
use rustc_hash::FxHashSet;

/// A group's new members, and all below those. Objects are known by the offsets of their headers.
#[derive(Default)]
pub struct NewMembers {
    objects: FxHashSet<u64>,
    /// Those that the new variables use.
    dimensions: FxHashSet<u64>,
}

impl NewMembers {
    /// None if we cannot follow what uses what: nothing tells us who uses a named type, and a
    /// coordinate variable names its further dimensions by number.
    pub fn read(image: Image, headers: Vec<u64>) -> Option<Self> {
        let (mut found, mut pending, mut heaps) = (Self::default(), headers, GlobalHeaps::new());
        while let Some(at) = pending.pop() {
            if found.objects.insert(at) {
                let mut object = Object::read(image, at)?;
                let (ties, _) = Ties::follow(&mut object, image, &mut heaps)?;
                if !object.is_group() && object.rank()? > ties.dimensions.len().max(1) {
                    return None;
                }
                pending.extend(ties.members);
                found.dimensions.extend(ties.dimensions.into_iter().flat_map(|it| it.headers));
            }
        }
        Some(found)
    }

    /// Whether a new variable of one group uses a new dimension of another.
    pub fn any_needs_another(groups: &[Self]) -> bool {
        let all: FxHashSet<u64> = groups.iter().flat_map(|group| &group.objects).copied().collect();
        groups
            .iter()
            .any(|group| group.dimensions.difference(&group.objects).any(|it| all.contains(it)))
    }
}
