//! Shared objects of this process.

use super::imports::{self, Import};
use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr::NonNull;

/// A loaded object with its dependencies. It is never unloaded, since we keep pointers into it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Library {
    handle: usize,
    /// Another scope to search first, so that a profiler preloaded beside us still sees the calls.
    first: Option<usize>,
}

impl Library {
    /// Everything that comes after us in the search order.
    pub fn next() -> Self {
        Self { handle: libc::RTLD_NEXT as usize, first: None }
    }

    pub fn global() -> Self {
        Self { handle: libc::RTLD_DEFAULT as usize, first: None }
    }

    fn open(name: &CStr, flags: c_int) -> Option<Self> {
        // SAFETY: a valid name; reading the error clears it for the program's own `dlerror`.
        unsafe {
            let handle = libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | flags);
            libc::dlerror();
            (!handle.is_null()).then_some(Self { handle: handle as usize, first: None })
        }
    }

    pub fn load(name: &CStr) -> Option<Self> {
        Self::open(name, libc::RTLD_GLOBAL)
    }

    /// The object at `path`, if it has been loaded.
    pub fn loaded(path: &CStr) -> Option<Self> {
        Self::open(path, libc::RTLD_NOLOAD)
    }

    /// The shared object that holds `address`.
    pub fn containing(address: usize) -> Option<Self> {
        Self::open_at(address, libc::RTLD_NOLOAD)
    }

    /// Adds the object that holds `address` to the global scope.
    pub fn make_global(address: usize) {
        Self::open_at(address, libc::RTLD_NOLOAD | libc::RTLD_GLOBAL);
    }

    fn open_at(address: usize, flags: c_int) -> Option<Self> {
        // SAFETY: `dladdr` takes any address, and names the object when it succeeds.
        let name = unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            let found = libc::dladdr(address as *const c_void, &mut info) != 0;
            (found && !info.dli_fname.is_null()).then(|| CStr::from_ptr(info.dli_fname))
        };
        Self::open(name?, flags)
    }

    /// The loaded objects whose path has `word` in it, in the order of loading.
    pub fn named_like(word: &str) -> Vec<Self> {
        unsafe extern "C" fn add(
            info: *mut libc::dl_phdr_info,
            _: usize,
            names: *mut c_void,
        ) -> c_int {
            // SAFETY: the loader passes a valid record, and `names` is the vector below.
            unsafe {
                if !(*info).dlpi_name.is_null() {
                    (*names.cast::<Vec<CString>>()).push(CStr::from_ptr((*info).dlpi_name).into());
                }
            }
            0
        }
        let mut names = Vec::<CString>::new();
        // SAFETY: `add` matches the callback's type and only uses `names`.
        unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut names).cast()) };
        let wanted = names.iter().filter(|name| name.to_string_lossy().contains(word));
        wanted.filter_map(|name| Self::loaded(name)).collect()
    }

    /// Searches `scope` first, if that is a way to the same copy of the library as this one.
    pub fn through(self, scope: Self, witness: &str) -> Self {
        let same = scope.symbol(witness) == self.symbol(witness);
        Self { first: same.then_some(scope.handle), ..self }
    }

    /// Searches as the loader does for this object's own calls, so that they reach a profiler.
    pub fn behind_global(self) -> Self {
        Self { first: Some(Self::global().handle), ..self }
    }

    pub fn symbol(&self, name: &str) -> Option<NonNull<c_void>> {
        let name = CString::new(name).ok()?;
        self.first.into_iter().chain([self.handle]).find_map(|handle| {
            // SAFETY: an open handle and a valid name; the error is cleared as in `open`.
            unsafe {
                let address = libc::dlsym(handle as *mut c_void, name.as_ptr());
                libc::dlerror();
                NonNull::new(address)
            }
        })
    }

    /// # Safety
    /// `F` is the function pointer type of the symbol.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Option<F> {
        const { assert!(size_of::<F>() == size_of::<usize>()) };
        // SAFETY: promised by the caller.
        self.symbol(name).map(|address| unsafe { std::mem::transmute_copy(&address) })
    }

    /// The object that defines `name`, as seen from this one.
    pub fn provider(&self, name: &str) -> Option<Self> {
        Self::containing(self.symbol(name)?.as_ptr() as usize)
    }

    /// The table through which this object calls others.
    pub fn imports(&self) -> Vec<Import> {
        // SAFETY: only `open` makes an object's handle, and nothing closes it.
        unsafe { imports::of(self.handle as *mut c_void) }
    }

    /// Where the loader has pointed those imports whose names start with `prefix`.
    pub fn bindings(&self, prefix: &str) -> Vec<usize> {
        let wanted = |import: &&Import| import.name.to_bytes().starts_with(prefix.as_bytes());
        self.imports().iter().filter(wanted).map(Import::target).collect()
    }
}
