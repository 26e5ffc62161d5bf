//! Which syncs and closes are left to the [`background`], and when all of that must be done.

use super::background::{self, Deferred, Kind, Work};
use super::interception::file_key;
use super::session::{self, File, Route};
use super::{exclusion, lifecycle};
use crate::config::free_memory;
use crate::disk::plain;
use crate::error::{Error, ErrorKind, Result};
use crate::native::{Stack, other_users, unloading};
use crate::note::Note;
use crate::sys::library_lock::LibraryLock;
use crate::sys::{departures, signals};
use crate::{pipeline, stderr};
use std::ffi::c_int;
use std::time::{Duration, Instant};

/// Call for a writable file that `NCGDS_BACKGROUND` names, once it is open.
pub fn prepare(lock: &LibraryLock, file: &File) {
    match (file.classic(), file.disk().zip(file.in_hdf5)) {
        // Its calls are never deferred: only their writes are.
        (Some(classic), _) => {
            lifecycle::watch_mpi_of_program();
            classic.disk.put_in_background();
        }
        (_, Some((disk, in_hdf5))) if !other_users::are_there_any(lock, in_hdf5.hdf5) => {
            unloading::keep_all();
            other_users::watch(lock, in_hdf5.hdf5, leave_hdf5);
            disk.put_in_background();
        }
        _ => return,
    }
    departures::listen(before_departure);
    let allowance = pipeline::allow_background_memory(lock, || free_memory::of_this_rank() / 4);
    plain::queue::allow_memory(allowance);
}

/// Returns once every deferred call has been made. A handler that has interrupted us cannot wait.
pub fn finish_all() {
    if background::are_there_any() && !signals::in_section() {
        background::finish_all(&mut LibraryLock::take_urgently());
    }
}

/// Returns once no thread of ours is in HDF5, nor has to go there. The caller may be inside a callback of
/// a thread-safe HDF5, for whose end such a thread is waiting. So the wait for it has a limit.
pub fn leave_hdf5() {
    const PATIENCE: Duration = Duration::from_secs(1);
    finish_all();
    if !signals::in_section() {
        drop(LibraryLock::take_within(PATIENCE));
    }
}

/// False if work has failed or is undone.
fn before_departure(is_end: bool) -> bool {
    if background::are_there_any() && !signals::in_section() && signals::in_handler() {
        wait_in_handler();
    } else {
        finish_all();
    }
    if is_end && background::are_there_any() {
        stderr::write(
            "ncgds: a signal handler has ended the program before a sync or close in the background \
             was done, so that file is incomplete; have the program end outside the handler\n",
        );
    }
    !background::are_there_any() && !background::has_unreturned_error()
}

/// A handler may call `_exit` from inside `malloc`. So it leaves the work to our own threads, and they
/// too may be kept from it for ever.
fn wait_in_handler() {
    const PATIENCE: Duration = Duration::from_secs(20);
    let start = Instant::now();
    while background::are_there_any() && start.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// `ncgds_wait`.
pub fn wait() -> Result<()> {
    if signals::in_section() {
        return Err(Error::new(ErrorKind::File));
    }
    let mut lock = LibraryLock::take_urgently();
    background::finish_all(&mut lock);
    background::take_any_error(&lock)
}

/// Leaves the `work` of a call to the background. False if the caller must do it now.
pub fn try_to_defer(
    lock: &mut LibraryLock,
    (stack, ncid): (&'static Stack, c_int),
    kind: Kind,
    work: impl FnOnce(&mut LibraryLock) -> Result<()> + Send + 'static,
) -> bool {
    let key = file_key(stack, ncid);
    let Ok(mut files) = session::get(lock).files.try_borrow_mut() else { return false };
    let Some(file) = files.get(key).filter(|file| file.wants_background) else { return false };
    if let Some(obstacle) = lasting_obstacle(lock, file) {
        file.vars.values().for_each(|var| var.tally.note(obstacle.clone()));
        return false;
    }
    // libnetcdf refuses to close a group, and to sync the classic model in define mode.
    let may_be_refused = ncid & 0xffff != 0
        || (kind == Kind::Sync && file.format.is_classic_model() && file.may_be_in_define_mode);
    let Some(disk) = file.open_disk().filter(|_| !may_be_refused).cloned() else { return false };
    let is_open_twice = files.all().filter(|other| other.id == Some(disk.id)).count() > 1;
    drop(files);
    let is_ending = lifecycle::is_exiting() || signals::in_handler();
    let is_troubled = disk.has_failed() || disk.is_inherited() || background::is_closing(lock, key);
    if is_open_twice || is_ending || is_troubled || lock.is_nested() || !disk.is_in_background() {
        return false;
    }
    lifecycle::watch_mpi_of_program();
    pipeline::queue_dirty_chunks(lock, &disk, kind == Kind::Close);
    let mark = (kind == Kind::Close).then(|| disk.mark_as_closing());
    let work: Work = Box::new(move |lock| {
        let _until_closed = mark;
        exclusion::prepare_thread(lock, stack);
        work(lock)
    });
    background::defer(lock, Deferred { kind, stack, key, disk, work });
    true
}

fn lasting_obstacle(lock: &LibraryLock, file: &File) -> Option<Note> {
    match (&file.route, file.in_hdf5) {
        (Route::Parallel(_), _) => Some(Note::SharedInForeground),
        (Route::Gds(disk), Some(in_hdf5)) => {
            let has_other_users =
                disk.has_guest() || other_users::are_there_any(lock, in_hdf5.hdf5);
            has_other_users.then_some(Note::Hdf5UsedInForeground)
        }
        _ => None,
    }
}
