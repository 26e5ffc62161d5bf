//! `HDF5.VFD` and `HDF5.VFD.CONFIG` from netCDF's rc files.
//!
//! We read them ourselves: `nc_rc_get` is missing before netCDF 4.9.3, and it cannot tell which
//! file and line a value came from. Lines with other keys are libnetcdf's, whatever they hold.

use std::ffi::CString;
use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use once_cell::race::OnceBox;

use super::value::{self, Parsed};
use super::{Environment, Source, Vfd};
use crate::error::{Error, ErrorKind, Result, warn};

/// No real rc file comes near this size; a larger one is not read.
const LARGEST_FILE: u64 = 16 << 20;

/// The last line that set a key. A bad one is an error only when its value is needed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry<T> {
    pub source: Source,
    line: String,
    value: Parsed<T>,
}

impl<T: Clone> Entry<T> {
    pub fn get(&self) -> Result<T> {
        let Self { source, line, value } = self;
        value.clone().map_err(|why| {
            Error::because(ErrorKind::Invalid, format_args!("{source}: {line}: {why}"))
        })
    }
}

/// Our keys, merged over all rc files.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rc {
    pub vfd: Option<Entry<Vfd>>,
    pub config: Option<Entry<Option<CString>>>,
    /// A line for each file that could not be read, with the cause and the remedy. It is not an
    /// error, because libnetcdf goes on without such a file.
    warnings: Vec<String>,
}

/// The rc files of this process, read at the first call, as libnetcdf reads them once.
pub fn of_process() -> &'static Rc {
    static RC: OnceBox<Rc> = OnceBox::new();
    RC.get_or_init(|| {
        let here = std::env::current_dir().unwrap_or_default();
        let mut rc = Rc::default();
        for path in search_path(&|name| std::env::var_os(name), &here) {
            rc.merge_file(&path);
        }
        rc.warnings.iter().for_each(warn);
        Box::new(rc)
    })
}

/// The files that libnetcdf reads, in its order: a later one overrides an earlier one.
pub fn search_path(env: Environment, here: &Path) -> Vec<PathBuf> {
    let path_in = |name| env(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    if env("NCRCENV_IGNORE").is_some() {
        return Vec::new();
    }
    if let Some(file) = path_in("NCRCENV_RC") {
        return vec![file];
    }
    let home = path_in("NCRCENV_HOME").or_else(|| path_in("HOME"));
    let folders = home.as_deref().into_iter().chain([here]);
    folders.flat_map(|dir| [".ncrc", ".daprc", ".dodsrc"].map(|name| dir.join(name))).collect()
}

/// The content of a file, which is empty if there is no file. An error gives the cause and the remedy.
fn read(path: &Path) -> std::result::Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    if path.symlink_metadata().is_err() {
        return Ok(bytes);
    }
    let refused = |error| format!("{error}; make it readable, or remove it");
    let about = path.metadata().map_err(refused)?;
    if about.file_type().is_char_device() {
        // `/dev/null` is a usual way to ask for no settings.
        return Ok(bytes);
    }
    // Opening a pipe could block for good.
    if !about.is_file() {
        return Err("it is not a regular file; replace it with a text file, or remove it".into());
    }
    if about.len() > LARGEST_FILE {
        return Err("it is larger than 16 MiB; keep only the settings in it".into());
    }
    let file = File::open(path).map_err(refused)?;
    file.take(LARGEST_FILE).read_to_end(&mut bytes).map_err(refused)?;
    Ok(bytes)
}

impl Rc {
    fn merge_file(&mut self, path: &Path) {
        match read(path) {
            Ok(bytes) => self.merge(path, &bytes),
            Err(why) => self.add_warning(path, why),
        }
    }

    fn add_warning(&mut self, path: &Path, why: impl Display) {
        let warning = format!("cannot read settings from {}: {why}", path.display());
        // The home folder may be the working folder too.
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Applies the content of one file. `path` only labels the entries.
    pub fn merge(&mut self, path: &Path, bytes: &[u8]) {
        // A byte-order mark chooses UTF-16. Bytes that are not valid become U+FFFD, which matters
        // only in our own lines.
        let text = encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n");
        if text.contains('\0') {
            let why =
                "it has NUL bytes, as UTF-16 without a byte-order mark does; save it as UTF-8";
            self.add_warning(path, why);
        }
        for (index, line) in text.split(['\n', '\r']).enumerate() {
            let line = trim(line);
            let in_key = |c: char| c.is_alphanumeric() || matches!(c, '.' | '_' | '-');
            let (key, rest) = line.split_at(line.find(|c| !in_key(c)).unwrap_or(line.len()));
            let source = || Source::File { path: path.into(), line: index + 1 };
            let line = || value::excerpt(line.as_bytes());
            if key.eq_ignore_ascii_case("HDF5.VFD") {
                let value = assigned(rest).and_then(driver);
                self.vfd = Some(Entry { source: source(), line: line(), value });
            } else if key.eq_ignore_ascii_case("HDF5.VFD.CONFIG") {
                let value = assigned(rest).and_then(configuration);
                self.config = Some(Entry { source: source(), line: line(), value });
            }
        }
    }
}

/// Also drops what cannot be seen: byte-order marks, zero-width spaces, DOS's end-of-file mark.
fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}' | '\x1a'))
}

/// The value in what follows a key: `= value`, perhaps quoted, perhaps with a comment after it.
fn assigned(rest: &str) -> Parsed<&str> {
    let rest = trim(rest).strip_prefix('=').ok_or("no = after the key; write KEY=VALUE")?;
    let text = trim(rest);
    for (open, close) in [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')] {
        if let Some(quoted) = text.strip_prefix(open) {
            let ends_line = |at: &usize| {
                let after = trim(&quoted[at + close.len_utf8()..]);
                after.is_empty() || after.starts_with('#')
            };
            let end = quoted.match_indices(close).map(|(at, _)| at).find(ends_line);
            return end.map(|at| &quoted[..at]).ok_or("no quote at the end of the value; add one");
        }
    }
    let starts_comment = |at: &usize| rest[..*at].ends_with(char::is_whitespace);
    let comment = rest.match_indices('#').map(|(at, _)| at).find(starts_comment);
    Ok(trim(&rest[..comment.unwrap_or(rest.len())]))
}

fn driver(text: &str) -> Parsed<Vfd> {
    // No name holds a #, so here a comment needs no space before it.
    match trim(text.split_once('#').map_or(text, |(name, _)| name)) {
        "" => Ok(Vfd::Unset),
        name => value::vfd(name.as_bytes()),
    }
}

fn configuration(text: &str) -> Parsed<Option<CString>> {
    if text.contains(['\0', char::REPLACEMENT_CHARACTER]) {
        return Err("the value is not text; save the file as UTF-8");
    }
    Ok(CString::new(text).ok().filter(|config| !config.is_empty()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(bytes: impl AsRef<[u8]>) -> Rc {
        let mut rc = Rc::default();
        rc.merge(".ncrc".as_ref(), bytes.as_ref());
        rc
    }

    #[test]
    fn files_as_people_write_them_equal_a_clean_one() {
        for text in [
            "HDF5.VFD=gds\n",
            "HDF5.VFD=gds",
            "HTTP.VERBOSE=1\r\nHDF5.VFD=gds\r\n",
            "HTTP.VERBOSE=1\rHDF5.VFD=gds\r",
            "\u{feff}HDF5.VFD=gds\n",
            " \tHDF5.VFD\u{a0} =\tgds  \n",
            "hdf5.Vfd=GDS\n",
            "# HDF5.VFD=off\n\nHDF5.VFD=gds # fast\n#HDF5.VFD=core",
            "HDF5.VFD=gds#fast",
            "HDF5.VFD = \"gds\" # \"fast\"",
            "HDF5.VFD=“gds”",
            "HDF5.VFD=not a name\nHDF5.VFD='gds'",
            "HDF5.VFD=gds\n[example.org]HDF5.VFD=ros3\nHDF5.VFDX=1\n= nonsense\n\x1a",
        ] {
            assert_eq!(parse(text).vfd.unwrap().get(), Ok(Vfd::Gds), "{text:?}");
        }
    }

    fn utf16(text: &str) -> [Vec<u8>; 2] {
        [u16::to_le_bytes, u16::to_be_bytes]
            .map(|order| text.encode_utf16().flat_map(order).collect())
    }

    #[test]
    fn marked_utf16_and_a_latin1_comment_are_read_without_a_warning() {
        let latin1 = b"# caf\xe9\nHDF5.VFD=gds # \xe9".to_vec();
        for bytes in utf16("\u{feff}HDF5.VFD=gds\r\n").into_iter().chain([latin1]) {
            let rc = parse(bytes);
            assert_eq!((rc.vfd.unwrap().get(), rc.warnings), (Ok(Vfd::Gds), vec![]));
        }
    }

    #[test]
    fn text_in_another_encoding_gets_one_warning() {
        let utf32 = "\u{feff}HDF5.VFD=gds\n".chars().flat_map(|c| u32::from(c).to_le_bytes());
        for bytes in utf16("A=1\nHDF5.VFD=gds\n").into_iter().chain([utf32.collect()]) {
            let mut rc = parse(&bytes);
            rc.merge(".ncrc".as_ref(), &bytes);
            let [warning] = &rc.warnings[..] else { panic!("{rc:?}") };
            assert!(warning.contains(".ncrc: ") && warning.ends_with("save it as UTF-8"));
            assert_eq!(rc.vfd, None);
        }
    }

    #[test]
    fn a_file_that_cannot_be_read_gets_a_warning_and_a_missing_one_none() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name| folder.path().join(name);
        std::fs::create_dir(at("folder")).unwrap();
        std::os::unix::fs::symlink("nowhere", at("link")).unwrap();
        File::create(at("large")).unwrap().set_len(LARGEST_FILE + 1).unwrap();
        for (name, count) in [
            ("folder", 1),
            ("link", 1),
            ("large", 1),
            ("missing", 0),
            ("large/x", 0),
            ("/dev/null", 0),
        ] {
            let mut rc = Rc::default();
            rc.merge_file(&at(name));
            assert_eq!(rc.warnings.len(), count, "{name}");
        }
    }

    #[test]
    fn a_configuration_keeps_its_case_and_inner_signs() {
        for (text, expected) in [
            ("hdf5.vfd.config = A=1 B#2 # note\r\n", c"A=1 B#2"),
            ("HDF5.VFD.CONFIG=\" a # b \"", c" a # b "),
            ("HDF5.VFD.CONFIG={\"a\": \"b\"}", c"{\"a\": \"b\"}"),
        ] {
            assert_eq!(parse(text).config.unwrap().get(), Ok(Some(expected.into())));
        }
    }

    #[test]
    fn a_line_that_cannot_be_understood_is_named() {
        for line in ["HDF5.VFD", "HDF5.VFD: gds", "HDF5.VFD gds", "HDF5.VFD=\"gds", "HDF5.VFD=gds;"]
        {
            let error = parse(format!("A=1\r\n{line}\r\n")).vfd.unwrap().get().unwrap_err();
            assert!(error.to_string().starts_with(&format!(".ncrc:2: {line}: ")), "{error}");
        }
    }

    #[test]
    fn an_empty_value_undoes_an_earlier_one() {
        assert_eq!(parse("HDF5.VFD=gds\nHDF5.VFD= # none").vfd.unwrap().get(), Ok(Vfd::Unset));
    }

    #[test]
    fn the_search_follows_libnetcdf() {
        let search = |vars: &[(&str, &str)]| {
            let env = |name: &str| vars.iter().find(|(n, _)| *n == name).map(|(_, v)| v.into());
            search_path(&env, "w".as_ref())
        };
        let all = ["h/.ncrc", "h/.daprc", "h/.dodsrc", "w/.ncrc", "w/.daprc", "w/.dodsrc"];
        let all = all.map(PathBuf::from);
        assert_eq!(search(&[("HOME", "h")]), all);
        assert_eq!(search(&[("HOME", "x"), ("NCRCENV_HOME", "h"), ("NCRCENV_RC", "")]), all);
        assert_eq!(search(&[]), all[3..]);
        assert_eq!(search(&[("HOME", "h"), ("NCRCENV_RC", "mine")]), [PathBuf::from("mine")]);
        assert!(search(&[("NCRCENV_RC", "mine"), ("NCRCENV_IGNORE", "")]).is_empty());
    }
}
