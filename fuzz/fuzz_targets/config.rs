//! Any `.ncrc` and any setting gives a usable value, or `NC_EINVAL` with its cause.
#![no_main]

use ncgds::config::{Codec, Compress, Settings, cpus, name, ncrc::Rc, ranks};
use ncgds::error::{Error, code};
use ncgds::sys::CpuSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

fn assert_explained(error: Option<Error>) {
    assert!(error.is_none_or(|error| error.status() == code::EINVAL && error.cause.is_some()));
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut rc = Rc::default();
    rc.merge(Path::new(".ncrc"), bytes);
    let once = rc.clone();
    rc.merge(Path::new(".ncrc"), bytes);
    assert_eq!(rc, once);
    assert_explained(rc.vfd.and_then(|entry| entry.get().err()));
    assert_explained(rc.config.and_then(|entry| entry.get().err()));

    let text = OsStr::from_bytes(bytes);
    use name::*;
    for variable in [
        VFD,
        BACKGROUND,
        COMPRESS,
        THREADS,
        CPUS,
        MEMORY,
        CUFILE,
        REPORT,
        PURGE_TYPES,
        TRUSTED_FILTERS,
    ] {
        match Settings::load_from(&|name| (name == variable).then(|| text.into())) {
            Ok(settings) => {
                assert!(settings.threads > 0 && settings.memory > 0 && !settings.cpus.is_empty())
            }
            Err(error) => assert_explained(Some(error)),
        }
    }

    if let Some(set) = CpuSet::parse(bytes) {
        assert_eq!(CpuSet::parse(set.to_string().as_bytes()), Some(set));
    }

    if let Ok(compress) = Compress::parse(bytes) {
        let codec = compress.codec_for(Path::new("history.nc"));
        assert!(matches!(codec, None | Some(Codec::Deflate(1..=9) | Codec::Zstd(1..=22))));
        // What `ncgds doctor` shows is a setting that means the same.
        if text.to_str().is_some() {
            assert_eq!(Compress::parse(compress.to_string().as_bytes()), Ok(compress));
        }
    }

    // These have no wrong answer, but must not panic.
    ranks::on_this_node(&|_| Some(text.into()));
    ranks::slurm_tasks(bytes, bytes.len() % 7);
    cpus::cpus_in_quota(bytes);
});
