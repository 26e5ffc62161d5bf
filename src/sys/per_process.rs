//! A value that a process makes when it first needs it, and that a forked child makes anew.

use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::futex::ShortTurn;

pub struct PerProcess<T: Sync + 'static> {
    value: AtomicPtr<T>,
    making: ShortTurn,
}

impl<T: Sync> PerProcess<T> {
    #[expect(clippy::new_without_default, reason = "it is only for statics")]
    pub const fn new() -> Self {
        Self { value: AtomicPtr::new(null_mut()), making: ShortTurn::new() }
    }

    #[inline]
    pub fn get(&self) -> Option<&'static T> {
        // SAFETY: it is null, or points to a value that is never freed.
        unsafe { self.value.load(Acquire).as_ref() }
    }

    pub fn get_or_make(&self, make: impl FnOnce() -> T) -> &'static T {
        let _turn = self.making.take();
        self.get().unwrap_or_else(|| {
            let value: &'static T = Box::leak(Box::new(make()));
            self.value.store(std::ptr::from_ref(value).cast_mut(), Release);
            value
        })
    }

    /// Call in a forked child. The parent's value is not dropped.
    pub fn forget(&self) {
        self.value.store(null_mut(), Release);
    }
}
