//! When the remedy in a note applies, and to which bytes.
//!
//! A note is "cause; remedy", or a cause alone if nothing can be done about it. Most remedies are
//! for anyone, and would speed up the bytes that took a slower path. The others are listed here.

use super::tally::Counts;

/// Only the program that defines a file can follow these.
const FOR_THE_CREATOR: [&str; 6] = [
    "create it with",
    "use a native type",
    "make it chunked",
    "make them smaller",
    "use deflate or zstd",
    "define that in this group",
];

#[derive(Clone, Copy)]
enum Affects {
    /// Those that were staged, or left to libnetcdf.
    SlowerPaths,
    Staged,
    Cufile,
    Pipeline,
}

/// By words of the cause.
const AFFECTED: [(&str, Affects); 3] = [
    // Host data gains nothing from netCDF-4 in PnetCDF's place, unless it is also compressed.
    ("is PnetCDF's", Affects::Staged),
    ("in compatibility mode", Affects::Cufile),
    ("the workers share", Affects::Pipeline),
];

/// The note as it is told to a program that has only read the file.
pub fn for_reader(note: &str) -> &str {
    match note.split_once("; ") {
        Some((cause, remedy)) if FOR_THE_CREATOR.iter().any(|it| remedy.starts_with(it)) => cause,
        _ => note,
    }
}

/// How many of a variable's bytes the note's remedy would speed up. None if it has no remedy.
pub fn bytes_helped(note: &str, counts: Counts) -> u64 {
    let Some((cause, _)) = note.split_once("; ") else { return 0 };
    let listed = AFFECTED.iter().find(|(words, _)| cause.contains(words));
    match listed.map_or(Affects::SlowerPaths, |&(_, affects)| affects) {
        Affects::SlowerPaths => counts.staged + counts.stock,
        Affects::Staged => counts.staged,
        Affects::Cufile => counts.cufile,
        Affects::Pipeline => counts.host + counts.staged,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_keeps_only_the_advice_that_it_can_follow() {
        assert_eq!(for_reader("it is compact; make it chunked or contiguous"), "it is compact");
        for note in ["HDF5 lacks the filter; set HDF5_PLUGIN_PATH", "the file is in memory"] {
            assert_eq!(for_reader(note), note);
        }
    }

    #[test]
    fn a_remedy_counts_only_the_bytes_that_it_would_help() {
        let counts = Counts { cufile: 1, staged: 2, host: 4, stock: 8 };
        for (note, bytes) in [
            ("the file is in memory", 0),
            ("NCGDS_VFD is off; set it to gds", 10),
            ("the file is PnetCDF's, so device data is staged; create it with NC_NETCDF4", 2),
            ("cuFile is in compatibility mode, and copies: it is forced; unset that", 1),
            ("the workers share the calling thread's only core; start on more", 6),
        ] {
            assert_eq!(bytes_helped(note, counts), bytes, "{note}");
        }
    }

    #[test]
    fn the_listed_words_are_those_of_real_notes() {
        let sources = [
            include_str!("../config/cpus.rs"),
            include_str!("../dispatch/open.rs"),
            include_str!("../native/storage.rs"),
            include_str!("../pipeline/transfer.rs"),
        ];
        for words in FOR_THE_CREATOR.into_iter().chain(AFFECTED.map(|(words, _)| words)) {
            assert!(sources.iter().any(|source| source.contains(words)), "{words}");
        }
    }
}
