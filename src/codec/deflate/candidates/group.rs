//! A group of positions, and the steps that are taken on all of them at once.

pub const GROUP: usize = 256;
pub const LONG_KEY: usize = 6;
/// The bytes that the positions of one group see.
pub const SEEN: usize = GROUP + 8;
/// A short match yields to one at the next position that is nearer by so many bits.
pub const FAR_NEARER: i32 = 7;

/// The last byte of a word has no part in a product with this.
pub const SHORT_FACTOR: u32 = 0x9e37_7900;
/// For the first and the last four bytes of a long key.
pub const LONG_FACTORS: [u32; 2] = [0x85eb_ca6b, 0xc2b2_ae35];

pub type Seen = [u8; SEEN];

/// A group on its way into a table.
#[repr(C, align(64))]
#[derive(Clone, Copy, bytemuck::Zeroable)]
pub struct Arrivals {
    pub slots: [u32; GROUP],
    pub entries: [u32; GROUP],
    /// The entries that those took the place of.
    pub replaced: [u32; GROUP],
}

/// What the positions of a group have found. A distance of zero is none.
#[repr(C, align(64))]
#[derive(Clone, Copy, bytemuck::Zeroable)]
pub struct Found {
    /// Nothing is found after the group.
    pub distances: [u16; GROUP + 32],
    /// A bit for each position at which a match should start.
    pub starts: [u64; GROUP / 64],
}

#[derive(Clone, Copy)]
pub struct Place {
    /// The first position of a group.
    pub base: u32,
    pub period: u32,
    /// Of a slot's number.
    pub bits: u32,
}

/// The two steps that vector instructions can take. Every processor gives the same results.
pub struct Steps {
    /// For the short key, and for the long one. What they replace is at first what a run would.
    pub hash: [fn(&Seen, Place, &mut Arrivals); 2],
    /// Also gives the distances by the long key alone.
    pub choose: fn(&[Arrivals; 2], &mut Found, &mut [u16; GROUP]),
}
