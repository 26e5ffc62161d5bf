//! The shared objects of this process, as the loader lists them. Looking keeps none of them loaded.

use super::futex::{Futex, ShortTurn};
use super::process;
use lock_api::{Mutex, MutexGuard};
use std::cell::Cell;
use std::ffi::{CStr, CString, c_int, c_void};
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};
use std::time::Duration;

/// Held while [`each_object`] has the loader's lock, and across a `fork`, which does not reset that lock.
static ASKING: Mutex<Futex, ()> = Mutex::new(());
/// Another library's fork handler may need something of the thread that waits.
const PATIENCE: Duration = Duration::from_secs(1);

thread_local! {
    static FORKING: Cell<Option<ManuallyDrop<MutexGuard<'static, Futex, ()>>>> =
        const { Cell::new(None) };
    /// A visitor may look through the objects too.
    static IS_VISITING: Cell<bool> = const { Cell::new(false) };
}

/// From now on, a `fork` does not catch another thread in [`each_object`].
pub fn watch_fork() {
    extern "C" fn before() {
        FORKING.set(ASKING.try_lock_for(PATIENCE).map(ManuallyDrop::new));
    }
    extern "C" fn after() {
        FORKING.take().map(ManuallyDrop::into_inner);
    }
    static WATCHED: AtomicBool = AtomicBool::new(false);
    if !WATCHED.load(Relaxed) && !WATCHED.swap(true, Relaxed) {
        process::at_fork(before, after, after);
    }
}

/// How often an object has been loaded or unloaded.
pub(super) fn changes() -> u64 {
    let mut changes = 0;
    each_object(|info| {
        changes = info.dlpi_adds + info.dlpi_subs;
        false
    });
    changes
}

/// In the order of loading. The program's own is empty.
pub fn paths() -> Vec<CString> {
    paths_of(|_| true)
}

/// Those of the objects that import a function whose name `is_wanted`.
pub fn paths_of_importers(is_wanted: fn(&CStr) -> bool) -> Vec<CString> {
    paths_of(|info| super::imports::of_listed(info).any(|import| is_wanted(import.name())))
}

fn paths_of(is_wanted: impl Fn(&libc::dl_phdr_info) -> bool) -> Vec<CString> {
    let mut paths = Vec::new();
    each_object(|info| {
        // SAFETY: the loader's names are C strings, and stay while it lends us `info`.
        let path = unsafe { info.dlpi_name.as_ref().map_or(c"", |name| CStr::from_ptr(name)) };
        paths.extend(is_wanted(info).then(|| path.into()));
        true
    });
    paths
}

/// The path of the object that holds `address`.
pub fn path_at(address: usize) -> Option<CString> {
    // SAFETY: `dladdr` takes any address, and names the object when it succeeds.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let found = libc::dladdr(address as *const c_void, &mut info) != 0;
        (found && !info.dli_fname.is_null()).then(|| CStr::from_ptr(info.dli_fname).into())
    }
}

/// Whether the last part of `path` starts with `stem`.
pub fn is_named(path: &CStr, stem: &str) -> bool {
    let file = path.to_bytes().rsplit(|&byte| byte == b'/').next();
    file.is_some_and(|file| file.starts_with(stem.as_bytes()))
}

pub fn in_one_object(a: usize, b: usize) -> bool {
    let mut are_in_one = false;
    each_object(|info| {
        are_in_one = segment_with(info, a).is_some() && segment_with(info, b).is_some();
        !are_in_one
    });
    are_in_one
}

/// The object's segments, each with its addresses.
pub(super) fn segments(
    info: &libc::dl_phdr_info,
) -> impl Iterator<Item = (&libc::Elf64_Phdr, Range<usize>)> {
    // SAFETY: the loader's record comes with its program headers.
    let headers = unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
    headers.iter().map(|header| {
        let start = (info.dlpi_addr + header.p_vaddr) as usize;
        (header, start..start + header.p_memsz as usize)
    })
}

fn segment_with(info: &libc::dl_phdr_info, address: usize) -> Option<&libc::Elf64_Phdr> {
    let mut loaded = segments(info).filter(|(header, _)| header.p_type == libc::PT_LOAD);
    loaded.find(|(_, range)| range.contains(&address)).map(|(header, _)| header)
}

/// Changes a word of a loaded object, even if the loader has protected it. False if that is refused.
///
/// # Safety
/// The object works with the new value, and is not being loaded or unloaded.
pub(super) unsafe fn overwrite(word: *mut usize, value: usize) -> bool {
    // SAFETY: has no preconditions.
    let page_size = unsafe { libc::getauxval(libc::AT_PAGESZ) } as usize;
    let page = word as usize & !(page_size - 1);
    let Some(access) = access_to(word as usize, page_size) else { return false };
    // Another thread would make the page read-only again before this one has written to it.
    static PROTECTION: ShortTurn = ShortTurn::new();
    let _turn = PROTECTION.take();
    // SAFETY: the page is the object's own, and gets back the protection that the loader gave it.
    unsafe {
        let is_writable = access & libc::PROT_WRITE != 0;
        let protect = |access| is_writable || libc::mprotect(page as _, page_size, access) == 0;
        protect(access | libc::PROT_WRITE) && {
            AtomicUsize::from_ptr(word).store(value, SeqCst);
            protect(access)
        }
    }
}

/// The protection that the loader has left on the page of `address`, if that is in an object.
fn access_to(address: usize, page_size: usize) -> Option<c_int> {
    let mut access = None;
    each_object(|info| {
        let whole_pages = |range: Range<usize>| {
            range.start / page_size * page_size..range.end / page_size * page_size
        };
        let is_sealed = segments(info).any(|(header, range)| {
            header.p_type == libc::PT_GNU_RELRO && whole_pages(range).contains(&address)
        });
        access = segment_with(info, address).map(|header| {
            let if_set = |flag, access| if header.p_flags & flag != 0 { access } else { 0 };
            let write = if is_sealed { 0 } else { if_set(libc::PF_W, libc::PROT_WRITE) };
            libc::PROT_READ | write | if_set(libc::PF_X, libc::PROT_EXEC)
        });
        access.is_none()
    });
    access
}

/// Visits the objects in order, for as long as `visit` returns true.
#[inline]
pub fn each_object<F: FnMut(&libc::dl_phdr_info) -> bool>(mut visit: F) {
    unsafe extern "C" fn step<F: FnMut(&libc::dl_phdr_info) -> bool>(
        info: *mut libc::dl_phdr_info,
        _size: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid record, and the closure that we gave it.
        c_int::from(!unsafe { (*visit.cast::<F>())(&*info) })
    }
    watch_fork();
    let was_visiting = IS_VISITING.replace(true);
    let _asking = if was_visiting { None } else { ASKING.try_lock_for(PATIENCE) };
    // SAFETY: the closure outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(step::<F>), (&raw mut visit).cast()) };
    IS_VISITING.set(was_visiting);
}
