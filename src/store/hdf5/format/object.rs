//! A group or a dataset, as the blocks of metadata that only it points to: its header, the header's
//! continuations, and the heaps and B-trees in which it keeps many links or attributes.

use super::block::{Block, Image};
use super::header::{ATTRIBUTE, DATASPACE, LAYOUT};
use super::message::{self, Message};
use super::pointer::{Kind, Pointer, Stored};
use super::reference;
use rustc_hash::FxHashSet;

pub struct Object {
    /// The first is the header, whose address is the object's identity: other objects point to it.
    pub blocks: Vec<Block>,
}

impl Object {
    /// Reads the object whose header is at offset `at`.
    pub fn read(image: Image, at: u64) -> Option<Self> {
        Some(Self { blocks: Self::read_part(image, image.header_at(at)?, |_| true)? })
    }

    /// Whether all its checksums hold.
    pub fn is_intact(&self) -> bool {
        self.blocks.iter().all(Block::is_intact)
    }

    /// Reads the block at `top`, and those below it as far as they are `wanted`. Parents come before
    /// their children.
    pub fn read_part(
        image: Image,
        top: Pointer,
        mut wanted: impl FnMut(&Pointer) -> bool,
    ) -> Option<Vec<Block>> {
        const USUAL_BLOCKS: usize = 4;
        let (mut blocks, mut pending) = (Vec::with_capacity(USUAL_BLOCKS), vec![top]);
        let mut seen = FxHashSet::default();
        while let Some(pointer) = pending.pop() {
            // Meeting a block twice means that the file is damaged, and may lead in a circle.
            let block = Block::read(image, pointer).filter(|_| seen.insert(pointer.at))?;
            pending.extend(block.children.iter().filter(|child| wanted(child)));
            blocks.push(block);
        }
        Some(blocks)
    }

    pub fn is_group(&self) -> bool {
        self.blocks.iter().any(Block::belongs_to_group)
    }

    /// None unless the object is a dataset.
    pub(super) fn rank(&self) -> Option<usize> {
        let find = |wanted| message::in_header(&self.blocks).find(|it| it.message_type == wanted);
        let space = find(LAYOUT).and(find(DATASPACE))?;
        self.blocks[space.block].bytes.get(space.body + 1).map(|&rank| rank.into())
    }

    /// All messages that may hold addresses. It reads those of them that are huge.
    pub(super) fn load_messages(&mut self, image: Image) -> Option<Vec<Message>> {
        /// Has room for the name, type and shape of nearly any attribute.
        const START: u64 = 1024;
        let mut messages: Vec<_> = message::in_header(&self.blocks).collect();
        for stored in [Stored::Links, Stored::Attributes] {
            let records = message::records(&self.blocks, stored);
            messages.extend(message::in_heap(&self.blocks, stored, records)?);
        }
        for (index, block) in self.blocks.iter_mut().enumerate() {
            // No link of netCDF's is that long.
            if let Pointer { at, len, kind: Kind::HugeObject } = block.pointer
                && reference::may_hold_addresses(&image.bytes(at, len.min(START))?)
            {
                block.bytes = image.bytes(at, len)?;
                messages.push(Message { message_type: ATTRIBUTE, block: index, body: 0 });
            }
        }
        Some(messages)
    }
}
