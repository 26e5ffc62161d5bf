//! What happens around the calls: exit, `H5close`, `MPI_Finalize` and `fork`.

use super::events::drain_at_once;
use super::exclusion::{self, FileGuard};
use super::routes::gds;
use super::session::{self, has_pipeline};
use super::{background, compress, kept};
use crate::disk::{DiskFile, plain};
use crate::gpu;
use crate::native::{Library, MAX_STACKS, Stack, mpi, unloading};
use crate::pipeline;
use crate::report::{Meter, clock};
use crate::store::hdf5::driver;
use crate::sys::guard::contain;
use crate::sys::library_lock::LibraryLock;
use crate::sys::{departures, loader, process, signals, workers};
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static EXIT_IS_WATCHED: [AtomicBool; MAX_STACKS] = [const { AtomicBool::new(false) }; MAX_STACKS];
static IS_EXITING: AtomicBool = AtomicBool::new(false);
/// Our exit handler has run, and is not registered any more.
static NEEDS_EXIT_HANDLER: AtomicBool = AtomicBool::new(false);

pub fn is_exiting() -> bool {
    IS_EXITING.load(Relaxed)
}

/// The next stack with this index registers exit handlers of its own.
pub fn forget_stack(stack: &Stack) {
    EXIT_IS_WATCHED[stack.index].store(false, Relaxed);
}

/// Call after each real create or open. HDF5's own shutdown bypasses our hooks, and by now it has
/// registered for exit. Handlers run last first, so ours comes just before it, and after those that
/// the program registers from now on.
pub fn watch_exit(stack: &Stack) {
    if !EXIT_IS_WATCHED[stack.index].swap(true, Relaxed) {
        process::at_exit(before_exit);
    }
    watch_exit_again();
}

/// A call that comes from a later exit handler than ours needs ours once more. The C library runs
/// one that is registered during exit as soon as the current one returns.
#[inline]
pub fn watch_exit_again() {
    if NEEDS_EXIT_HANDLER.load(Relaxed) && NEEDS_EXIT_HANDLER.swap(false, Relaxed) {
        process::at_exit(before_exit);
    }
}

pub fn watch_fork() {
    static WATCHED: AtomicBool = AtomicBool::new(false);
    if !WATCHED.swap(true, Relaxed) {
        // Handlers run last first, and a thread that holds our locks may need the loader.
        loader::watch_fork();
        process::at_fork(before_fork, in_parent, in_child);
    }
}

/// Call after a real create or open of a file that we have work to do for.
pub fn watch_mpi(stack: &'static Stack) {
    if stack.hdf5().is_ok_and(|hdf5| hdf5.is_parallel()) {
        watch_mpi_in(stack.library());
    }
}

/// The same for a program that has MPI, whether its HDF5 does or not.
pub fn watch_mpi_of_program() {
    watch_mpi_in(&Library::global());
}

fn watch_mpi_in(library: &Library) {
    static WATCHED: AtomicBool = AtomicBool::new(false);
    if !WATCHED.load(Relaxed) {
        WATCHED.store(mpi::at_finalize(library, before_mpi_ends), Relaxed);
    }
}

/// Held over a call on device memory. CUDA and cuFile also shut down at exit, so the first call to
/// use each of them ends by getting in ahead of it.
pub struct WatchGpu;

impl Drop for WatchGpu {
    fn drop(&mut self) {
        static WATCHED: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];
        if !WATCHED[usize::from(gpu::cufile_is_open())].swap(true, Relaxed) {
            process::at_exit(before_gpu_ends);
        }
    }
}

/// Writes all that has been put to the files that are `wanted`, and flushes each.
fn flush_files(lock: &LibraryLock, wanted: fn(&DiskFile) -> bool) {
    let session = session::get(lock);
    let Ok(mut files) = session.files.try_borrow_mut() else { return };
    lock.wait_for_others();
    pipeline::forget_closed(lock);
    gds::sync_extents(lock, &mut files);
    for file in files.all().filter(|file| file.writable) {
        if let Some((disk, in_hdf5)) = file.open_disk().filter(|it| wanted(it)).zip(file.in_hdf5) {
            drain_at_once(lock, disk);
            if !disk.is_half_defined() {
                in_hdf5.flush();
            }
        }
    }
    workers::quiesce();
}

/// What is about to shut down.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    Gpu,
    Hdf5,
    Process,
}

/// The last chance for files that were never closed: to be written, and to say what went wrong.
fn finish(ending: Ending) {
    static INTERRUPTED: AtomicBool = AtomicBool::new(false);
    if signals::in_section() {
        driver::abandon_files();
        if session::has_writers() && !INTERRUPTED.swap(true, Relaxed) {
            session::warn_of_interruption();
        }
        return;
    }
    if ending == Ending::Process {
        // A later exit handler may call `dlclose`, and we still have the files.
        unloading::keep_all();
    }
    clock::timed(Meter::Closing, || save_open_files(ending));
}

fn save_open_files(ending: Ending) {
    let in_handler = ending == Ending::Process && signals::in_handler();
    let mut lock = LibraryLock::take_urgently();
    background::finish_all(&mut lock);
    if ending != Ending::Gpu {
        kept::close_all(&lock);
    }
    let session = session::get(&lock);
    flush_files(&lock, |disk| !disk.is_left_to_another());
    let Ok(mut files) = session.files.try_borrow_mut() else { return };
    let to_be_saved =
        files.all().filter(|file| file.compression.is_some() && ending != Ending::Gpu);
    let ids: Vec<_> = to_be_saved.map(|file| (file.stack, file.ncid)).collect();
    drop(files);
    ids.into_iter().for_each(|(stack, ncid)| compress::decide_storage(&lock, stack, ncid));
    let mut files = session.files.borrow_mut();
    for file in files.all() {
        let is_ours = file.open_disk().filter(|disk| file.writable && !disk.is_left_to_another());
        if let Some(disk) = is_ours.filter(|disk| ending != Ending::Gpu && !disk.has_failed()) {
            file.stack.netcdf.save_definitions(file.ncid);
            disk.commit_if_first(false);
        }
        if let Some(Err(error)) = file.disk().map(|disk| disk.check()) {
            error.surface();
        }
        match ending {
            Ending::Gpu => {}
            // That closes the file, as a rule.
            Ending::Hdf5 => {
                file.publish_report();
                file.count_anew();
            }
            Ending::Process => file.note_lack_of_compression(),
        }
    }
    drop(files);
    session.next_epoch();
    // A handler can run on another thread than the one that makes the calls. That one knows nothing
    // of the exit, and a put that it made from now on would be lost.
    if in_handler && has_pipeline() {
        lock.pause_others();
    }
}

extern "C" fn before_exit() {
    IS_EXITING.store(true, Relaxed);
    plain::queue::shut();
    contain(|| finish(Ending::Process));
    NEEDS_EXIT_HANDLER.store(true, Relaxed);
    if background::has_unreturned_error() || background::are_there_any() {
        departures::fail_this_exit();
    }
}

extern "C" fn before_gpu_ends() {
    contain(|| finish(Ending::Gpu));
}

extern "C" fn before_mpi_ends(_: usize, _: c_int, _: *mut c_void, _: *mut c_void) -> c_int {
    contain(|| finish(Ending::Hdf5));
    0
}

pub extern "C" fn before_hdf5_closes(_: *mut c_void) {
    contain(|| finish(Ending::Hdf5));
}

type AllLocks = (Vec<FileGuard>, LibraryLock);

thread_local! {
    /// Held across `fork`, so that the child gets our state, and libnetcdf's, whole.
    static FORKING: Cell<Option<ManuallyDrop<AllLocks>>> = const { Cell::new(None) };
}

/// A fork can also come from the middle of one of our calls, such as from a handler of SIGSEGV.
/// Nothing can be waited for then, and the child must leave every file alone.
extern "C" fn before_fork() {
    // The child must remember the answer.
    process::is_main_thread();
    if signals::in_section() {
        return;
    }
    contain(|| {
        let mut lock = LibraryLock::take_urgently();
        background::finish_all(&mut lock);
        flush_files(&lock, DiskFile::wants_flush_before_fork);
        if let Ok(mut files) = session::get(&lock).files.try_borrow_mut() {
            let disks: Vec<_> = files.all().filter_map(|file| file.open_disk()).collect();
            disks.iter().for_each(|disk| pipeline::prepare_fork(&lock, disk));
            workers::quiesce();
            disks.iter().for_each(|disk| disk.prepare_fork());
        }
        let classic_locks = exclusion::exclude_classic(&lock);
        if let Ok(mut files) = session::get(&lock).files.try_borrow_mut() {
            let writable = files.all().filter(|file| file.writable);
            writable.filter_map(|file| file.classic()).for_each(|file| file.catch_up());
            workers::quiesce();
        }
        FORKING.set(Some(ManuallyDrop::new((classic_locks, lock))));
    });
}

extern "C" fn in_parent() {
    contain(|| FORKING.take().map(ManuallyDrop::into_inner).map(drop));
}

extern "C" fn in_child() {
    contain(|| {
        workers::forget_threads();
        gpu::forget_after_fork();
        let Some((_classic, lock)) = FORKING.take().map(ManuallyDrop::into_inner) else {
            return driver::abandon_files();
        };
        let session = session::get(&lock);
        lock.forget_others();
        exclusion::forget_other_threads();
        background::forget_parent(&lock);
        let Ok(mut files) = session.files.try_borrow_mut() else { return };
        for file in files.all() {
            file.count_anew();
            if let Some(disk) = file.disk() {
                disk.disown();
            }
            file.classic().inspect(|classic| classic.disk.take_out_of_background());
        }
    });
}
