//! The calling thread's floating-point modes, which stock converts under and so the kernels must.

use super::launch::declined;
use crate::error::Result;
use crate::sys::float_env::FloatEnv;
use std::hint::black_box;

/// How subnormal numbers are treated. Programs built with fast-math options flush them to zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct FloatMode {
    pub flushes_inputs: bool,
    pub flushes_results: bool,
}

impl FloatMode {
    /// Found by trying, which works alike on every processor.
    pub fn of_this_thread() -> Result<Self> {
        without_trace(|| {
            let above_one = |ulps: f32| black_box(black_box(1.0) + ulps * f32::EPSILON);
            if above_one(0.25) != 1.0 || above_one(0.75) == 1.0 {
                return Err(declined("the GPU kernels round to nearest, and this thread does not"));
            }
            let halved = black_box(black_box(f32::MIN_POSITIVE) / 2.0);
            Ok(Self {
                flushes_inputs: black_box(f64::from(black_box(f32::from_bits(1)))).to_bits() == 0,
                flushes_results: halved.to_bits() == 0,
            })
        })
    }
}

/// Runs arithmetic on values of our own, with no trap and no exception flag left raised: Fortran
/// programs print those when they stop.
pub fn without_trace<T>(work: impl FnOnce() -> T) -> T {
    let _traps = FloatEnv::mask_traps();
    black_box(work())
}
