//! Parsers of single values. Each takes trimmed bytes; an error gives the cause and the remedy.

use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;

use super::cpus::CpuChoice;
use super::{ReportTo, Vfd};
use crate::error::printable;
use crate::gpu::CufilePolicy;
use crate::sys::CpuSet;

pub type Parsed<T> = Result<T, &'static str>;

/// HDF5 compares driver names exactly, so those that we know are put into its spelling.
const HDF5_DRIVERS: [&str; 13] = [
    "core", "direct", "family", "hdfs", "log", "mirror", "mpio", "multi", "onion", "ros3", "sec2",
    "splitter", "stdio",
];

/// `gds`, `off`, or the name of another HDF5 driver.
pub fn vfd(text: &[u8]) -> Parsed<Vfd> {
    const NOT_A_NAME: &str =
        "not a driver name; use gds, off, or the one-word name of an HDF5 driver";
    let in_name = |c: &u8| c.is_ascii_alphanumeric() || b"_-.+".contains(c);
    if text.is_empty() || !text.iter().all(in_name) {
        return Err(NOT_A_NAME);
    }
    let lower = text.to_ascii_lowercase();
    match (&lower[..], switch(text)) {
        (b"gds", _) => Ok(Vfd::Gds),
        (b"off", _) => Ok(Vfd::Off),
        (_, Ok(_)) => Err("this takes a driver name; use gds to turn ncgds on, or off"),
        (lower, Err(_)) => {
            let known = HDF5_DRIVERS.iter().any(|name| name.as_bytes() == lower);
            let name = CString::new(if known { lower } else { text }).map_err(|_| NOT_A_NAME)?;
            Ok(Vfd::Other { name, config: None })
        }
    }
}

/// A number of threads.
pub fn threads(text: &[u8]) -> Parsed<usize> {
    number(text)
        .filter(|count| (1..=1024).contains(count))
        .ok_or("not a thread count; use a whole number from 1 to 1024")
}

/// The numbers of up to 8 plugins, such as `32004,32013`. HDF5 keeps those below 256 for itself.
pub fn filters(text: &[u8]) -> Parsed<Vec<u32>> {
    let id = |text: &[u8]| number(text.trim_ascii()).filter(|id| (256..=65535).contains(id));
    let ids = text.split(|&c| c == b',').map(|text| id(text).map(|id: usize| id as u32));
    ids.collect::<Option<Vec<_>>>()
        .filter(|ids| ids.len() <= 8)
        .ok_or("not a list of filters; use up to 8 numbers from 256 to 65535, such as 32004,32013")
}

/// `job`, or a list of CPUs such as `4-7,12`. As with `taskset`, those that are not `usable` are left out.
pub fn cpus(text: &[u8], usable: &CpuSet) -> Parsed<CpuChoice> {
    if text.eq_ignore_ascii_case(b"job") {
        return Ok(CpuChoice::Job);
    }
    let listed = CpuSet::parse(text).ok_or(
        "not a list of CPUs; use job, or numbers and ranges from 0 to 8191, such as 4-7,12",
    )?;
    Some(listed.intersection(usable))
        .filter(|cpus| !cpus.is_empty())
        .map(CpuChoice::Listed)
        .ok_or("none of these CPUs is online and in this process's cgroup; list some that are")
}

/// A size such as `256M`, `1.5 GiB` or `1048576`. Every unit is a power of 1024.
pub fn memory(text: &[u8]) -> Parsed<usize> {
    const NOT_A_SIZE: &str = "not a size; use a number and K, M, G or T, such as 512M or 1.5G";
    let digits = text.iter().take_while(|c| c.is_ascii_digit() || **c == b'.').count();
    let (amount, unit) = text.split_at(digits);
    let amount: f64 = number(amount).ok_or(NOT_A_SIZE)?;
    let shift = match &unit.trim_ascii().to_ascii_lowercase()[..] {
        b"" | b"b" => 0,
        b"k" | b"kb" | b"kib" => 10,
        b"m" | b"mb" | b"mib" => 20,
        b"g" | b"gb" | b"gib" => 30,
        b"t" | b"tb" | b"tib" => 40,
        _ => return Err(NOT_A_SIZE),
    };
    match amount * (1u64 << shift) as f64 {
        // A bare 512 was surely meant as 512M, and would only make everything slow.
        ..4096.0 => Err("less than 4K; a bare number is bytes, so add a unit, such as 512M"),
        bytes if bytes > (1u64 << 50) as f64 => Err("more than 1024T; use a size such as 4G"),
        bytes => Ok(bytes as usize),
    }
}

/// `auto`, `require` or `off`.
pub fn cufile(text: &[u8]) -> Parsed<CufilePolicy> {
    match &text.to_ascii_lowercase()[..] {
        b"auto" => Ok(CufilePolicy::Auto),
        b"require" => Ok(CufilePolicy::Require),
        b"off" => Ok(CufilePolicy::Off),
        _ => Err("not a cuFile policy; use auto, require or off"),
    }
}

/// `summary`, `stderr`, or a path.
pub fn report(text: &[u8]) -> Parsed<ReportTo> {
    if text.eq_ignore_ascii_case(b"summary") {
        Ok(ReportTo::Summary)
    } else if text.eq_ignore_ascii_case(b"stderr") {
        Ok(ReportTo::Stderr)
    } else if switch(text).is_ok() || text.eq_ignore_ascii_case(b"stdout") {
        Err("not a kind of report; unset it, or use summary, stderr or a path such as report.jsonl")
    } else if text.ends_with(b"/") {
        Err("this is a folder; add a file name, such as report.jsonl")
    } else {
        Ok(ReportTo::File(OsStr::from_bytes(text).into()))
    }
}

/// `on` or `off`, in their usual spellings.
pub fn switch(text: &[u8]) -> Parsed<bool> {
    match &text.to_ascii_lowercase()[..] {
        b"on" | b"1" | b"yes" | b"true" => Ok(true),
        b"off" | b"0" | b"no" | b"false" => Ok(false),
        _ => Err("not a switch; use on or off"),
    }
}

pub(super) fn number<T: std::str::FromStr>(text: &[u8]) -> Option<T> {
    std::str::from_utf8(text).ok()?.trim().parse().ok()
}

/// Enough of a bad value for its owner to recognise it.
pub(super) fn excerpt(text: &[u8]) -> String {
    match text.split_at_checked(80) {
        Some((head, [_, ..])) => printable(head) + "...",
        _ => printable(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        for text in ["1536M", "1536m", "1.5G", "1.5 GiB", "1536MB", "1572864k", "1610612736"] {
            assert_eq!(memory(text.as_bytes()), Ok(1536 << 20), "{text}");
        }
    }

    #[test]
    fn doubtful_sizes_are_refused() {
        for text in ["512", "0", "-1G", "1,5G", "G", "1.2.3M", "1e9", "1X", "99999999T", "inf"] {
            assert!(memory(text.as_bytes()).is_err(), "{text}");
        }
    }

    #[test]
    fn thread_counts_are_positive_and_sane() {
        assert_eq!(threads(b"12"), Ok(12));
        for text in ["0", "-1", "2.5", "1025", "4 threads", "99999999999999999999999"] {
            assert!(threads(text.as_bytes()).is_err(), "{text}");
        }
    }

    #[test]
    fn a_list_of_cpus_must_name_one_that_can_be_used() {
        let usable = (2..6).collect();
        assert_eq!(cpus(b"4-7,12", &usable), Ok(CpuChoice::Listed((4..6).collect())));
        assert_eq!(cpus(b"Job", &usable), Ok(CpuChoice::Job));
        assert!(cpus(b"0-1,12", &usable).is_err());
    }

    #[test]
    fn only_known_driver_names_lose_their_case() {
        assert_eq!(vfd(b"GDS"), Ok(Vfd::Gds));
        assert_eq!(vfd(b"StdIO"), Ok(Vfd::Other { name: c"stdio".into(), config: None }));
        assert_eq!(vfd(b"MyVfd"), Ok(Vfd::Other { name: c"MyVfd".into(), config: None }));
    }

    #[test]
    fn a_switch_is_neither_a_driver_nor_a_file() {
        for text in [&b"1"[..], b"on", b"0", b"TRUE"] {
            assert!(vfd(text).is_err() && report(text).is_err());
        }
        assert_eq!(report(b"./1"), Ok(ReportTo::File("./1".into())));
    }

    #[test]
    fn a_file_named_summary_needs_its_folder() {
        assert_eq!(report(b"Summary"), Ok(ReportTo::Summary));
        assert_eq!(report(b"./summary"), Ok(ReportTo::File("./summary".into())));
    }
}
