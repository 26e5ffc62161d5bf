//! A set of CPUs, and the affinity of threads.

use std::fmt;
use std::os::unix::thread::JoinHandleExt;
use std::thread::JoinHandle;

const WORD_BITS: usize = u64::BITS as usize;

/// The kernel's form of a set, at the largest size that Linux can be built for.
pub(super) type Mask = [u64; CpuSet::LIMIT / WORD_BITS];

/// CPUs by the kernel's numbers. It is shown as the kernel lists them: `4-7,12`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CpuSet {
    /// The last word is not zero.
    words: Vec<u64>,
}

impl CpuSet {
    /// Every CPU's number is below this.
    pub const LIMIT: usize = 8192;

    pub(super) fn from_mask(words: &[u64]) -> Self {
        let used = words.iter().rposition(|&word| word != 0).map_or(0, |last| last + 1);
        Self { words: words[..used].into() }
    }

    /// A list such as `4-7,12`, in any order.
    pub fn parse(list: &[u8]) -> Option<Self> {
        let number = |text: &str| {
            let digits = Some(text.trim()).filter(|text| !text.starts_with('+'))?;
            digits.parse().ok().filter(|&cpu| cpu < Self::LIMIT)
        };
        let mut set = Self::default();
        for range in std::str::from_utf8(list).ok()?.split(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let range = number(first)?..=number(last)?;
            if range.is_empty() {
                return None;
            }
            set.extend(range);
        }
        Some(set)
    }

    /// The CPUs that the calling thread may run on. Empty if the kernel does not tell.
    pub fn of_this_thread() -> Self {
        let mut mask: Mask = [0; Self::LIMIT / WORD_BITS];
        // SAFETY: the call stores no more than the size that it is given.
        unsafe { libc::sched_getaffinity(0, size_of::<Mask>(), mask.as_mut_ptr().cast()) };
        Self::from_mask(&mask)
    }

    pub(super) fn bind_this_thread(&self) {
        // SAFETY: this thread is alive.
        unsafe { self.bind_pthread(libc::pthread_self()) };
    }

    /// `thread` must not have ended: glibc would then bind the caller instead.
    pub(super) fn bind<T>(&self, thread: &JoinHandle<T>) {
        // SAFETY: a thread is neither joined nor detached while its handle exists.
        unsafe { self.bind_pthread(thread.as_pthread_t()) };
    }

    /// The kernel leaves out CPUs beyond the thread's cgroup. If that leaves none, the thread stays
    /// where it is, and can still do its work.
    unsafe fn bind_pthread(&self, thread: libc::pthread_t) {
        let words = &self.words[..];
        // SAFETY: the caller vouches for the thread, and the mask comes with its size.
        unsafe { libc::pthread_setaffinity_np(thread, size_of_val(words), words.as_ptr().cast()) };
    }

    pub fn len(&self) -> usize {
        self.words.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    pub fn contains(&self, cpu: usize) -> bool {
        self.words.get(cpu / WORD_BITS).is_some_and(|word| word >> (cpu % WORD_BITS) & 1 == 1)
    }

    /// In rising order.
    pub fn iter(&self) -> impl Iterator<Item = usize> {
        (0..self.words.len() * WORD_BITS).filter(|&cpu| self.contains(cpu))
    }

    /// The CPU, if there is exactly one.
    pub fn sole(&self) -> Option<usize> {
        (self.len() == 1).then(|| self.iter().next())?
    }

    pub fn intersection(&self, other: &Self) -> Self {
        self.iter().filter(|&cpu| other.contains(cpu)).collect()
    }
}

/// Numbers from [`CpuSet::LIMIT`] up name no CPU, and are left out.
impl Extend<usize> for CpuSet {
    fn extend<I: IntoIterator<Item = usize>>(&mut self, cpus: I) {
        for cpu in cpus.into_iter().filter(|&cpu| cpu < Self::LIMIT) {
            self.words.resize(self.words.len().max(cpu / WORD_BITS + 1), 0);
            self.words[cpu / WORD_BITS] |= 1 << (cpu % WORD_BITS);
        }
    }
}

impl FromIterator<usize> for CpuSet {
    fn from_iter<I: IntoIterator<Item = usize>>(cpus: I) -> Self {
        let mut set = Self::default();
        set.extend(cpus);
        set
    }
}

impl fmt::Display for CpuSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cpus: Vec<_> = self.iter().collect();
        for (index, run) in cpus.chunk_by(|cpu, next| cpu + 1 == *next).enumerate() {
            write!(f, "{}{}", if index == 0 { "" } else { "," }, run[0])?;
            if let [_, .., last] = run {
                write!(f, "-{last}")?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::CpuSet;

    #[test]
    fn lists_are_read_in_any_order_and_shown_in_the_kernels() {
        for (list, shown, len) in [
            ("\t0-3,8,10-11\n", "0-3,8,10-11", 7),
            ("12, 6-7, 4 - 6", "4-7,12", 5),
            ("63,64,8191", "63-64,8191", 3),
        ] {
            let set = CpuSet::parse(list.as_bytes()).unwrap();
            assert_eq!((set.to_string().as_str(), set.len()), (shown, len));
        }
    }

    #[test]
    fn doubtful_lists_are_refused() {
        for list in ["", "1,", "3-1", "-1", "+1", "1-2-3", "0 1", "0x3", "8192", "0-7:2", "all"] {
            assert_eq!(CpuSet::parse(list.as_bytes()), None, "{list}");
        }
    }
}
