//! NVIDIA's cuFile library. Once opened it is never closed or unloaded: it is known to crash then.

use super::driver::Handle;
use super::loaded::Library;
use std::ffi::{CStr, c_int, c_uint, c_void};
use std::fs::File;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::OnceLock;

const LIBCUFILE: &CStr = c"libcufile.so.0";

/// `CUfileError_t`.
#[repr(C)]
struct Status {
    code: c_int,
    _cuda: c_int,
}

/// `CUfileDescr_t`, for a descriptor.
#[repr(C)]
struct Description {
    kind: c_int,
    _padding: c_int,
    fd: RawFd,
    _rest_of_union: c_int,
    _operations: usize,
}

/// `CUfileDrvProps_t`.
#[repr(C)]
#[derive(Default)]
struct Properties {
    module_version: [c_uint; 2],
    _sizes: [usize; 2],
    file_systems: c_uint,
    _controls: c_uint,
    features: c_uint,
    /// The other fields, and room for those of later versions.
    _rest: [c_uint; 31],
}

type Transfer = unsafe extern "C" fn(Handle, u64, usize, i64, i64) -> isize;

pub(super) struct Cufile {
    register_file: unsafe extern "C" fn(&mut Handle, &Description) -> Status,
    deregister_file: unsafe extern "C" fn(Handle),
    register_buffer: unsafe extern "C" fn(u64, usize, c_int) -> Status,
    deregister_buffer: unsafe extern "C" fn(u64) -> Status,
    pub read: Transfer,
    pub write: Transfer,
    properties: Properties,
    /// As 1000 × major + 10 × minor. Libraries before 1.7 do not say.
    pub version: Option<c_int>,
}

/// The function `name`, as the pointer type `F`.
///
/// # Safety
/// `F` must be the function's type.
unsafe fn function<F>(library: Library, name: &str) -> Result<F, String> {
    let address = library.symbol(name);
    if address.is_null() {
        return Err(format!("libcufile has no {name}; install a newer one"));
    }
    // SAFETY: the caller vouches for the type.
    Ok(unsafe { std::mem::transmute_copy::<*mut c_void, F>(&address) })
}

/// Not a race cell, since two threads must not open cuFile at once. A child that was forked in the
/// middle never waits here: it may not use the GPU.
static CUFILE: OnceLock<Result<Cufile, String>> = OnceLock::new();

pub fn cufile_is_open() -> bool {
    matches!(CUFILE.get(), Some(Ok(_)))
}

impl Cufile {
    /// The library, or why there is none and what to do about it. A context must be current.
    pub fn get() -> Result<&'static Self, &'static str> {
        CUFILE.get_or_init(Self::open).as_ref().map_err(String::as_str)
    }

    fn open() -> Result<Self, String> {
        // cuFileDriverOpen never returns if it cannot read this file, as in some sandboxes.
        File::open("/proc/modules").map_err(|error| {
            format!(
                "cuFile cannot start without /proc/modules ({error}); \
                 run on a kernel or in a container that shows it"
            )
        })?;
        let _no_log = NoLog::unless_asked_for();
        let library = Library::load(LIBCUFILE).map_err(|why| {
            format!("{why}; install GPUDirect Storage, or add its folder to LD_LIBRARY_PATH")
        })?;
        // SAFETY: the types are those of cufile.h, and the calls store into locals.
        unsafe {
            let open: unsafe extern "C" fn() -> Status = function(library, "cuFileDriverOpen")?;
            let describe: unsafe extern "C" fn(&mut Properties) -> Status =
                function(library, "cuFileDriverGetProperties")?;
            let get_version: Option<unsafe extern "C" fn(&mut c_int) -> Status> =
                function(library, "cuFileGetVersion").ok();
            let code = open().code;
            if !matches!(code, 0 | ALREADY_OPEN) {
                return Err(explain("cuFileDriverOpen", code));
            }
            // Without properties we claim no more than compatibility mode.
            let mut properties = Properties::default();
            if describe(&mut properties).code != 0 {
                properties = Properties::default();
            }
            let mut version = 0;
            Ok(Self {
                register_file: function(library, "cuFileHandleRegister")?,
                deregister_file: function(library, "cuFileHandleDeregister")?,
                register_buffer: function(library, "cuFileBufRegister")?,
                deregister_buffer: function(library, "cuFileBufDeregister")?,
                read: function(library, "cuFileRead")?,
                write: function(library, "cuFileWrite")?,
                properties,
                version: get_version
                    .and_then(|get| (get(&mut version).code == 0).then_some(version)),
            })
        }
    }

    pub fn register_file(&self, file: &File) -> Result<Handle, String> {
        let fd = file.as_raw_fd();
        let description =
            Description { kind: 1, _padding: 0, fd, _rest_of_union: 0, _operations: 0 };
        let mut handle = 0;
        // SAFETY: reads the description, and stores one handle.
        match unsafe { (self.register_file)(&mut handle, &description) }.code {
            0 => Ok(handle),
            code => Err(explain("cuFileHandleRegister", code)),
        }
    }

    /// # Safety
    /// The handle must be registered, and is not used again.
    pub unsafe fn deregister_file(&self, handle: Handle) {
        // SAFETY: the caller vouches for the handle.
        unsafe { (self.deregister_file)(handle) }
    }

    pub fn register_buffer(&self, address: u64, len: usize) -> bool {
        // SAFETY: cuFile checks the address with the driver.
        unsafe { (self.register_buffer)(address, len, 0) }.code == 0
    }

    pub fn deregister_buffer(&self, address: u64) {
        // Freeing memory that is still pinned leaks it, so a failure gets a second try.
        // SAFETY: cuFile looks the address up among those registered.
        let _ = (0..2).any(|_| unsafe { (self.deregister_buffer)(address) }.code == 0);
    }

    /// What keeps `file` from DMA, if anything that we can see does. cuFile itself falls back to
    /// its compatibility mode without a word.
    pub fn obstacle_to_dma(&self, file: &File) -> Option<&'static str> {
        const P2PDMA: c_uint = 1 << 4;
        let Properties { module_version, file_systems, features, .. } = self.properties;
        let forced = std::env::var("CUFILE_FORCE_COMPAT_MODE");
        if forced.is_ok_and(|value| value.eq_ignore_ascii_case("true")) {
            Some("CUFILE_FORCE_COMPAT_MODE is set; unset it")
        } else if module_version == [0, 0] && features & P2PDMA == 0 {
            Some("the nvidia-fs kernel module is not loaded and P2PDMA is off; set up either")
        } else if file_systems & support_bits(file) == 0 {
            Some("cuFile has no DMA for this file system; use one that `gdscheck -p` lists")
        } else {
            None
        }
    }
}

/// The bits of `CUfileDriverStatusFlags` that would give DMA on the file system of `file`.
fn support_bits(file: &File) -> c_uint {
    // SAFETY: a zeroed statfs is valid, and stays so if the call fails.
    let magic = unsafe {
        let mut about: libc::statfs = std::mem::zeroed();
        libc::fstatfs(file.as_raw_fd(), &mut about);
        about.f_type as u32
    };
    let bits: &[c_uint] = match magic {
        0x0bd0_0bd0 => &[0],                          // Lustre
        0x1803_1977 => &[1],                          // WekaFS
        0x6969 => &[2, 12],                           // NFS, ScaTeFS
        0x4750_4653 => &[3],                          // GPFS
        0xef53 | 0x5846_5342 => &[4, 5, 6, 7, 8, 11], // ext4 and XFS, on each kind of drive
        0x1983_0326 => &[9],                          // BeeGFS
        _ => &[],
    };
    bits.iter().map(|bit| 1 << bit).sum()
}

/// cuFile creates `cufile.log` in the working directory unless this variable names another place
/// when it starts. The parameter that 1.14 offers for the same purpose has no effect.
struct NoLog;

impl NoLog {
    const VARIABLE: &CStr = c"CUFILE_LOGFILE_PATH";

    /// Sets the variable until the result is dropped, unless the user has.
    fn unless_asked_for() -> Option<Self> {
        // SAFETY: C strings. A change of the environment can race with another thread's getenv,
        // but there is no other way, and it happens once in a process.
        unsafe {
            libc::getenv(Self::VARIABLE.as_ptr()).is_null().then(|| {
                libc::setenv(Self::VARIABLE.as_ptr(), c"/dev/null".as_ptr(), 0);
                Self
            })
        }
    }
}

impl Drop for NoLog {
    fn drop(&mut self) {
        // SAFETY: as in `unless_asked_for`.
        unsafe { libc::unsetenv(Self::VARIABLE.as_ptr()) };
    }
}

const ALREADY_OPEN: c_int = 5026;

/// A `CUfileOpError`, with what to do about it.
pub(super) fn explain(call: &str, code: c_int) -> String {
    let remedy = match code {
        5001 => "load the nvidia-fs module, or set allow_compat_mode in cufile.json",
        5004 => "install an nvidia-fs module that matches libcufile",
        5007 | 5009 => "this GPU or platform has no GPUDirect Storage; see `gdscheck -p`",
        5008 | 5018..=5020 | 5034 => "use a file system that `gdscheck -p` lists",
        5033 => "update the CUDA driver, or install the libcufile that matches it",
        5025 => "check the permissions of /dev/nvidia-fs*",
        5027 => "cuFile could not identify the disk; in a container, mount /run/udev",
        _ => "set CUFILE_LOGFILE_PATH to a file to get cuFile's own account",
    };
    format!("{call} failed with {code}; {remedy}")
}
