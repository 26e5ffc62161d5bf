//! One file that is opened both with our driver and with HDF5's default one.
//!
//! HDF5 shares a file between all who open it, but looks for it only among those of the same driver.
//! With two drivers it would keep two states of one file, and a create would truncate it. So
//! whichever driver is asked for a file that the other has, hands out a handle of the other's. HDF5
//! then finds the file, and shares it or refuses, as it does under stock. Two readers stay apart.
//!
//! For that we replace four callbacks in HDF5's copy of the default driver's class. So it does not
//! matter who calls HDF5, nor by which function.

use super::backing::Backing;
use super::callbacks;
use super::class::{self, Callbacks};
use super::handle::{Public, access};
use crate::disk::{DiskFile, FileId};
use crate::error::{Error, Result};
use crate::native::hdf5::{Hdf5, Herr, Hid};
use crate::native::{MAX_STACKS, for_each_stack};
use crate::sys::library_lock::LibraryLock;
use crate::sys::signals::{self, Section};
use crate::sys::{guard, lock};
use once_cell::race::OnceBox;
use std::cell::Cell;
use std::ffi::{CStr, OsStr, c_char, c_int, c_uint, c_ulong};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex, Weak};

/// Hears that a writable file of the gds route is being reached by another way, and may admit a guest.
/// If that happens in a callback, it is told which HDF5 is waiting for it.
pub type Welcome = fn(Option<&Hdf5>, &Arc<DiskFile>) -> Result<()>;

/// A file that our driver has open, and HDF5's handle for it.
type Held<'a> = (Arc<DiskFile>, &'a Public);

/// What we know of the two drivers in one HDF5.
#[derive(Default)]
struct Drivers {
    default: Option<DefaultDriver>,
    /// How many files the default driver has open. It may have opened some before we could count, so
    /// this is unknown until a [`Probe`] has met none.
    default_files: Option<usize>,
    our_files: Vec<OurFile>,
}

impl Drivers {
    fn forget_closed(&mut self) {
        self.our_files.retain(|ours| ours.file.upgrade().is_some_and(|file| !file.is_closed()));
    }

    /// None once it is closed.
    fn find(&self, file: &Arc<DiskFile>) -> Option<&OurFile> {
        let is_it = |ours: &&OurFile| ours.file.as_ptr() == Arc::as_ptr(file) && !file.is_closed();
        self.our_files.iter().find(is_it)
    }
}

/// What we keep of a [`Held`] file between callbacks.
struct OurFile {
    file: Weak<DiskFile>,
    /// The address of its [`Public`], which lives until the file is closed.
    handle: usize,
}

#[derive(Clone, Copy)]
struct DefaultDriver {
    hdf5: &'static Hdf5,
    class: usize,
    /// Those that we have replaced.
    own: Callbacks,
}

/// An open that is only made to see whether HDF5 finds the file among the default driver's.
#[derive(Clone, Copy, Default)]
struct Probe {
    handle: usize,
    has_met_a_file: bool,
    /// How the file is open.
    found: Option<c_uint>,
}

static DRIVERS: [Mutex<Option<Drivers>>; MAX_STACKS] = [const { Mutex::new(None) }; MAX_STACKS];
static WELCOME: OnceBox<Welcome> = OnceBox::new();

thread_local! {
    static PROBE: Cell<Option<Probe>> = const { Cell::new(None) };
    /// A handle that one driver has handed out for the other, and the class that it belongs to.
    static BORROWED: Cell<Option<(usize, usize)>> = const { Cell::new(None) };
}

fn with_drivers<R>(stack: usize, work: impl FnOnce(&mut Drivers) -> R) -> R {
    let _section = Section::enter();
    work(lock(&DRIVERS[stack]).get_or_insert_default())
}

/// Replaces the default driver's callbacks. Call before each registration of our driver, since
/// `H5close` frees both classes.
pub fn install(hdf5: &'static Hdf5, welcome: Welcome) -> Result<()> {
    WELCOME.get_or_init(|| Box::new(welcome));
    // SAFETY: HDF5 gives the handle of an open file.
    let class = hdf5.with_default_handle(|handle| unsafe { (*handle.cast::<Public>()).class() })?;
    let (place, ours) =
        (class::callbacks_in(class, hdf5), for_each_stack!(replacements)[hdf5.stack]());
    // SAFETY: the class is HDF5's own copy, on its heap. Ours go on to the callbacks that they replace,
    // for which they wait until those have been stored.
    with_drivers(hdf5.stack, |drivers| unsafe {
        let own = place.read();
        // A driver that cannot compare its files shares none, under stock either.
        if own.cmp.is_some() && !std::ptr::fn_addr_eq(own.open, ours.open) {
            drivers.default = Some(DefaultDriver { hdf5, class, own });
            drivers.default_files = None;
            place.write(ours);
        }
    });
    Ok(())
}

fn replacements<const STACK: usize>() -> Callbacks {
    Callbacks {
        open: open_by_default::<STACK>,
        close: close_by_default::<STACK>,
        cmp: Some(compare_by_default::<STACK>),
        query: Some(query_by_default::<STACK>),
    }
}

/// Gives the default driver its callbacks back. Call only while our driver is registered.
pub(super) fn uninstall(stack: usize) {
    let Some(DefaultDriver { hdf5, class, own }) = with_drivers(stack, |it| it.default) else {
        return;
    };
    let (place, ours) = (class::callbacks_in(class, hdf5), for_each_stack!(replacements)[stack]());
    // SAFETY: HDF5 has not freed the class, or it would have unregistered ours too. If another
    // libnetcdf of the same HDF5 has put its callbacks before ours, ours must go on working.
    unsafe {
        if std::ptr::fn_addr_eq((*place).open, ours.open) {
            place.write(own);
            with_drivers(stack, |drivers| *drivers = Drivers::default());
        }
    }
}

/// The body of a callback. A failure is explained, if there is something to say.
fn guarded<R>(failure: R, body: impl FnOnce() -> Result<Option<R>>) -> R {
    let explained = || body().map_err(Error::surface).ok()?;
    guard::contain(explained).flatten().unwrap_or(failure)
}

/// The file at `name`, if our driver has it open.
///
/// # Safety
/// The handle is not used once the callback that asks has returned to HDF5.
unsafe fn held_by_us<'a>(stack: usize, name: &CStr) -> Option<Held<'a>> {
    let has_files = with_drivers(stack, |drivers| {
        drivers.forget_closed();
        !drivers.our_files.is_empty()
    });
    let path = Path::new(OsStr::from_bytes(name.to_bytes()));
    let id = FileId::from(&has_files.then(|| path.metadata().ok())??);
    let if_same =
        |ours: &OurFile| Some((ours.file.upgrade().filter(|it| it.id == id)?, ours.handle));
    let (file, handle) = with_drivers(stack, |drivers| drivers.our_files.iter().find_map(if_same))?;
    // SAFETY: the file is not closed, and HDF5 closes none while it waits for a callback.
    Some((file, unsafe { &*(handle as *const Public) }))
}

/// The flags with which the default driver has the file at `name` open, if it has.
///
/// HDF5 does not list a file that is open only for a dataset or a link. But before it creates one,
/// it opens it as it is, and compares it with each that it has.
fn held_by_default(hdf5: &Hdf5, name: &CStr) -> Option<c_uint> {
    with_drivers(hdf5.stack, |drivers| drivers.default_files != Some(0)).then_some(())?;
    PROBE.set(Some(Probe::default()));
    hdf5.try_to_create(name);
    let probe = PROBE.take().filter(|probe| probe.handle != 0)?;
    if !probe.has_met_a_file {
        with_drivers(hdf5.stack, |drivers| drivers.default_files = Some(0));
    }
    probe.found
}

/// Whether HDF5 would share a read-only open of `name` by our driver with one that it has.
pub(super) fn would_be_shared(hdf5: &Hdf5, name: &CStr) -> bool {
    // SAFETY: the handle is not used.
    unsafe { held_by_us(hdf5.stack, name) }.is_some()
        || held_by_default(hdf5, name).is_some_and(|theirs| must_share(access::READ, theirs))
}

pub(super) fn note_our_file(stack: usize, file: &Arc<DiskFile>, handle: usize) {
    let file = OurFile { file: Arc::downgrade(file), handle };
    with_drivers(stack, |drivers| drivers.our_files.push(file));
}

/// What lies behind HDF5's handle for an open file, and that handle's address.
pub(super) fn handle_of(stack: usize, file: &Arc<DiskFile>) -> Option<(Arc<Backing>, usize)> {
    with_drivers(stack, |drivers| {
        let handle = drivers.find(file)?.handle;
        // SAFETY: the file is not closed, and its handle is our driver's.
        Some((unsafe { callbacks::backing_of(&*(handle as *const Public)) }.clone(), handle))
    })
}

/// Whether two opens with these flags must know of each other.
fn must_share(a: c_uint, b: c_uint) -> bool {
    (a | b) & access::WRITE != 0
}

/// [`held_by_us`], for somebody who does not come through libnetcdf, and opens the file with `flags`.
/// A writable file is made ready for them, while other threads may use HDF5.
///
/// # Safety
/// As for [`held_by_us`].
unsafe fn welcome<'a>(stack: usize, name: &CStr, flags: c_uint) -> Result<Option<Held<'a>>> {
    // SAFETY: promised by the caller. No handle is kept over the wait.
    let ours = || unsafe { held_by_us(stack, name) };
    let file = match ours() {
        Some((file, _)) if file.is_writable() => file,
        other => return Ok(other),
    };
    let hdf5 = with_drivers(stack, |drivers| drivers.default).map(|default| default.hdf5);
    WELCOME.get().map_or(Ok(()), |welcome| welcome(hdf5, &file))?;
    Ok(ours().inspect(|(file, handle)| prepare_for_guest(file, handle, flags)))
}

/// Makes a writable file ready for somebody who has got one of its ids from HDF5.
pub(super) fn welcome_holder_of_id(stack: usize, file: &Arc<DiskFile>) -> Result<()> {
    if !file.is_writable() || file.has_guest() {
        return Ok(());
    }
    WELCOME.get().map_or(Ok(()), |welcome| welcome(None, file))?;
    with_drivers(stack, |drivers| {
        if let Some(ours) = drivers.find(file) {
            // SAFETY: the file is not closed.
            prepare_for_guest(file, unsafe { &*(ours.handle as *const Public) }, access::WRITE);
        }
    });
    Ok(())
}

fn prepare_for_guest(file: &DiskFile, handle: &Public, flags: c_uint) {
    const SIEVE: c_ulong = 0x8;
    if file.has_guest() {
        // HDF5 now moves all values itself, and would be slow with scattered ones.
        handle.add_features(SIEVE);
        if flags & access::WRITE != 0 {
            file.adopt();
        }
    }
}

fn lend(handle: *mut Public, class: usize) -> *mut Public {
    BORROWED.set(Some((handle as usize, class)).filter(|_| !handle.is_null()));
    handle
}

/// HDF5 enters the class that it has asked in a new handle, and then calls that class's `query`.
/// That is the moment to put the right one there. True if it was needed.
fn correct_class(handle: &Public) -> bool {
    let borrowed = BORROWED.take().filter(|&(at, _)| at == std::ptr::from_ref(handle) as usize);
    borrowed.inspect(|&(_, class)| handle.set_class(class)).is_some()
}

/// Our class's `open`.
pub(super) unsafe extern "C" fn open_by_us<const STACK: usize>(
    name: *const c_char,
    flags: c_uint,
    fapl: Hid,
    most: u64,
) -> *mut Public {
    let is_in_netcdf_call = LibraryLock::is_held() || signals::in_section();
    // SAFETY: HDF5's own arguments.
    guarded(null_mut(), || unsafe {
        let path = CStr::from_ptr(name);
        let held = match is_in_netcdf_call {
            true => held_by_us(STACK, path),
            false => welcome(STACK, path, flags)?,
        };
        // An open that would change the file comes after one that does not.
        if let Some(default) = with_drivers(STACK, |drivers| drivers.default)
            && flags & access::CREATION == 0
            && held.is_none()
            && held_by_default(default.hdf5, path).is_some_and(|theirs| must_share(flags, theirs))
        {
            let handle = counted(STACK, (default.own.open)(name, flags, fapl, most));
            return Ok(Some(lend(handle, default.class)));
        }
        Ok(Some(callbacks::open(name, flags, fapl, most)))
    })
}

/// Our class's `query`.
pub(super) unsafe extern "C" fn query_by_us<const STACK: usize>(
    handle: Option<&Public>,
    features: Option<&mut c_ulong>,
) -> Herr {
    // SAFETY: HDF5's own arguments. A handle is ours, unless its class has to be corrected.
    guarded(-1, || unsafe {
        if let Some(handle) = handle {
            if correct_class(handle) {
                return Ok(Some(query_by_default::<STACK>(Some(handle), features)));
            }
            let file = callbacks::backing_of(handle).file()?;
            note_our_file(STACK, &file, std::ptr::from_ref(handle) as usize);
        }
        Ok(Some(callbacks::query(handle, features)))
    })
}

fn default_callbacks(stack: usize) -> Option<Callbacks> {
    with_drivers(stack, |drivers| Some(drivers.default?.own))
}

unsafe extern "C" fn open_by_default<const STACK: usize>(
    name: *const c_char,
    flags: c_uint,
    fapl: Hid,
    most: u64,
) -> *mut Public {
    // SAFETY: HDF5's own arguments, but for flags that ask for less.
    guarded(null_mut(), || unsafe {
        let Some(default) = default_callbacks(STACK) else { return Ok(None) };
        let would_change = flags & access::CREATION != 0;
        if let Some(probe) = PROBE.get() {
            let handle = (!would_change)
                .then(|| counted(STACK, (default.open)(name, access::READ, fapl, most)));
            PROBE.set(Some(Probe {
                handle: handle.map_or(probe.handle, |it| it as usize),
                ..probe
            }));
            return Ok(handle);
        }
        match welcome(STACK, CStr::from_ptr(name), flags)? {
            // HDF5 only asks for this if the open before it was refused.
            Some(_) if would_change => Ok(None),
            Some((_, handle)) if must_share(flags, handle.access_flags()) => {
                Ok(Some(lend(callbacks::open_to_compare(name, flags)?, handle.class())))
            }
            _ => Ok(Some(counted(STACK, (default.open)(name, flags, fapl, most)))),
        }
    })
}

/// Passes on what the default driver's own `open` has given.
fn counted(stack: usize, handle: *mut Public) -> *mut Public {
    let opened = usize::from(!handle.is_null());
    with_drivers(stack, |drivers| {
        drivers.default_files = drivers.default_files.map(|it| it + opened)
    });
    handle
}

unsafe extern "C" fn close_by_default<const STACK: usize>(handle: *mut Public) -> Herr {
    guarded(-1, || {
        let one_less = |files: usize| files.checked_sub(1);
        with_drivers(STACK, |drivers| {
            drivers.default_files = drivers.default_files.and_then(one_less)
        });
        // SAFETY: HDF5's own argument.
        Ok(default_callbacks(STACK).map(|default| unsafe { (default.close)(handle) }))
    })
}

unsafe extern "C" fn compare_by_default<const STACK: usize>(a: &Public, b: &Public) -> c_int {
    guarded(-1, || {
        // SAFETY: HDF5's own arguments.
        let order = default_callbacks(STACK).and_then(|it| it.cmp).map(|cmp| unsafe { cmp(a, b) });
        if let Some(probe) = PROBE.get() {
            let held = if std::ptr::from_ref(a) as usize == probe.handle { b } else { a };
            let found = probe.found.or((order == Some(0)).then(|| held.access_flags()));
            PROBE.set(Some(Probe { has_met_a_file: true, found, ..probe }));
        }
        Ok(order)
    })
}

unsafe extern "C" fn query_by_default<const STACK: usize>(
    handle: Option<&Public>,
    features: Option<&mut c_ulong>,
) -> Herr {
    // SAFETY: HDF5's own arguments. A handle is the default driver's, unless its class has to be
    // corrected.
    guarded(-1, || unsafe {
        if handle.is_some_and(correct_class) {
            return Ok(Some(callbacks::query(handle, features)));
        }
        let query = default_callbacks(STACK).and_then(|default| default.query);
        Ok(Some(query.map_or(0, |query| query(handle, features))))
    })
}
