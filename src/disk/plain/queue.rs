//! The writes of files in the background, and their failures until some call has returned them.
//!
//! One worker at a time makes a file's writes, in order, and drops them all once one has failed. So
//! the file is always as it would be after a kill of a program that wrote it directly.
//!
//! Nothing here needs the library lock. Call it with signal handlers held off, but for the two
//! functions that take no lock.

use super::file::PlainFile;
use super::write::Write;
use crate::disk::FileId;
use crate::error::{Error, ErrorKind, Result, warn};
use crate::report::{Meter, clock};
use crate::sys::closing_mark::ClosingMark;
use crate::sys::workers::{Job, Signal, Task};
use crate::sys::{guard, memory};
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Weak};

/// A read looks through all of its file's.
const MOST_WRITES: usize = 4096;
/// Each that is closed already still has a descriptor.
const MOST_FILES: usize = 32;

/// A file has one for as long as it has writes to make.
struct Queue {
    /// It is dropped first, so the mark is gone before the file is.
    closing_mark: Option<ClosingMark>,
    file: Arc<PlainFile>,
    /// The first is being made.
    writes: VecDeque<(Range<u64>, Arc<Write>)>,
}

struct Queues {
    all: Vec<Queue>,
    /// The host memory of all their writes, and how much of it may lie outside the budget.
    bytes: usize,
    allowance: usize,
    /// How many threads are waiting for them to end. No write is added meanwhile.
    finishing: usize,
    /// Oldest first.
    unreturned: Vec<(Weak<PlainFile>, Error)>,
}

static QUEUES: Signal<Queues> = Signal::new(Queues {
    all: Vec::new(),
    bytes: 0,
    allowance: 0,
    finishing: 0,
    unreturned: Vec::new(),
});
/// The process that has any queue, or 0. The child of a `vfork` sees its parent's memory.
static BUSY_PROCESS: AtomicU32 = AtomicU32::new(0);
/// The same for an error that no call has returned.
static FAILED_PROCESS: AtomicU32 = AtomicU32::new(0);
static IS_SHUT: AtomicBool = AtomicBool::new(false);

fn is_this_process(process: &AtomicU32) -> bool {
    let id = process.load(SeqCst);
    id != 0 && id == std::process::id()
}

/// It takes no lock.
pub fn are_there_any() -> bool {
    is_this_process(&BUSY_PROCESS)
}

/// It takes no lock.
pub fn has_unreturned_error() -> bool {
    is_this_process(&FAILED_PROCESS)
}

/// Lets the queues hold so many bytes outside the budget, unless that is a hard limit.
pub fn allow_memory(bytes: usize) {
    QUEUES.update(|queues| queues.allowance = bytes);
}

/// From now on, every write is made in its call.
pub fn shut() {
    IS_SHUT.store(true, SeqCst);
}

pub(super) fn is_shut() -> bool {
    IS_SHUT.load(SeqCst)
}

/// Returns once all that has been queued for the files that are wanted has been written, or dropped.
pub fn finish(is_wanted: impl Fn(FileId) -> bool) {
    if are_there_any() {
        QUEUES.update(|queues| queues.finishing += 1);
        clock::waiting(Meter::WaitingForDisk, || {
            QUEUES.wait(|queues| (!queues.all.iter().any(|it| is_wanted(it.file.id))).then_some(()))
        });
        QUEUES.update(|queues| queues.finishing -= 1);
    }
}

/// Gives the first unreturned error of the files that are wanted, and forgets theirs. `is_wanted`
/// is given None for a file that is closed.
pub fn take_error(is_wanted: impl Fn(Option<&PlainFile>) -> bool) -> Result<()> {
    if FAILED_PROCESS.load(SeqCst) == 0 {
        return Ok(());
    }
    QUEUES.update(|Queues { unreturned, .. }| {
        let is_taken = |(file, _): &mut (Weak<PlainFile>, Error)| {
            is_wanted(file.upgrade().as_deref().filter(|file| !file.is_closed.load(SeqCst)))
        };
        let taken: Vec<_> = unreturned.extract_if(.., is_taken).collect();
        if unreturned.is_empty() {
            FAILED_PROCESS.store(0, SeqCst);
        }
        taken.into_iter().next().map_or(Ok(()), |(_, error)| Err(error))
    })
}

impl Queues {
    fn of(&mut self, file: &PlainFile) -> Option<&mut Queue> {
        self.all.iter_mut().find(|queue| std::ptr::eq(&*queue.file, file))
    }

    fn allowance(&self) -> usize {
        if memory::may_grow() { self.allowance } else { 0 }
    }

    fn has_room(&mut self, file: &PlainFile, bytes: usize) -> bool {
        let files = self.all.len();
        let is_within_limits = self.bytes + bytes <= memory::budget() / 4 + self.allowance()
            && self.of(file).map_or(files < MOST_FILES, |queue| queue.writes.len() < MOST_WRITES);
        self.finishing == 0 && (is_within_limits || files == 0)
    }

    /// True if the file had no queue.
    fn add(&mut self, file: &Arc<PlainFile>, write: Arc<Write>) -> bool {
        self.bytes += write.host_memory();
        memory::make_room_outside_budget(self.bytes.min(self.allowance()));
        let entry = (write.range(), write);
        if let Some(queue) = self.of(file) {
            queue.writes.push_back(entry);
            return false;
        }
        self.all.push(Queue { closing_mark: None, file: file.clone(), writes: [entry].into() });
        file.has_queue.store(true, SeqCst);
        BUSY_PROCESS.store(std::process::id(), SeqCst);
        true
    }

    /// The file's next write. If it has none, its queue ends.
    fn next(&mut self, file: &PlainFile) -> Option<Arc<Write>> {
        let next = self.of(file)?.writes.front().map(|(_, write)| write.clone());
        if next.is_none() {
            self.all.retain(|queue| !std::ptr::eq(&*queue.file, file));
            file.has_queue.store(false, SeqCst);
            if self.all.is_empty() {
                BUSY_PROCESS.store(0, SeqCst);
            }
        }
        next
    }

    fn remove_first(&mut self, file: &PlainFile) {
        let first = self.of(file).and_then(|queue| queue.writes.pop_front());
        self.bytes -= first.map_or(0, |(_, write)| write.host_memory());
    }
}

/// Waits until there is room for the write.
pub(super) fn add(file: &Arc<PlainFile>, write: Write) {
    let (bytes, write) = (write.host_memory(), Arc::new(write));
    let add_once_it_fits = || {
        QUEUES.wait(|queues| queues.has_room(file, bytes).then(|| queues.add(file, write.clone())))
    };
    if clock::waiting(Meter::WaitingForDisk, add_once_it_fits) {
        let file = file.clone();
        let (_, job) = Task::prepare(move || {
            work_off(&file);
            Ok(())
        });
        job.off_the_caller().spawn_behind().into_iter().for_each(Job::run);
    }
}

fn work_off(file: &Arc<PlainFile>) {
    while let Some(write) = QUEUES.update(|queues| queues.next(file)) {
        if !file.has_failed() {
            let outcome = guard::contain(|| file.write_now(&write));
            if let Err(error) = outcome.unwrap_or(Err(Error::new(ErrorKind::Internal))) {
                fail(file, &error);
            }
        }
        // A GPU's memory is given back with the last reference, which must not need this lock.
        QUEUES.update(|queues| queues.remove_first(file));
    }
}

fn fail(file: &Arc<PlainFile>, error: &Error) {
    let cause = match error.kind {
        ErrorKind::Status(number @ 1..) => std::io::Error::from_raw_os_error(number).to_string(),
        _ => error.to_string(),
    };
    warn(format_args!(
        "a write to {} has failed in the background: {cause}; the file has the records of the last \
         sync before that",
        file.name
    ));
    // A call that sees the failure then also finds it in the list.
    QUEUES.update(|queues| {
        queues.unreturned.push((Arc::downgrade(file), Error::new(error.kind)));
        FAILED_PROCESS.store(std::process::id(), SeqCst);
        file.failure.get_or_init(|| Error::new(error.kind));
    });
}

/// The file's writes that may touch `range`, oldest first.
pub(super) fn within(file: &PlainFile, range: Range<u64>) -> Vec<Arc<Write>> {
    QUEUES.update(|queues| {
        let writes = queues.of(file).into_iter().flat_map(|queue| &queue.writes);
        let touching = writes.filter(|(of, _)| of.start < range.end && range.start < of.end);
        touching.map(|(_, write)| write.clone()).collect()
    })
}

/// Has the job's other processes wait for the file's queue before they open it.
pub(super) fn mark_as_closing(file: &PlainFile) {
    QUEUES.update(|queues| {
        if let Some(queue) = queues.of(file) {
            queue.closing_mark = Some(ClosingMark::set(file.file.clone()));
        }
    });
}
