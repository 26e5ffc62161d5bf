//! The contexts that we work in, and waiting for the program's work.
//!
//! All that is ours lives in a device's primary context, whose handle stays valid for good. The
//! program may destroy a context of its own between any two calls, and to use that handle
//! afterwards is undefined, so we never keep one.

use super::arena::Arena;
use super::driver::{Call, Driver, Failure, Handle, begin_use, forked, status};
use super::pinned::Pinned;
use super::stream::Modules;
use crate::error::{Error, Result, code};
use crate::sys::lock;
use std::cell::Cell;
use std::ffi::c_int;
use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex};

/// `CU_STREAM_PER_THREAD`. It and the handles below it mean a stream of the current context.
const LAST_DEFAULT_STREAM: Handle = 2;

static GPUS: Mutex<Vec<Gpu>> = Mutex::new(Vec::new());

thread_local! {
    static CALLER_STREAM: Cell<Option<Handle>> = const { Cell::new(None) };
}

/// Names the one stream that this thread's calls wait for. `None` means all of the context's work.
/// Gives the one that was named before.
pub fn set_caller_stream(stream: Option<usize>) -> Option<usize> {
    CALLER_STREAM.replace(stream)
}

/// Whether this thread has named a stream that is the same whichever context is current.
fn names_one_stream() -> bool {
    CALLER_STREAM.get().is_some_and(|it| it > LAST_DEFAULT_STREAM)
}

/// Call after a close: gives back what large chunks have taken beyond the limit.
pub fn trim_arenas() {
    if !forked() {
        let gpus = lock(&GPUS).clone();
        gpus.iter().for_each(|gpu| gpu.0.arena.trim());
    }
}

/// Waits for the stream that this thread has named, if it has. That is all the waiting that a host
/// buffer gets.
pub fn wait_for_named_stream() -> Result<()> {
    CALLER_STREAM.get().map_or(Ok(()), |_| wait_for_current_context())
}

/// Waits for the stream that this thread has named, or else for all of its context's work, if it
/// has a context.
fn wait_for_current_context() -> Result<()> {
    let stream = CALLER_STREAM.get().unwrap_or(0);
    let Some(Err(failure)) = Driver::loaded().map(wait) else { return Ok(()) };
    match failure.status {
        status if status::NO_CUDA.contains(&status) => Ok(()),
        status::INVALID_CONTEXT | status::CONTEXT_IS_DESTROYED if stream <= LAST_DEFAULT_STREAM => {
            Ok(())
        }
        _ => Err(Error::because(
            code::EIO,
            format!(
                "{failure}; call ncgds_clear_stream if the buffer need not wait for the stream"
            ),
        )),
    }
}

/// Waits for the work on an array in host memory that `owner` has pinned, or that none has if it
/// is 0. The thread may have no context, and any GPU may be copying into the array.
///
/// No context is waited for twice: that would wait for what other threads have queued meanwhile.
pub(super) fn wait_for_pinned(cuda: &'static Driver, owner: Handle) -> Result<()> {
    // SAFETY: it is retained, or the array would have gone with it.
    let enter = |context| unsafe { Entered::new(cuda, context) };
    if names_one_stream() {
        if owner == 0 {
            return wait_for_current_context();
        }
        let _entered = enter(owner)?;
        return Ok(wait(cuda)?);
    }
    let wait_unless_callers = |context| enter(context)?.wait_unless_callers();
    wait_for_current_context()?;
    if owner != 0 {
        wait_unless_callers(owner)?;
    }
    // A driver that has not been started has no devices, and no work.
    for ordinal in 0..cuda.device_count().unwrap_or(0) {
        let device = cuda.device(ordinal)?;
        if is_active(cuda, device)? {
            let mut primary = 0;
            // SAFETY: stores one handle.
            unsafe { cuda.cuDevicePrimaryCtxRetain(&mut primary, device) }?;
            let waited = if primary == owner { Ok(()) } else { wait_unless_callers(primary) };
            // SAFETY: undoes our own retain, so that the program can still free a GPU.
            unsafe { cuda.cuDevicePrimaryCtxRelease_v2(device) }?;
            waited?;
        }
    }
    Ok(())
}

/// Whether a device's primary context exists.
fn is_active(cuda: &Driver, device: c_int) -> Call<bool> {
    let (mut flags, mut active) = (0, 0);
    // SAFETY: stores two integers.
    unsafe { cuda.cuDevicePrimaryCtxGetState(device, &mut flags, &mut active) }?;
    Ok(active != 0)
}

/// Waits for the stream that this thread has named, or else for all of the current context's work.
fn wait(cuda: &Driver) -> Call {
    // SAFETY: waiting takes no pointer, and the program vouches for its stream.
    unsafe {
        CALLER_STREAM
            .get()
            .map_or_else(|| cuda.cuCtxSynchronize(), |stream| cuda.cuStreamSynchronize(stream))
    }
}

/// One life of a primary context. Its handle and its addresses are used again after the program
/// resets it, but its id is not.
#[derive(Clone, Copy)]
pub(super) struct Context {
    pub cuda: &'static Driver,
    device: c_int,
    handle: Handle,
    id: u64,
}

impl Context {
    /// We never release it: the CUDA runtime lets go of it in an exit handler that may run before
    /// we have drained our writes.
    fn retain(cuda: &'static Driver, device: c_int) -> Call<Self> {
        let (mut handle, mut id) = (0, 0);
        // SAFETY: each stores one integer, and the context has just been retained.
        unsafe {
            cuda.cuDevicePrimaryCtxRetain(&mut handle, device)?;
            cuda.cuCtxGetId(handle, &mut id)?;
        }
        Ok(Self { cuda, device, handle, id })
    }

    fn was_reset(self) -> Call<bool> {
        let mut id = 0;
        // SAFETY: stores an integer, and the handle is used only while its context is active.
        Ok(!is_active(self.cuda, self.device)?
            || unsafe { self.cuda.cuCtxGetId(self.handle, &mut id) }.map(|()| id != self.id)?)
    }

    /// Makes the context current on this thread, until the result is dropped.
    pub fn enter(self) -> Call<Entered> {
        if self.was_reset()? {
            let call = "using a context that was reset";
            return Err(Failure { call, status: status::CONTEXT_IS_DESTROYED });
        }
        // SAFETY: the context is alive.
        unsafe { Entered::new(self.cuda, self.handle) }
    }

    /// Whether the owner of some memory is a context that the program has made for itself.
    pub fn is_foreign(self, owner: Handle) -> bool {
        owner != 0 && owner != self.handle
    }

    /// Runs `call` with the context current.
    pub fn run(self, call: impl FnOnce(&Driver) -> Call) -> Call {
        let _entered = self.enter()?;
        call(self.cuda)
    }

    /// Frees something of ours, unless it went with its context. Nobody could act on a failure,
    /// so it gets a second try instead.
    pub fn release(self, free: impl Fn(&Driver) -> Call) {
        let _ = self.run(&free).or_else(|_| self.run(&free));
    }
}

fn current(cuda: &Driver) -> Call<Handle> {
    let mut handle = 0;
    // SAFETY: stores one handle.
    unsafe { cuda.cuCtxGetCurrent(&mut handle) }.map(|()| handle)
}

/// A context on top of this thread's stack. Popping it brings back the one below without naming
/// it, which matters because that one may have been destroyed.
pub(super) struct Entered {
    cuda: &'static Driver,
    pushed: bool,
    this_thread: PhantomData<*const ()>,
}

impl Entered {
    /// # Safety
    /// The context has not been destroyed.
    pub unsafe fn new(cuda: &'static Driver, context: Handle) -> Call<Self> {
        let pushed = current(cuda)? != context;
        if pushed {
            // SAFETY: promised by the caller.
            unsafe { cuda.cuCtxPushCurrent_v2(context) }?;
        }
        Ok(Self { cuda, pushed, this_thread: PhantomData })
    }

    /// Waits for the program's work in this context, unless it was the thread's own, which the
    /// caller waits for separately.
    pub fn wait_unless_callers(&self) -> Call {
        if self.pushed { wait(self.cuda) } else { Ok(()) }
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        if self.pushed {
            // SAFETY: stores one handle, and undoes our own push.
            let pop = || unsafe { self.cuda.cuCtxPopCurrent_v2(&mut 0) };
            let _ = pop().or_else(|_| pop());
        }
    }
}

/// A device, with what we keep on it. Any thread may use it, and gets its own context back.
#[derive(Clone)]
pub struct Gpu(pub(super) Arc<State>);

pub(super) struct State {
    context: Context,
    pub device: c_int,
    ordinal: c_int,
    pub arena: Arena,
    pub pinned: Mutex<Vec<Pinned>>,
    /// The idle ones, by their [`super::Priority`].
    pub streams: Mutex<[Vec<Handle>; 2]>,
    pub modules: Mutex<Modules>,
}

impl Gpu {
    /// Loads and starts the driver, and gives the primary context of a device. For our own
    /// commands: inside a user's program, a `Gpu` comes from a pointer.
    pub fn open(ordinal: usize) -> Result<Self> {
        Ok(Self::find(Driver::start()?, c_int::try_from(ordinal).unwrap_or(-1))?)
    }

    /// The `Gpu` of a device: a new one after each reset.
    pub(super) fn find(cuda: &'static Driver, ordinal: c_int) -> Call<Self> {
        begin_use()?;
        let mut gpus = lock(&GPUS);
        if let Some(index) = gpus.iter().position(|gpu| gpu.0.ordinal == ordinal) {
            if !gpus[index].context().was_reset()? {
                return Ok(gpus[index].clone());
            }
            gpus.remove(index);
        }
        let device = cuda.device(ordinal)?;
        let context = Context::retain(cuda, device)?;
        let gpu = Self(Arc::new(State {
            context,
            device,
            ordinal,
            arena: Arena::new(context),
            pinned: Mutex::default(),
            streams: Mutex::default(),
            modules: Mutex::default(),
        }));
        gpus.push(gpu.clone());
        Ok(gpu)
    }

    pub(super) fn context(&self) -> Context {
        self.0.context
    }

    /// A number that no other context of this process ever has.
    pub fn id(&self) -> u64 {
        self.context().id
    }

    pub fn compute_capability(&self) -> Result<(u32, u32)> {
        Ok(self.context().cuda.compute_capability(self.0.device)?)
    }

    /// Waits until the program's work on a buffer of this device is done: for the stream that
    /// this thread has named, or else for everything.
    pub fn wait_for_caller(&self) -> Result<()> {
        let Context { cuda, handle, .. } = self.context();
        let callers = current(cuda)?;
        // The thread's own context comes first: a default stream means that context's, and pool,
        // managed and peer memory may be written from it. It may be one that has been destroyed.
        // An array that names a default stream means its own device's, so that is waited for too.
        match (callers != 0).then(|| wait(cuda)) {
            Some(Ok(())) if callers == handle || names_one_stream() => Ok(()),
            Some(Err(failure)) if failure.status != status::CONTEXT_IS_DESTROYED => {
                Err(failure.into())
            }
            _ => Ok(self.context().run(wait)?),
        }
    }
}

impl PartialEq for Gpu {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Eq for Gpu {}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GPU {} (context {})", self.0.ordinal, self.id())
    }
}
