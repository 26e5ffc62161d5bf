//! What HDF5 calls.

use super::backing::{Backing, distrust_open_files};
use super::handle::{Public, access};
use crate::config::Settings;
use crate::disk::{Access, Committer, DiskFile, Place, Space};
use crate::error::{Error, ErrorKind, Result, code};
use crate::gpu::{self, CufilePolicy, DeviceSpan};
use crate::native::hdf5::{Herr, Hid};
use crate::native::token::intercept;
use crate::store::hdf5::addresses::is_filling;
use crate::store::hdf5::commit::Hdf5Committer;
use crate::store::hdf5::format;
use crate::sys::file::try_flock;
use crate::sys::library_lock::LibraryLock;
use crate::sys::signals::Section;
use crate::sys::{guard, scoped};
use std::cell::Cell;
use std::ffi::{CStr, OsStr, c_char, c_int, c_uint, c_ulong, c_void};
use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// `H5FD_MEM_DRAW`: the values of datasets, and the heaps of strings and vlens.
const RAW: c_int = 3;
/// `H5FD_MEM_OHDR`: object headers, among other things.
const HEADER: c_int = 6;

/// An open file as HDF5 holds it.
#[repr(C)]
pub struct Handle {
    public: Public,
    backing: Arc<Backing>,
}

static FOLLOWED_LINKS: AtomicBool = AtomicBool::new(false);
static ABANDONED: AtomicBool = AtomicBool::new(false);

thread_local! {
    static FOR_NETCDF: Cell<Option<CufilePolicy>> = const { Cell::new(None) };
}

/// Runs `open`. Whoever calls this answers for the files that it opens: their write errors are
/// hidden from HDF5, and must be fetched with [`DiskFile::check`].
pub fn for_netcdf<R>(policy: CufilePolicy, open: impl FnOnce() -> R) -> R {
    scoped::with_value(&FOR_NETCDF, Some(policy), open)
}

/// Whether HDF5 has ever opened a file by itself with this driver, as for a link or a virtual dataset.
pub fn has_followed_links() -> bool {
    FOLLOWED_LINKS.load(Relaxed)
}

/// From now on, HDF5 changes no file of the gds route. It is for a process that exits in the middle
/// of one of our calls, whose locks are still taken, and whose state must not reach the disk.
pub fn abandon_files() {
    ABANDONED.store(true, Relaxed);
}

fn guarded(body: impl FnOnce() -> Result<()>) -> Herr {
    let status = guard::contain(|| {
        let _section = Section::enter();
        body().map_or_else(Error::surface, |()| code::NOERR)
    });
    if status == Some(code::NOERR) { 0 } else { -1 }
}

impl Handle {
    fn new(file: Arc<DiskFile>) -> Self {
        Self { public: Public::default(), backing: Arc::new(Backing::new(file)) }
    }

    /// The body of a callback that changes the file. One that is asleep has nothing to change.
    fn changing(&self, body: impl FnOnce(&Arc<DiskFile>) -> Result<()>) -> Herr {
        guarded(|| match self.backing.file() {
            Ok(file) if !is_abandoned(&file) => as_hdf5_is_to_see(&file, body(&file)),
            _ => Ok(()),
        })
    }

    fn end_while_asleep(&self) -> u64 {
        self.backing.end_while_asleep.load(Relaxed)
    }
}

fn is_abandoned(file: &DiskFile) -> bool {
    file.for_netcdf && ABANDONED.load(Relaxed)
}

/// A failed file looks sound to HDF5, because our exports and hooks fail the netCDF calls. But
/// only HDF5 can tell a guest.
fn as_hdf5_is_to_see(file: &DiskFile, result: Result<()>) -> Result<()> {
    match file.has_failed() {
        true if is_guests_call(file) => file.check(),
        true => Ok(()),
        false => result,
    }
}

fn is_guests_call(file: &DiskFile) -> bool {
    file.has_guest() && !LibraryLock::is_held()
}

/// # Safety
/// `name` is a C string that outlives the result.
unsafe fn path<'a>(name: *const c_char) -> &'a Path {
    // SAFETY: promised by the caller.
    Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(name) }.to_bytes()))
}

pub unsafe extern "C" fn open(
    name: *const c_char,
    flags: c_uint,
    _fapl: Hid,
    _maxaddr: u64,
) -> *mut Public {
    let mut handle = null_mut();
    guarded(|| {
        let netcdf = FOR_NETCDF.get();
        if netcdf.is_none() {
            FOLLOWED_LINKS.store(true, Relaxed);
            // The one that names this file now depends on it, or on its absence.
            distrust_open_files();
        }
        let policy = netcdf.map_or_else(|| Settings::load().map(|settings| settings.cufile), Ok)?;
        // SAFETY: HDF5 passes the file's name.
        handle = new_handle(unsafe { path(name) }, flags, policy, netcdf.is_some())?;
        Ok(())
    });
    handle
}

/// A handle for a file that this driver has open already. HDF5 finds that by it, and closes it.
///
/// # Safety
/// `name` is a C string.
pub unsafe fn open_to_compare(name: *const c_char, flags: c_uint) -> Result<*mut Public> {
    // SAFETY: promised by the caller.
    new_handle(unsafe { path(name) }, flags, CufilePolicy::Off, false)
}

fn new_handle(
    path: &Path,
    flags: c_uint,
    policy: CufilePolicy,
    for_netcdf: bool,
) -> Result<*mut Public> {
    let creation = [
        (access::TRUNCATE, libc::O_TRUNC),
        (access::EXCLUSIVE, libc::O_EXCL),
        (access::CREATE, libc::O_CREAT),
    ];
    let creation = creation.iter().filter(|(ours, _)| flags & ours != 0).map(|(_, posix)| posix);
    let writable = flags & access::WRITE != 0;
    let opened =
        OpenOptions::new().read(true).write(writable).custom_flags(creation.sum()).open(path);
    // HDF5 tries opens that it expects to fail, so a failure is not worth a message.
    let file = opened.and_then(|file| disk_file(file, path, writable, policy, for_netcdf));
    let file = file.map_err(|_| Error::new(ErrorKind::File))?;
    Ok(Box::into_raw(Box::new(Handle::new(file))).cast())
}

pub(super) fn disk_file(
    file: File,
    path: &Path,
    writable: bool,
    policy: CufilePolicy,
    for_netcdf: bool,
) -> io::Result<Arc<DiskFile>> {
    let committer = for_netcdf.then(|| Box::<Hdf5Committer>::default() as Box<dyn Committer>);
    DiskFile::new(file, path, writable, policy, committer)
}

pub unsafe extern "C" fn close(handle: *mut Public) -> Herr {
    // SAFETY: the handle came from `open`, and HDF5 is done with it.
    let handle = unsafe { Box::from_raw(handle.cast::<Handle>()) };
    handle.backing.is_closed.store(true, Relaxed);
    handle.changing(|file| close_file(file))
}

pub(super) fn close_file(file: &DiskFile) -> Result<()> {
    let closed = file.close();
    // The descriptor can outlive HDF5's use of it, as after MPI_Finalize.
    if file.for_netcdf && !file.shares_lock() {
        flock(file.handle(), libc::LOCK_UN);
    }
    closed
}

pub unsafe extern "C" fn delete(name: *const c_char, _fapl: Hid) -> Herr {
    // SAFETY: HDF5 passes the file's name.
    std::fs::remove_file(unsafe { path(name) }).map_or(-1, |()| 0)
}

/// # Safety
/// The handle is this driver's.
pub(super) unsafe fn backing_of(handle: &Public) -> &Arc<Backing> {
    // SAFETY: promised by the caller.
    unsafe { &(*std::ptr::from_ref(handle).cast::<Handle>()).backing }
}

/// HDF5 shares a file between two opens only if this has said that they are equal.
pub unsafe extern "C" fn compare(a: &Public, b: &Public) -> c_int {
    // SAFETY: HDF5 compares only the handles of one driver.
    let both = unsafe { [backing_of(a), backing_of(b)] };
    // One that is asleep has only its address, and so equals no other.
    let [a, b] = both.map(|it| it.with_file(|file| file.id).ok_or(Arc::as_ptr(it)));
    if a == b {
        both.iter().for_each(|it| it.is_shared.store(true, Relaxed));
    }
    a.cmp(&b) as c_int
}

/// The default driver's features, less the sieve buffer, which would touch device pointers, and
/// single-writer mode, whose order of writes the pipeline does not keep.
///
/// A commit must see each block of metadata by itself, so HDF5 may not join them in its accumulator.
/// Nor does it then set aside 2 KiB at a time for metadata. We place chunks between blocks of
/// metadata, which would strand the rest of each such piece. Small chunks are kept side by side, so
/// that the space of several can serve one that has grown.
pub unsafe extern "C" fn query(handle: Option<&Public>, flags: Option<&mut c_ulong>) -> Herr {
    const AGGREGATE_METADATA: c_ulong = 0x1;
    const ACCUMULATE_METADATA: c_ulong = 0x6;
    const AGGREGATE_SMALL_VALUES: c_ulong = 0x10;
    const POSIX_HANDLE: c_ulong = 0x80;
    const DEFAULT_COMPATIBLE: c_ulong = 0x8000;
    if let Some(flags) = flags {
        // SAFETY: HDF5 passes a handle of this driver's.
        let backing = handle.map(|handle| unsafe { backing_of(handle) });
        let commits = backing.and_then(|it| it.with_file(|file| file.is_writable())) == Some(true);
        let joins =
            if commits { AGGREGATE_SMALL_VALUES } else { AGGREGATE_METADATA | ACCUMULATE_METADATA };
        *flags = joins | POSIX_HANDLE | DEFAULT_COMPATIBLE;
    }
    0
}

/// For each kind of space, the kind whose list of free space it uses. The default driver has one
/// list for metadata and one for values.
pub const TWO_FREE_LISTS: [c_int; 7] = [1, 1, 1, RAW, RAW, 1, 1];

/// With one list, values fill the holes that metadata leaves. Otherwise they go to the end of the
/// file, where they keep a growing attribute from ever using its old space again.
pub extern "C" fn get_type_map(handle: &Handle, map: &mut [c_int; 7]) -> Herr {
    let Ok(file) = handle.backing.file() else { return -1 };
    let mixes = file.with_committer(|it: &mut Hdf5Committer| it.may_mix_free_space(file.is_new));
    *map = if mixes == Some(true) { [1; 7] } else { TWO_FREE_LISTS };
    0
}

pub extern "C" fn get_eoa(handle: &Handle, _kind: c_int) -> u64 {
    handle.backing.with_file(|file| file.allocated()).unwrap_or_else(|| handle.end_while_asleep())
}

pub extern "C" fn set_eoa(handle: &Handle, _kind: c_int, end: u64) -> Herr {
    handle.backing.with_file(|file| file.set_allocated(end));
    0
}

pub extern "C" fn get_eof(handle: &Handle, _kind: c_int) -> u64 {
    handle.backing.with_file(|file| file.len()).unwrap_or_else(|| handle.end_while_asleep())
}

pub extern "C" fn get_handle(handle: &Handle, _fapl: Hid, out: Option<&mut *const c_int>) -> Herr {
    let give = |out: &mut _| handle.backing.with_file(|file| *out = &raw const *file.handle());
    out.and_then(give).map_or(-1, |()| 0)
}

/// The buffer of a plain HDF5 program, if it is on a GPU and ready to be used.
fn on_device(kind: c_int, buffer: *const c_void, size: usize) -> Result<Option<DeviceSpan>> {
    if kind != RAW || !gpu::cuda_is_loaded() {
        return Ok(None);
    }
    let Some(start) = gpu::classify(buffer)? else { return Ok(None) };
    start.gpu().wait_for_caller()?;
    start.extend(0, size).map(Some)
}

pub unsafe extern "C" fn read(
    handle: &Handle,
    kind: c_int,
    _dxpl: Hid,
    at: u64,
    size: usize,
    buffer: *mut c_void,
) -> Herr {
    guarded(|| {
        if intercept(buffer, at, size) || size == 0 {
            return Ok(());
        }
        let file = handle.backing.file()?;
        if buffer.is_null() || is_abandoned(&file) {
            return Err(Error::new(ErrorKind::File));
        }
        if kind == RAW && is_guests_call(&file) {
            file.check()?;
        }
        let device = on_device(kind, buffer, size)?;
        let claim = file.claim(at, size, Access { write: false, device: device.is_some() });
        if let Some(span) = device {
            return claim.read_device(at, &span).map(drop);
        }
        // SAFETY: HDF5 passes `size` bytes to fill.
        let bytes = unsafe { std::slice::from_raw_parts_mut(buffer.cast(), size) };
        claim.read(at, bytes)?;
        let Backing { value_bytes, metadata_bytes, .. } = &*handle.backing;
        if kind == RAW { value_bytes } else { metadata_bytes }.fetch_add(size, Relaxed);
        note_header(&file, kind, at, bytes);
        if kind != RAW && file.is_writable() {
            // HDF5 reads a header before it knows how long that is.
            let len = format::header_len(bytes).map_or(size, |len| size.min(len as usize));
            claim.remember(at, &bytes[..len]);
        }
        Ok(())
    })
}

fn note_header(file: &DiskFile, kind: c_int, at: u64, bytes: &[u8]) {
    if kind == HEADER && bytes.starts_with(b"OHDR") {
        file.with_committer(|it: &mut Hdf5Committer| it.note_header(at));
    }
}

pub unsafe extern "C" fn write(
    handle: &Handle,
    kind: c_int,
    _dxpl: Hid,
    at: u64,
    size: usize,
    buffer: *const c_void,
) -> Herr {
    if intercept(buffer, at, size) || size == 0 {
        return 0;
    }
    // A filter that fails can leave HDF5 with no buffer. That chunk is lost, and the file is not.
    if buffer.is_null() {
        return -1;
    }
    handle.changing(|file| {
        let device = on_device(kind, buffer, size)?;
        if kind == RAW && is_guests_call(file) {
            file.adopt();
        }
        if kind == RAW && !is_filling() {
            file.expect_freeing();
            file.with_committer(Hdf5Committer::note_hdf5_values);
            file.count_if_held(at, size as u64);
        }
        let claim = file.claim(at, size, Access { write: true, device: device.is_some() });
        if let Some(span) = device {
            return claim.write_device(&[(Place { at, space: Space::Reused }, span)]).map(drop);
        }
        // SAFETY: HDF5 passes `size` bytes.
        let bytes = unsafe { std::slice::from_raw_parts(buffer.cast(), size) };
        if at >= file.synced() {
            note_header(file, kind, at, bytes);
        }
        let is_metadata = kind != RAW || (file.is_writable() && bytes.starts_with(b"GCOL"));
        let space = match is_metadata {
            true if bytes.starts_with(b"TREE") => Space::ChunkIndex,
            true => Space::Metadata,
            false => Space::Reused,
        };
        claim.write(at, bytes, space)
    })
}

pub extern "C" fn flush(handle: &Handle, _dxpl: Hid, closing: u8) -> Herr {
    if closing != 0 {
        handle.backing.with_file(|file| file.expect_close());
    }
    handle.changing(|file| file.commit())
}

pub extern "C" fn truncate(handle: &Handle, _dxpl: Hid, _closing: u8) -> Herr {
    handle.changing(|file| file.fit_to_allocation())
}

pub extern "C" fn lock(handle: &Handle, exclusive: u8) -> Herr {
    set_lock(handle, if exclusive != 0 { libc::LOCK_EX } else { libc::LOCK_SH })
}

pub extern "C" fn unlock(handle: &Handle) -> Herr {
    set_lock(handle, libc::LOCK_UN)
}

fn set_lock(handle: &Handle, operation: c_int) -> Herr {
    handle.backing.is_locked.store(operation != libc::LOCK_UN, Relaxed);
    let has_failed = handle.backing.file().is_ok_and(|file| !flock(file.handle(), operation));
    if has_failed { -1 } else { 0 }
}

/// As the default driver: a file system without locks is fine, unless the user insists on them.
pub(super) fn flock(file: &impl AsRawFd, operation: c_int) -> bool {
    let Err(error) = try_flock(file, operation) else { return true };
    let unsupported = error.raw_os_error() == Some(libc::ENOSYS);
    let insists = std::env::var_os("HDF5_USE_FILE_LOCKING")
        .is_some_and(|value| value == "TRUE" || value == "1");
    unsupported && !insists
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_in_a_callback_fails_it_and_the_file_keeps_its_last_sync() {
        let _alone = guard::alone();
        let on_disk = tempfile::NamedTempFile::new().unwrap();
        let (file, path) = (on_disk.reopen().unwrap(), on_disk.path());
        let committer = Box::<Hdf5Committer>::default();
        let file = DiskFile::new(file, path, true, CufilePolicy::Off, Some(committer)).unwrap();
        let handle = Handle::new(file.clone());
        let put = |bytes: &[u8; 4]| {
            file.set_allocated(4);
            // SAFETY: four bytes.
            assert_eq!(unsafe { write(&handle, HEADER, 0, 0, 4, bytes.as_ptr().cast()) }, 0);
            assert_eq!(flush(&handle, 0, 0), 0);
        };
        put(b"good");
        assert_eq!(handle.changing(|_| panic!("on purpose")), -1);
        put(b"torn");
        assert_eq!(file.check().unwrap_err().status(), code::EHDFERR);
        assert_eq!(std::fs::read(path).unwrap(), b"good");
    }
}
