//! Lists of shell patterns that name files, such as `wrfout_*,*.h0.*.nc`.

use super::value::Parsed;
use crate::sys::file::matches_pattern;
use std::ffi::{CString, OsStr};
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub(super) const QUOTES_IN_PATTERN: &str =
    "the quotes have become part of the pattern; use one pair, around the whole list";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Patterns(Vec<Pattern>);

impl Patterns {
    pub fn parse(text: &[u8]) -> Parsed<Self> {
        items(text).map(Pattern::parse).collect::<Parsed<_>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, path: &Path) -> bool {
        self.0.iter().any(|pattern| pattern.matches(path))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Pattern(CString);

impl Pattern {
    pub fn parse(text: &[u8]) -> Parsed<Self> {
        check(text).map(Self)
    }

    /// A pattern is for the file's name or, if it has a `/`, for its absolute path: as it was given, or
    /// without any links and `..`. The file need not exist.
    pub fn matches(&self, path: &Path) -> bool {
        let pattern = self.0.as_bytes();
        if !pattern.contains(&b'/') {
            return path.file_name().is_some_and(|name| matches_pattern(pattern, name));
        }
        let (folder, rest) = split_off_folder(pattern);
        let folders = [Ok(folder.into()), folder.canonicalize()];
        let paths = [std::path::absolute(path).ok(), without_links(path)];
        let is_match = |path: &PathBuf| {
            let mut within = folders.iter().flatten().flat_map(|it| path.strip_prefix(it));
            within.any(|within| matches_pattern(rest, within.as_os_str()))
        };
        paths.iter().flatten().any(is_match)
    }
}

/// What stands between the commas of a list, trimmed, unless it is blank.
pub(super) fn items(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&c| c == b',').map(<[u8]>::trim_ascii).filter(|item| !item.is_empty())
}

pub(super) fn has_quotes(text: &[u8]) -> bool {
    matches!(text, [b'"' | b'\'', ..] | [.., b'"' | b'\''])
}

/// Where a file is, or would be created, as an absolute path without links and `..`.
fn without_links(path: &Path) -> Option<PathBuf> {
    // As many as Linux follows.
    const MOST_LINKS: usize = 40;
    let mut path = std::path::absolute(path).ok()?;
    for _ in 0..MOST_LINKS {
        let folder = path.parent()?.canonicalize().ok()?;
        match path.read_link() {
            Ok(target) => path = folder.join(target),
            Err(_) => return Some(folder.join(path.file_name()?)),
        }
    }
    None
}

/// The folder with which a pattern starts, up to the first name that has a wildcard, and the rest.
fn split_off_folder(pattern: &[u8]) -> (&Path, &[u8]) {
    let plain = pattern.iter().take_while(|c| !b"*?[\\".contains(c)).count();
    let end = pattern[..plain].iter().rposition(|&c| c == b'/').map_or(0, |slash| slash + 1);
    (Path::new(OsStr::from_bytes(&pattern[..end])), &pattern[end..])
}

/// Refuses what was surely meant to match some file, and would match none.
fn check(pattern: &[u8]) -> Parsed<CString> {
    let has = |bytes: &[u8]| pattern.iter().any(|c| bytes.contains(c));
    let is_closed = |at: usize| pattern.iter().skip(at + 2).any(|&c| c == b']');
    let is_escaped = |at: usize| pattern[..at].ends_with(b"\\");
    let is_open_bracket = |at| pattern[at] == b'[' && !is_escaped(at) && !is_closed(at);
    let has_inner_wildcard = |word: &&[u8]| word.contains(&b'*');
    let why = if super::value::switch(pattern).is_ok() || pattern.eq_ignore_ascii_case(b"all") {
        "this takes patterns of file names; use '*' for every file, or unset it"
    } else if has_quotes(pattern) {
        QUOTES_IN_PATTERN
    } else if (0..pattern.len()).any(is_open_bracket) {
        "a [ has no ]; close it, and use no comma inside"
    } else if pattern.ends_with(b"\\") {
        "a pattern ends in a backslash; take that away"
    } else if has(b"{}") {
        "braces are not understood; list each pattern, with commas between them"
    } else if pattern.split(|c| b" \t;".contains(c)).filter(has_inner_wildcard).count() > 1 {
        "this looks like several patterns; put commas between them, and ? for a space in a name"
    } else if pattern.ends_with(b"/") {
        "this is a folder; add * for the files in it"
    } else if has(b"/") && !matches!(pattern, [b'/' | b'*', ..]) {
        "a pattern with a / is matched against the absolute path; start it with / or */"
    } else {
        return CString::new(pattern).or(Err("not a pattern; use one such as 'wrfout_*'"));
    };
    Err(why)
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.to_string_lossy())
    }
}

impl fmt::Display for Patterns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let texts: Vec<_> = self.0.iter().map(Pattern::to_string).collect();
        f.write_str(&texts.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(patterns: &str, path: &str) -> bool {
        Patterns::parse(patterns.as_bytes()).unwrap().matches(path.as_ref())
    }

    #[test]
    fn a_pattern_is_for_the_name_unless_it_has_a_slash() {
        assert!(matches("wrfout_*, *.h[0-2].*.nc,", "/run/case.h1.2000.nc"));
        assert!(matches("wrfout_d01_*_00:00:00", "out/wrfout_d01_2000-01-01_00:00:00"));
        assert!(!matches("out*", "out/a.nc"));
        assert!(matches("*/out/*.nc", "./out/a.nc"));
        assert!(matches("/run/*", "/run/day/a.nc"));
        assert!(!matches("/run/*", "/other/run/a.nc"));
        assert!(matches("*", ".hidden"));
        assert!(matches("my run*.nc", "my run 1.nc"));
    }

    #[test]
    fn a_folder_may_be_named_through_a_link_or_with_a_slash_too_many() {
        let top = tempfile::tempdir().unwrap();
        let (run, link) = (top.path().join("run"), top.path().join("link"));
        std::fs::create_dir(&run).unwrap();
        std::os::unix::fs::symlink(&run, &link).unwrap();
        std::fs::write(run.join("a.nc"), "").unwrap();
        for (folder, given) in [(&link, &run), (&run, &link)] {
            let pattern = format!("{}//*.nc", folder.display());
            assert!(matches(&pattern, given.join("a.nc").to_str().unwrap()));
        }
    }

    #[test]
    fn a_file_that_is_yet_to_be_created_matches_where_it_will_be() {
        let top = tempfile::tempdir().unwrap();
        let at = |name: &str| top.path().join(name).display().to_string();
        std::fs::create_dir_all(at("run/day")).unwrap();
        std::os::unix::fs::symlink("run/day", at("today")).unwrap();
        std::os::unix::fs::symlink("today/new.nc", at("latest.nc")).unwrap();
        std::os::unix::fs::symlink("loop.nc", at("loop.nc")).unwrap();
        for given in ["today/new.nc", "today/../day/new.nc", "latest.nc"] {
            assert!(matches(&at("run/day/*.nc"), &at(given)), "{given}");
        }
        for given in ["today/../new.nc", "loop.nc", "missing/new.nc"] {
            assert!(!matches(&at("run/day/*.nc"), &at(given)), "{given}");
        }
    }

    #[test]
    fn what_cannot_be_meant_as_it_stands_is_refused() {
        for text in
            ["1", "on", "'*.nc'", "a[0-9.nc", "a\\", "*.{h0,h1}.nc", "a* b*", "a*;b*", "/a/", "a/*"]
        {
            assert!(Patterns::parse(text.as_bytes()).is_err(), "{text}");
        }
    }
}
