//! libnetcdf's table of functions for the bytes of a classic file, which it calls `ncio`.
//!
//! The table is private to libnetcdf, but has had one layout in all the versions that we test. We
//! close the one that libnetcdf has made, keep its descriptor, and put ours in its place. That works
//! however libnetcdf was linked, and for callers that pass our exports by.

use super::file::{ClassicFile, Loan};
use super::variables::Outline;
use crate::disk::plain::PlainFile;
use crate::error::{Error, Result, code};
use crate::gpu::CufilePolicy;
use crate::native::netcdf::mode;
use crate::native::{MAX_STACKS, Stack};
use crate::sys::guard;
use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::fs::File;
use std::mem::ManuallyDrop;
use std::ops::{Range, RangeInclusive};
use std::os::fd::FromRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering::Acquire, Ordering::Release};

const KNOWN_VERSIONS: RangeInclusive<(u32, u32)> = (4, 7)..=(4, 10);
/// In the flags of a `get`: the caller is going to change the bytes.
const WILL_CHANGE: c_int = 0x4;

/// Our table of each open file, by stack and by the upper half of the ncid.
static TABLES: [[AtomicPtr<OurTable>; 1 << 16]; MAX_STACKS] =
    [const { [const { AtomicPtr::new(null_mut()) }; 1 << 16] }; MAX_STACKS];

/// The start of libnetcdf's record of any open file.
#[repr(C)]
struct OpenFile {
    ncid: c_int,
    descriptor: c_int,
    dispatch: *const c_void,
    classic: *mut OpenClassicFile,
}

/// The start of its record of a classic one.
#[repr(C)]
struct OpenClassicFile {
    before_redefinition: *const c_void,
    flags: [c_int; 2],
    table: *mut Table,
    block_bytes: usize,
}

#[repr(C)]
struct Table {
    mode: c_int,
    descriptor: c_int,
    release: unsafe extern "C" fn(*mut Table, i64, c_int) -> c_int,
    get: unsafe extern "C" fn(*mut Table, i64, usize, c_int, *mut *mut u8) -> c_int,
    move_bytes: unsafe extern "C" fn(*mut Table, i64, i64, usize, c_int) -> c_int,
    sync: unsafe extern "C" fn(*mut Table) -> c_int,
    pad_to: unsafe extern "C" fn(*mut Table, i64) -> c_int,
    length: unsafe extern "C" fn(*mut Table, *mut i64) -> c_int,
    close: unsafe extern "C" fn(*mut Table, c_int) -> c_int,
    path: *const c_char,
    /// In libnetcdf's own table for a file on disk, this starts with the size of a block.
    private: *const usize,
}

/// libnetcdf owns it, from [`take_over`] to [`close`].
#[repr(C)]
struct OurTable {
    table: Table,
    file: Arc<ClassicFile>,
    path: CString,
    slot: &'static AtomicPtr<OurTable>,
}

// SAFETY: a file is only used under its own lock, or by a process that has one thread. libnetcdf
// asks the same of a caller that passes our exports by.
unsafe impl Sync for ClassicFile {}
// SAFETY: what it points to is its own, and is shared with nothing that outlives a call.
unsafe impl Send for ClassicFile {}

/// Takes over the bytes of a classic file that libnetcdf has just opened or created. None if its
/// records are not as we know them, or it is no ordinary file that libnetcdf buffers.
pub fn take_over(stack: &Stack, ncid: c_int, policy: CufilePolicy) -> Option<Arc<ClassicFile>> {
    let netcdf = &stack.netcdf;
    let open = netcdf.record_of(ncid).filter(|_| KNOWN_VERSIONS.contains(&netcdf.version()))?;
    // SAFETY: these versions have these layouts, as each step checks once more, and no other thread
    // has the ncid yet. Once the old table has forgotten the descriptor, we are its only owner.
    unsafe {
        let open = Some(open.cast::<OpenFile>().as_ref()).filter(|open| open.ncid == ncid)?;
        let classic = open.classic.as_mut()?;
        let (old, block_bytes) = (classic.table, classic.block_bytes);
        let &Table { mode, descriptor, path, private, sync: sync_old, close: close_old, .. } =
            old.as_ref()?;
        let is_unbuffered =
            mode & (mode::SHARE | mode::DISKLESS | mode::MMAP | mode::INMEMORY) != 0;
        // libnetcdf never closes the descriptor 0.
        if is_unbuffered || descriptor <= 0 || descriptor != open.descriptor || path.is_null() {
            return None;
        }
        let file = ManuallyDrop::new(File::from_raw_fd(descriptor));
        let metadata = file.metadata().ok().filter(|it| it.is_file())?;
        if private.as_ref() != Some(&block_bytes) || sync_old(old) != code::NOERR {
            return None;
        }
        let path = CString::from(CStr::from_ptr(path));
        (*old).descriptor = -1;
        close_old(old, 0);

        let (file, writable) = (ManuallyDrop::into_inner(file), mode & mode::WRITE != 0);
        let disk = PlainFile::new(file, &metadata, as_path(&path), writable, policy);
        let file = Arc::new(ClassicFile::new(disk, block_bytes, writable, netcdf.is_cdf5(ncid)));
        let table = Table {
            mode,
            descriptor,
            release,
            get,
            move_bytes,
            sync,
            pad_to,
            length,
            close,
            path: path.as_ptr(),
            private: std::ptr::null(),
        };
        let slot = slot(stack, ncid);
        let table = Box::into_raw(Box::new(OurTable { table, file: file.clone(), path, slot }));
        classic.table = table.cast();
        slot.store(table, Release);
        Some(file)
    }
}

#[inline(always)]
fn slot(stack: &Stack, ncid: c_int) -> &'static AtomicPtr<OurTable> {
    &TABLES[stack.index % MAX_STACKS][ncid as u32 as usize >> 16]
}

/// None unless libnetcdf has a file of this id whose table is ours. It may have closed the one that we
/// knew without a word to our exports. Call it under the file's lock or the library's.
pub fn file_of(stack: &Stack, ncid: c_int) -> Option<Arc<ClassicFile>> {
    // SAFETY: a table leaves its slot as it is closed, which the lock keeps from happening.
    unsafe { slot(stack, ncid).load(Acquire).as_ref() }.map(|table| table.file.clone())
}

/// None if that would take a call of libnetcdf's. Call it under the file's lock.
#[inline(always)]
pub fn outline_of(stack: &Stack, ncid: c_int, varid: c_int) -> Option<Outline> {
    // SAFETY: as in `file_of`.
    unsafe { slot(stack, ncid).load(Acquire).as_ref() }?.file.variables.outline(varid)
}

/// For a file whose libnetcdf is being unloaded. Its descriptor stays open, as under stock.
pub fn abandon(stack: &Stack, ncid: c_int) {
    slot(stack, ncid).store(null_mut(), Release);
}

fn as_path(path: &CStr) -> &Path {
    Path::new(OsStr::from_bytes(path.to_bytes()))
}

/// # Safety
/// `table` is one of ours, and is not closed during `'a`.
#[inline]
unsafe fn file_in<'a>(table: *mut Table) -> &'a ClassicFile {
    // SAFETY: promised by the caller.
    unsafe { &(*table.cast::<OurTable>()).file }
}

/// None for bytes that no file can have. A damaged header can name them.
#[inline]
fn range_of(offset: i64, len: usize) -> Option<Range<u64>> {
    let end = offset.checked_add_unsigned(len as u64).filter(|_| offset >= 0)?;
    Some(offset as u64..end as u64)
}

/// Runs `work` behind the guard, with signal handlers held off. Its error becomes a status.
fn guarded<T>(work: impl FnOnce() -> Result<T>) -> std::result::Result<T, c_int> {
    guard::uninterrupted(|| work().map_err(Error::surface)).unwrap_or(Err(code::EINTERNAL))
}

fn status_of(work: impl FnOnce() -> Result<()>) -> c_int {
    guarded(work).err().unwrap_or(code::NOERR)
}

/// Gives the address of some bytes, which libnetcdf may use until it calls [`release`].
unsafe extern "C" fn get(
    table: *mut Table,
    offset: i64,
    len: usize,
    flags: c_int,
    address: *mut *mut u8,
) -> c_int {
    #[cold]
    fn lend(
        file: &ClassicFile,
        range: &Range<u64>,
        will_change: bool,
    ) -> std::result::Result<*mut u8, c_int> {
        // A signal handler that has waited runs as the guard ends, and may sync the file.
        loop {
            if let Loan::Draft(address) = guarded(|| file.lend(range, will_change))? {
                return Ok(address);
            } else if let Some(address) = file.find_held(range, will_change) {
                return Ok(address);
            }
        }
    }
    // SAFETY: libnetcdf passes the table that this function is in.
    let (file, will_change) = (unsafe { file_in(table) }, flags & WILL_CHANGE != 0);
    let Some(range) = range_of(offset, len.max(1)) else { return libc::EINVAL };
    match file.find(&range, will_change).map_or_else(|| lend(file, &range, will_change), Ok) {
        Ok(found) => {
            // SAFETY: libnetcdf passes a place for the address.
            unsafe { *address = found };
            code::NOERR
        }
        Err(status) => status,
    }
}

unsafe extern "C" fn release(table: *mut Table, _offset: i64, _flags: c_int) -> c_int {
    // SAFETY: as in `get`.
    let file = unsafe { file_in(table) };
    if file.has_lent_draft() { status_of(|| file.take_draft_back()) } else { code::NOERR }
}

unsafe extern "C" fn move_bytes(
    table: *mut Table,
    to: i64,
    from: i64,
    len: usize,
    _flags: c_int,
) -> c_int {
    let Some((to, from)) = range_of(to, len).zip(range_of(from, len)) else { return libc::EINVAL };
    // SAFETY: as in `get`.
    status_of(|| unsafe { file_in(table) }.move_bytes(to.start, from))
}

unsafe extern "C" fn sync(table: *mut Table) -> c_int {
    // SAFETY: as in `get`.
    status_of(|| unsafe { file_in(table) }.sync())
}

unsafe extern "C" fn pad_to(table: *mut Table, len: i64) -> c_int {
    status_of(|| {
        // SAFETY: as in `get`.
        unsafe { file_in(table) }.pad_to(len.max(0) as u64);
        Ok(())
    })
}

unsafe extern "C" fn length(table: *mut Table, len: *mut i64) -> c_int {
    // SAFETY: as in `get`, and a place for the answer.
    status_of(|| unsafe { file_in(table).disk.len().map(|found| *len = found as i64) })
}

unsafe extern "C" fn close(table: *mut Table, is_to_be_deleted: c_int) -> c_int {
    status_of(|| {
        // SAFETY: libnetcdf gives the table up.
        let table = unsafe { Box::from_raw(table.cast::<OurTable>()) };
        table.slot.store(null_mut(), Release);
        table.file.close();
        if is_to_be_deleted != 0 {
            _ = std::fs::remove_file(as_path(&table.path));
        }
        Ok(())
    })
}
