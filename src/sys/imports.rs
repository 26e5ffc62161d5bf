//! The global offset table through which a loaded object calls others.
//!
//! The `plthook` crate does the same, but reads all of `/proc/self/maps` each time, which costs a
//! small job more system calls than its own I/O does.

use super::loader;
use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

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
    symbol: &'a libc::Elf64_Sym,
    /// The address of the object's table of strings.
    strings: usize,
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
    // SAFETY: promised by the caller.
    unsafe { link_map(handle).map_or(Vec::new(), |map| in_tables(map.base, map.dynamic).collect()) }
}

/// The imports of an object that the loader is showing us.
pub(super) fn of_listed(object: &libc::dl_phdr_info) -> impl Iterator<Item = Import<'_>> {
    let dynamic = loader::segments(object).find(|(header, _)| header.p_type == libc::PT_DYNAMIC);
    // SAFETY: the loader unmaps no object while it lends us one.
    dynamic.into_iter().flat_map(|(_, section)| unsafe {
        in_tables(object.dlpi_addr as usize, section.start as *const _)
    })
}

/// # Safety
/// These are the base and the dynamic section of an object that stays mapped during `'a`.
unsafe fn in_tables<'a>(
    base: usize,
    dynamic: *const [usize; 2],
) -> impl Iterator<Item = Import<'a>> {
    // SAFETY: promised by the caller. The loader has used the object's tables itself.
    unsafe {
        let entries = || (0..).map(|index| *dynamic.add(index)).take_while(|[tag, _]| *tag != 0);
        let value = |wanted| entries().find(|[tag, _]| *tag == wanted).map(|[_, value]| value);
        // The loader adds the base to these addresses, unless the section is read-only.
        let address = |tag| value(tag).map(|at| if at < base { base + at } else { at });
        let tables = RELOCATIONS.map(|(at, bytes)| {
            let count = value(bytes)? / size_of::<Relocation>();
            Some(std::slice::from_raw_parts(address(at)? as *const Relocation, count))
        });
        let names = address(STRINGS).zip(address(SYMBOLS));
        let calls = tables.into_iter().flatten().flatten().filter(|it| CALLS.contains(&it.kind));
        calls.filter_map(move |relocation| {
            let (strings, symbols) = names?;
            let symbol = &*(symbols as *const libc::Elf64_Sym).add(relocation.symbol as usize);
            Some(Import { symbol, strings, slot: (base + relocation.offset) as *mut usize })
        })
    }
}

/// Points every import of that name at `function`. False if there is none, or one cannot be written.
///
/// # Safety
/// `function` has the signature of the one that is imported.
pub unsafe fn redirect(imports: &[Import], name: &str, function: *const c_void) -> bool {
    let mut slots = imports.iter().filter(|it| it.name().to_bytes() == name.as_bytes()).peekable();
    // SAFETY: promised by the caller.
    let point =
        |slot: &Import| slot.target() == function as usize || unsafe { slot.redirect(function) };
    slots.peek().is_some() && slots.all(point)
}

impl Import<'_> {
    pub fn name(&self) -> &CStr {
        // SAFETY: a symbol of an object that is still loaded.
        unsafe { CStr::from_ptr((self.strings + self.symbol.st_name as usize) as *const c_char) }
    }

    /// Where the loader has pointed it.
    pub fn target(&self) -> usize {
        // SAFETY: a slot of an object that is still loaded.
        unsafe { AtomicUsize::from_ptr(self.slot) }.load(Relaxed)
    }

    /// False if the slot cannot be written.
    ///
    /// # Safety
    /// `function` has the signature of the one that is imported.
    pub unsafe fn redirect(&self, function: *const c_void) -> bool {
        // SAFETY: promised by the caller.
        unsafe { loader::overwrite(self.slot, function as usize) }
    }
}
