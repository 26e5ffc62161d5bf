//! Memory that both the host and a GPU use: plain host memory that kernels can reach, and managed memory.

use super::memory::DeviceSpan;
use super::vendor::cuda::{Driver, PointerAttributes};
use super::wait::{has_named_stream, wait_for_host_array};
use crate::error::Result;
use crate::sys::residence;
use once_cell::race::OnceBool;
use std::ffi::{c_int, c_void};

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
    let is_on_device =
        |cuda| PointerAttributes::of(cuda, array as u64).is_ok_and(|it| it.is_device_memory());
    if !kernels_can_reach_host_memory()
        || has_named_stream()
        || Driver::loaded().is_some_and(is_on_device)
    {
        return Ok(());
    }
    wait_for_host_array(array)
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
