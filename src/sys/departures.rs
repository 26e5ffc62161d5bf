//! The calls by which a process starts another program, or ends, without any handler being run.
//!
//! `fork` and `exit` have handlers. These others are [diverted](super::diversion) to a few instructions
//! that tell a listener, and then jump to the real function. That suits any arguments, and `vfork`.

use super::diversion::{Detour, Diversion};
use super::guard;
use super::library::Library;
use super::process::keeping_errno;
use once_cell::race::OnceBox;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// What becomes of the calling process.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    GoesOn,
    IsReplaced,
    Ends,
}

/// It is told whether this is the program's end, and gives false if that is not to look like a success.
pub type Listener = fn(bool) -> bool;

static LISTENER: OnceBox<Listener> = OnceBox::new();
static REAL: [AtomicUsize; FUNCTIONS.len()] = [const { AtomicUsize::new(0) }; FUNCTIONS.len()];
static REAL_RENAMES: [AtomicUsize; 3] = [const { AtomicUsize::new(0) }; 3];

macro_rules! functions {
    ($($index:literal $name:literal $fate:ident,)*) => {
        const FUNCTIONS: &[(&str, Fate, unsafe extern "C" fn())] =
            &[$(($name, Fate::$fate, stand_in::<$index>),)*];
    };
}

functions! {
    0 "system" GoesOn, 1 "popen" GoesOn, 2 "vfork" GoesOn, 3 "posix_spawn" GoesOn,
    4 "posix_spawnp" GoesOn, 5 "pidfd_spawn" GoesOn, 6 "pidfd_spawnp" GoesOn,
    7 "execl" IsReplaced, 8 "execle" IsReplaced, 9 "execlp" IsReplaced, 10 "execv" IsReplaced,
    11 "execve" IsReplaced, 12 "execveat" IsReplaced, 13 "execvp" IsReplaced,
    14 "execvpe" IsReplaced, 15 "fexecve" IsReplaced,
    16 "_exit" Ends, 17 "quick_exit" Ends,
}

/// The first `listener` is called before each of these functions from now on, and after a rename that
/// has failed for leading to another file system.
pub fn listen(listener: Listener) {
    if LISTENER.set(Box::new(listener)).is_err() {
        return;
    }
    // In the global scope, a program that takes a function's address has a stub of that name.
    let Some(c_library) = Library::loaded(c"libc.so.6") else { return };
    let renames: [Rename; 3] = [rename::<0>, rename::<1>, rename::<2>];
    let renames =
        ["rename", "renameat", "renameat2"].into_iter().zip(renames.map(|it| it as usize));
    let others = FUNCTIONS.iter().map(|&(name, _, stand_in)| (name, stand_in as usize));
    let all = others.zip(&REAL).chain(renames.zip(&REAL_RENAMES));
    let detours = all.filter_map(|((name, to), real)| {
        let from = c_library.symbol(name)?.as_ptr() as usize;
        real.store(from, SeqCst);
        Some(Detour { from, to })
    });
    // SAFETY: each of ours passes its arguments on, and the C library is never unloaded.
    unsafe { Diversion::new(detours.collect()) };
}

fn tell_listener(is_end: bool) -> bool {
    LISTENER.get().and_then(|listener| guard::contain(|| listener(is_end))).unwrap_or(false)
}

/// It suits those that take fewer arguments too.
type Rename = unsafe extern "C-unwind" fn(usize, usize, usize, usize, usize) -> c_int;

/// A program that cannot rename a file to another file system goes on to copy and delete it.
unsafe extern "C-unwind" fn rename<const INDEX: usize>(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
) -> c_int {
    let real = REAL_RENAMES[INDEX].load(SeqCst);
    // SAFETY: the caller's own arguments, for the function that it meant.
    let status = unsafe { std::mem::transmute::<usize, Rename>(real)(a, b, c, d, e) };
    if status != 0 && std::io::Error::last_os_error().raw_os_error() == Some(libc::EXDEV) {
        keeping_errno(|| _ = tell_listener(false));
    }
    status
}

/// Gives the function to jump to.
extern "C-unwind" fn announce(first_argument: c_int, index: usize) -> usize {
    extern "C" fn refuse() -> c_int {
        // SAFETY: the place is this thread's own.
        unsafe { *libc::__errno_location() = libc::EIO };
        -1
    }
    let (real, fate) = (REAL[index].load(SeqCst), FUNCTIONS[index].1);
    let has_succeeded = tell_listener(fate != Fate::GoesOn);
    match fate {
        Fate::IsReplaced if !has_succeeded => refuse as *const () as usize,
        // SAFETY: the signature of both functions that end the process.
        Fate::Ends if !has_succeeded && first_argument == 0 => unsafe {
            std::mem::transmute::<usize, extern "C" fn(c_int) -> !>(real)(libc::EXIT_FAILURE)
        },
        _ => real,
    }
}

#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
unsafe extern "C" fn stand_in<const INDEX: usize>() {
    std::arch::naked_asm!(
        ".cfi_startproc",
        ".irp register, rdi, rsi, rdx, rcx, r8, r9, rax",
        "push \\register",
        ".cfi_adjust_cfa_offset 8",
        ".endr",
        "mov esi, {index}",
        "call {announce}",
        "mov r11, rax",
        ".irp register, rax, r9, r8, rcx, rdx, rsi, rdi",
        "pop \\register",
        ".cfi_adjust_cfa_offset -8",
        ".endr",
        "jmp r11",
        ".cfi_endproc",
        index = const INDEX,
        announce = sym announce,
    )
}

#[cfg(target_arch = "aarch64")]
#[unsafe(naked)]
unsafe extern "C" fn stand_in<const INDEX: usize>() {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, -80]!",
        ".cfi_adjust_cfa_offset 80",
        ".cfi_rel_offset x30, 8",
        "stp x0, x1, [sp, 16]",
        "stp x2, x3, [sp, 32]",
        "stp x4, x5, [sp, 48]",
        "stp x6, x7, [sp, 64]",
        "mov x1, {index}",
        "bl {announce}",
        "mov x16, x0",
        "ldp x0, x1, [sp, 16]",
        "ldp x2, x3, [sp, 32]",
        "ldp x4, x5, [sp, 48]",
        "ldp x6, x7, [sp, 64]",
        "ldp x29, x30, [sp], 80",
        ".cfi_adjust_cfa_offset -80",
        ".cfi_restore x30",
        "br x16",
        ".cfi_endproc",
        index = const INDEX,
        announce = sym announce,
    )
}

/// Call from an exit handler. An exit that was to report success reports failure instead.
pub fn fail_this_exit() {
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    extern "C" fn exit_anew(status: c_int, _: *mut c_void) {
        if status == 0 {
            // SAFETY: glibc goes on with the handlers that are left, and ends with the new status.
            unsafe { libc::exit(libc::EXIT_FAILURE) }
        }
    }
    // SAFETY: the handler stays mapped for the life of the process.
    unsafe { on_exit(exit_anew, std::ptr::null_mut()) };
}
