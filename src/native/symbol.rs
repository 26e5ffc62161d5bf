//! The functions of libnetcdf that our exports stand in front of.

use super::{MAX_STACKS, Stack, namesakes};
use crate::error::{Error, ErrorKind, Result};
use crate::sys::signals::Section;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

/// The start of a list of those that have been looked up.
static LOOKED_UP: AtomicPtr<Symbol> = AtomicPtr::new(null_mut());

pub struct Symbol {
    name: &'static str,
    addresses: [AtomicUsize; MAX_STACKS],
    /// The global scope has libnetcdf's function of this name, so every caller means that.
    has_no_namesake: AtomicBool,
    is_listed: AtomicBool,
    next: AtomicPtr<Symbol>,
}

impl Symbol {
    pub const fn new(name: &'static str) -> Self {
        Self {
            name,
            addresses: [const { AtomicUsize::new(0) }; MAX_STACKS],
            has_no_namesake: AtomicBool::new(false),
            is_listed: AtomicBool::new(false),
            next: AtomicPtr::new(null_mut()),
        }
    }

    /// False if the call of `caller` is known to be meant for a libnetcdf.
    #[inline(always)]
    pub fn may_have_namesake(&self, caller: usize) -> bool {
        !self.has_no_namesake.load(Relaxed) && caller >= MAX_STACKS
    }

    /// Another library's function of this name, if that is the one that `caller` means.
    pub fn namesake(&'static self, caller: usize) -> Option<usize> {
        let namesake = namesakes::for_caller(caller, self.name);
        let is_everyones = || Stack::only().is_some_and(|stack| self.address(stack).is_ok());
        self.has_no_namesake.store(namesake.is_none() && is_everyones(), Relaxed);
        namesake
    }

    /// The address, if it has been looked up already.
    #[inline]
    pub fn cached(&self, stack: &Stack) -> Option<usize> {
        Some(self.addresses[stack.index % MAX_STACKS].load(Relaxed)).filter(|&address| address != 0)
    }

    pub fn address(&'static self, stack: &Stack) -> Result<usize> {
        if let Some(address) = self.cached(stack) {
            return Ok(address);
        }
        let _section = Section::enter();
        let missing = || format!("this libnetcdf has no {}; use a newer one", self.name);
        let found = stack.library.symbol(self.name);
        let address =
            found.ok_or_else(|| Error::because(ErrorKind::Unavailable, missing()))?.as_ptr();
        if !self.is_listed.swap(true, Relaxed) {
            let _ = LOOKED_UP.fetch_update(AcqRel, Acquire, |first| {
                self.next.store(first, Relaxed);
                Some(std::ptr::from_ref(self).cast_mut())
            });
        }
        self.addresses[stack.index].store(address as usize, Relaxed);
        Ok(address as usize)
    }

    /// Forgets every address in the stack with this index.
    pub(super) fn forget_all(stack: usize) {
        // SAFETY: the list has only statics.
        let follow = |link: &AtomicPtr<Self>| unsafe { link.load(Acquire).as_ref() };
        for symbol in std::iter::successors(follow(&LOOKED_UP), |symbol| follow(&symbol.next)) {
            symbol.addresses[stack].store(0, Relaxed);
            symbol.has_no_namesake.store(false, Relaxed);
        }
    }
}
