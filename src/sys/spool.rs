//! The files that processes keep in the node's memory, for one another to find.
//!
//! A file's name says which process owns it, so anyone can tell when it has been left behind.

use super::file::try_flock;
use super::process;
use super::procfs::ProcessId;
use std::fs::File;
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

const FOLDER: &str = "/dev/shm";

/// Other releases lay out their files in other ways, and in other containers a pid means another process.
fn prefix() -> Option<String> {
    let namespace = std::fs::metadata("/proc/self/ns/pid").ok()?.ino();
    Some(format!("ncgds-{}-{namespace}-", env!("CARGO_PKG_VERSION")))
}

fn path_of(ProcessId { pid, started }: ProcessId, kind: &str) -> Option<PathBuf> {
    Some(Path::new(FOLDER).join(format!("{}{pid}-{started}-{kind}", prefix()?)))
}

/// Anyone can put a file or a link in the folder.
fn is_own(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|it| it.is_file() && it.uid() == process::user())
}

/// An empty file that this process owns.
pub fn create(kind: &str) -> Option<PathBuf> {
    let path = path_of(ProcessId::own()?, kind)?;
    File::options().write(true).create_new(true).mode(0o600).open(&path).ok().map(|_| path)
}

/// Keeps others from locking the file while the result lives. None if the file has gone, or is still locked
/// after so many `milliseconds`.
pub fn lock(path: &Path, milliseconds: u32) -> Option<File> {
    let file = File::open(path).ok()?;
    let try_lock = || try_flock(&file, libc::LOCK_EX).is_ok();
    let try_later = |_| {
        std::thread::sleep(Duration::from_millis(1));
        try_lock()
    };
    let is_locked = try_lock() || (0..milliseconds).any(try_later);
    (is_locked && file.metadata().ok()?.nlink() > 0).then_some(file)
}

pub fn find(owner: ProcessId, kind: &str) -> Option<PathBuf> {
    path_of(owner, kind).filter(|path| is_own(path))
}

pub fn open(path: &Path) -> io::Result<File> {
    is_own(path).then_some(()).ok_or(io::ErrorKind::NotFound)?;
    File::options().read(true).write(true).open(path)
}

/// The files of this user, each with its owner and its kind.
pub fn all() -> impl Iterator<Item = (PathBuf, ProcessId, String)> {
    let prefix = prefix();
    std::fs::read_dir(FOLDER).into_iter().flatten().flatten().filter_map(move |entry| {
        let name = entry.file_name().into_string().ok()?;
        let mut parts = name.strip_prefix(prefix.as_ref()?)?.splitn(3, '-');
        let owner =
            ProcessId { pid: parts.next()?.parse().ok()?, started: parts.next()?.parse().ok()? };
        Some((entry.path(), owner, parts.next()?.into())).filter(|(path, ..)| is_own(path))
    })
}
