//! [`Gpu`], and the list of those that the program's pointers have led us to.
//!
//! `memory` and `stream` add the methods that give out their own types.

use super::pools::{Arena, Function, ModuleCache, PinnedPool, StreamPool};
use super::vendor::cuda::{Context, CudaResult, Driver, Handle, begin_use, forked, is_active};
use super::wait::wait_for_device_buffer;
use crate::error::{Error, ErrorKind, Result};
use crate::sys::lock;
use std::ffi::c_int;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

static GPUS: Mutex<Vec<Gpu>> = Mutex::new(Vec::new());

/// Call after a close: gives back what large chunks have taken beyond the limit.
///
/// # Locks
/// Takes that of the list of GPUs, and after releasing it each arena's.
pub fn trim_arenas() {
    if !forked() {
        let gpus = lock(&GPUS).clone();
        gpus.iter().for_each(|gpu| gpu.0.arena.trim());
    }
}

/// A device, with what we keep on it. Any thread may use it, and afterwards has the same current
/// context as before.
#[derive(Clone)]
pub struct Gpu(Arc<Resources>);

struct Resources {
    context: Context,
    ordinal: c_int,
    arena: Arc<Arena>,
    pinned: PinnedPool,
    streams: StreamPool,
    modules: ModuleCache,
}

impl Gpu {
    /// Loads and starts the driver, and gives the primary context of a device. For our own
    /// commands: inside a user's program, a `Gpu` comes from a pointer.
    pub fn open(ordinal: usize) -> Result<Self> {
        Ok(Self::find(Driver::start()?, c_int::try_from(ordinal).unwrap_or(-1))?)
    }

    /// The `Gpu` of a device: a new one after each reset.
    ///
    /// # Locks
    /// Takes that of the list of GPUs, and holds it while the driver starts a new context.
    pub(super) fn find(cuda: &'static Driver, ordinal: c_int) -> CudaResult<Self> {
        begin_use()?;
        let mut gpus = lock(&GPUS);
        if let Some(index) = gpus.iter().position(|gpu| gpu.0.ordinal == ordinal) {
            if !gpus[index].context().was_reset()? {
                return Ok(gpus[index].clone());
            }
            gpus.remove(index);
        }
        let context = Context::retain(cuda, cuda.device(ordinal)?)?;
        let gpu = Self::new(context, ordinal);
        gpus.push(gpu.clone());
        Ok(gpu)
    }

    /// [`Self::find`] for memory of the context `owner`, or of none. If the primary context cannot be
    /// started, as in exclusive-process mode, it borrows the program's.
    ///
    /// # Safety
    /// The result is not used after the program's call, unless it has the primary context.
    pub(super) unsafe fn for_memory(
        cuda: &'static Driver,
        ordinal: c_int,
        owner: Handle,
    ) -> CudaResult<Self> {
        /// The context beside which that has last failed. It may take long to fail.
        static CROWDING_OUT: AtomicU64 = AtomicU64::new(0);
        // SAFETY: the memory would have gone with its context, and the caller promises the rest.
        let borrow = || unsafe { Context::borrow(cuda, cuda.device(ordinal)?, owner) };
        let known = CROWDING_OUT.load(Relaxed);
        if known != 0
            && let Some(context) = borrow().ok().filter(|it| it.id == known)
        {
            return Ok(Self::new(context, ordinal));
        }
        Self::find(cuda, ordinal).or_else(|failure| {
            let is_instead = |it: &Context| matches!(is_active(cuda, it.device), Ok(false));
            let context = borrow().ok().filter(is_instead).ok_or(failure)?;
            CROWDING_OUT.store(context.id, Relaxed);
            Ok(Self::new(context, ordinal))
        })
    }

    fn new(context: Context, ordinal: c_int) -> Self {
        Self(Arc::new(Resources {
            context,
            ordinal,
            arena: Arc::new(Arena::new(context)),
            pinned: PinnedPool::new(context),
            streams: StreamPool::new(context),
            modules: ModuleCache::new(context),
        }))
    }

    /// Scratch memory, kernels and cuFile all outlast a call, so a borrowed context can have none.
    pub fn require_primary_context(&self) -> Result<()> {
        let cause = "the GPU has no room for its primary context beside the program's own; take it out of \
                     exclusive-process mode, or allocate the buffer in the primary context";
        match self.context().is_borrowed {
            true => Err(Error::because(ErrorKind::Unavailable, cause)),
            false => Ok(()),
        }
    }

    pub(super) fn context(&self) -> Context {
        self.0.context
    }

    pub(super) fn arena(&self) -> &Arc<Arena> {
        &self.0.arena
    }

    pub(super) fn pinned_pool(&self) -> &PinnedPool {
        &self.0.pinned
    }

    pub(super) fn stream_pool(&self) -> &StreamPool {
        &self.0.streams
    }

    /// The kernel `name` of the module `ptx`, which is compiled at its first use in this context.
    /// Pass a `static`: a module is known by its address, and a `const` may have several.
    ///
    /// # Locks
    /// Takes that of this GPU's modules, and holds it while the driver compiles.
    pub fn function(&self, ptx: &'static str, name: &str) -> Result<Function> {
        self.0.modules.function(ptx, name)
    }

    /// A number that no other context of this process ever has.
    pub fn id(&self) -> u64 {
        self.context().id
    }

    pub fn compute_capability(&self) -> Result<(u32, u32)> {
        Ok(self.context().cuda.compute_capability(self.context().device)?)
    }

    /// 0 if the driver does not say.
    pub fn multiprocessors(&self) -> usize {
        const MULTIPROCESSOR_COUNT: c_int = 16;
        let Context { cuda, device, .. } = self.context();
        cuda.attribute(device, MULTIPROCESSOR_COUNT).map_or(0, |count| count as usize)
    }

    /// Waits until the program's work on a buffer of this device is done: for the stream that
    /// this thread has named, or else for everything.
    pub fn wait_for_caller(&self) -> Result<()> {
        wait_for_device_buffer(self.context())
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
