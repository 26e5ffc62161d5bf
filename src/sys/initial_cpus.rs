//! The CPUs that the process was started with.
//!
//! The kernel keeps only each thread's present affinity. With `OMP_PROC_BIND`, GCC's OpenMP runtime
//! binds the main thread in its constructor, which usually runs before ours would. So we read the
//! affinity while the loader relocates us, since it relocates every library before it runs any
//! constructor. If we come later, by `dlopen`, we ask that runtime what it found.

use super::cpu_set::CpuSet;
use super::library::Library;
use std::ffi::{CStr, CString, c_int};

/// Work it out once: it may read `/proc`.
pub fn initial_cpus() -> CpuSet {
    let at_load = Some(at_load()).filter(|cpus| !cpus.is_empty());
    let at_load = at_load.unwrap_or_else(CpuSet::of_this_thread);
    // A runtime that was loaded after another has seen only what that one left.
    let unbound = gomp_runtimes().into_iter().filter_map(|path| before_gomp(&path, &at_load));
    unbound.max_by_key(CpuSet::len).unwrap_or(at_load)
}

// The loader calls the resolver of an indirect function as it relocates the library. Nothing is
// initialised by then, not libc, nor a sanitizer that would instrument Rust code. So the resolver
// is a bare system call. The function that it resolves to gives the address of the result.
#[cfg(target_arch = "x86_64")]
std::arch::global_asm!(
    ".pushsection .bss.ncgds_mask_at_load, \"aw\", @nobits",
    ".balign 8",
    ".Lncgds_mask: .zero {size}",
    ".popsection",
    ".pushsection .text.ncgds_mask_at_load, \"ax\", @progbits",
    ".globl ncgds_mask_at_load",
    ".hidden ncgds_mask_at_load",
    ".type ncgds_mask_at_load, @gnu_indirect_function",
    "ncgds_mask_at_load:",
    "    mov eax, {sched_getaffinity}",
    "    xor edi, edi",
    "    mov esi, {size}",
    "    lea rdx, [rip + .Lncgds_mask]",
    "    syscall",
    "    lea rax, [rip + .Lncgds_mask_address]",
    "    ret",
    ".Lncgds_mask_address:",
    "    lea rax, [rip + .Lncgds_mask]",
    "    ret",
    ".popsection",
    size = const size_of::<super::cpu_set::Mask>(),
    sched_getaffinity = const libc::SYS_sched_getaffinity,
);

/// The affinity of the thread that loaded us, at that moment. Empty if it is not known.
#[cfg(target_arch = "x86_64")]
fn at_load() -> CpuSet {
    unsafe extern "C" {
        safe fn ncgds_mask_at_load() -> &'static super::cpu_set::Mask;
    }
    CpuSet::from_mask(ncgds_mask_at_load())
}

#[cfg(not(target_arch = "x86_64"))]
fn at_load() -> CpuSet {
    CpuSet::default()
}

/// The paths of the copies of libgomp that may have bound a thread. Python wheels rename theirs.
fn gomp_runtimes() -> Vec<CString> {
    const BINDING: [&str; 3] = ["OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY"];
    if BINDING.iter().all(|name| std::env::var_os(name).is_none()) {
        return Vec::new();
    }
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    let paths = maps.split(|&byte| byte == b'\n').filter_map(|line| {
        let path = &line[line.iter().position(|&byte| byte == b'/')?..];
        let name = path.rsplit(|&byte| byte == b'/').next()?;
        name.starts_with(b"libgomp").then(|| CString::new(path).ok())?
    });
    let mut paths: Vec<_> = paths.collect();
    paths.dedup();
    paths
}

/// The CPUs of all the places of the libgomp at `path`, if `bound` is one of those places.
fn before_gomp(path: &CStr, bound: &CpuSet) -> Option<CpuSet> {
    let gomp = Library::loaded(path)?;
    // LLVM's runtime can go by this name. Asking it would start it, and bind the calling thread.
    if gomp.symbol("__kmpc_fork_call").is_some() {
        return None;
    }
    // SAFETY: these are the signatures in the OpenMP standard.
    let (count_cpus, count_places, count_in_place, list_place) = unsafe {
        (
            gomp.function::<extern "C" fn() -> c_int>("omp_get_num_procs")?,
            gomp.function::<extern "C" fn() -> c_int>("omp_get_num_places")?,
            gomp.function::<extern "C" fn(c_int) -> c_int>("omp_get_place_num_procs")?,
            gomp.function::<unsafe extern "C" fn(c_int, *mut c_int)>("omp_get_place_proc_ids")?,
        )
    };
    let cpus_of = |place| {
        let mut cpus = vec![0; count_in_place(place).max(0) as usize];
        // SAFETY: there is room for each CPU of the place.
        unsafe { list_place(place, cpus.as_mut_ptr()) };
        cpus.into_iter().map(|cpu| cpu as usize).collect()
    };
    let places: Vec<CpuSet> = (0..count_places()).map(cpus_of).collect();
    let all: CpuSet = places.iter().flat_map(CpuSet::iter).collect();
    // libgomp trims OMP_PLACES to the CPUs that it found, but takes GOMP_CPU_AFFINITY as it is.
    (places.contains(bound) && all.len() <= count_cpus() as usize).then_some(all)
}
