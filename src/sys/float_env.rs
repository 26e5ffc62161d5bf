//! The floating-point control register.
//!
//! Vector code and the codecs compute on values that stock never would, so a program's traps are
//! masked while we run. Its rounding and flush-to-zero modes are kept, and carried to the workers,
//! because stock converts under them.

/// The control bits of one thread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FloatEnv(arch::Register);

/// Restores the register when dropped. On x86-64 that includes the exception flags, which a Fortran
/// program would print when it stops.
pub struct Restore(arch::Register);

impl FloatEnv {
    /// This thread's modes, with every trap masked.
    #[inline]
    pub fn quiet() -> Self {
        Self(arch::without_traps(arch::read()))
    }

    /// Masks every trap of this thread.
    #[inline]
    pub fn mask_traps() -> Restore {
        let before = arch::read();
        Self(arch::without_traps(before)).replace(before)
    }

    #[inline]
    pub fn enter(self) -> Restore {
        self.replace(arch::read())
    }

    #[inline]
    fn replace(self, before: arch::Register) -> Restore {
        if before != self.0 {
            arch::write(self.0);
        }
        Restore(before)
    }
}

impl Drop for Restore {
    #[inline]
    fn drop(&mut self) {
        if arch::read() != self.0 {
            arch::write(self.0);
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod arch {
    pub type Register = u32;

    #[inline]
    pub fn read() -> Register {
        let mut mxcsr = 0;
        // SAFETY: stores MXCSR in a local.
        unsafe { std::arch::asm!("stmxcsr [{}]", in(reg) &raw mut mxcsr, options(nostack)) };
        mxcsr
    }

    #[inline]
    pub fn write(mxcsr: Register) {
        // SAFETY: the value came from MXCSR, with at most its mask bits changed.
        unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &raw const mxcsr, options(nostack)) };
    }

    pub const fn without_traps(mxcsr: Register) -> Register {
        mxcsr | 0x1f80
    }
}

#[cfg(target_arch = "aarch64")]
mod arch {
    pub type Register = u64;

    #[inline]
    pub fn read() -> Register {
        let fpcr;
        // SAFETY: reads FPCR.
        unsafe { std::arch::asm!("mrs {}, fpcr", out(reg) fpcr, options(nostack)) };
        fpcr
    }

    #[inline]
    pub fn write(fpcr: Register) {
        // SAFETY: the value came from FPCR, with at most its trap bits changed.
        unsafe { std::arch::asm!("msr fpcr, {}", in(reg) fpcr, options(nostack)) };
    }

    pub const fn without_traps(fpcr: Register) -> Register {
        fpcr & !0x9f00
    }
}
