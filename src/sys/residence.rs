//! Whether pages are in the process's page tables, asked without touching them.

use std::fs::File;
use std::os::unix::fs::FileExt;

const SAMPLES: u64 = 7;
const PRESENT: u64 = 1 << 63;

/// By a few evenly spaced pages of the range. False if the system does not say.
pub fn is_mostly_mapped(address: u64, len: usize) -> bool {
    // SAFETY: has no preconditions.
    let page = unsafe { libc::getauxval(libc::AT_PAGESZ) };
    let Ok(entries) = File::open("/proc/self/pagemap") else { return false };
    let is_mapped = |sample: &u64| {
        let at = address + len as u64 * (2 * sample + 1) / (2 * SAMPLES);
        let mut entry = [0; 8];
        entries.read_exact_at(&mut entry, at / page * 8).is_ok()
            && u64::from_ne_bytes(entry) & PRESENT != 0
    };
    2 * (0..SAMPLES).filter(is_mapped).count() as u64 > SAMPLES
}
