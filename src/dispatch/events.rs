//! What libnetcdf does in HDF5 by itself. We bring the file up to date before it reads, writes,
//! flushes or closes, and tell it of a failure that was hidden from HDF5.

use super::outsiders;
use super::session::admission::is_libnetcdf_up_to_date;
use super::session::{self, has_pipeline};
use crate::disk::{self, DiskFile};
use crate::error::Result;
use crate::model::Direction;
use crate::native::hooks::Event;
use crate::native::mpi;
use crate::pipeline::{self, ranks};
use crate::store::hdf5::driver;
use crate::sys::library_lock::LibraryLock;
use crate::sys::signals;
use std::sync::Arc;

pub fn on_event(event: Event) -> Result<()> {
    let matters = match event {
        Event::Measure(_) => !is_libnetcdf_up_to_date(),
        // The program may yet bring the filter, which a new open would find.
        Event::MissedFilter => {
            driver::distrust_open_files();
            false
        }
        // A shared file is no longer counted once it is closed.
        Event::ClosedFile(_) => true,
        _ => has_pipeline() || mpi::has_files() || disk::has_any_failed(),
    };
    if !matters {
        return Ok(());
    }
    // Our exports hold the lock for a file of ours, or else are in a section.
    let is_outsiders = !LibraryLock::is_held() && !signals::in_section();
    let lock = LibraryLock::take();
    // We have done all that was needed at the program's close, and may now be in the middle of anything.
    if session::get(&lock).is_closing_kept_file.get() {
        return Ok(());
    }
    if is_outsiders {
        catch_up(&lock, &event);
    }
    if mpi::has_files() {
        on_parallel_event(&lock, &event);
    }
    if has_pipeline() {
        on_pipeline_event(&lock, &event);
    }
    match event {
        _ if session::get(&lock).is_closing.get() => Ok(()),
        Event::Transfer(dataset, _) => outsiders::check_dataset(dataset),
        Event::Flushed(file, handle) => match DiskFile::with_handle(handle) {
            Some(disk) => disk.check(),
            None if is_outsiders => outsiders::check_shared_file(&lock, file),
            None => Ok(()),
        },
        Event::ClosedFile(file) if is_outsiders => outsiders::forget_closed(&lock, file),
        _ => Ok(()),
    }
}

/// Does what our export would have done before the call.
fn catch_up(lock: &LibraryLock, event: &Event) {
    match *event {
        Event::Measure(dataset) | Event::CloseDataset(dataset)
            if !is_libnetcdf_up_to_date() && pipeline::is_attached(lock, dataset) =>
        {
            outsiders::extend_datasets(lock);
        }
        // libnetcdf gives a coordinate variable the length that it believes its dimension to have.
        Event::Resize { dataset, may_shrink } if !is_libnetcdf_up_to_date() => {
            may_shrink.set(!pipeline::is_attached(lock, dataset));
        }
        Event::Flush(handle) => {
            let Some(disk) = DiskFile::with_handle(handle) else { return };
            disk.expect_freeing();
            outsiders::extend_datasets(lock);
        }
        _ => {}
    }
}

fn on_pipeline_event(lock: &LibraryLock, event: &Event) {
    let session = session::get(lock);
    let changed = match *event {
        Event::TouchedHeader(_)
        | Event::Measure(_)
        | Event::ClosedFile(_)
        | Event::MissedFilter => false,
        Event::Transfer(dataset, direction) => {
            if direction == Direction::Put {
                session.forget_lengths();
            }
            pipeline::yield_to(lock, dataset, direction)
        }
        Event::Resize { dataset, .. } => return pipeline::before_extending(lock, dataset),
        Event::CreatedDataset(dataset, list) => {
            return session.created.borrow_mut().note(dataset, list);
        }
        Event::CloseDataset(dataset) => {
            session.created.borrow_mut().forget(dataset);
            pipeline::detach(lock, dataset)
        }
        Event::Flush(handle) => {
            session.flushes.set(session.flushes.get() + 1);
            // libnetcdf has just written its definitions, and chunks may get what that has freed.
            let disk = DiskFile::with_handle(handle).inspect(|disk| disk.expect_freeing());
            disk.map(|disk| drain_at_once(lock, &disk)).is_some()
        }
        Event::Undefine(handle) => {
            if let Some(disk) = DiskFile::with_handle(handle).filter(|disk| disk.is_writable()) {
                disk.expect_freeing();
                disk.set_half_defined(true);
            }
            return;
        }
        Event::Unlink(link) => return session.unlinked.borrow_mut().keep(link),
        Event::Flushed(_, handle) | Event::CloseFile(handle) => {
            let release = |disk| session.unlinked.borrow_mut().release(&disk);
            return DiskFile::with_handle(handle).map_or((), release);
        }
    };
    if changed {
        session.next_epoch();
    }
}

fn on_parallel_event(lock: &LibraryLock, event: &Event) {
    if let Event::Resize { .. } | Event::CreatedDataset(..) | Event::CloseDataset(_) = event {
        session::get(lock).forget_lengths();
    }
    match *event {
        Event::TouchedHeader(dataset) => ranks::note_header(lock, dataset),
        Event::Transfer(dataset, Direction::Put) => ranks::forget_chunks(lock, dataset),
        Event::CloseDataset(dataset) => ranks::forget_dataset(lock, dataset),
        _ => {}
    }
}

/// Lets no other thread in meanwhile.
pub fn drain_at_once(lock: &LibraryLock, disk: &Arc<DiskFile>) {
    pipeline::drain_file(&mut lock.held_throughout(), disk, false);
}
