//! Waiting for the program's own GPU work, which may still be using the buffer of a put or a get.
//!
//! A thread can name one stream to wait for. Otherwise we wait for all the work of a context.

use super::vendor::cuda::{
    Context, ContextGuard, CudaError, CudaResult, Driver, Handle, PointerAttributes,
    current_context, is_active, status,
};
use crate::error::{Error, ErrorKind, Result};
use std::cell::Cell;
use std::ffi::c_void;

/// `CU_STREAM_PER_THREAD`. It and the handles below it mean a stream of the current context.
const LAST_DEFAULT_STREAM: Handle = 2;

thread_local! {
    static CALLER_STREAM: Cell<Option<Handle>> = const { Cell::new(None) };
}

/// Names the one stream that this thread's calls wait for. `None` means all of the context's work.
/// Gives the one that was named before.
pub fn set_caller_stream(stream: Option<usize>) -> Option<usize> {
    CALLER_STREAM.replace(stream)
}

pub(super) fn has_named_stream() -> bool {
    CALLER_STREAM.get().is_some()
}

/// Whether this thread has named a stream that the program created. Unlike a default stream, that
/// is the same one whichever context is current.
fn named_stream_is_explicit() -> bool {
    CALLER_STREAM.get().is_some_and(|it| it > LAST_DEFAULT_STREAM)
}

/// Waits for the stream that this thread has named, if it has.
pub fn wait_for_named_stream() -> Result<()> {
    let Some(cuda) = Driver::loaded().filter(|_| has_named_stream()) else { return Ok(()) };
    wait_for_current_context(cuda).map_err(with_remedy)
}

fn with_remedy(failure: CudaError) -> Error {
    let remedy = "call ncgds_clear_stream if the buffer need not wait for the stream";
    match has_named_stream() {
        true => Error::because(ErrorKind::Gpu, format!("{failure}; {remedy}")),
        false => failure.into(),
    }
}

/// Waits for the stream that this thread has named, or else for all of its context's work, if it
/// has a context.
fn wait_for_current_context(cuda: &Driver) -> CudaResult {
    wait(cuda).or_else(|failure| match failure.status {
        status if status::NO_CUDA.contains(&status) => Ok(()),
        status::INVALID_CONTEXT | status::CONTEXT_IS_DESTROYED if !named_stream_is_explicit() => {
            Ok(())
        }
        _ => Err(failure),
    })
}

/// Waits for CUDA's work on host memory: the stream that this thread has named, or else all of it.
/// The thread may have no context, and any GPU may be copying into the array.
///
/// No context is waited for twice: that would wait for what other threads have queued meanwhile.
pub fn wait_for_host_array(ptr: *const c_void) -> Result<()> {
    Driver::loaded().map_or(Ok(()), |cuda| wait_for_all_gpus(cuda, ptr).map_err(with_remedy))
}

pub(super) fn wait_for_all_gpus(cuda: &'static Driver, ptr: *const c_void) -> CudaResult {
    // The context that has pinned the array, or 0.
    let owner = PointerAttributes::of(cuda, ptr as u64).map_or(0, |found| found.context);
    // SAFETY: it is retained, or the array would have gone with it.
    let enter = |context| unsafe { ContextGuard::new(cuda, context) };
    if named_stream_is_explicit() {
        if owner == 0 {
            return wait_for_current_context(cuda);
        }
        let _entered = enter(owner)?;
        return wait(cuda);
    }
    let wait_for = |context| wait_unless_already_current(cuda, &enter(context)?);
    wait_for_current_context(cuda)?;
    if owner != 0 {
        wait_for(owner)?;
    }
    // A driver that has not been started has no devices, and no work.
    for ordinal in 0..cuda.device_count().unwrap_or(0) {
        let device = cuda.device(ordinal)?;
        if is_active(cuda, device)? {
            let mut primary = 0;
            // SAFETY: stores one handle.
            unsafe { cuda.cuDevicePrimaryCtxRetain(&mut primary, device) }?;
            let waited = if primary == owner { Ok(()) } else { wait_for(primary) };
            // SAFETY: undoes our own retain, so that the program can still free a GPU.
            unsafe { cuda.cuDevicePrimaryCtxRelease_v2(device) }?;
            waited?;
        }
    }
    Ok(())
}

/// Waits for the stream that this thread has named, or else for all of the current context's work.
fn wait(cuda: &Driver) -> CudaResult {
    // SAFETY: waiting takes no pointer, and the program vouches for its stream.
    unsafe {
        CALLER_STREAM
            .get()
            .map_or_else(|| cuda.cuCtxSynchronize(), |stream| cuda.cuStreamSynchronize(stream))
    }
}

/// Waits for the program's work in the context that `entered` has made current. If that is the
/// thread's own context, it does nothing: the caller waits for that one separately.
pub(super) fn wait_unless_already_current(cuda: &Driver, entered: &ContextGuard) -> CudaResult {
    if entered.was_already_current() { Ok(()) } else { wait(cuda) }
}

/// Waits for the program's work on a buffer of the device on which we work in `context`.
pub(super) fn wait_for_device_buffer(context: Context) -> Result<()> {
    let Context { cuda, handle, .. } = context;
    let callers = current_context(cuda)?;
    // The thread's own context comes first: a default stream means that context's, and pool,
    // managed and peer memory may be written from it. It may be one that has been destroyed.
    // An array that names a default stream means its own device's, so that is waited for too.
    match (callers != 0).then(|| wait(cuda)) {
        Some(Ok(())) if callers == handle || named_stream_is_explicit() => Ok(()),
        Some(Err(failure)) if failure.status != status::CONTEXT_IS_DESTROYED => Err(failure.into()),
        _ => Ok(context.run(wait)?),
    }
}
