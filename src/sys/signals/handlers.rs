//! The program's signal handlers, each behind a wrapper of its own.
//!
//! A wrapper stands for one function for good, whichever signal it is set for. So there is no table
//! to keep in step with the system's, and a program that gets hold of a wrapper can restore it, or
//! call it from its next handler. Our stand-ins for `sigaction` and `signal` translate in both directions.

use super::section::ThreadState;
use super::{FAULTS, real};
use crate::sys::library_lock::LibraryLock;
use crate::sys::process::keeping_errno;
use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

/// A handler may throw an exception, or end its thread.
type Handler = unsafe extern "C-unwind" fn(c_int, *mut libc::siginfo_t, *mut c_void);

const ROW: usize = 16;
static WRAPPERS: [[Handler; ROW]; 8] = [
    row::<0>(),
    row::<1>(),
    row::<2>(),
    row::<3>(),
    row::<4>(),
    row::<5>(),
    row::<6>(),
    row::<7>(),
];
/// What each wrapper stands for, or 0 while it is free.
static WRAPPED: [AtomicUsize; WRAPPERS.len() * ROW] =
    [const { AtomicUsize::new(0) }; WRAPPERS.len() * ROW];
/// Marks a handler that was set with `SA_SIGINFO`, as a wrapper always is. No address has this bit.
const TAKES_INFO: usize = 1 << (usize::BITS - 1);

static IS_WRAPPING: AtomicBool = AtomicBool::new(false);
/// The tick of the coarse clock in which we last looked at the [`ENDING`] signals.
static LOOKED_AT: AtomicU64 = AtomicU64::new(0);
/// When we last looked at all signals, in the same units.
static LOOKED_AT_ALL: AtomicU64 = AtomicU64::new(0);

/// The signals with which users, shells and batch systems end a job or warn it.
const ENDING: [c_int; 8] = {
    use libc::*;
    [SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGTERM, SIGXCPU]
};

const fn row<const R: usize>() -> [Handler; ROW] {
    macro_rules! columns {
        ($($column:literal)*) => { [$(wrapper::<R, $column>),*] };
    }
    columns!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
}

unsafe extern "C-unwind" fn wrapper<const R: usize, const COLUMN: usize>(
    signal: c_int,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
) {
    let slot = R * ROW + COLUMN;
    // SAFETY: the system's own arguments, for the handler that it would have called with them.
    unsafe {
        if !defer(slot, signal, info, context.cast()) {
            let handler = WRAPPED[slot].load(Relaxed) & !TAKES_INFO;
            std::mem::transmute::<usize, Handler>(handler)(signal, info, context);
        }
    }
}

/// Sets the signal aside, if it has interrupted a section and can wait.
///
/// # Safety
/// The arguments are those that the wrapper of `slot` was called with.
#[inline(never)]
unsafe fn defer(
    slot: usize,
    signal: c_int,
    info: *const libc::siginfo_t,
    context: *mut libc::ucontext_t,
) -> bool {
    let Some(thread) = ThreadState::interrupted() else { return false };
    let (wrapper, action) = (WRAPPERS.as_flattened()[slot] as usize, action_of(signal));
    let was_reset =
        action.sa_sigaction == libc::SIG_DFL && action.sa_flags & libc::SA_RESETHAND != 0;
    // Otherwise it is another handler that has called the wrapper, and that one has not waited.
    if action.sa_sigaction != wrapper && !was_reset {
        return false;
    }
    // SAFETY: with the flag, the system has filled it in. All zeros is a `kill` from nobody.
    let info = unsafe {
        match action.sa_flags & libc::SA_SIGINFO {
            0 if FAULTS.contains(&signal) || signal == libc::SIGABRT => return false,
            0 => {
                let mut info: libc::siginfo_t = std::mem::zeroed();
                info.si_signo = signal;
                info
            }
            _ => info.read(),
        }
    };
    // A faulty instruction would only fault again, and `abort` does not return.
    let is_fault = FAULTS.contains(&signal) && info.si_code > 0;
    if is_fault || (signal == libc::SIGABRT && info.si_code == libc::SI_TKILL) {
        return false;
    }
    if was_reset {
        let action = libc::sigaction { sa_sigaction: wrapper, ..action };
        // SAFETY: the action that the signal had until just now.
        unsafe { real::sigaction(signal, Some(&action), None) };
    }
    if thread.is_worker.load(Relaxed) {
        // It only has the number of a fault, and is meant for a thread of the program's.
        // SAFETY: the system restores the mask from the context when the wrapper returns.
        return unsafe {
            libc::sigaddset(&raw mut (*context).uc_sigmask, signal);
            libc::kill(libc::getpid(), signal) == 0
        };
    }
    let mut is_deferred = false;
    keeping_errno(|| is_deferred = thread.deferred.add(&info));
    is_deferred
}

/// False for `SIG_DFL`, `SIG_IGN`, `SIG_HOLD` and `SIG_ERR`.
fn is_function(handler: usize) -> bool {
    const SIG_HOLD: usize = 2;
    handler > SIG_HOLD && handler != libc::SIG_ERR
}

fn slot_of(wrapper: usize) -> Option<usize> {
    WRAPPERS.as_flattened().iter().position(|&it| it as usize == wrapper)
}

/// The wrapper for `handler`. None if it needs none, or all are taken.
fn wrapper_for(handler: usize, takes_info: bool) -> Option<usize> {
    if !is_function(handler) {
        return None;
    }
    let wanted = handler | if takes_info { TAKES_INFO } else { 0 };
    let claim = |slot: &AtomicUsize| {
        slot.compare_exchange(0, wanted, SeqCst, SeqCst).err().is_none_or(|taken| taken == wanted)
    };
    let slot = slot_of(handler).or_else(|| WRAPPED.iter().position(claim))?;
    Some(WRAPPERS.as_flattened()[slot] as usize)
}

/// The action as the system is to have it.
fn wrapped(action: libc::sigaction) -> libc::sigaction {
    let takes_info = action.sa_flags & libc::SA_SIGINFO != 0;
    wrapper_for(action.sa_sigaction, takes_info).map_or(action, |sa_sigaction| libc::sigaction {
        sa_sigaction,
        sa_flags: action.sa_flags | libc::SA_SIGINFO,
        ..action
    })
}

/// The action as the program has set it.
fn unwrapped(action: libc::sigaction) -> libc::sigaction {
    let Some(slot) = slot_of(action.sa_sigaction) else { return action };
    let handler = WRAPPED[slot].load(Relaxed);
    let added = if handler & TAKES_INFO == 0 { libc::SA_SIGINFO } else { 0 };
    libc::sigaction {
        sa_sigaction: handler & !TAKES_INFO,
        sa_flags: action.sa_flags & !added,
        ..action
    }
}

/// All zeros, which is the default action, for a number that is no signal's.
fn action_of(signal: c_int) -> libc::sigaction {
    // SAFETY: only asks, and stores the answer in a local.
    unsafe {
        let mut action = std::mem::zeroed();
        keeping_errno(|| _ = real::sigaction(signal, None, Some(&mut action)));
        action
    }
}

/// False until wrapping has started.
pub(super) fn has_one(signal: c_int) -> bool {
    IS_WRAPPING.load(SeqCst) && is_function(action_of(signal).sa_sigaction)
}

/// Wraps the handler that a signal has now, unless that has been done.
fn wrap_current(signal: c_int) {
    let essence = |action: &libc::sigaction| (action.sa_sigaction, action.sa_flags);
    let mut expected = action_of(signal);
    let mut new = wrapped(expected);
    while essence(&new) != essence(&expected) {
        let mut replaced = expected;
        // SAFETY: the program's own action, behind its wrapper.
        let status = unsafe { real::sigaction(signal, Some(&new), Some(&mut replaced)) };
        if status != 0 || essence(&replaced) == essence(&expected) {
            return;
        }
        // Another thread has set a handler meanwhile, which must be the one that stays.
        (expected, new) = (new, wrapped(replaced));
    }
}

/// From now on, every handler is wrapped.
pub fn start_wrapping(_only_one_at_a_time: &LibraryLock) {
    if IS_WRAPPING.load(SeqCst) {
        return;
    }
    let ours = [
        sigaction as *const (),
        set_handler::<1> as *const (),
        set_handler::<2> as *const (),
        set_handler::<3> as *const (),
    ];
    // SAFETY: they have the C library's signatures.
    unsafe { real::divert_to(ours.map(|function| function as usize)) };
    IS_WRAPPING.store(true, SeqCst);
    look_now_and_then();
}

/// A handler can be set out of our sight: by a bare system call, or through a pointer to `sigaction`
/// that was fetched before we took its place. Looking takes a system call for each signal, so it is
/// done every few milliseconds for the likely ones, and seldom for the rest.
#[inline(always)]
pub(super) fn look_now_and_then() {
    #[inline(never)]
    fn look_if_due() {
        const SELDOM_NANOSECONDS: u64 = 100_000_000;
        let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: stores the time in a local.
        unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_COARSE, &mut now) };
        let now = now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64;
        if LOOKED_AT.load(Relaxed) == now {
            return;
        }
        LOOKED_AT.store(now, Relaxed);
        if now.wrapping_sub(LOOKED_AT_ALL.load(Relaxed)) < SELDOM_NANOSECONDS {
            return look_at_likely_ones();
        }
        LOOKED_AT_ALL.store(now, Relaxed);
        (1..=libc::SIGRTMAX()).for_each(wrap_current);
    }
    if IS_WRAPPING.load(Relaxed) {
        look_if_due();
    }
}

/// For a call that is long enough to make this look cheap.
pub fn look_at_likely_ones() {
    ENDING.into_iter().for_each(wrap_current);
}

/// The program's `sigaction`.
///
/// # Safety
/// As for the C library's.
unsafe extern "C" fn sigaction(
    signal: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    // SAFETY: promised by the caller. The new action is copied first, since the two may be one.
    unsafe {
        let new = new.as_ref().copied().map(wrapped);
        let status = real::sigaction(signal, new.as_ref(), old.as_mut());
        if let Some(old) = old.as_mut().filter(|_| status == 0) {
            *old = unwrapped(*old);
        }
        status
    }
}

/// The program's `signal`, or a relative.
///
/// # Safety
/// As for the C library's.
unsafe extern "C-unwind" fn set_handler<const INDEX: usize>(
    signal: c_int,
    handler: usize,
) -> usize {
    let handler = wrapper_for(handler, false).unwrap_or(handler);
    // SAFETY: promised by the caller.
    let old = unsafe { real::set_handler(INDEX, signal, handler) };
    // These functions cannot ask for `SA_SIGINFO`.
    wrap_current(signal);
    slot_of(old).map_or(old, |slot| WRAPPED[slot].load(Relaxed) & !TAKES_INFO)
}
