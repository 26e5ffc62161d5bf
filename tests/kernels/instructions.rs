//! The simulator's counts of the PTX instructions that kernels execute, in the whole process.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_longlong};

const HEADER: &str = include_str!("../../c_tests/simgpu/include/simgpu.h");

#[derive(Clone, Copy, Default)]
pub struct Instructions {
    pub of_all_threads: u64,
    /// Those of the longest thread of each block, added up.
    pub of_longest_threads: u64,
}

impl Instructions {
    /// Zeros on a real GPU.
    pub fn so_far() -> Self {
        Self {
            of_all_threads: count("SIMGPU_INSTRUCTIONS"),
            of_longest_threads: count("SIMGPU_INSTRUCTIONS_OF_LONGEST_THREADS"),
        }
    }

    pub fn since(earlier: Self) -> Self {
        let now = Self::so_far();
        Self {
            of_all_threads: now.of_all_threads - earlier.of_all_threads,
            of_longest_threads: now.of_longest_threads - earlier.of_longest_threads,
        }
    }
}

/// The start of `struct simgpu`.
#[repr(C)]
struct Controls {
    count: extern "C" fn(c_int) -> c_longlong,
}

pub fn are_counted() -> bool {
    controls().is_some()
}

fn controls() -> Option<&'static Controls> {
    // SAFETY: the names end in zeros. Only the simulator has this symbol, and it is never unloaded.
    unsafe {
        let driver = libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        assert!(!driver.is_null(), "the driver is not loaded yet");
        libc::dlsym(driver, c"simgpu_controls".as_ptr()).cast::<Controls>().as_ref()
    }
}

fn count(name: &str) -> u64 {
    let (_, list) = HEADER.split_once("enum simgpu_counter {").unwrap();
    let mut names = list.lines().map(str::trim).filter(|line| line.starts_with("SIMGPU_"));
    let counter = names.position(|line| line.trim_end_matches(',') == name).unwrap();
    controls().map_or(0, |controls| (controls.count)(counter as c_int) as u64)
}
