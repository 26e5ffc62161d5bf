//! `NCGDS_COMPRESS`: which new files are compressed, and how, such as `wrfout_*=zstd3,*.h0.*.nc`.

use super::patterns::{self, Pattern};
use super::value::{self, Parsed};
use std::fmt;
use std::path::Path;

/// A compressor, and its level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    /// From 1 to 9.
    Deflate(u8),
    /// From 1 to 22.
    Zstd(i8),
}

/// What a pattern gets if it names no codec. Every netCDF-4 library can read it.
const DEFAULT_CODEC: Codec = Codec::Deflate(1);

/// The names that people know, each with the level that it has if none is given.
const CODEC_NAMES: [(&str, Codec); 6] = [
    ("deflate", DEFAULT_CODEC),
    ("zlib", DEFAULT_CODEC),
    ("gzip", DEFAULT_CODEC),
    ("zip", DEFAULT_CODEC),
    ("zstd", Codec::Zstd(3)),
    ("zstandard", Codec::Zstd(3)),
];

/// Patterns of file names, in the order given, each with its codec.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Compress(Vec<(Pattern, Codec)>);

impl Compress {
    pub fn parse(text: &[u8]) -> Parsed<Self> {
        patterns::items(text).map(parse_item).collect::<Parsed<_>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The codec of the first pattern that matches. The file need not exist.
    pub fn codec_for(&self, path: &Path) -> Option<Codec> {
        self.0.iter().find(|(pattern, _)| pattern.matches(path)).map(|&(_, codec)| codec)
    }
}

/// `PATTERN` or `PATTERN=CODEC`. The pattern may have a `=` of its own, as in `/out/year=2000/*`.
fn parse_item(item: &[u8]) -> Parsed<(Pattern, Codec)> {
    if patterns::has_quotes(item) {
        return Err(patterns::QUOTES_IN_PATTERN);
    }
    let Some(equals) = item.iter().rposition(|&c| c == b'=') else {
        return Ok((parse_lone_pattern(item)?, DEFAULT_CODEC));
    };
    let (before, after) = (item[..equals].trim_ascii(), item[equals + 1..].trim_ascii());
    let is_part_of_name = after.iter().any(|c| b"*?[/.".contains(c));
    match parse_codec(after) {
        Some(codec) => Ok((parse_pattern(before)?, codec?)),
        None if parse_codec(before).is_some() => {
            Err("the pattern comes first, and then the codec, as in '*.nc=zstd3'")
        }
        None if is_part_of_name => Ok((parse_lone_pattern(item)?, DEFAULT_CODEC)),
        None => Err("no codec follows the =; use deflate1 to deflate9, or zstd1 to zstd22; \
                     if the = is part of a file's name, add =deflate1 after the name"),
    }
}

/// A pattern that no `=CODEC` follows. It must not be, or end in, a codec that has lost its place.
fn parse_lone_pattern(text: &[u8]) -> Parsed<Pattern> {
    let mut tails = (1..text.len()).filter(|&at| b": \t".contains(&text[at - 1]));
    if parse_codec(text).is_some() {
        Err("this codec has no pattern; use one such as '*=zstd3', which is for every file")
    } else if text.iter().all(u8::is_ascii_digit) {
        Err("this takes patterns of file names; use '*' for every file, \
             '*=deflate4' to pick a level too, or unset it")
    } else if tails.any(|at| parse_codec(&text[at..]).is_some()) {
        Err("put = between the pattern and its codec, as in '*.nc=zstd3'")
    } else {
        parse_pattern(text)
    }
}

fn parse_pattern(text: &[u8]) -> Parsed<Pattern> {
    let starts_with_codec = |text: &[u8]| {
        let first_word = text.trim_ascii().split(|c| b" \t;:".contains(c)).next();
        first_word.and_then(parse_codec).is_some()
    };
    if text.is_empty() {
        Err("no pattern comes before the =; use one such as '*=zstd3', which is for every file")
    } else if text.ends_with(b"=") {
        Err("there is one = too many; use one, as in '*.nc=zstd3'")
    } else if text.split(|&c| c == b'=').skip(1).any(starts_with_codec) {
        Err("more follows a codec; give each pattern one codec, and put commas between patterns")
    } else {
        Pattern::parse(text)
    }
}

/// `zstd`, `zstd3`, `ZSTD:3`, `zstd-3` or `zstd(3)`. None if the text is not meant as a codec, and an
/// error if it is, but its level is wrong.
fn parse_codec(text: &[u8]) -> Option<Parsed<Codec>> {
    let (name, level) = text.split_at(text.iter().take_while(|c| c.is_ascii_alphabetic()).count());
    let (_, default) =
        CODEC_NAMES.into_iter().find(|(known, _)| name.eq_ignore_ascii_case(known.as_bytes()))?;
    if !level.iter().all(|c| c.is_ascii_digit() || b" \t:_-+.()".contains(c)) {
        return None;
    }
    let level = match level.trim_ascii() {
        [] => return Some(Ok(default)),
        [b'(', level @ .., b')'] | [b':' | b'_' | b'-', level @ ..] | level => level,
    };
    Some(match (default, value::number::<u8>(level)) {
        (_, Some(0)) => {
            Err("level 0 would not compress; use level 1 or more, or take the pattern out")
        }
        (Codec::Deflate(_), Some(level @ ..=9)) => Ok(Codec::Deflate(level)),
        (Codec::Deflate(_), _) => Err("not a level of deflate; use deflate1 to deflate9"),
        (Codec::Zstd(_), Some(level @ ..=22)) => Ok(Codec::Zstd(level as i8)),
        (Codec::Zstd(_), _) => Err("not a level of zstd; use zstd1 to zstd22"),
    })
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Deflate(level) => write!(f, "deflate{level}"),
            Self::Zstd(level) => write!(f, "zstd{level}"),
        }
    }
}

/// As a setting that means the same, with every codec spelled out.
impl fmt::Display for Compress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let items: Vec<_> = self.0.iter().map(|(name, codec)| format!("{name}={codec}")).collect();
        f.write_str(&items.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn codec_for(setting: &str, path: &str) -> Option<Codec> {
        Compress::parse(setting.as_bytes()).unwrap().codec_for(path.as_ref())
    }

    #[test]
    fn the_first_pattern_that_matches_wins() {
        let setting = "restart*=zstd9, *.h0.nc, *.nc=deflate4";
        assert_eq!(codec_for(setting, "out/restart.h0.nc"), Some(Codec::Zstd(9)));
        assert_eq!(codec_for(setting, "out/case.h0.nc"), Some(Codec::Deflate(1)));
        assert_eq!(codec_for(setting, "out/case.h1.nc"), Some(Codec::Deflate(4)));
        assert_eq!(codec_for(setting, "out/case.grb"), None);
    }

    #[test]
    fn codecs_are_read_as_people_write_them() {
        let spellings: [(&str, &[&str]); 4] = [
            ("*=deflate1", &["*", "*,", "*=deflate", "*=zlib", "* = GZIP"]),
            ("*=deflate4", &["*=Deflate4", "*=deflate:4", "* =zlib 4", "*=zip_4", "*=deflate(4)"]),
            ("*=zstd3", &["*=zstd", "*= ZSTD", "*=zstandard", "*=zstd-3", "*=zstd: 3"]),
            ("*=zstd22", &["*=zstd22"]),
        ];
        for (clean, texts) in spellings {
            for text in texts {
                assert_eq!(Compress::parse(text.as_bytes()).unwrap().to_string(), clean, "{text}");
            }
        }
    }

    #[test]
    fn a_name_may_hold_an_equals_sign_or_the_name_of_a_codec() {
        for (setting, path) in [
            ("year=2000.nc", "year=2000.nc"),
            ("/out/year=*/t", "/out/year=2000/t"),
            ("member=3=deflate1", "member=3"),
            ("codec=zstd3.nc", "codec=zstd3.nc"),
            ("zstd*", "zstd3.nc"),
            ("wrfout_*_00:00:00", "wrfout_d01_00:00:00"),
        ] {
            assert_eq!(codec_for(setting, path), Some(DEFAULT_CODEC), "{setting}");
        }
        assert_eq!(codec_for("year=*=zstd5", "year=2000"), Some(Codec::Zstd(5)));
    }

    #[test]
    fn each_mistake_is_told_its_own_remedy() {
        let mistakes: [(&str, &[&str]); 13] = [
            ("level 0", &["*=deflate0", "*=zstd:0"]),
            ("not a level of deflate", &["*=deflate10", "*=zlib1.5", "*=deflate:"]),
            ("not a level of zstd", &["*=zstd99", "*=zstd:-3", "*=zstd99999999999999999999"]),
            ("has no pattern", &["zstd3", "Deflate", "*.nc,zstd"]),
            ("no pattern comes before", &["=zstd3"]),
            ("takes patterns", &["1", "4", "on", "all", "all=zstd", "*=zstd,3"]),
            ("no codec follows", &["*=lz4", "*=4", "*=", "*=zsdt3", "member=3", "*=deflate=4"]),
            ("pattern comes first", &["zstd3=*.nc", "deflate=4"]),
            ("put = between", &["*.nc:zstd3", "*.nc deflate 4"]),
            ("one = too many", &["*==zstd"]),
            ("more follows a codec", &["a.nc=zstd3 b*", "a=zstd;b=deflate", "*=zstd=zlib"]),
            ("quotes", &["'*=zstd3'", "*=\"zstd3\"", "'*'=zstd3"]),
            ("this is a folder", &["/out/=zstd3"]),
        ];
        for (remedy, texts) in mistakes {
            for text in texts {
                let why = Compress::parse(text.as_bytes()).expect_err(text);
                assert!(why.contains(remedy), "{text}: {why}");
            }
        }
    }
}
