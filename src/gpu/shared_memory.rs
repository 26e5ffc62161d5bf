//! Memory that both the host and a GPU use: plain host memory that kernels can reach, and managed memory.

use super::memory::DeviceSpan;
use super::vendor::cuda::{Driver, PointerAttributes, status};
use super::wait::{has_named_stream, wait_for_all_gpus};
use crate::error::{Result, warn};
use crate::sys::residence;
use once_cell::race::OnceBool;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const PAGEABLE_MEMORY_ACCESS: c_int = 88;
const CONCURRENT_MANAGED_ACCESS: c_int = 89;

/// Whether the program has started CUDA, and has a GPU whose kernels can use memory from `malloc`.
fn kernels_can_reach_host_memory() -> bool {
    static CAN: OnceBool = OnceBool::new();
    let ask = |cuda: &Driver| {
        (0..cuda.device_count()?).try_fold(false, |can, ordinal| {
            cuda.attribute(cuda.device(ordinal)?, PAGEABLE_MEMORY_ACCESS).map(|it| can || it != 0)
        })
    };
    Driver::loaded().is_some_and(|cuda| CAN.get_or_try_init(|| ask(cuda)).unwrap_or(false))
}

/// For a call that is meant for the GPU: waits for the kernels that may be using a host `array`. Device
/// memory, and a stream that has been named, get their wait from the call itself.
pub fn wait_if_kernels_can_reach(array: *const c_void) -> Result<()> {
    static HAS_WARNED: AtomicBool = AtomicBool::new(false);
    let is_host_memory = |cuda: &&Driver| {
        !PointerAttributes::of(cuda, array as u64).is_ok_and(|it| it.is_device_memory())
    };
    let cuda = Driver::loaded().filter(|_| kernels_can_reach_host_memory() && !has_named_stream());
    match cuda.filter(is_host_memory).map(|cuda| wait_for_all_gpus(cuda, array)) {
        // No kernel runs any more, and the program must still be able to save its host data.
        Some(Err(failure)) if status::is_fatal(failure.status) => {
            if !HAS_WARNED.swap(true, Relaxed) {
                warn(format!(
                    "{failure}, so host arrays are taken as the failed kernels have left them"
                ));
            }
            Ok(())
        }
        waited => Ok(waited.unwrap_or(Ok(()))?),
    }
}

impl DeviceSpan {
    /// Whether it is managed memory that is mostly on the host now, where the host may use it.
    ///
    /// CUDA does not say where managed pages are. But it unmaps from the host those that it moves to a GPU.
    pub fn is_managed_and_on_host(&self) -> bool {
        let context = self.gpu().context();
        self.is_managed()
            && matches!(context.cuda.attribute(context.device, CONCURRENT_MANAGED_ACCESS), Ok(1..))
            && residence::is_mostly_mapped(self.address(), self.len())
    }
}
