//! Taking the place of another library's function, without exporting its name.
//!
//! An export only works if we come first in the search order, and would capture the callers of every
//! copy of that library. So we change the function's entry in its own library's symbol table, which
//! the loader consults for `dlsym` and for objects that it has yet to bind. Then we change the imports
//! that it has bound already. Only a pointer that somebody has fetched earlier still leads past us.

use super::{imports, loader};
use std::ffi::{c_int, c_void};

/// The address of a function, and that of the one that is to take its place.
#[derive(Clone, Copy)]
pub struct Detour {
    pub from: usize,
    pub to: usize,
}

/// It stays in force if it is merely dropped.
pub struct Diversion {
    detours: Vec<Detour>,
    /// The address of each word that was changed in a symbol table, and what it was before.
    symbol_values: Vec<(usize, usize)>,
}

impl Diversion {
    /// Does as much as the system allows.
    ///
    /// # Safety
    /// The two functions of each detour have the same signature, and the first stays loaded meanwhile.
    pub unsafe fn new(detours: Vec<Detour>) -> Self {
        let mut symbol_values = Vec::new();
        for &Detour { from, to } in &detours {
            // A function can have several names. The last search also waits for any object that
            // another thread is loading, so every object that has the old address is complete.
            while let Some(word) = symbol_value_of(from) {
                // SAFETY: a symbol's value is its distance from the start of its object.
                unsafe {
                    let before = word.read();
                    if !loader::overwrite(word, before.wrapping_add(to.wrapping_sub(from))) {
                        break;
                    }
                    symbol_values.push((word as usize, before));
                }
            }
        }
        // SAFETY: promised by the caller.
        unsafe { redirect_imports(&detours) };
        Self { detours, symbol_values }
    }

    /// # Safety
    /// The functions are still loaded.
    pub unsafe fn undo(mut self) {
        for detour in &mut self.detours {
            *detour = Detour { from: detour.to, to: detour.from };
        }
        // SAFETY: the words get back what the loader had put there.
        unsafe {
            for &(word, before) in &self.symbol_values {
                loader::overwrite(word as *mut usize, before);
            }
            redirect_imports(&self.detours);
        }
    }
}

/// The value in some entry of a symbol table that names exactly this address.
fn symbol_value_of(function: usize) -> Option<*mut usize> {
    const SYMBOL_ENTRY: c_int = 1;
    let mut entry = std::ptr::null_mut();
    // SAFETY: room for the answers, of which the second points into the object's symbol table.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        libc::dladdr1(function as *const c_void, &mut found, &mut entry, SYMBOL_ENTRY);
        let is_named = !entry.is_null() && found.dli_saddr as usize == function;
        is_named.then(|| (&raw mut (*entry.cast::<libc::Elf64_Sym>()).st_value).cast())
    }
}

/// # Safety
/// As for [`Diversion::new`].
unsafe fn redirect_imports(detours: &[Detour]) {
    loader::each_object(|object| {
        for import in imports::of_listed(object) {
            if let Some(detour) = detours.iter().find(|detour| detour.from == import.target()) {
                // SAFETY: promised by the caller.
                unsafe { import.redirect(detour.to as *const c_void) };
            }
        }
        true
    });
}
