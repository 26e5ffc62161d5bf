//! Where an object's links and attributes hold the addresses of things outside it.
//!
//! A variable names its dimensions in the attribute `DIMENSION_LIST`, which is a vlen of
//! references, and so lies in a global heap. A dimension names its variables in `REFERENCE_LIST`.

use super::field::number;

pub const DIMENSION_LIST: &[u8] = b"DIMENSION_LIST";

/// Classes of datatype.
const COMPOUND: u8 = 6;
const REFERENCE: u8 = 7;
const VLEN: u8 = 9;

/// What an address in a link or an attribute leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Referent {
    /// A member of the group.
    Member,
    /// A variable that uses the dimension.
    User,
    /// A global heap, with a string or a vlen.
    InHeap,
    /// A global heap, in which this object is a list of references.
    ReferencesInHeap { index: u64 },
}

/// The values of the attribute with this `body`, if it lists a variable's dimensions.
pub fn dimension_list(body: &[u8]) -> Option<&[u8]> {
    // Version 3 has one more byte before the name than the others.
    body.get(if *body.first()? == 3 { 9 } else { 8 }..)?.strip_prefix(DIMENSION_LIST)?;
    let fields = of_attribute(body)?;
    body.get(fields.first()?.0..fields.last()?.0 + 12)
}

/// Each [`dimension_list`] in a block of a heap. It finds them by their name, so it needs no index,
/// and may also find one that has been deleted.
pub fn search_dimension_lists(block: &[u8]) -> impl Iterator<Item = &[u8]> {
    // Any copy of the name covers a whole one of these steps, which spares a look at each byte.
    const STEP: usize = 4;
    let parts: [&[u8]; STEP] = std::array::from_fn(|shift| &DIMENSION_LIST[shift..][..STEP]);
    let steps = block.as_chunks::<STEP>().0.iter().enumerate();
    let names = steps.filter_map(move |(index, step)| {
        (index * STEP).checked_sub(parts.iter().position(|part| *part == step)?)
    });
    names
        .flat_map(|name| [9, 8].map(|before| name.checked_sub(before)))
        .filter_map(|body| dimension_list(&block[body?..]))
}

/// False if an attribute that starts with these bytes holds no address.
pub fn may_hold_addresses(start: &[u8]) -> bool {
    of_attribute(start).is_none_or(|fields| !fields.is_empty())
}

/// The offset in the message's `body` of the address that a link holds, if it holds one.
pub fn of_link(body: &[u8]) -> Option<Vec<(usize, Referent)>> {
    let &[1, flags, link_type, ..] = body else { return None };
    let has = |bit: u8, size: usize| if flags & bit != 0 { size } else { 0 };
    let (type_len, creation_order, encoding) = (has(0x08, 1), has(0x04, 8), has(0x10, 1));
    let (size_field, width) = (2 + type_len + creation_order + encoding, 1 << (flags & 3));
    let name_len = u32::try_from(number(body, size_field, width)?).ok()? as usize;
    // Soft and external links hold a path.
    let is_hard = type_len == 0 || link_type == 0;
    Some(Vec::from_iter(is_hard.then_some((size_field + width + name_len, Referent::Member))))
}

/// The offsets in the message's `body` of the addresses that an attribute holds.
pub fn of_attribute(body: &[u8]) -> Option<Vec<(usize, Referent)>> {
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
            return Some((at, Referent::User));
        }
        // A vlen is its length, the address of its heap, and its index there.
        let index = number(body, at + 12, 4)?;
        Some(match class(8)? {
            REFERENCE => (at + 4, Referent::ReferencesInHeap { index }),
            _ => (at + 4, Referent::InHeap),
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
