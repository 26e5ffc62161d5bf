//! The CUDA contexts that the program's buffers live in.

use super::arena::Arena;
use super::driver::{Call, Driver, Failure, Handle, begin_use, status};
use super::pinned::Pinned;
use super::stream::Modules;
use crate::error::Result;
use crate::sys::lock;
use std::cell::Cell;
use std::ffi::c_int;
use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex};

static GPUS: Mutex<Vec<Gpu>> = Mutex::new(Vec::new());

thread_local! {
    static CALLER_STREAM: Cell<Option<Handle>> = const { Cell::new(None) };
}

/// Names the one stream that this thread's calls wait for. `None` means all of the context's work.
pub fn set_caller_stream(stream: Option<usize>) {
    CALLER_STREAM.set(stream);
}

/// One life of a context. Its handle and its addresses are used again after the program destroys
/// or resets it, but its id is not.
#[derive(Clone, Copy)]
pub(super) struct Context {
    pub cuda: &'static Driver,
    handle: Handle,
    id: u64,
}

impl Context {
    fn of(cuda: &'static Driver, handle: Handle) -> Call<Self> {
        let mut id = 0;
        // SAFETY: stores one integer. The driver reports a destroyed context as such.
        unsafe { cuda.cuCtxGetId(handle, &mut id) }.map(|()| Self { cuda, handle, id })
    }

    fn check_alive(self) -> Call {
        if Self::of(self.cuda, self.handle)?.id == self.id {
            return Ok(());
        }
        Err(Failure {
            call: "using a context that was reset",
            status: status::CONTEXT_IS_DESTROYED,
        })
    }

    /// Makes the context current on this thread, until the result is dropped.
    pub fn enter(self) -> Call<Entered> {
        self.check_alive()?;
        let before = current(self.cuda)?;
        let restore = (before != self.handle).then_some(before);
        if restore.is_some() {
            // SAFETY: the context is alive.
            unsafe { self.cuda.cuCtxSetCurrent(self.handle) }?;
        }
        Ok(Entered { cuda: self.cuda, restore, this_thread: PhantomData })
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

pub(super) struct Entered {
    cuda: &'static Driver,
    restore: Option<Handle>,
    this_thread: PhantomData<*const ()>,
}

impl Drop for Entered {
    fn drop(&mut self) {
        if let Some(before) = self.restore {
            // SAFETY: it was this thread's context a moment ago, or is null.
            let restore = || unsafe { self.cuda.cuCtxSetCurrent(before) };
            let _ = restore().or_else(|_| restore());
        }
    }
}

/// A context, with what we keep in it. Any thread may use it, and gets its own context back.
#[derive(Clone)]
pub struct Gpu(pub(super) Arc<State>);

pub(super) struct State {
    context: Context,
    pub device: c_int,
    ordinal: c_int,
    primary: bool,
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
        Ok(Self::find(Driver::start()?, 0, c_int::try_from(ordinal).unwrap_or(-1))?)
    }

    /// The `Gpu` of a context, or of the device's primary context if `handle` is null.
    pub(super) fn find(cuda: &'static Driver, handle: Handle, ordinal: c_int) -> Call<Self> {
        begin_use()?;
        let mut gpus = lock(&GPUS);
        let wanted = |gpu: &Self| match handle {
            0 => gpu.0.primary && gpu.0.ordinal == ordinal,
            _ => gpu.context().handle == handle,
        };
        if let Some(index) = gpus.iter().position(wanted) {
            match gpus[index].context().check_alive().map_err(|failure| (failure.status, failure)) {
                Ok(()) => return Ok(gpus[index].clone()),
                Err((status::CONTEXT_IS_DESTROYED | status::INVALID_CONTEXT, _)) => {
                    gpus.remove(index);
                }
                Err((_, failure)) => return Err(failure),
            }
        }
        let device = cuda.device(ordinal)?;
        let primary = retain_primary(cuda, device, handle)?;
        let context = Context::of(cuda, primary.unwrap_or(handle))?;
        let gpu = Self(Arc::new(State {
            context,
            device,
            ordinal,
            primary: primary.is_some(),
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

    /// Waits until the program's work on a buffer of this context is done: for the stream that
    /// this thread has named, or else for everything.
    pub fn wait_for_caller(&self) -> Result<()> {
        let Context { cuda, handle, .. } = self.context();
        let callers = current(cuda)?;
        // SAFETY: waiting takes no pointer, and the program vouches for its stream.
        let wait = |cuda: &Driver| unsafe {
            CALLER_STREAM
                .get()
                .map_or_else(|| cuda.cuCtxSynchronize(), |stream| cuda.cuStreamSynchronize(stream))
        };
        // The thread's own context comes first: a default stream means that context's, and pool,
        // managed and peer memory may be written from it. It may be one that has been destroyed.
        match (callers != 0).then(|| wait(cuda)) {
            Some(Ok(())) if callers == handle || CALLER_STREAM.get().is_some() => Ok(()),
            Some(Err(failure)) if failure.status != status::CONTEXT_IS_DESTROYED => {
                Err(failure.into())
            }
            _ => Ok(self.context().run(wait)?),
        }
    }
}

/// Retains the device's primary context if `handle` is that or null. We keep it for good: the
/// CUDA runtime lets go of it in an exit handler that may run before we have drained our writes.
fn retain_primary(cuda: &Driver, device: c_int, handle: Handle) -> Call<Option<Handle>> {
    let (mut flags, mut active, mut primary) = (0, 0, 0);
    // SAFETY: these store integers, and the release undoes our own retain.
    unsafe {
        cuda.cuDevicePrimaryCtxGetState(device, &mut flags, &mut active)?;
        if handle != 0 && active == 0 {
            return Ok(None);
        }
        cuda.cuDevicePrimaryCtxRetain(&mut primary, device)?;
        if handle != 0 && handle != primary {
            return cuda.cuDevicePrimaryCtxRelease_v2(device).map(|()| None);
        }
    }
    Ok(Some(primary))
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
