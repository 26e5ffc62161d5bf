//! How a call gets in, and how it gets on to libnetcdf.
//!
//! The functions that we stand in front of take at most eight integers or pointers, and return an
//! `int`. So one signature serves for all but those that also take a float: arguments that a
//! function lacks are read from registers and stack that exist anyway, and are passed on where
//! nobody looks at them.

use crate::error::{Error, ErrorKind, Result};
use crate::native::{Stack, Symbol};
use crate::sys::guard::{contain, contain_if};
use std::ffi::c_int;

pub type Args = [usize; 8];
/// A thread that is cancelled inside libnetcdf unwinds through a plainly forwarded call.
type Real =
    unsafe extern "C-unwind" fn(usize, usize, usize, usize, usize, usize, usize, usize) -> c_int;

/// Marks the `caller` of a call that is back from its detour, on which it is timed, and is checked
/// to be meant for a libnetcdf. No address has this bit.
pub const IS_BACK: usize = 1 << (usize::BITS - 1);

/// One call of an export.
#[derive(Clone, Copy)]
pub struct Entry {
    pub symbol: &'static Symbol,
    pub args: Args,
    /// What [`Stack::of`] needs to tell which libnetcdf is meant.
    pub caller: usize,
}

impl Entry {
    #[inline(always)]
    pub fn int(&self, index: usize) -> c_int {
        self.args[index] as c_int
    }

    /// The real function, if there is only one and it has been called before.
    #[inline(always)]
    pub fn known(&self) -> Option<(&'static Stack, usize)> {
        Stack::only().and_then(|stack| Some((stack, self.symbol.cached(stack)?)))
    }

    /// A copy to lend to a slow path. Lending the call itself would have the fast path store it too.
    #[inline(always)]
    pub fn copied(self) -> Self {
        let [a, b, c, d, e, f, g, h] = self.args;
        Self { symbol: self.symbol, args: [a, b, c, d, e, f, g, h], caller: self.caller }
    }

    /// Runs `body` with the stack and the real function, and turns its error into a status.
    #[inline(always)]
    pub fn with_real(&self, body: impl FnOnce(&'static Stack, usize) -> Result<c_int>) -> c_int {
        self.with_real_if(true, body)
    }

    /// [`Self::with_real`], where it is known whether the thread `may_be_cancelled` meanwhile.
    #[inline(always)]
    pub fn with_real_if(
        &self,
        may_be_cancelled: bool,
        body: impl FnOnce(&'static Stack, usize) -> Result<c_int>,
    ) -> c_int {
        status_of(contain_if(may_be_cancelled, || {
            let stack = Stack::of(self.caller)?;
            body(stack, self.symbol.address(stack)?)
        }))
    }
}

/// # Safety
/// `function` is one of libnetcdf's, and `args` meet its contract.
#[inline(always)]
pub unsafe fn forward(function: usize, [a, b, c, d, e, f, g, h]: Args) -> c_int {
    // SAFETY: promised by the caller.
    unsafe { std::mem::transmute::<usize, Real>(function)(a, b, c, d, e, f, g, h) }
}

/// [`Symbol::namesake`], behind the guard.
#[inline(never)]
pub fn namesake(symbol: &'static Symbol, caller: usize) -> Option<usize> {
    symbol.may_have_namesake(caller).then(|| contain(|| symbol.namesake(caller)))??
}

/// The boundary that no panic crosses.
#[inline(always)]
pub fn guard(body: impl FnOnce() -> Result<c_int>) -> c_int {
    status_of(contain(body))
}

#[inline(always)]
fn status_of(outcome: Option<Result<c_int>>) -> c_int {
    let result = outcome.unwrap_or_else(|| {
        Err(Error::because(
            ErrorKind::Internal,
            "internal error; please report it, and set NCGDS_VFD=off meanwhile",
        ))
    });
    result.unwrap_or_else(Error::surface)
}

/// Defines functions that take the integers that are named, and perhaps a float.
macro_rules! with_arguments {
    ($($(#[$hint:meta])? fn $name:ident($($integer:ident),* $(; $float:ident)?) $body:block)*) => {$(
        $(#[$hint])?
        #[inline(never)]
        extern "C-unwind" fn $name($($integer: usize,)* $($float: f32)?) -> std::ffi::c_int $body
    )*};
}
pub(super) use with_arguments;

/// Exports `$name`, which evaluates `$body` with `$entry` bound to the call. A float travels in a
/// register of its own, which `Entry` does not keep: a function that takes one must name `$float`.
///
/// The symbol is a few instructions that pass the return address as a ninth argument. It is
/// followed, every [`crate::native::ENTRY_SPACING`] bytes, by an entry for each stack, which passes
/// that stack's index instead.
macro_rules! export {
    ($name:expr, |$entry:ident $(, $float:ident)?| $body:expr) => {
        const _: () = {
            static SYMBOL: $crate::native::Symbol = $crate::native::Symbol::new($name);

            // Where none is needed, the detour costs a call two tests, and no frame.
            $crate::abi::entry::with_arguments!(
                fn enter(a, b, c, d, e, f, g, h, caller $(; $float)?) {
                    use $crate::abi::entry::{Entry, IS_BACK};
                    if ($crate::dispatch::is_every_call_timed() || SYMBOL.may_have_namesake(caller))
                        && caller & IS_BACK == 0
                    {
                        return detour(a, b, c, d, e, f, g, h, caller $(, $float)?);
                    }
                    let (args, caller) = ([a, b, c, d, e, f, g, h], caller & !IS_BACK);
                    let $entry = Entry { symbol: &SYMBOL, args, caller };
                    // SAFETY: the caller meets the contract of the function of this name.
                    unsafe { $body }
                }

                #[cold]
                fn detour(a, b, c, d, e, f, g, h, caller $(; $float)?) {
                    use $crate::abi::entry::{IS_BACK, forward, namesake};
                    if let Some(function) = namesake(&SYMBOL, caller) {
                        // SAFETY: it is the function that the caller meant.
                        return unsafe { forward(function, [a, b, c, d, e, f, g, h]) };
                    }
                    $crate::report::clock::timed($crate::report::Meter::Defining, || {
                        enter(a, b, c, d, e, f, g, h, caller | IS_BACK $(, $float)?)
                    })
                }
            );

            #[cfg(target_arch = "x86_64")]
            #[unsafe(naked)]
            #[unsafe(export_name = $name)]
            unsafe extern "C" fn symbol() {
                std::arch::naked_asm!(
                    ".cfi_startproc",
                    "2: mov r11, [rsp]",
                    "3: push r11",
                    ".cfi_adjust_cfa_offset 8",
                    "push qword ptr [rsp + 24]",
                    ".cfi_adjust_cfa_offset 8",
                    "push qword ptr [rsp + 24]",
                    ".cfi_adjust_cfa_offset 8",
                    "call {enter}",
                    "add rsp, 24",
                    ".cfi_adjust_cfa_offset -24",
                    "ret",
                    ".irp stack, 0, 1, 2, 3, 4, 5, 6, 7",
                    ".org 2b + (\\stack + 1) * {spacing}, 0xcc",
                    "mov r11d, \\stack",
                    "jmp 3b",
                    ".endr",
                    ".cfi_endproc",
                    enter = sym enter,
                    spacing = const $crate::native::ENTRY_SPACING,
                )
            }

            #[cfg(target_arch = "aarch64")]
            #[unsafe(naked)]
            #[unsafe(export_name = $name)]
            unsafe extern "C" fn symbol() {
                std::arch::naked_asm!(
                    ".cfi_startproc",
                    "2: mov x9, x30",
                    "3: stp x9, x30, [sp, -16]!",
                    ".cfi_adjust_cfa_offset 16",
                    ".cfi_rel_offset x30, 8",
                    "bl {enter}",
                    "ldp x9, x30, [sp], 16",
                    ".cfi_adjust_cfa_offset -16",
                    ".cfi_restore x30",
                    "ret",
                    ".irp stack, 0, 1, 2, 3, 4, 5, 6, 7",
                    ".org 2b + (\\stack + 1) * {spacing}",
                    "mov x9, \\stack",
                    "b 3b",
                    ".endr",
                    ".cfi_endproc",
                    enter = sym enter,
                    spacing = const $crate::native::ENTRY_SPACING,
                )
            }
        };
    };
}
pub(super) use export;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::code;

    #[test]
    fn a_panic_in_an_export_is_an_internal_error() {
        let _alone = crate::sys::guard::alone();
        assert_eq!(guard(|| panic!("on purpose")), code::EINTERNAL);
        assert_eq!(guard(|| Ok(code::ERANGE)), code::ERANGE);
    }
}
