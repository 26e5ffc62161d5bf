//! The time that a job takes, on the wall and on the CPUs.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};

/// The model of the `wait-*` workloads makes this many bytes a second, which one core can compress.
const MODEL_SPEED: f64 = 100e6;

/// In seconds.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Timing {
    pub wall: f64,
    /// The CPU time of the thread that makes the calls, and of all threads.
    pub caller: f64,
    pub all: f64,
}

pub struct Stopwatch {
    wall: Instant,
    caller: f64,
    all: f64,
}

impl Stopwatch {
    pub fn start() -> Self {
        let (caller, all) = cpu_seconds();
        Self { wall: Instant::now(), caller, all }
    }

    pub fn read(&self) -> Timing {
        let (wall, (caller, all)) = (self.wall.elapsed().as_secs_f64(), cpu_seconds());
        Timing { wall, caller: caller - self.caller, all: all - self.all }
    }
}

fn cpu_seconds() -> (f64, f64) {
    let read = |clock| {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: stores the answer in a local.
        unsafe { libc::clock_gettime(clock, &mut time) };
        time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
    };
    (read(libc::CLOCK_THREAD_CPUTIME_ID), read(libc::CLOCK_PROCESS_CPUTIME_ID))
}

/// Keeps this thread's CPU busy for as long as the model takes to make `bytes`, and then gives the
/// seconds that `output` takes.
pub fn after_computing(bytes: usize, output: impl FnOnce() -> Result<()>) -> Result<f64> {
    let end = Instant::now() + Duration::from_secs_f64(bytes as f64 / MODEL_SPEED);
    while Instant::now() < end {}
    let start = Instant::now();
    output().map(|()| start.elapsed().as_secs_f64())
}
