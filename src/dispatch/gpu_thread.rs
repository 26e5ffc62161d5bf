//! The thread that compresses what has been put from a GPU, and starts writing it, while the program is
//! in no call of ours.

use super::session::{self, Route};
use super::{deferral, exclusion, lifecycle};
use crate::native::hdf5::Hdf5;
use crate::native::{Stack, other_users};
use crate::pipeline;
use crate::sys::float_env::FloatEnv;
use crate::sys::library_lock::LibraryLock;

/// Call before a put from a GPU to a netCDF-4 file of the gds route.
pub fn prepare(lock: &LibraryLock, stack: &'static Stack) {
    pipeline::allow_gpu_thread(run);
    // Our thread cannot look for other users itself.
    if let Ok(hdf5) = stack.hdf5()
        && !other_users::are_there_any(lock, hdf5)
        && hdf5.prepare_for_own_thread()
    {
        other_users::watch(lock, hdf5, deferral::leave_hdf5);
    }
}

fn run() {
    let _traps = FloatEnv::mask_traps();
    while pipeline::encode_in_next_pause() {
        loop {
            let lock = LibraryLock::take();
            let in_the_way = may_call_hdf5(&lock).then(|| pipeline::place_encoded(&lock)).flatten();
            drop(lock);
            let Some(batch) = in_the_way else { break };
            batch.wait();
        }
    }
}

/// Chunks get their places from HDF5. If other code may be in that, they wait for the program's next call.
///
/// We do not see all netCDF calls that are made through `dlsym`. So an HDF5 is only watched if it has a
/// lock of its own, or if the user has asked for the background, which rules those calls out.
fn may_call_hdf5(lock: &LibraryLock) -> bool {
    let Ok(mut files) = session::get(lock).files.try_borrow_mut() else { return false };
    let writers = files.all().filter(|file| file.writable && matches!(file.route, Route::Gds(_)));
    let writers: Vec<_> = writers.map(|file| (file.stack, file.in_hdf5)).collect();
    let is_ours_to_call =
        |hdf5: &Hdf5| other_users::is_watched(hdf5) && !other_users::has_found_any(hdf5);
    let may = !lifecycle::is_exiting()
        && writers.iter().all(|(_, in_hdf5)| in_hdf5.is_some_and(|it| is_ours_to_call(it.hdf5)));
    if may {
        writers.iter().for_each(|(stack, _)| exclusion::prepare_thread(lock, stack));
    }
    may
}
