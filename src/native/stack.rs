//! Which libnetcdf a call is meant for.
//!
//! A process can hold several, such as the private copy in a Python wheel beside the system's.
//! Their ncids overlap, so a call goes to the copy that its caller was linked against. Where we
//! have to guess that copy, or to load one ourselves, we say so on stderr.

use super::callers::ByCaller;
use super::hdf5::Hdf5;
use super::netcdf::Netcdf;
use super::{Library, Symbol, namesakes, shutdown, unloading};
use crate::error::{Error, ErrorKind, Result, printable, warn};
use crate::sys::loader;
use crate::sys::signals::Section;
use once_cell::race::OnceBox;
use std::ffi::{CStr, CString};
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

pub const MAX_STACKS: usize = 8;
/// Each export is followed, at multiples of this, by an entry for each stack in turn.
pub const ENTRY_SPACING: usize = 32;
/// A function that every libnetcdf has and that we do not export.
pub(super) const WITNESS: &str = "nc_inq_libvers";
/// What to load when the linker dropped libnetcdf because we satisfied every reference to it.
const SONAMES: [&CStr; 6] = [
    c"libnetcdf.so",
    c"libnetcdf.so.22",
    c"libnetcdf.so.19",
    c"libnetcdf.so.18",
    c"libnetcdf.so.15",
    c"libnetcdf_mpi.so",
];

// These cells never make a thread wait, so a fork cannot catch one half filled.
// A stack is never freed, not even once it is forgotten.
static STACKS: [AtomicPtr<Stack>; MAX_STACKS] = [const { AtomicPtr::new(null_mut()) }; MAX_STACKS];
/// The usual case: one copy, in the global scope, to which every later caller is bound as well.
static ONLY: AtomicPtr<Stack> = AtomicPtr::new(null_mut());
/// The best guess for a caller that has no libnetcdf of its own, such as libffi after a tail call.
static LATEST: AtomicUsize = AtomicUsize::new(0);
static BY_CALLER: ByCaller<usize, Caller> = ByCaller::new();

/// What a return address says about the libnetcdf that is meant.
#[derive(Clone, Copy)]
enum Caller {
    Linked(&'static Stack),
    /// The address is ours: the libnetcdf that we just called, [`LATEST`], has made a tail call.
    Ourselves,
    /// Nothing, so [`LATEST`] is a guess.
    Unlinked,
}

/// One libnetcdf and the HDF5 under it. They can be [unloaded](unloading) with the library that uses them.
pub struct Stack {
    pub index: usize,
    pub netcdf: Netcdf,
    pub(super) library: Library,
    hdf5: OnceBox<Result<Hdf5>>,
    /// What came of patching its calls to HDF5.
    pub(super) hooks: OnceLock<Result<()>>,
}

impl Stack {
    /// The stack, if there is no choice to make.
    #[inline]
    pub fn only() -> Option<&'static Self> {
        // SAFETY: it is null, or is never freed.
        unsafe { ONLY.load(Acquire).as_ref() }
    }

    /// The stack of the code at address `caller`, or with that index.
    #[inline]
    pub fn of(caller: usize) -> Result<&'static Self> {
        if let Some(only) = Self::only() {
            return Ok(only);
        }
        let stack = Self::at(caller).map_or_else(|| Self::search(caller), Ok)?;
        LATEST.store(stack.index, Relaxed);
        Ok(stack)
    }

    pub fn at(index: usize) -> Option<&'static Self> {
        // SAFETY: it is null, or is never freed.
        unsafe { STACKS.get(index)?.load(Acquire).as_ref() }
    }

    /// Call once its libnetcdf has been finalized. The index can then be another's.
    pub(super) fn forget(&self) {
        shutdown::forget(self.index);
        ONLY.store(null_mut(), Release);
        Symbol::forget_all(self.index);
        STACKS[self.index].store(null_mut(), Release);
    }

    #[cold]
    fn search(caller: usize) -> Result<&'static Self> {
        let _section = Section::enter();
        let latest = Self::at(LATEST.load(Relaxed));
        let known = BY_CALLER.get(&caller);
        match (known, latest) {
            (Some(Caller::Linked(stack)), _) | (Some(Caller::Ourselves), Some(stack)) => {
                return Ok(stack);
            }
            (Some(Caller::Unlinked), Some(latest)) => {
                return Ok(latest.guessed(Self::at(1).is_some()));
            }
            _ => {}
        }
        let copies = copies_under("netcdf");
        let global = Library::next().provider(WITNESS);
        if let Some(sole) = global.clone().filter(|global| copies.iter().all(|copy| copy == global))
        {
            let stack = Self::bind(sole)?;
            ONLY.store(std::ptr::from_ref(stack).cast_mut(), Release);
            return Ok(stack);
        }
        let object = Library::containing(caller);
        let own = object.as_ref().and_then(|it| libnetcdf_of(it, &copies, global.clone()));
        if let Some((object, library)) = object.as_ref().zip(own) {
            let stack = Self::bind(library)?;
            stack.capture(object);
            // Its own tail calls would go to whichever stack any thread has called last.
            stack.capture(&stack.library);
            BY_CALLER.insert(caller, Caller::Linked(stack));
            return Ok(stack);
        }
        let (stack, known) = match (global, latest) {
            // The loader would have bound the caller to this one too.
            (Some(global), _) => Self::bind(global).map(|stack| (stack, Caller::Linked(stack)))?,
            (None, Some(latest)) if object == Library::shim() => (latest, Caller::Ourselves),
            (None, _) => {
                // The program's copy can have any name.
                let copies = if copies.is_empty() { copies_under("") } else { copies };
                let several = copies.iter().any(|copy| *copy != copies[0]);
                let first = || Self::bind(copies.first().cloned().map_or_else(load_by_name, Ok)?);
                (latest.map_or_else(first, Ok)?.guessed(several), Caller::Unlinked)
            }
        };
        BY_CALLER.insert(caller, known);
        Ok(stack)
    }

    /// The stack of a loaded object. None if it is linked to no libnetcdf.
    pub fn linked_to(object: &Library) -> Option<Result<&'static Self>> {
        let global = Library::next().provider(WITNESS);
        libnetcdf_of(object, &copies_under("netcdf"), global).map(Self::bind)
    }

    /// Makes a process that has loaded us with `dlopen` behave as if we had been preloaded.
    pub fn go_in_front() {
        // For the objects that are yet to be loaded.
        Library::make_global(Self::go_in_front as *const () as usize);
        for object in Library::named_like("").iter().filter(|it| it.symbol(WITNESS).is_some()) {
            if let Some(Ok(stack)) = Self::linked_to(object) {
                stack.capture(object);
            }
        }
    }

    /// Whether an object's calls to open a file come to us.
    pub fn is_in_front_of(object: &Library) -> bool {
        let reaches_libnetcdf =
            |target| Library::containing(target).is_some_and(|it| it.defines(WITNESS));
        let targets = object.bindings("nc_open");
        !targets.is_empty() && !targets.into_iter().any(reaches_libnetcdf)
    }

    /// This stack, for a caller that has none. If there are `several`, the user is told once.
    fn guessed(&'static self, several: bool) -> &'static Self {
        static SAID: AtomicBool = AtomicBool::new(false);
        if several && !SAID.swap(true, Relaxed) {
            warn(format_args!(
                "several copies of libnetcdf are loaded, and a caller is linked to none of them, \
                 so its call goes to {}; link it to the one that it needs",
                printable(path_of(&self.library).to_bytes())
            ));
        }
        self
    }

    /// Points an object's imports of our exports at their entries for this stack. Its later calls
    /// then need no search, and a tail call, which has another's return address, still goes right.
    fn capture(&self, object: &Library) {
        let Some(ours) = Library::shim() else { return };
        for import in object.imports() {
            let name = import
                .name()
                .to_str()
                .ok()
                .filter(|it| it.starts_with("nc") && !it.starts_with("ncgds"))
                .filter(|it| {
                    !namesakes::is_of_version_2(it) || namesakes::find(Some(object), it).is_none()
                });
            // A profiler that stands in front of both us and libnetcdf keeps its place.
            let in_use = |name| {
                let (first, real) = (Library::global().symbol(name), self.library.symbol(name));
                let is_direct = real.is_some_and(|it| it.as_ptr() as usize == import.target());
                ours.symbol(name).filter(|&it| Some(it) == first || first == real || is_direct)
            };
            if let Some(export) = name.and_then(in_use) {
                let entry = export.as_ptr().wrapping_byte_add((self.index + 1) * ENTRY_SPACING);
                // SAFETY: the entry is the same function as the export.
                unsafe { import.redirect(entry) };
            }
        }
    }

    fn bind(library: Library) -> Result<&'static Self> {
        let library = library.through(Library::next(), WITNESS);
        let is_same = |stack: &&Self| stack.library == library;
        if let Some(known) = (0..MAX_STACKS).filter_map(Self::at).find(is_same) {
            return Ok(known);
        }
        for (index, slot) in STACKS.iter().enumerate() {
            let new = || {
                Ok::<_, Error>(Box::leak(Box::new(Self {
                    index,
                    netcdf: Netcdf::bind(&library)?,
                    // SAFETY: the stack is forgotten as the library is unloaded, or else that is pinned.
                    library: unsafe { library.without_reference() },
                    hdf5: OnceBox::new(),
                    hooks: OnceLock::new(),
                })))
            };
            if Self::at(index).is_none()
                && slot.compare_exchange(null_mut(), new()?, AcqRel, Acquire).is_ok()
            {
                Self::at(index).inspect(|stack| unloading::watch(stack));
            }
            // Another thread may have taken the index, and for this very library.
            if let Some(stack) = Self::at(index).filter(is_same) {
                return Ok(stack);
            }
        }
        let cause = format!("more than {MAX_STACKS} copies of libnetcdf are in use; use fewer");
        Err(Error::because(ErrorKind::Unavailable, cause))
    }

    /// The HDF5 that this libnetcdf calls.
    pub fn hdf5(&'static self) -> Result<&'static Hdf5> {
        let bind = || {
            // Initialising calls H5Eset_auto, so that even a lazy binding has been made.
            self.netcdf.initialize()?;
            let bound =
                self.library.bindings("H5Eset_auto").into_iter().filter_map(Library::containing);
            let library =
                bound.chain([self.library.clone()]).find_map(|l| l.provider(Hdf5::WITNESS));
            // SAFETY: libnetcdf needs it, so it is loaded for as long as the stack is known.
            Hdf5::bind(library.map(|it| unsafe { it.without_reference() }), self)
        };
        self.hdf5.get_or_init(|| Box::new(bind())).as_ref().map_err(Error::clone)
    }

    /// A symbol of libnetcdf or of the libraries under it.
    pub fn library(&self) -> &Library {
        &self.library
    }
}

/// The one of the `copies` that the loader has bound an object to, or else would.
fn libnetcdf_of(object: &Library, copies: &[Library], global: Option<Library>) -> Option<Library> {
    let mut bound = object.bindings("nc_").into_iter().filter_map(Library::containing);
    let linked = object.provider(WITNESS);
    bound.find(|target| copies.contains(target)).or(linked.as_ref().and(global)).or(linked)
}

/// The libnetcdf of each loaded object that has one, and has `word` in its path.
fn copies_under(word: &str) -> Vec<Library> {
    Library::named_like(word).iter().filter_map(|object| object.provider(WITNESS)).collect()
}

/// The libnetcdf that the loader finds, which need not be the one that the program was built for.
fn load_by_name() -> Result<Library> {
    const REMEDY: &str = "link with -Wl,--no-as-needed -lncgds -lnetcdf";
    let library = SONAMES.iter().find_map(|name| Library::load(name)?.provider(WITNESS));
    let library = library.ok_or_else(|| {
        Error::because(ErrorKind::Unavailable, format!("no libnetcdf is loaded; {REMEDY}"))
    })?;
    warn(format_args!(
        "the program has no libnetcdf, so {} was loaded; to choose its own, {REMEDY}",
        printable(path_of(&library).to_bytes())
    ));
    Ok(library)
}

/// The file that a libnetcdf was loaded from.
pub(super) fn path_of(netcdf: &Library) -> CString {
    let path =
        netcdf.symbol(WITNESS).and_then(|address| loader::path_at(address.as_ptr() as usize));
    path.unwrap_or_else(|| c"a libnetcdf".into())
}
