//! How hard each level searches. The aim is zlib's size at the same level, in the least time.

#[derive(Clone, Copy, Default)]
pub struct Effort {
    /// How many earlier occurrences are tried at a position.
    pub depth: u32,
    /// A match this long ends the search.
    pub enough: usize,
    /// A match shorter than this yields to a better one at the next byte.
    pub lazy: usize,
    /// The farthest that a match of three bytes may reach.
    pub near: usize,
    /// How much of the end of a long match enters the index.
    pub inserted: usize,
    /// A match that goes on is followed without a search for a nearer one, up to this distance.
    pub followed: usize,
    pub slot_bits: u32,
    /// The bytes for each symbol above which matches of three bytes are no longer looked for.
    pub long_span: usize,
    /// The bits that matches must save in 256 bytes, or the search only skims.
    pub toll: usize,
    /// By how many bits savings may lag behind the toll.
    pub reserve: isize,
    /// The tolerance for noise that is stored uncoded, as `is_noise` takes it.
    pub noise: u32,
}

impl Effort {
    /// None for level 0, which only stores.
    pub fn of(level: u32) -> Option<Self> {
        const NEVER: usize = usize::MAX / 256;
        #[rustfmt::skip]
        let (depth, enough, lazy, near, inserted, slot_bits, long_span, toll, reserve, noise) =
            match level {
                0 => return None,
                1 => (   1,   0,   0,     0,   0, 15,     4, 64,  700, 25),
                2 => (   3,  16,   6, 32768,  32, 16,     3, 20, 1000, 10),
                3 => (   6,  32,   8, 32768,  64, 16,     3, 20, 1000, 10),
                4 => (  16,  32,   8,  4096, 258, 16, NEVER, 20, 1000, 10),
                5 => (  32,  48,  16,  4096, 258, 16, NEVER, 12, 1500,  8),
                6 => ( 128, 128,  32,  4096, 258, 17, NEVER,  8, 2000,  6),
                7 => ( 256, 258,  64,  4096, 258, 17, NEVER,  6, 2000,  6),
                8 => (1024, 258, 128,  4096, 258, 17, NEVER,  4, 3000,  4),
                _ => (4096, 258, 258,  4096, 258, 17, NEVER,  2, 4000,  4),
            };
        let followed = if level < 4 { 1 << 15 } else { 4 };
        Some(Self {
            followed,
            depth,
            enough,
            lazy,
            near,
            inserted,
            slot_bits,
            long_span,
            toll,
            reserve,
            noise,
        })
    }

    /// For the upper planes of reals whose lower planes have hardly shrunk. Those make up most of
    /// the stream, so a deep search of the rest would gain about 1% of it, in twice the time.
    /// From level 5 on, that is what the user asks for.
    pub fn after_noise(self) -> Self {
        match self.depth {
            2..=16 => Self { depth: 2, lazy: 0, inserted: 32, long_span: 3, ..self },
            _ => self,
        }
    }

    /// For the plane in which noise gives way to signal. It has many short matches, which cost more
    /// time than the rest of the chunk and save less than 1% of it, so only rich stretches are searched.
    pub fn at_edge_of_noise(self) -> Self {
        match self.depth {
            1 => Self { toll: 450, reserve: 2000, ..self },
            2..=16 => {
                Self { depth: self.depth.min(3), toll: 300, reserve: 2000, ..self.after_noise() }
            }
            _ => self,
        }
    }

    /// Whether a match takes the latest occurrence without a second look.
    pub fn is_greedy(&self) -> bool {
        self.depth == 1
    }
}
