//! Deflate's bit stream, lowest bit first.

/// The most bytes in one stored block.
const STORED: usize = 0xffff;

/// Writes eight bytes at a time, so the output needs that much room to spare.
pub struct Bits<'a> {
    out: &'a mut [u8],
    at: usize,
    pending: u64,
    count: u32,
}

impl<'a> Bits<'a> {
    pub const MOST: u32 = 56;

    pub fn new(out: &'a mut [u8]) -> Self {
        Self { out, at: 0, pending: 0, count: 0 }
    }

    /// Adds `count` bits, at most [`Self::MOST`].
    #[inline(always)]
    pub fn put(&mut self, bits: u64, count: u32) {
        self.pending |= bits << self.count;
        self.count += count;
        self.out[self.at..][..8].copy_from_slice(&self.pending.to_le_bytes());
        self.at += (self.count / 8) as usize;
        self.pending >>= self.count & 56;
        self.count %= 8;
    }

    /// Runs `write` on a local copy, which the compiler can keep in registers.
    #[inline(always)]
    pub fn locally(&mut self, write: impl FnOnce(&mut Bits)) {
        let mut local = Bits { out: self.out, ..*self };
        write(&mut local);
        (self.at, self.pending, self.count) = (local.at, local.pending, local.count);
    }

    pub fn is_aligned(&self) -> bool {
        self.count == 0
    }

    /// Writes `bytes` as stored blocks, at least one, which end on a byte boundary.
    pub fn store(&mut self, mut bytes: &[u8], last: bool) {
        loop {
            let (block, rest) = bytes.split_at(bytes.len().min(STORED));
            self.put((last && rest.is_empty()).into(), 3);
            self.put(0, self.count.wrapping_neg() % 8);
            let len = block.len() as u64;
            self.put(len | (len ^ 0xffff) << 16, 32);
            self.out[self.at..][..block.len()].copy_from_slice(block);
            self.at += block.len();
            bytes = rest;
            if bytes.is_empty() {
                return;
            }
        }
    }

    /// About how many bits [`Self::store`] takes for `len` bytes.
    pub fn stored_cost(len: usize) -> usize {
        8 * len + 40 * len.div_ceil(STORED).max(1)
    }

    /// The length of the output in bytes.
    pub fn bytes(&self) -> usize {
        self.at + usize::from(self.count > 0)
    }
}
