//! The fields that we use of cuFile's structures lie where NVIDIA puts them.

use crate::abi::{CounterWords, Description, Properties, Statistics, Status};
use cudarc::cufile::sys::{
    CUfileDescr_t, CUfileDrvProps, CUfileError, CUfilePerGpuStats as PerGpu, CUfileStatsLevel3,
};
use std::mem::offset_of;

#[test]
fn the_status_and_the_description() {
    assert_eq!(size_of::<Status>(), size_of::<CUfileError>());
    assert_eq!(offset_of!(Status, code), offset_of!(CUfileError, err));
    assert_eq!(size_of::<Description>(), size_of::<CUfileDescr_t>());
    assert_eq!(align_of::<Description>(), align_of::<CUfileDescr_t>());
    assert_eq!(offset_of!(Description, kind), offset_of!(CUfileDescr_t, type_));
    assert_eq!(offset_of!(Description, fd), offset_of!(CUfileDescr_t, handle.fd));
}

#[test]
fn the_properties() {
    assert!(size_of::<Properties>() >= size_of::<CUfileDrvProps>());
    let version = offset_of!(Properties, module_version);
    assert_eq!(version, offset_of!(CUfileDrvProps, nvfs.major_version));
    assert_eq!(version + 4, offset_of!(CUfileDrvProps, nvfs.minor_version));
    assert_eq!(offset_of!(Properties, storage), offset_of!(CUfileDrvProps, nvfs.dstatusflags));
    assert_eq!(offset_of!(Properties, features), offset_of!(CUfileDrvProps, fflags));
}

/// cudarc is built for one version at a time. `c_tests/cli/dma.py` reads the older layout, and this
/// one, from NVIDIA's libraries.
#[test]
fn the_statistics() {
    let first_gpu = 8 * Statistics::first_gpu(1190);
    assert_eq!(first_gpu, offset_of!(CUfileStatsLevel3, per_gpu_stats));
    assert_eq!(8 * Statistics::WORDS_PER_GPU, size_of::<PerGpu>());
    let end = first_gpu + Statistics::MOST_GPUS * size_of::<PerGpu>();
    assert_eq!(end, size_of::<CUfileStatsLevel3>());
    assert!(end <= size_of::<Statistics>());

    let offsets = |at: CounterWords| [at.bytes, at.p2p, at.nvfs, at.posix].map(|word| 8 * word);
    macro_rules! vendors {
        ($($field:ident),*) => { [$(offset_of!(PerGpu, $field)),*] };
    }
    let reads = vendors!(read_bytes, n_p2p_reads, n_nvfs_reads, n_posix_reads);
    let writes = vendors!(writes_bytes, n_p2p_writes, n_nvfs_writes, n_posix_writes);
    assert_eq!([Statistics::READS, Statistics::WRITES].map(offsets), [reads, writes]);
}
