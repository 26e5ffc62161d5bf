//! The binding to one HDF5, and the calls that concern no dataset.

mod signatures;

pub use signatures::{Herr, Hid};

use super::{Library, Stack, functions, shutdown};
use crate::error::{Error, ErrorKind, Result};
use signatures::{Any, ErrorRecord, Functions};
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

/// `H5P_DEFAULT`, `H5E_DEFAULT` and `H5S_ALL`.
pub const DEFAULT: Hid = 0;

pub struct Hdf5 {
    pub(super) c: Functions,
    library: Library,
    pub version: (u32, u32, u32),
    /// The index of the stack that this binding belongs to.
    pub stack: usize,
    /// The id of HDF5's default driver, which takes a whole new property list to learn.
    default_driver: OnceLock<Hid>,
    is_thread_safe: OnceLock<bool>,
}

/// An id that we opened, and close when done.
pub(super) struct Owned<'a>(&'a Hdf5, pub Hid);

impl Drop for Owned<'_> {
    fn drop(&mut self) {
        // SAFETY: HDF5 checks the id.
        unsafe { (self.0.c.H5Idec_ref)(self.1) };
    }
}

/// Makes a call whose result is negative on failure. Its arguments are ids, numbers, nulls, and
/// pointers to locals of the size that the call needs.
macro_rules! call {
    ($hdf5:expr, $function:ident($($arg:expr),*)) => {{
        // SAFETY: HDF5 checks the ids, and each pointer is null or valid for what the call does.
        let result = unsafe { ($hdf5.c.$function)($($arg),*) };
        if result < 0 { Err($crate::error::Error::new($crate::error::ErrorKind::File)) } else { Ok(result) }
    }};
}
pub(super) use call;

impl Hdf5 {
    pub(super) const WITNESS: &str = "H5get_libversion";

    pub(super) fn bind(library: Option<Library>, stack: &Stack) -> Result<Self> {
        let refuse = |cause: String| {
            Error::because(
                ErrorKind::Unavailable,
                format!("{cause}; set NCGDS_VFD=off to run without ncgds"),
            )
        };
        let absent = || refuse("libnetcdf does not use a shared HDF5 library".into());
        let library = library.ok_or_else(absent)?.through(Library::global(), Self::WITNESS);
        type Version = unsafe extern "C" fn(*mut c_uint, *mut c_uint, *mut c_uint) -> Herr;
        let mut version = (0, 0, 0);
        // SAFETY: the signature of H5get_libversion, and three integers for its answer.
        unsafe {
            let get: Version = library.function(Self::WITNESS).ok_or_else(absent)?;
            get(&mut version.0, &mut version.1, &mut version.2);
        }
        let name = format!("HDF5 {}.{}.{}", version.0, version.1, version.2);
        // The odd series were development releases, whose driver interface was in flux.
        if !matches!(version, (1, 10, 3..) | (1, 12 | 14, _) | (2, ..)) {
            return Err(refuse(format!("{name} is not supported, only 1.10.3 to 2.x")));
        }
        let mut c = Functions::load(&library)
            .map_err(|missing| refuse(format!("{name} lacks {missing}")))?;
        // SAFETY: its signature. It is libhdf5_hl's, which need not be in the global scope.
        let beside_libnetcdf = || unsafe { stack.library.function("H5DSdetach_scale") };
        c.H5DSdetach_scale = c.H5DSdetach_scale.or_else(beside_libnetcdf);
        let (default_driver, is_thread_safe) = Default::default();
        Ok(Self { c, library, version, stack: stack.index, default_driver, is_thread_safe })
    }

    pub(super) fn library(&self) -> &Library {
        &self.library
    }

    /// The address of one of this library's functions, even if a profiler stands before it.
    pub fn own_function(&self, name: &str) -> Option<usize> {
        Some(self.library.provider(Self::WITNESS)?.symbol(name)?.as_ptr() as usize)
    }

    pub(super) fn own(&self, id: Result<Hid>) -> Result<Owned<'_>> {
        id.map(|id| Owned(self, id))
    }

    /// True if it is thread-safe. It then stays loaded, since it has code that runs when a thread that
    /// has called it ends.
    pub fn prepare_for_own_thread(&self) -> bool {
        *self.is_thread_safe.get_or_init(|| {
            let mut answer = 0;
            let _ = call!(self, H5is_library_threadsafe(&mut answer));
            let is_safe = answer != 0;
            self.library.provider(Self::WITNESS).filter(|_| is_safe).inspect(Library::pin);
            is_safe
        })
    }

    /// Stops HDF5 printing its errors on this thread.
    pub fn silence(&self) {
        let _ = call!(self, H5Eset_auto2(DEFAULT, null_mut(), null_mut()));
    }

    /// Runs `f` without HDF5 printing its errors, which it does by default on every new thread.
    pub(super) fn quietly<R>(&self, f: impl FnOnce() -> R) -> R {
        let (mut printer, mut data) = (null_mut(), null_mut());
        let loud = call!(self, H5Eget_auto2(DEFAULT, &mut printer, &mut data)).is_ok()
            && !printer.is_null();
        if loud {
            self.silence();
        }
        let result = f();
        // HDF5 never frees the errors that a thread still has when it ends, or when another exits.
        let _ = call!(self, H5Eclear2(DEFAULT));
        if loud {
            let _ = call!(self, H5Eset_auto2(DEFAULT, printer, data));
        }
        result
    }

    /// Whether the last error of this thread arose in `function` itself, and not below it.
    pub(super) fn failed_in(&self, function: &CStr) -> bool {
        unsafe extern "C" fn first(n: c_uint, record: *const ErrorRecord, name: Any) -> Herr {
            if n == 0 {
                // SAFETY: HDF5 passes a valid record, and `name` is the local below.
                unsafe { name.cast::<*const c_char>().write((*record).function) };
            }
            0
        }
        const UPWARD: c_int = 0;
        let mut name = null::<c_char>();
        let walked = call!(self, H5Ewalk2(DEFAULT, UPWARD, first, (&raw mut name).cast()));
        // SAFETY: the name lives until the next call clears the error stack.
        walked.is_ok() && !name.is_null() && unsafe { CStr::from_ptr(name) } == function
    }

    pub fn is_parallel(&self) -> bool {
        self.c.H5Pget_dxpl_mpio.is_some()
    }

    /// Whether drivers have a version and a value, and can be chosen by name.
    pub fn has_named_drivers(&self) -> bool {
        self.version >= (1, 14, 0)
    }

    /// # Safety
    /// `class` is an `H5FD_class_t` of this version's layout.
    pub unsafe fn register_driver(&self, class: *const c_void) -> Result<Hid> {
        call!(self, H5FDregister(class))
    }

    pub fn set_driver(&self, fapl: Hid, driver: Hid) -> Result<()> {
        if call!(self, H5Pget_driver(fapl))? != driver {
            call!(self, H5Pset_driver(fapl, driver, null()))?;
        }
        Ok(())
    }

    pub fn set_driver_by_name(&self, fapl: Hid, name: &CStr, config: Option<&CStr>) -> Result<()> {
        let set = self.c.H5Pset_driver_by_name.ok_or(Error::new(ErrorKind::Unavailable))?;
        if let ((1, ..), Ok(name)) = (self.version, name.to_str())
            && !name.contains('_')
        {
            // HDF5 1.14 does not know its own drivers by name until they are first used.
            type Init = unsafe extern "C" fn() -> Hid;
            // SAFETY: the signature of each H5FD_*_init with a one-word name.
            unsafe {
                self.library.function::<Init>(&format!("H5FD_{name}_init")).map(|init| init())
            };
        }
        // SAFETY: two valid strings, of which the second may be null.
        let status = self
            .quietly(|| unsafe { set(fapl, name.as_ptr(), config.map_or(null(), CStr::as_ptr)) });
        if status < 0 { Err(Error::new(ErrorKind::File)) } else { Ok(()) }
    }

    pub fn has_default_driver(&self, fapl: Hid) -> Result<bool> {
        let driver = call!(self, H5Pget_driver(fapl))?;
        if self.default_driver.get() == Some(&driver) {
            return Ok(true);
        }
        let class = self.own(call!(self, H5Pget_class(fapl)))?;
        let fresh = self.own(call!(self, H5Pcreate(class.1)))?;
        let default = call!(self, H5Pget_driver(fresh.1))?;
        let _ = self.default_driver.set(default);
        Ok(driver == default)
    }

    /// Aligns objects of `threshold` bytes and more, unless the program chose an alignment itself.
    pub fn align(&self, fapl: Hid, threshold: u64, alignment: u64) -> Result<()> {
        let (mut old_threshold, mut old_alignment) = (0, 0);
        call!(self, H5Pget_alignment(fapl, &mut old_threshold, &mut old_alignment))?;
        if old_alignment <= 1 {
            call!(self, H5Pset_alignment(fapl, threshold, alignment))?;
        }
        Ok(())
    }

    /// The file's number and the object's address: the same for every id of one object, whichever
    /// open of its file the id came from. A file's id stands for its root group.
    pub(super) fn identity(&self, object: Hid) -> Result<[u64; 2]> {
        const BASIC: u32 = 1;
        // Both versions of the record start with these two.
        let mut info = [0u64; 64];
        let get = self.c.H5Oget_info3.or(self.c.H5Oget_info2);
        // SAFETY: the buffer is larger than either version of the record.
        match get.map(|get| unsafe { get(object, info.as_mut_ptr().cast(), BASIC) }) {
            Some(0..) => Ok([info[0], info[1]]),
            _ => Err(Error::new(ErrorKind::File)),
        }
    }

    /// Has `callback` run when HDF5 next starts to shut down. False if that cannot be done.
    pub fn at_close(&self, callback: shutdown::Callback) -> bool {
        match self.c.H5atclose {
            // SAFETY: the callback ignores its argument, and this library is never unloaded.
            Some(register) => unsafe { register(callback, null_mut()) >= 0 },
            None => shutdown::watch(&self.library, self.stack, callback),
        }
    }

    /// For a callback of HDF5's: lets other threads into a thread-safe HDF5 during `wait`.
    pub fn unlocked<R>(&self, wait: impl FnOnce() -> R) -> R {
        type Release = unsafe extern "C" fn(*mut c_uint) -> Herr;
        type Acquire = unsafe extern "C" fn(c_uint, *mut bool) -> Herr;
        type Mutex = unsafe extern "C" fn(*mut c_void) -> Herr;
        let library = &self.library;
        // SAFETY: these signatures. Only a thread-safe HDF5 has `H5_g` or gives a count, and it holds
        // its lock during a callback. Before 1.14 that lock is at the start of `H5_g`.
        unsafe {
            if self.version < (1, 14, 0)
                && let Some(mutex) = library.symbol("H5_g")
                && let Some(unlock) = library.function::<Mutex>("H5TS_mutex_unlock")
                && let Some(lock) = library.function::<Mutex>("H5TS_mutex_lock")
            {
                unlock(mutex.as_ptr());
                let result = wait();
                lock(mutex.as_ptr());
                return result;
            }
            let (mut count, mut is_acquired) = (0, false);
            let release = library.function::<Release>("H5TSmutex_release");
            let acquire = library.function::<Acquire>("H5TSmutex_acquire");
            let Some((release, acquire)) = release.zip(acquire) else { return wait() };
            release(&mut count);
            let result = wait();
            while count > 0 && acquire(count, &mut is_acquired) >= 0 && !is_acquired {
                std::thread::yield_now();
            }
            result
        }
    }

    /// Lends the handle of some file that the default driver has opened.
    pub fn with_default_handle<R>(&self, look: impl FnOnce(*mut c_void) -> R) -> Result<R> {
        const READ: c_uint = 0;
        // The default driver takes the highest address that a file can have, and no higher one.
        const HIGHEST_ADDRESS: u64 = i64::MAX as u64;
        self.quietly(|| {
            // SAFETY: a C string and plain numbers.
            let handle =
                unsafe { (self.c.H5FDopen)(c"/dev/null".as_ptr(), READ, DEFAULT, HIGHEST_ADDRESS) };
            let seen =
                (!handle.is_null()).then(|| look(handle)).ok_or(Error::new(ErrorKind::File))?;
            call!(self, H5FDclose(handle)).map(|_| seen)
        })
    }

    /// Asks the default driver to create a file that must not exist. It is for a caller who has seen
    /// to it that the driver refuses.
    pub fn try_to_create(&self, name: &CStr) {
        const EXCLUSIVE: c_uint = 0x4;
        let create =
            || self.own(call!(self, H5Fcreate(name.as_ptr(), EXCLUSIVE, DEFAULT, DEFAULT)));
        self.quietly(|| drop(create()));
    }

    /// HDF5 1.12.1 to 1.14.3 keeps a conversion path for every closed file that had strings or
    /// vlens. This drops the paths and keeps the converters.
    pub fn purge_conversion_paths(&self) {
        // Neither "hard" nor "soft": the value is undocumented, so it is used on these versions only.
        const PATHS_ONLY: c_int = 2;
        if ((1, 12, 1)..=(1, 14, 3)).contains(&self.version) {
            for name in [c"vlen", c"struct(no-opt)", c"struct(opt)", c"array"] {
                let _ = call!(self, H5Tunregister(PATHS_ONLY, name.as_ptr(), -1, -1, null_mut()));
            }
        }
    }
}
