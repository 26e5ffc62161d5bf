//! The global offset table through which a loaded object calls others.
//!
//! The `plthook` crate does the same, but reads all of `/proc/self/maps` each time, which costs a
//! small job more system calls than its own I/O does.

use super::futex::ShortTurn;
use super::loader;
use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::AtomicUsize;

/// `Elf64_Rela`.
#[repr(C)]
struct Relocation {
    offset: usize,
    kind: u32,
    symbol: u32,
    addend: isize,
}

/// The start of `struct link_map`.
#[repr(C)]
pub(super) struct LinkMap {
    base: usize,
    name: *const c_char,
    dynamic: *const [usize; 2],
    pub next: AtomicUsize,
}

/// `GLOB_DAT` and `JUMP_SLOT`: an object that is built with `-fno-plt` calls through the first.
#[cfg(target_arch = "x86_64")]
const CALLS: [u32; 2] = [6, 7];
#[cfg(target_arch = "aarch64")]
const CALLS: [u32; 2] = [1025, 1026];

/// Tags of the dynamic section.
const STRINGS: usize = 5;
const SYMBOLS: usize = 6;
/// The address and the size of each table of relocations: `DT_RELA`, and `DT_JMPREL`.
const RELOCATIONS: [(usize, usize); 2] = [(7, 8), (23, 2)];

/// One slot of the table.
pub struct Import<'a> {
    pub name: &'a CStr,
    slot: *mut usize,
}

/// The loader's record of an object.
///
/// # Safety
/// `handle` came from `dlopen`, and is not closed during `'a`.
pub(super) unsafe fn link_map<'a>(handle: *mut c_void) -> Option<&'a LinkMap> {
    let mut map = std::ptr::null::<LinkMap>();
    // SAFETY: promised by the caller, and room for the pointer.
    unsafe {
        libc::dlinfo(handle, libc::RTLD_DI_LINKMAP, (&raw mut map).cast());
        map.as_ref()
    }
}

/// Some address within an object.
///
/// # Safety
/// `handle` came from `dlopen`, and is not closed.
pub unsafe fn address_in(handle: *mut c_void) -> Option<usize> {
    // SAFETY: promised by the caller.
    unsafe { link_map(handle) }.map(|map| map.dynamic as usize)
}

/// The imports of an object.
///
/// # Safety
/// `handle` came from `dlopen`, and is not closed during `'a`.
pub unsafe fn of<'a>(handle: *mut c_void) -> Vec<Import<'a>> {
    // SAFETY: promised by the caller. The loader has used the object's tables itself.
    unsafe {
        let Some(&LinkMap { base, dynamic, .. }) = link_map(handle) else { return Vec::new() };
        let entries = || (0..).map(|index| *dynamic.add(index)).take_while(|[tag, _]| *tag != 0);
        let value = |wanted| entries().find(|[tag, _]| *tag == wanted).map(|[_, value]| value);
        // The loader adds the base to these addresses, unless the section is read-only.
        let address = |tag| value(tag).map(|at| if at < base { base + at } else { at });
        let Some((strings, symbols)) = address(STRINGS).zip(address(SYMBOLS)) else {
            return Vec::new();
        };
        let tables = RELOCATIONS.into_iter().filter_map(|(at, bytes)| {
            let count = value(bytes)? / size_of::<Relocation>();
            Some(std::slice::from_raw_parts(address(at)? as *const Relocation, count))
        });
        let import = |relocation: &Relocation| {
            let symbol = &*(symbols as *const libc::Elf64_Sym).add(relocation.symbol as usize);
            let name = CStr::from_ptr((strings + symbol.st_name as usize) as *const c_char);
            Import { name, slot: (base + relocation.offset) as *mut usize }
        };
        tables.flatten().filter(|it| CALLS.contains(&it.kind)).map(import).collect()
    }
}

/// Points every import of that name at `function`. False if there is none, or one cannot be written.
///
/// # Safety
/// `function` has the signature of the one that is imported.
pub unsafe fn redirect(imports: &[Import], name: &str, function: *const c_void) -> bool {
    let mut slots = imports.iter().filter(|it| it.name.to_bytes() == name.as_bytes()).peekable();
    // SAFETY: promised by the caller.
    let point =
        |slot: &Import| slot.target() == function as usize || unsafe { slot.redirect(function) };
    slots.peek().is_some() && slots.all(point)
}

impl Import<'_> {
    /// Where the loader has pointed it.
    pub fn target(&self) -> usize {
        // SAFETY: a slot of an object that is still loaded.
        unsafe { self.slot.read_volatile() }
    }

    /// False if the slot cannot be written.
    ///
    /// # Safety
    /// `function` has the signature of the one that is imported.
    pub unsafe fn redirect(&self, function: *const c_void) -> bool {
        let page = self.slot as usize & !(page_size() - 1);
        let is_protected = is_read_only(page);
        // Another thread would make the page read-only again before this one has written to it.
        static PROTECTION: ShortTurn = ShortTurn::new();
        let _turn = PROTECTION.take();
        // SAFETY: the page is the object's own, and gets back the protection that the loader gave it.
        unsafe {
            let protect =
                |access| !is_protected || libc::mprotect(page as _, page_size(), access) == 0;
            protect(libc::PROT_READ | libc::PROT_WRITE) && {
                self.slot.write_volatile(function as usize);
                protect(libc::PROT_READ)
            }
        }
    }
}

/// The unit in which the loader maps and protects objects.
fn page_size() -> usize {
    // SAFETY: has no preconditions.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}

/// Whether the loader has protected a page after relocating it.
fn is_read_only(page: usize) -> bool {
    let (mask, mut is_protected) = (!(page_size() - 1), false);
    loader::each_object(|info| {
        is_protected = loader::segments(info).any(|(kind, range)| {
            kind == libc::PT_GNU_RELRO && (range.start & mask..range.end & mask).contains(&page)
        });
        !is_protected
    });
    is_protected
}
