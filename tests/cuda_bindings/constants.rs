//! Every C integer constant in `src/gpu` has the value that NVIDIA gives it.

use cudarc::cufile::sys::{
    CUFileBoolConfigParameter_t::*, CUFileSizeTConfigParameter_t::*, CUfileDriverStatusFlags::*,
    CUfileFeatureFlags::*, CUfileFileHandleType::*, CUfileOpError::*,
};
use cudarc::driver::sys::{
    CU_MEMHOSTALLOC_DEVICEMAP, CUdevice_attribute::*, CUevent_flags::*, CUmemorytype::*,
    CUpointer_attribute::*, CUresult::*, CUstream_flags::*, CUstreamCaptureMode::*,
};

/// NVIDIA's value for a constant of ours.
fn vendors(name: &str) -> i64 {
    match name {
        "INVALID_VALUE" => CUDA_ERROR_INVALID_VALUE as _,
        "OUT_OF_MEMORY" => CUDA_ERROR_OUT_OF_MEMORY as _,
        "NOT_INITIALIZED" => CUDA_ERROR_NOT_INITIALIZED as _,
        "DEINITIALIZED" => CUDA_ERROR_DEINITIALIZED as _,
        "STUB_LIBRARY" => CUDA_ERROR_STUB_LIBRARY as _,
        "NO_DEVICE" => CUDA_ERROR_NO_DEVICE as _,
        "INVALID_CONTEXT" => CUDA_ERROR_INVALID_CONTEXT as _,
        "ILLEGAL_ADDRESS" => CUDA_ERROR_ILLEGAL_ADDRESS as _,
        "LAUNCH_TIMEOUT" => CUDA_ERROR_LAUNCH_TIMEOUT as _,
        "ASSERT" => CUDA_ERROR_ASSERT as _,
        "HARDWARE_STACK_ERROR" => CUDA_ERROR_HARDWARE_STACK_ERROR as _,
        "LAUNCH_FAILED" => CUDA_ERROR_LAUNCH_FAILED as _,
        "ECC_UNCORRECTABLE" => CUDA_ERROR_ECC_UNCORRECTABLE as _,
        "NOT_FOUND" => CUDA_ERROR_NOT_FOUND as _,
        "CONTEXT_IS_DESTROYED" => CUDA_ERROR_CONTEXT_IS_DESTROYED as _,
        "MAJOR" => CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR as _,
        "MINOR" => CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR as _,
        "GPU_DIRECT_RDMA_SUPPORTED" => CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED as _,
        "MAPPED" => CU_MEMHOSTALLOC_DEVICEMAP as _,
        "DEVICE" => CU_MEMORYTYPE_DEVICE as _,
        "HOST" => CU_MEMORYTYPE_HOST as _,
        "UNIFIED" => CU_MEMORYTYPE_UNIFIED as _,
        "MULTIPROCESSOR_COUNT" => CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT as _,
        "PAGEABLE_MEMORY_ACCESS" => CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS as _,
        "CONCURRENT_MANAGED_ACCESS" => CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS as _,
        "BLOCKING_SYNC" => CU_EVENT_BLOCKING_SYNC as _,
        "DISABLE_TIMING" => CU_EVENT_DISABLE_TIMING as _,
        "RELAXED" => CU_STREAM_CAPTURE_MODE_RELAXED as _,
        "NON_BLOCKING" => CU_STREAM_NON_BLOCKING as _,

        "ALREADY_OPEN" => CU_FILE_DRIVER_ALREADY_OPEN as _,
        "OPAQUE_FD" => CU_FILE_HANDLE_TYPE_OPAQUE_FD as _,
        "P2P_FEATURE" => CU_FILE_P2P_SUPPORTED as _,
        "FORCE_COMPAT_MODE" => CUFILE_PARAM_FORCE_COMPAT_MODE as _,
        "PARALLEL_IO" => CUFILE_PARAM_EXECUTION_PARALLEL_IO as _,
        "PARALLEL_FROM_KIB" => CUFILE_PARAM_EXECUTION_MIN_IO_THRESHOLD_SIZE_KB as _,
        "POSIX_IO_MODE" => CUFILE_PARAM_PROPERTIES_POSIX_IO_MODE as _,
        "LUSTRE" => CU_FILE_LUSTRE_SUPPORTED as _,
        "WEKAFS" => CU_FILE_WEKAFS_SUPPORTED as _,
        "NFS" => CU_FILE_NFS_SUPPORTED as _,
        "GPFS" => CU_FILE_GPFS_SUPPORTED as _,
        "NVME" => CU_FILE_NVME_SUPPORTED as _,
        "NVMEOF" => CU_FILE_NVMEOF_SUPPORTED as _,
        "SCSI" => CU_FILE_SCSI_SUPPORTED as _,
        "SCALEFLUX" => CU_FILE_SCALEFLUX_CSD_SUPPORTED as _,
        "NVMESH" => CU_FILE_NVMESH_SUPPORTED as _,
        "BEEGFS" => CU_FILE_BEEGFS_SUPPORTED as _,
        "NVME_P2P" => CU_FILE_NVME_P2P_SUPPORTED as _,
        "SCATEFS" => CU_FILE_SCATEFS_SUPPORTED as _,
        "PANFS" => CU_FILE_PANFS_SUPPORTED as _,
        _ => panic!("say here which of NVIDIA's constants {name} is"),
    }
}

/// Two statuses of our own, and a level of statistics for which NVIDIA has no name.
const UNNAMED: [&str; 3] = ["MISSING", "FORKED", "PER_GPU"];

#[test]
fn every_constant_has_nvidias_value() {
    let source = crate::our_source();
    let constants: Vec<(&str, i64)> = (source.lines())
        .filter_map(|line| {
            let (name, rest) = line.split_once("const ")?.1.split_once(": ")?;
            let (kind, value) = rest.strip_suffix(';')?.split_once(" = ")?;
            let is_c_integer = kind.ends_with("c_int") || kind.ends_with("c_uint");
            is_c_integer.then(|| (name, value.parse().expect(line)))
        })
        .filter(|(name, _)| !UNNAMED.contains(name))
        .collect();
    assert!(constants.len() > 25, "{constants:?}");
    for (name, value) in constants {
        assert_eq!(value, vendors(name), "{name}");
    }
}

#[test]
fn each_pointer_attribute_goes_to_its_field() {
    let source = crate::our_source();
    let asked: Vec<(i64, &str)> = (source.lines())
        .filter_map(|line| {
            let (number, rest) = line.trim().split_once(", (&raw mut found.")?;
            Some((number.strip_prefix('(')?.parse().ok()?, rest.split_once(')')?.0))
        })
        .collect();
    assert!(!asked.is_empty());
    for (number, field) in asked {
        let attribute = match field {
            "context" => CU_POINTER_ATTRIBUTE_CONTEXT,
            "memory_type" => CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            "managed" => CU_POINTER_ATTRIBUTE_IS_MANAGED,
            "ordinal" => CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
            "pool" => CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE,
            _ => panic!("say here which attribute {field} is"),
        };
        assert_eq!(number, attribute as i64, "{field}");
    }
}
