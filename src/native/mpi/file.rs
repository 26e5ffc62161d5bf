//! A file that HDF5 has open through MPI-IO, and our place inside HDF5's calls to that.
//!
//! We patch libhdf5's own GOT slots, for three things. The open tells us the file's handle and its
//! communicator. A read or write of the [token](token) is noted, and not made. And a write,
//! sync or resize that fails is hidden from HDF5, which would leave out collective calls on that rank
//! alone: we fail the netCDF calls instead.

use super::comm::{Comm, LONGEST, Messaging, Status, check};
use crate::error::{Error, ErrorKind, Result, printable};
use crate::native::hdf5::{Hdf5, Hid};
use crate::native::hooks::Open;
use crate::native::{Library, functions, token};
use crate::sys::{guard, imports, lock};
use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

type Bytes = *mut c_void;
type Transfer = unsafe extern "C" fn(usize, i64, Bytes, c_int, usize, *mut Status) -> c_int;

functions!(Functions {
    MPI_File_open(usize, *const c_char, c_int, usize, *mut usize) -> c_int,
    MPI_File_close(*mut usize) -> c_int,
    MPI_File_read_at(usize, i64, Bytes, c_int, usize, *mut Status) -> c_int,
    MPI_File_write_at(usize, i64, Bytes, c_int, usize, *mut Status) -> c_int,
    MPI_File_write_at_all(usize, i64, Bytes, c_int, usize, *mut Status) -> c_int,
    MPI_File_sync(usize) -> c_int,
    MPI_File_set_size(usize, i64) -> c_int,
    MPI_File_get_view(usize, *mut i64, *mut usize, *mut usize, *mut c_char) -> c_int,
    MPI_File_get_info(usize, *mut usize) -> c_int,
    MPI_Info_get(usize, *const c_char, c_int, *mut c_char, *mut c_int) -> c_int,
    MPI_Info_free(*mut usize) -> c_int,
    MPI_Type_size_x(usize, *mut i64) -> c_int,
    MPI_Get_elements_x(*const Status, usize, *mut i64) -> c_int,
    MPI_Status_set_elements_x(*mut Status, usize, i64) -> c_int,
    MPI_Error_string(c_int, *mut c_char, *mut c_int) -> c_int,
    ;
});

/// These are set under the library lock, which a fork waits for.
static MPI: OnceLock<(Functions, Library)> = OnceLock::new();
static MESSAGING: OnceLock<Result<Messaging>> = OnceLock::new();
static FILES: Mutex<Vec<Arc<MpiFile>>> = Mutex::new(Vec::new());
static FILE_COUNT: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// The communicator and the handle of HDF5's last open.
    static OPENED: Cell<Option<(usize, usize)>> = const { Cell::new(None) };
}

pub struct MpiFile {
    pub comm: Comm,
    pub writable: bool,
    /// Other ranks see a write only after a sync. HDF5 then follows each collective write with one,
    /// and refuses to write values in any other way.
    pub needs_sync: bool,
    mpi: &'static Functions,
    byte: usize,
    handle: usize,
    name: String,
    /// How many writes have failed, here or, as far as we have heard, on another rank.
    failures: AtomicUsize,
    /// Why the first did, until the user is told.
    cause: Mutex<Option<Error>>,
}

/// Whether HDF5 has any [`MpiFile`] open.
#[inline]
pub fn has_files() -> bool {
    FILE_COUNT.load(Relaxed) > 0
}

/// Hooks HDF5's calls to MPI-IO, unless that has been done.
fn install(hdf5: &Hdf5) -> Result<&'static (Functions, Library)> {
    let library = hdf5.library().behind_global();
    let functions = Functions::load(&library).map_err(super::lacks)?;
    let real = functions.MPI_File_open as usize;
    let mpi = MPI.get_or_init(|| {
        library.pin();
        (functions, library.clone())
    });
    let imports = library.imports();
    // SAFETY: each hook has the signature of the function that it replaces.
    let redirect = |&(name, hook): &(&str, _)| unsafe { imports::redirect(&imports, name, hook) };
    let hooks = [
        ("MPI_File_open", open as *const c_void),
        ("MPI_File_close", close as *const c_void),
        ("MPI_File_read_at", read as *const c_void),
        ("MPI_File_write_at", write::<false> as *const c_void),
        ("MPI_File_write_at_all", write::<true> as *const c_void),
        ("MPI_File_sync", sync as *const c_void),
        ("MPI_File_set_size", set_size as *const c_void),
    ];
    match mpi.0.MPI_File_open as usize == real && hooks.iter().all(redirect) {
        true => Ok(mpi),
        false => Err(out_of_reach()),
    }
}

fn out_of_reach() -> Error {
    let cause = "cannot reach HDF5's calls to MPI-IO; link it to one shared MPI library";
    Error::because(ErrorKind::Unavailable, cause)
}

/// Decides [`MpiFile::needs_sync`] by HDF5's own rule, which it applies when it opens a file.
fn needs_sync(hdf5: &Hdf5, mpi: &Functions, file: usize) -> bool {
    let setting = std::env::var("HDF5_DO_MPI_FILE_SYNC");
    hdf5.version >= (1, 14, 0)
        && match setting.as_deref() {
            Ok("TRUE" | "1") => true,
            Ok("FALSE" | "0") => false,
            _ => mpi.has_hint(file, c"romio_visibility_immediate", c"false"),
        }
}

impl MpiFile {
    /// Makes HDF5's open, and gives its id. With an error, the file can only be left to libnetcdf.
    pub fn open(hdf5: &Hdf5, open: &Open, writable: bool) -> (Hid, Result<Arc<Self>>) {
        let installed = install(hdf5);
        OPENED.set(None);
        let id = (open.proceed)();
        let watch = |(mpi, library): &'static (Functions, Library)| {
            let (comm, handle) = OPENED.take().filter(|_| id >= 0).ok_or_else(out_of_reach)?;
            let messaging = MESSAGING.get_or_init(|| Messaging::new(library, mpi.byte(handle)?));
            let messaging = messaging.as_ref().map_err(Error::clone)?;
            let file = Arc::new(Self {
                // SAFETY: HDF5 keeps the communicator until it has closed the file.
                comm: unsafe { Comm::new(messaging, comm) }?,
                writable,
                needs_sync: writable && needs_sync(hdf5, mpi, handle),
                mpi,
                byte: messaging.byte,
                handle,
                name: printable(open.name.to_bytes()),
                failures: AtomicUsize::new(0),
                cause: Mutex::new(None),
            });
            lock(&FILES).push(file.clone());
            FILE_COUNT.fetch_add(1, Relaxed);
            Ok(file)
        };
        (id, installed.and_then(watch))
    }

    fn with_handle(handle: usize) -> Option<Arc<Self>> {
        lock(&FILES).iter().find(|file| file.handle == handle).cloned()
    }

    /// Whether HDF5 has closed it, as `H5close` does without a word to libnetcdf.
    pub fn is_closed(&self) -> bool {
        Self::with_handle(self.handle).is_none_or(|open| !std::ptr::eq(&*open, self))
    }

    /// Reads on this rank alone.
    pub fn read(&self, at: u64, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: the bytes are ours to write.
        unsafe { self.transfer(self.mpi.MPI_File_read_at, at, bytes.as_mut_ptr(), bytes.len()) }
            .map_err(|why| self.read_failed(why))
    }

    /// The same with zeros past the end of the file, as HDF5 reads. Space that has been given to
    /// unfiltered values need not have been written.
    pub fn read_or_zero(&self, at: u64, bytes: &mut [u8]) -> Result<()> {
        for (at, bytes) in (at as i64..).step_by(LONGEST).zip(bytes.chunks_mut(LONGEST)) {
            let (mpi, mut status, mut moved) = (self.mpi, Status::default(), 0);
            let (start, len) = (bytes.as_mut_ptr().cast(), bytes.len() as c_int);
            // SAFETY: the bytes are ours to write, and the status is that of the call before.
            unsafe {
                let code =
                    (mpi.MPI_File_read_at)(self.handle, at, start, len, self.byte, &mut status);
                mpi.outcome(code, None).map_err(|why| self.read_failed(why))?;
                (mpi.MPI_Get_elements_x)(&status, self.byte, &mut moved);
            }
            let unread = bytes.get_mut(moved as usize..);
            unread.ok_or_else(|| self.read_failed("MPI-IO gave no count".into()))?.fill(0);
        }
        Ok(())
    }

    fn read_failed(&self, why: String) -> Error {
        let cause = format!("cannot read {}: {why}; check the file system", self.name);
        Error::because(ErrorKind::File, cause)
    }

    /// Writes on this rank alone. A failure fails the file.
    pub fn write(&self, at: u64, bytes: &[u8]) {
        let start = bytes.as_ptr().cast_mut();
        // SAFETY: a write only reads the bytes.
        unsafe { self.transfer(self.mpi.MPI_File_write_at, at, start, bytes.len()) }
            .unwrap_or_else(|why| self.fail(why));
    }

    /// Shows other ranks what [`Self::write`] has written. Collective. A failure fails the file.
    pub fn sync(&self) {
        // SAFETY: the file is open, and no status is given.
        unsafe { self.mpi.outcome((self.mpi.MPI_File_sync)(self.handle), None) }
            .unwrap_or_else(|why| self.fail(why));
    }

    /// # Safety
    /// `function` may move the `len` bytes from `start` on.
    unsafe fn transfer(
        &self,
        function: Transfer,
        at: u64,
        start: *mut u8,
        len: usize,
    ) -> std::result::Result<(), String> {
        for done in (0..len).step_by(LONGEST) {
            let (at, len) = (at as i64 + done as i64, LONGEST.min(len - done));
            let mut status = Status::default();
            // SAFETY: promised by the caller. Between its calls, HDF5 leaves a view of plain bytes.
            unsafe {
                let bytes = start.add(done).cast();
                let code = function(self.handle, at, bytes, len as c_int, self.byte, &mut status);
                self.mpi.outcome(code, Some((&status, self.byte, len)))?;
            }
        }
        Ok(())
    }

    /// The file now lacks bytes that it points to.
    pub fn fail(&self, why: impl std::fmt::Display) {
        if self.failures.fetch_add(1, Relaxed) == 0 {
            let (name, rank) = (&self.name, self.comm.rank());
            let cause = format!(
                "rank {rank} cannot write {name}: {why}; check the free space, and write the file \
                 again"
            );
            *lock(&self.cause) = Some(Error::because(ErrorKind::File, cause));
        }
    }

    /// Runs `work`, and fails if one of this rank's writes did meanwhile.
    pub fn watching<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let before = self.failures.load(Relaxed);
        let result = work();
        if self.failures.load(Relaxed) == before { result } else { self.check().and(result) }
    }

    /// Fails if this rank knows of a failed write. Only the first answer has the cause.
    pub fn check(&self) -> Result<()> {
        match self.failures.load(Relaxed) {
            0 => Ok(()),
            _ => Err(lock(&self.cause).take().unwrap_or(Error::new(ErrorKind::File))),
        }
    }

    /// Tells every rank whether a write has failed on any. Collective, if the file is writable.
    pub fn share_failures(&self) {
        let mine = self.failures.load(Relaxed) > 0;
        if self.writable && self.comm.largest([mine.into()]) != Ok([0]) {
            self.failures.fetch_max(1, Relaxed);
        }
    }
}

impl Functions {
    /// `MPI_BYTE`, which is the unit of a file that has just been opened.
    fn byte(&self, file: usize) -> Result<usize> {
        let (mut start, mut unit, mut pattern, mut name) = (0, 0, 0, [0; 1024]);
        // SAFETY: an open file, and room for the answers. No MPI's name of a format is so long.
        check(unsafe {
            (self.MPI_File_get_view)(file, &mut start, &mut unit, &mut pattern, name.as_mut_ptr())
        })?;
        // SAFETY: MPI has just given this type.
        if unsafe { self.bytes(1, unit) } == 1 { Ok(unit) } else { Err(out_of_reach()) }
    }

    /// Whether MPI-IO uses this value of a hint for a file that has just been opened.
    fn has_hint(&self, file: usize, key: &CStr, wanted: &CStr) -> bool {
        const LONGEST_VALUE: usize = 63;
        let (mut info, mut value, mut is_set) = (0, [0u8; LONGEST_VALUE + 1], 0);
        // SAFETY: an open file, and room for the answers. MPI cuts a longer value short.
        unsafe {
            if (self.MPI_File_get_info)(file, &mut info) == 0 {
                let room = value.as_mut_ptr().cast();
                (self.MPI_Info_get)(info, key.as_ptr(), LONGEST_VALUE as c_int, room, &mut is_set);
                (self.MPI_Info_free)(&mut info);
            }
        }
        is_set != 0 && CStr::from_bytes_until_nul(&value) == Ok(wanted)
    }

    /// # Safety
    /// `datatype` is one.
    unsafe fn bytes(&self, count: c_int, datatype: usize) -> usize {
        let mut size = 0;
        // SAFETY: promised by the caller.
        unsafe { (self.MPI_Type_size_x)(datatype, &mut size) };
        (size as usize).saturating_mul(count as usize)
    }

    /// The status for HDF5 of a call that has changed a file, and returned `code`.
    fn hide_failure(&self, handle: usize, code: c_int) -> c_int {
        let Some(file) = MpiFile::with_handle(handle).filter(|file| file.writable) else {
            return code;
        };
        // SAFETY: no status is given.
        unsafe { self.outcome(code, None) }.unwrap_or_else(|why| file.fail(why));
        0
    }

    /// What went wrong in a call that returned `code`, and `was_to_move` so many bytes.
    ///
    /// # Safety
    /// The status and the type, which is made of bytes, are that call's.
    unsafe fn outcome(
        &self,
        code: c_int,
        was_to_move: Option<(*const Status, usize, usize)>,
    ) -> std::result::Result<(), String> {
        if code != 0 {
            // Only the header has MPI_MAX_ERROR_STRING, whose largest known value is 1024.
            let (mut text, mut len) = ([0u8; 8192], 0);
            // SAFETY: room for the text, and an integer for its length.
            unsafe { (self.MPI_Error_string)(code, text.as_mut_ptr().cast(), &mut len) };
            let text = String::from_utf8_lossy(text.get(..len as usize).unwrap_or_default());
            return Err(text.split_whitespace().collect::<Vec<_>>().join(" "));
        }
        let Some((status, datatype, len @ 1..)) = was_to_move else { return Ok(()) };
        let mut moved = 0;
        // SAFETY: promised by the caller.
        unsafe { (self.MPI_Get_elements_x)(status, datatype, &mut moved) };
        match moved == len as i64 {
            true => Ok(()),
            false => Err(format!("MPI-IO moved {moved} of {len} bytes")),
        }
    }
}

/// The body of a hook. Any status but 0 is a failure to HDF5.
fn guarded(body: impl FnOnce(&'static Functions) -> c_int) -> c_int {
    guard::contain(|| MPI.get().map(|(mpi, _)| body(mpi))).flatten().unwrap_or(1)
}

unsafe extern "C" fn open(
    comm: usize,
    name: *const c_char,
    mode: c_int,
    info: usize,
    file: *mut usize,
) -> c_int {
    // SAFETY: HDF5's own arguments. A file's handle is a pointer in every MPI.
    guarded(|mpi| unsafe {
        let code = (mpi.MPI_File_open)(comm, name, mode, info, file);
        OPENED.set((code == 0).then(|| (comm, *file)));
        code
    })
}

/// HDF5 frees the communicator next, so this is the last chance to hear of a failed write.
unsafe extern "C" fn close(handle: *mut usize) -> c_int {
    guarded(|mpi| {
        // SAFETY: HDF5's own argument.
        let Some(file) = MpiFile::with_handle(unsafe { *handle }) else {
            // SAFETY: as above.
            return unsafe { (mpi.MPI_File_close)(handle) };
        };
        lock(&FILES).retain(|other| !Arc::ptr_eq(other, &file));
        FILE_COUNT.fetch_sub(1, Relaxed);
        // SAFETY: as above.
        let closed = unsafe { mpi.outcome((mpi.MPI_File_close)(handle), None) };
        closed.unwrap_or_else(|why| file.fail(why));
        file.share_failures();
        0
    })
}

/// Network file systems often report a full disk only here.
unsafe extern "C" fn sync(handle: usize) -> c_int {
    // SAFETY: HDF5's own argument.
    guarded(|mpi| mpi.hide_failure(handle, unsafe { (mpi.MPI_File_sync)(handle) }))
}

unsafe extern "C" fn set_size(handle: usize, size: i64) -> c_int {
    // SAFETY: HDF5's own arguments.
    guarded(|mpi| mpi.hide_failure(handle, unsafe { (mpi.MPI_File_set_size)(handle, size) }))
}

unsafe extern "C" fn read(
    handle: usize,
    at: i64,
    buffer: Bytes,
    count: c_int,
    datatype: usize,
    status: *mut Status,
) -> c_int {
    // SAFETY: HDF5's own arguments.
    guarded(|mpi| unsafe {
        let len = mpi.bytes(count, datatype);
        match MESSAGING.get() {
            Some(Ok(known)) if token::intercept(buffer, at as u64, len) => {
                (mpi.MPI_Status_set_elements_x)(status, known.byte, len as i64)
            }
            _ => (mpi.MPI_File_read_at)(handle, at, buffer, count, datatype, status),
        }
    })
}

unsafe extern "C" fn write<const COLLECTIVE: bool>(
    handle: usize,
    at: i64,
    buffer: Bytes,
    count: c_int,
    datatype: usize,
    status: *mut Status,
) -> c_int {
    // SAFETY: HDF5's own arguments. It always asks for a status.
    guarded(|mpi| unsafe {
        let function = if COLLECTIVE { mpi.MPI_File_write_at_all } else { mpi.MPI_File_write_at };
        let real = || function(handle, at, buffer, count, datatype, status);
        let Some(file) = MpiFile::with_handle(handle).filter(|file| file.writable) else {
            return real();
        };
        let len = mpi.bytes(count, datatype);
        if !token::intercept(buffer, at as u64, len) {
            // HDF5 does not rely on every MPI to count what a collective write has moved.
            let was_to_move = (!COLLECTIVE).then_some((status.cast_const(), datatype, len));
            match mpi.outcome(real(), was_to_move) {
                Ok(()) => return 0,
                Err(why) => file.fail(why),
            }
        }
        (mpi.MPI_Status_set_elements_x)(status, file.byte, len as i64)
    })
}
