//! The size of the encoder's output on real files, and on the simulator, the work that it takes.
//!
//! The simulator counts for the whole process, so ctest runs this test alone.

use crate::deflate::{Lengths, lengths_of};
use crate::instructions::{self, Instructions};
use ncgds::stages::device::AT_ONCE;
use std::cell::Cell;
use std::path::{Path, PathBuf};

/// The most that a file may take.
struct Limits {
    /// Over zlib's at level 1.
    size: f64,
    /// For each byte: the instructions of all threads, and of the longest thread of each block.
    all_threads: f64,
    longest_threads: f64,
}

/// For the longest thread of any block.
const MOST_INSTRUCTIONS: u64 = 45_000;

/// By the start of the file's name, without and then with shuffle.
const LIMITS: [(&str, [Limits; 2]); 6] = [
    ("MLL", [Limits::new(0.95, 275.0, 7.5), Limits::new(0.96, 280.0, 7.5)]),
    ("SS_VIIRS", [Limits::new(1.03, 122.0, 0.7), Limits::new(0.99, 90.0, 0.6)]),
    ("hard_fields", [Limits::new(1.01, 240.0, 1.2), Limits::new(1.01, 154.0, 0.9)]),
    ("nc4uvt", [Limits::new(1.01, 264.0, 2.1), Limits::new(1.00, 177.0, 1.8)]),
    ("nemo", [Limits::new(0.92, 166.0, 1.0), Limits::new(0.98, 128.0, 0.8)]),
    ("rectilinear", [Limits::new(1.02, 280.0, 1.3), Limits::new(0.99, 203.0, 1.0)]),
];

impl Limits {
    const fn new(size: f64, all_threads: f64, longest_threads: f64) -> Self {
        Self { size, all_threads, longest_threads }
    }

    /// A file that is not listed is held only to the limits for each variable and each thread.
    fn of(file: &str, shuffle: bool) -> Option<&'static Self> {
        let (_, limits) = LIMITS.iter().find(|(start, _)| file.starts_with(start))?;
        Some(&limits[usize::from(shuffle)])
    }
}

#[derive(Default)]
struct Totals {
    bytes: usize,
    ours: usize,
    zlibs: usize,
    instructions: Instructions,
    longest_thread: u64,
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = std::fs::read_dir(folder).unwrap().map(|e| e.unwrap().path()).collect();
    paths.sort();
    paths
}

/// Compresses a folder that `dump_chunks` has made, with a file `VARIABLE.SIZE.CHUNK_BYTES` each.
fn compress(folder: &Path, shuffle: bool) -> Totals {
    let (mut totals, start) = (Totals::default(), Instructions::so_far());
    for variable in entries(folder) {
        let mut numbers = variable.to_str().unwrap().rsplit('.').map(|n| n.parse().unwrap());
        let (chunk_bytes, size) = (numbers.next().unwrap(), numbers.next().unwrap());
        let bytes = std::fs::read(&variable).unwrap();
        // A launch for each block shows the longest thread of each but the variable's last.
        let (before, longest) = (Cell::new(Instructions::so_far()), Cell::new(0));
        let one_block = || {
            let block = Instructions::since(before.replace(Instructions::so_far()));
            longest.set(longest.get().max(block.of_longest_threads));
            1
        };
        let pace = if instructions::are_counted() { &one_block } else { AT_ONCE };
        let Lengths { ours, zlibs } =
            lengths_of(&bytes, chunk_bytes, if shuffle { size } else { 1 }, pace);
        assert!(ours * 10 <= zlibs * 11, "{variable:?}, shuffle {shuffle}: {ours} against {zlibs}");
        totals.bytes += bytes.len();
        totals.ours += ours;
        totals.zlibs += zlibs;
        totals.longest_thread = totals.longest_thread.max(longest.get());
    }
    Totals { instructions: Instructions::since(start), ..totals }
}

/// Prints the figures of `docs/dev/kernels.md`.
#[test]
#[ignore = "needs a GPU or the simulator, and sample data"]
fn sample_data_is_within_its_limits_of_size_and_instructions() {
    let folders = entries(std::env::var_os("NCGDS_TEST_CHUNKS").expect("dumped chunks").as_ref());
    assert!(!folders.is_empty());
    // The first-use check is not to be counted.
    lengths_of(&[0], 1, 1, AT_ONCE);
    for (folder, shuffle) in folders.iter().flat_map(|folder| [(folder, false), (folder, true)]) {
        let file = folder.file_name().unwrap().to_str().unwrap();
        let Totals { bytes, ours, zlibs, instructions, longest_thread } = compress(folder, shuffle);
        let size = ours as f64 / zlibs as f64;
        let all_threads = instructions.of_all_threads as f64 / bytes as f64;
        let longest_threads = instructions.of_longest_threads as f64 / bytes as f64;
        println!("{file}, shuffle {shuffle}: {size:.3} of zlib");
        if instructions::are_counted() {
            println!(
                "    a byte: {all_threads:.0} instructions, {longest_threads:.2} on the longest \
                 threads; the longest of all: {longest_thread}"
            );
            assert!(0 < longest_thread && longest_thread <= MOST_INSTRUCTIONS);
        }
        if let Some(limits) = Limits::of(file, shuffle) {
            assert!(size <= limits.size);
            assert!(all_threads <= limits.all_threads);
            assert!(longest_threads <= limits.longest_threads);
        }
    }
}
