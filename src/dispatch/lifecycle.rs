//! What happens around the calls: libnetcdf's own use of HDF5, exit, `MPI_Finalize` and `fork`.

use super::gds;
use super::session::{self, Session, has_pipeline};
use crate::driver::DiskFile;
use crate::gpu;
use crate::native::hooks::Event;
use crate::native::{MAX_STACKS, Stack, mpi};
use crate::sys::reentrant::Guard;
use crate::sys::{process, workers};
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::panic::catch_unwind;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Brings the file up to date before libnetcdf reads, writes, flushes or closes by itself.
pub fn on_event(event: Event) {
    if !has_pipeline() {
        return;
    }
    let session = session::lock();
    let Ok(mut cache) = session.cache.try_borrow_mut() else { return };
    let changed = match event {
        Event::Transfer(dataset, direction) => {
            cache.yield_to(dataset, direction, session.shared.get())
        }
        Event::CloseDataset(dataset) => cache.detach(dataset),
        Event::Flush(handle) => {
            DiskFile::with_handle(handle).map(|disk| cache.drain_file(&disk)).is_some()
        }
    };
    if changed {
        session.next_epoch();
    }
}

/// Call after a real create or open. HDF5's own shutdown bypasses our hooks, and by now it has
/// registered for exit and for `MPI_Finalize`. Both run their handlers last first, so ours lead.
pub fn watch(stack: &'static Stack) {
    static WATCHED: [AtomicBool; MAX_STACKS] = [const { AtomicBool::new(false) }; MAX_STACKS];
    static FORK: AtomicBool = AtomicBool::new(false);
    static MPI: AtomicBool = AtomicBool::new(false);
    if !WATCHED[stack.index].swap(true, Relaxed) {
        process::at_exit(before_exit);
    }
    if !FORK.swap(true, Relaxed) {
        process::at_fork(before_fork, in_parent, in_child);
    }
    if !MPI.load(Relaxed) && stack.hdf5().is_ok_and(|hdf5| hdf5.is_parallel()) {
        MPI.store(mpi::at_finalize(stack.library(), before_mpi_ends), Relaxed);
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

/// Writes all that has been put, and flushes each file. A call that a signal has cut short is left.
fn flush_all(session: &Session) {
    let Ok(mut files) = session.files.try_borrow_mut() else { return };
    if session.cache.try_borrow_mut().map(|mut cache| cache.forget_closed()).is_err() {
        return;
    }
    gds::tell_all(session, &mut files);
    for disk in files.all().filter(|file| file.writable).filter_map(|file| file.open_disk()) {
        session.cache.borrow_mut().flush_file(disk);
    }
    workers::quiesce();
}

/// The last chance for files that were never closed: to be written, and to say what went wrong.
fn finish(report: bool) {
    let _ = catch_unwind(|| {
        let session = session::lock();
        flush_all(&session);
        let Ok(mut files) = session.files.try_borrow_mut() else { return };
        for file in files.all() {
            if let Some(Err(error)) = file.disk().map(|disk| disk.check()) {
                error.surface();
            }
            if let Some((report, to)) = file.report().filter(|_| report) {
                report.publish(&to);
                file.report = None;
            }
        }
    });
}

extern "C" fn before_exit() {
    finish(true);
}

extern "C" fn before_gpu_ends() {
    finish(false);
}

extern "C" fn before_mpi_ends(_: usize, _: c_int, _: *mut c_void, _: *mut c_void) -> c_int {
    finish(true);
    0
}

pub extern "C" fn before_hdf5_closes(_: *mut c_void) {
    finish(true);
}

/// After a panic, values that were accepted may be gone, so no file may go on as if they were not.
pub fn after_panic() {
    let session = session::lock();
    if let Ok(mut files) = session.files.try_borrow_mut() {
        for disk in files.all().filter(|file| file.writable).filter_map(|file| file.disk()) {
            disk.fail("an internal error in ncgds");
        }
    }
}

thread_local! {
    /// The lock, held across `fork` so that the child gets our state whole.
    static FORKING: Cell<Option<ManuallyDrop<Guard<Session>>>> = const { Cell::new(None) };
}

extern "C" fn before_fork() {
    let _ = catch_unwind(|| {
        FORKING.set(Some(ManuallyDrop::new(session::lock())));
        flush_all(&session::lock());
    });
}

extern "C" fn in_parent() {
    FORKING.take().map(ManuallyDrop::into_inner);
}

extern "C" fn in_child() {
    let _ = catch_unwind(|| {
        let Some(session) = FORKING.take().map(ManuallyDrop::into_inner) else { return };
        workers::forget_threads();
        gpu::forget_after_fork();
        let Ok(mut files) = session.files.try_borrow_mut() else { return };
        for file in files.all() {
            file.report = None;
            if let Some(disk) = file.disk() {
                disk.disown();
            }
        }
    });
}
