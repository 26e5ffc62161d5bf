//! Telling, without reading a file, that it has not changed.

use super::file::FileId;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

/// Two changes within one tick of a file system's clock get the same time. No tick is longer than this.
const SETTLING_TIME: Duration = Duration::from_secs(2);

/// Any later change to the file gives it another. A program can put the modification time back, but
/// not the change time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    id: FileId,
    len: u64,
    /// Of the last modification and of the last change, in nanoseconds since 1970.
    times: [i128; 2],
}

impl Stamp {
    /// None if the file is so fresh that its next change might not show. The stamp covers what is read
    /// after this call.
    pub fn if_settled(metadata: &Metadata) -> Option<Self> {
        Self::if_settled_by(metadata, SystemTime::now())
    }

    fn if_settled_by(metadata: &Metadata, now: SystemTime) -> Option<Self> {
        let latest = now.duration_since(SystemTime::UNIX_EPOCH + SETTLING_TIME).ok()?.as_nanos();
        let times =
            [(metadata.mtime(), metadata.mtime_nsec()), (metadata.ctime(), metadata.ctime_nsec())]
                .map(|(seconds, nanos)| i128::from(seconds) * 1_000_000_000 + i128::from(nanos));
        let is_settled = metadata.is_file() && times.iter().all(|&time| time <= latest as i128);
        is_settled.then(|| Self { id: metadata.into(), len: metadata.len(), times })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_modification_time_does_not_settle_a_fresh_file() {
        let file = tempfile::tempfile().unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
        let (metadata, now) = (file.metadata().unwrap(), SystemTime::now());
        assert_eq!(Stamp::if_settled_by(&metadata, now), None);
        assert!(Stamp::if_settled_by(&metadata, now + 2 * SETTLING_TIME).is_some());
    }
}
