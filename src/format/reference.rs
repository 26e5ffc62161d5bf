//! Where an object's links and attributes hold the addresses of things outside it.
//!
//! A variable names its dimensions in the attribute `DIMENSION_LIST`, which is a vlen of
//! references, and so lies in a global heap. A dimension names its variables in `REFERENCE_LIST`.

use super::message::{ATTRIBUTE, LINK, Message};
use super::number;

/// Classes of datatype.
const COMPOUND: u8 = 6;
const REFERENCE: u8 = 7;
const VLEN: u8 = 9;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outside {
    /// A member of the group.
    Member,
    /// A variable that uses the dimension.
    User,
    /// A global heap, with a string or a vlen.
    InHeap,
    /// A global heap, in which this object is a list of references.
    ReferencesInHeap { index: u64 },
}

/// The offsets in `block` of the addresses that a message in it holds, and what they lead to.
pub(super) fn references(block: &[u8], message: &Message) -> Option<Vec<(usize, Outside)>> {
    let body = block.get(message.body..)?;
    let found = match message.kind {
        LINK => of_link(body)?,
        ATTRIBUTE => of_attribute(body)?,
        _ => vec![],
    };
    let in_block = |(field, to)| (field + 8 <= body.len()).then_some((message.body + field, to));
    found.into_iter().map(in_block).collect()
}

fn of_link(body: &[u8]) -> Option<Vec<(usize, Outside)>> {
    let &[1, flags, link_type, ..] = body else { return None };
    let has = |bit: u8, size: usize| if flags & bit != 0 { size } else { 0 };
    let (type_len, creation_order, encoding) = (has(0x08, 1), has(0x04, 8), has(0x10, 1));
    let (size_field, width) = (2 + type_len + creation_order + encoding, 1 << (flags & 3));
    let name_len = u32::try_from(number(body, size_field, width)?).ok()? as usize;
    // Soft and external links hold a path.
    let is_hard = type_len == 0 || link_type == 0;
    Some(Vec::from_iter(is_hard.then_some((size_field + width + name_len, Outside::Member))))
}

fn of_attribute(body: &[u8]) -> Option<Vec<(usize, Outside)>> {
    let &[version @ 1..=3, flags, ..] = body else { return None };
    // Its type is a named one, and so none of those that HDF5 uses for dimensions.
    if version > 1 && flags != 0 {
        return Some(vec![]);
    }
    let mut values = if version == 3 { 9 } else { 8 };
    let mut next_part = |size_field| {
        let len = number(body, size_field, 2)? as usize;
        let part = body.get(values..values + len);
        values += if version == 1 { len.next_multiple_of(8) } else { len };
        part
    };
    let (name, datatype, dataspace) = (next_part(2)?, next_part(4)?, next_part(6)?);
    let class = |at: usize| datatype.get(at).map(|byte| byte & 0x0f);
    let is_user_list = class(0)? == COMPOUND && name == b"REFERENCE_LIST\0";
    if !is_user_list && class(0)? != VLEN {
        return Some(vec![]);
    }

    let size = number(datatype, 4, 4).filter(|&size| size > 0)? as usize;
    let count = element_count(dataspace).filter(|&count| count <= body.len() / size)?;
    let of_element = |at: usize| {
        if is_user_list {
            return Some((at, Outside::User));
        }
        // A vlen is its length, the address of its heap, and its index there.
        let index = number(body, at + 12, 4)?;
        Some(match class(8)? {
            REFERENCE => (at + 4, Outside::ReferencesInHeap { index }),
            _ => (at + 4, Outside::InHeap),
        })
    };
    (0..count).map(|element| of_element(values + element * size)).collect()
}

fn element_count(dataspace: &[u8]) -> Option<usize> {
    const NO_ELEMENTS: u8 = 2;
    let (rank, lengths) = match *dataspace {
        [1, rank, ..] => (rank, 8),
        [2, _, _, NO_ELEMENTS, ..] => return Some(0),
        [2, rank, ..] => (rank, 4),
        _ => return None,
    };
    (0..usize::from(rank)).try_fold(1usize, |count, dimension| {
        count.checked_mul(number(dataspace, lengths + 8 * dimension, 8)? as usize)
    })
}
