//! Shared objects of this process: loading them, and looking up their symbols.
//!
//! Every lookup clears the loader's error, so that the program's next `dlerror` does not see ours.

use super::imports::{self, Import};
use super::loader;
use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr::NonNull;
use std::sync::Arc;

/// A loaded object with its dependencies. It stays loaded for as long as this or a clone exists, and
/// no longer: a program that unloads a model must get a fresh one when it loads it again.
#[derive(Clone)]
pub struct Library {
    handle: Arc<Handle>,
    /// Another scope to search first, so that a profiler preloaded beside us still sees the calls.
    first: Option<Arc<Handle>>,
}

/// Who can see the symbols of an object that we load.
#[derive(Clone, Copy)]
pub enum Scope {
    /// Only those who ask that object.
    Local,
    /// Every object, as if the program had been linked to it.
    Global,
}

/// What `dlsym` takes.
enum Handle {
    /// The program's own. A lookup through `RTLD_DEFAULT` would keep what it finds loaded for good.
    Global,
    Next,
    /// From a `dlopen` of ours.
    Object(usize),
    /// The same, after we have closed it. Somebody else keeps the object loaded.
    Unreferenced(usize),
}

impl Handle {
    fn raw(&self) -> *mut c_void {
        match *self {
            // SAFETY: the program is always loaded.
            Self::Global => unsafe { libc::dlopen(std::ptr::null(), libc::RTLD_LAZY) },
            Self::Next => libc::RTLD_NEXT,
            Self::Object(handle) | Self::Unreferenced(handle) => handle as *mut c_void,
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if let Self::Object(_) = self {
            // SAFETY: it undoes our own `dlopen`, and nothing of ours uses the handle any more.
            unsafe { libc::dlclose(self.raw()) };
        }
    }
}

impl PartialEq for Library {
    fn eq(&self, other: &Self) -> bool {
        self.handle.raw() == other.handle.raw()
    }
}

impl Library {
    fn of(handle: Handle) -> Self {
        Self { handle: Arc::new(handle), first: None }
    }

    /// Everything that comes after us in the search order.
    pub fn next() -> Self {
        Self::of(Handle::Next)
    }

    pub fn global() -> Self {
        Self::of(Handle::Global)
    }

    /// This library.
    pub fn shim() -> Option<Self> {
        Self::containing(Self::shim as *const () as usize)
    }

    /// The error is the loader's reason.
    fn open(name: &CStr, flags: c_int) -> Result<Self, String> {
        // SAFETY: a valid name. `dlerror` gives null, or a C string that lasts until this thread's
        // next call to the loader.
        unsafe {
            let handle = libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | flags);
            let reason = libc::dlerror().as_ref().map_or(c"", |text| CStr::from_ptr(text));
            if handle.is_null() {
                return Err(reason.to_string_lossy().into());
            }
            Ok(Self::of(Handle::Object(handle as usize)))
        }
    }

    /// Keeps the object loaded until the process ends.
    pub fn pin(&self) {
        if let Handle::Object(_) = *self.handle {
            return std::mem::forget(self.handle.clone());
        }
        // SAFETY: the handle is open.
        let inside = unsafe { imports::address_in(self.handle.raw()) };
        let never_closed =
            inside.and_then(Self::containing).and_then(|it| Arc::into_inner(it.handle));
        std::mem::forget(never_closed);
    }

    /// The same library, which this value does not keep loaded.
    ///
    /// # Safety
    /// The result is not used once the object has been unloaded.
    pub(crate) unsafe fn without_reference(&self) -> Self {
        let handle = Arc::new(Handle::Unreferenced(self.handle.raw() as usize));
        Self { handle, first: self.first.clone() }
    }

    /// Loads an object into the global scope.
    pub fn load(name: &CStr) -> Option<Self> {
        Self::open(name, libc::RTLD_GLOBAL).ok()
    }

    /// Loads an object that stays until the process ends.
    ///
    /// # Errors
    /// The loader's reason, which names the file.
    pub fn load_pinned(name: &CStr, scope: Scope) -> Result<Self, String> {
        let scope = match scope {
            Scope::Local => libc::RTLD_LOCAL,
            Scope::Global => libc::RTLD_GLOBAL,
        };
        Self::open(name, scope | libc::RTLD_NODELETE).inspect(Self::pin)
    }

    /// The object at `path`, if it has been loaded.
    pub fn loaded(path: &CStr) -> Option<Self> {
        Self::open(path, libc::RTLD_NOLOAD).ok()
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
        Self::open(&loader::path_at(address)?, flags).ok()
    }

    /// The loaded objects whose path has `word` in it, in the order of loading.
    pub fn named_like(word: &str) -> Vec<Self> {
        let paths = loader::paths();
        let wanted = paths.iter().filter(|path| path.to_string_lossy().contains(word));
        wanted.filter_map(|path| Self::loaded(path)).collect()
    }

    /// Searches `scope` first, if that is a way to the same copy of the library as this one.
    pub fn through(self, scope: Self, witness: &str) -> Self {
        let same = scope.symbol(witness) == self.symbol(witness);
        Self { first: same.then_some(scope.handle), ..self }
    }

    /// Searches as the loader does for this object's own calls, so that they reach a profiler.
    pub fn behind_global(&self) -> Self {
        Self { first: Some(Self::global().handle), handle: self.handle.clone() }
    }

    pub fn symbol(&self, name: &str) -> Option<NonNull<c_void>> {
        let name = CString::new(name).ok()?;
        self.first.iter().chain([&self.handle]).find_map(|handle| {
            // SAFETY: an open handle and a valid name. Reading the error clears it.
            unsafe {
                let address = libc::dlsym(handle.raw(), name.as_ptr());
                libc::dlerror();
                NonNull::new(address)
            }
        })
    }

    /// How many bytes the variable `name` has.
    pub fn size_of(&self, name: &str) -> Option<usize> {
        const SYMBOL_ENTRY: c_int = 1;
        let (address, mut entry) = (self.symbol(name)?.as_ptr(), std::ptr::null_mut());
        // SAFETY: room for the answers, of which the second points into the object's symbol table.
        unsafe {
            libc::dladdr1(address, &mut std::mem::zeroed(), &mut entry, SYMBOL_ENTRY);
            entry.cast::<libc::Elf64_Sym>().as_ref().map(|entry| entry.st_size as usize)
        }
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

    /// Whether this object itself defines `name`, and not one of its dependencies.
    pub fn defines(&self, name: &str) -> bool {
        self.provider(name).as_ref() == Some(self)
    }

    /// The table through which this object calls others.
    pub fn imports(&self) -> Vec<Import<'_>> {
        match *self.handle {
            // SAFETY: the handle is open for as long as `self` is borrowed.
            Handle::Object(_) | Handle::Unreferenced(_) => unsafe {
                imports::of(self.handle.raw())
            },
            Handle::Global | Handle::Next => Vec::new(),
        }
    }

    /// Where the loader has pointed those imports whose names start with `prefix`.
    pub fn bindings(&self, prefix: &str) -> Vec<usize> {
        let wanted = |import: &&Import| import.name().to_bytes().starts_with(prefix.as_bytes());
        self.imports().iter().filter(wanted).map(Import::target).collect()
    }
}
