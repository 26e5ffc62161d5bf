//! Our place inside libnetcdf's calls to HDF5.
//!
//! We patch libnetcdf's own GOT slots. Exporting the HDF5 names instead would be bypassed when
//! `-lhdf5` comes first, and would capture other users of HDF5, such as h5py.

use super::hdf5::{Hdf5, Herr, Hid, call};
use super::{CreationList, Dataset, Hdf5File, Io, Link, Stack, for_each_stack, mpi};
use crate::error::{Error, ErrorKind, Result};
use crate::model::Direction;
use crate::sys::{guard, imports};
use once_cell::race::OnceBox;
use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr::NonNull;
use std::thread::LocalKey;

const FAILED: Herr = -1;

/// What libnetcdf is about to do, or has done.
pub enum Event<'a> {
    /// Read or write a dataset by itself.
    Transfer(Dataset, Direction),
    /// Ask how large a dataset is.
    Measure(Dataset),
    /// Give a dataset another size. The listener can forbid making it shorter.
    Resize {
        dataset: Dataset,
        may_shrink: &'a Cell<bool>,
    },
    CreatedDataset(Dataset, CreationList),
    /// Read a dataset's header, or make one. Only told while a parallel file is open.
    TouchedHeader(Dataset),
    CloseDataset(Dataset),
    /// Flush the file whose driver has this handle.
    Flush(usize),
    Flushed(Hdf5File, usize),
    CloseFile(usize),
    ClosedFile(Hdf5File),
    Unlink(Link<'a>),
    /// Take a definition apart in the file whose driver has this handle. What replaces it may not
    /// be made before libnetcdf's next flush.
    Undefine(usize),
    /// Find that a variable has a filter which HDF5 lacks. It remembers that until the close.
    MissedFilter,
}

/// An `H5Fcreate` or `H5Fopen` that has not been made yet.
pub struct Open<'a> {
    pub name: &'a CStr,
    pub fapl: Hid,
    /// Makes the call, and gives the file's id.
    pub proceed: &'a dyn Fn() -> Hid,
}

/// Where a handler waits for the next hooked call of its thread.
type Slot<H> = Cell<Option<NonNull<H>>>;
type OpenHandler<'a> = dyn FnMut(Open) -> Hid + 'a;
type IoHandler<'a> = dyn FnMut(Io) -> Result<()> + 'a;

thread_local! {
    static ON_OPEN: Slot<OpenHandler<'static>> = const { Cell::new(None) };
    static ON_IO: Slot<IoHandler<'static>> = const { Cell::new(None) };
    /// The id of the last filter that libnetcdf has found on a dataset.
    static LAST_FILTER: Cell<c_int> = const { Cell::new(0) };
}
static LISTENER: OnceBox<Listener> = OnceBox::new();

/// An error fails the call, if the event is a [`Event::Transfer`], or one that follows the call.
type Listener = fn(Event) -> Result<()>;

/// The first `listener` hears of every hooked call that no handler intercepts.
pub fn listen(listener: Listener) {
    LISTENER.get_or_init(|| Box::new(listener));
}

/// Hooks a stack, once.
pub fn install(stack: &'static Stack) -> Result<&'static Hdf5> {
    let hdf5 = stack.hdf5()?;
    let patch = for_each_stack!(patch)[stack.index];
    stack.hooks.get_or_init(|| patch(stack)).clone().map(|()| hdf5)
}

fn patch<const STACK: usize>(stack: &'static Stack) -> Result<()> {
    let refuse = |name: &str| {
        let cause = format!("cannot reach libnetcdf's calls to {name}; link it to a shared HDF5");
        Error::because(ErrorKind::Unavailable, cause)
    };
    let imports = stack.library.imports();
    // SAFETY: each hook has the signature of the function that it replaces.
    let redirect = |name: &str, hook| unsafe { imports::redirect(&imports, name, hook) };
    for (name, hook) in [
        ("H5Dwrite", transfer::<STACK, true> as *const c_void),
        ("H5Dread", transfer::<STACK, false> as *const c_void),
        ("H5Dget_space", dataspace::<STACK> as *const c_void),
        ("H5Dset_extent", resize::<STACK> as *const c_void),
        ("H5Dclose", close::<STACK> as *const c_void),
        ("H5Fflush", flush::<STACK> as *const c_void),
        ("H5Fclose", close_file::<STACK> as *const c_void),
        ("H5Fcreate", create::<STACK> as *const c_void),
        ("H5Fopen", open::<STACK> as *const c_void),
    ] {
        redirect(name, hook).then_some(()).ok_or_else(|| refuse(name))?;
    }
    // Only the order of writes depends on these, and a libnetcdf may do without the functions.
    let c = &stack.hdf5()?.c;
    for (name, exists, hook) in [
        ("H5Gunlink", c.H5Gunlink.is_some(), unlink::<STACK> as *const c_void),
        ("H5Lmove", c.H5Lmove.is_some(), move_link::<STACK> as *const c_void),
        ("H5Adelete", c.H5Adelete.is_some(), delete_attribute::<STACK> as *const c_void),
        ("H5DSdetach_scale", c.H5DSdetach_scale.is_some(), detach_scale::<STACK> as *const c_void),
    ] {
        if exists {
            redirect(name, hook);
        }
    }
    // A libnetcdf that lacks either of these remembers no missing filter.
    redirect("H5Pget_filter2", describe_filter::<STACK> as *const c_void);
    redirect("H5Zfilter_avail", has_filter::<STACK> as *const c_void);
    // Only speed depends on these. A variable of a parallel file that none of them has shown us is
    // left to HDF5.
    redirect("H5Dcreate2", create_dataset::<STACK> as *const c_void);
    if stack.hdf5().is_ok_and(Hdf5::is_parallel) {
        redirect("H5Dopen2", open_dataset::<STACK> as *const c_void);
        redirect("H5Dget_create_plist", creation_list::<STACK> as *const c_void);
    }
    Ok(())
}

/// Runs `call`. The first file that libnetcdf opens in it is opened by `handler`.
pub fn intercept_open<R>(mut handler: impl FnMut(Open) -> Hid, call: impl FnOnce() -> R) -> R {
    let handler = NonNull::from(&mut handler as &mut OpenHandler);
    // SAFETY: only the lifetime changes, and `lend` withdraws the pointer before it ends.
    lend(
        &ON_OPEN,
        unsafe {
            std::mem::transmute::<NonNull<OpenHandler>, NonNull<OpenHandler<'static>>>(handler)
        },
        call,
    )
}

/// Runs `call`. The first read or write that libnetcdf makes in it goes to `handler` instead.
pub fn intercept_io<R>(mut handler: impl FnMut(Io) -> Result<()>, call: impl FnOnce() -> R) -> R {
    let handler = NonNull::from(&mut handler as &mut IoHandler);
    // SAFETY: as in `intercept_open`.
    lend(
        &ON_IO,
        unsafe { std::mem::transmute::<NonNull<IoHandler>, NonNull<IoHandler<'static>>>(handler) },
        call,
    )
}

fn lend<H: ?Sized, R>(
    slot: &'static LocalKey<Slot<H>>,
    handler: NonNull<H>,
    call: impl FnOnce() -> R,
) -> R {
    struct Withdraw<H: ?Sized + 'static>(&'static LocalKey<Slot<H>>, Option<NonNull<H>>);
    impl<H: ?Sized> Drop for Withdraw<H> {
        fn drop(&mut self) {
            self.0.set(self.1);
        }
    }
    let _withdraw = Withdraw(slot, slot.replace(Some(handler)));
    call()
}

/// The body of a hook: a panic becomes HDF5's failure.
fn guarded<R: From<Herr>>(stack: usize, body: impl FnOnce(&'static Hdf5) -> R) -> R {
    or_failure(|| Stack::at(stack)?.hdf5().ok().map(body))
}

fn or_failure<R: From<Herr>>(body: impl FnOnce() -> Option<R>) -> R {
    guard::contain(body).flatten().unwrap_or(FAILED.into())
}

fn announce<'a>(event: impl Into<Option<Event<'a>>>) {
    _ = ask_consent(event);
}

fn ask_consent<'a>(event: impl Into<Option<Event<'a>>>) -> Result<()> {
    let Some((listener, event)) = LISTENER.get().zip(event.into()) else { return Ok(()) };
    listener(event).map_err(|error| Error::from_status(error.surface()))
}

/// # Safety
/// `name` is null or a C string.
unsafe fn opened(name: *const c_char, fapl: Hid, proceed: &dyn Fn() -> Hid) -> Hid {
    match ON_OPEN.take().filter(|_| !name.is_null()) {
        // SAFETY: `lend` keeps the handler alive, and taking it makes this the only use.
        Some(mut handler) => unsafe {
            handler.as_mut()(Open { name: CStr::from_ptr(name), fapl, proceed })
        },
        None => proceed(),
    }
}

unsafe extern "C" fn create<const STACK: usize>(
    name: *const c_char,
    flags: c_uint,
    fcpl: Hid,
    fapl: Hid,
) -> Hid {
    // SAFETY: libnetcdf's own arguments.
    guarded(STACK, |hdf5| unsafe {
        opened(name, fapl, &|| (hdf5.c.H5Fcreate)(name, flags, fcpl, fapl))
    })
}

unsafe extern "C" fn open<const STACK: usize>(
    name: *const c_char,
    flags: c_uint,
    fapl: Hid,
) -> Hid {
    // SAFETY: libnetcdf's own arguments.
    guarded(STACK, |hdf5| unsafe { opened(name, fapl, &|| (hdf5.c.H5Fopen)(name, flags, fapl)) })
}

unsafe extern "C-unwind" fn transfer<const STACK: usize, const WRITE: bool>(
    id: Hid,
    memory_type: Hid,
    memory_space: Hid,
    file_space: Hid,
    properties: Hid,
    buffer: *mut c_void,
) -> Herr {
    // SAFETY: nothing is owned here yet, and libnetcdf expects this call to be such a point.
    unsafe { guard::cancellation_point() };
    guarded(STACK, |hdf5| {
        let direction = if WRITE { Direction::Put } else { Direction::Get };
        let (dataset, spaces) = (Dataset { hdf5, id }, [memory_space, file_space]);
        let io = Io { dataset, memory_type, direction, spaces, properties, buffer };
        let result = match ON_IO.take() {
            // SAFETY: as in `opened`.
            Some(mut handler) => unsafe { handler.as_mut()(io) },
            None => ask_consent(Event::Transfer(dataset, direction)).and_then(|()| io.proceed()),
        };
        result.map_or(FAILED, |()| 0)
    })
}

/// Passes on the `result` of a call that has touched the header of the dataset `id`.
fn touched_header(hdf5: &'static Hdf5, id: Hid, result: Hid) -> Hid {
    announce(
        (result >= 0 && mpi::has_files()).then_some(Event::TouchedHeader(Dataset { hdf5, id })),
    );
    result
}

unsafe extern "C" fn create_dataset<const STACK: usize>(
    group: Hid,
    name: *const c_char,
    datatype: Hid,
    space: Hid,
    lcpl: Hid,
    dcpl: Hid,
    dapl: Hid,
) -> Hid {
    guarded(STACK, |hdf5| {
        // SAFETY: libnetcdf's own arguments.
        let id = unsafe { (hdf5.c.H5Dcreate2)(group, name, datatype, space, lcpl, dcpl, dapl) };
        let list = CreationList { hdf5, id: dcpl };
        announce(
            (id >= 0 && dcpl != 0).then_some(Event::CreatedDataset(Dataset { hdf5, id }, list)),
        );
        touched_header(hdf5, id, id)
    })
}

unsafe extern "C" fn open_dataset<const STACK: usize>(
    group: Hid,
    name: *const c_char,
    access_list: Hid,
) -> Hid {
    guarded(STACK, |hdf5| {
        // SAFETY: libnetcdf's own arguments.
        let id = unsafe { (hdf5.c.H5Dopen2)(group, name, access_list) };
        touched_header(hdf5, id, id)
    })
}

extern "C" fn creation_list<const STACK: usize>(id: Hid) -> Hid {
    guarded(STACK, |hdf5| {
        touched_header(hdf5, id, call!(hdf5, H5Dget_create_plist(id)).unwrap_or(FAILED.into()))
    })
}

unsafe extern "C" fn describe_filter<const STACK: usize>(
    list: Hid,
    index: c_uint,
    flags: *mut c_uint,
    count: *mut usize,
    parameters: *mut c_uint,
    name_bytes: usize,
    name: *mut c_char,
    config: *mut c_uint,
) -> c_int {
    guarded(STACK, |hdf5| {
        // SAFETY: libnetcdf's own arguments.
        let id = unsafe {
            (hdf5.c.H5Pget_filter2)(list, index, flags, count, parameters, name_bytes, name, config)
        };
        LAST_FILTER.set(id);
        id
    })
}

/// libnetcdf asks this of each filter that it finds on a variable, and of any that the program names.
extern "C" fn has_filter<const STACK: usize>(id: c_int) -> c_int {
    guarded(STACK, |hdf5| {
        let answer = call!(hdf5, H5Zfilter_avail(id)).unwrap_or(FAILED);
        announce((answer <= 0 && id == LAST_FILTER.get()).then_some(Event::MissedFilter));
        answer
    })
}

extern "C" fn dataspace<const STACK: usize>(id: Hid) -> Hid {
    guarded(STACK, |hdf5| {
        announce(Event::Measure(Dataset { hdf5, id }));
        call!(hdf5, H5Dget_space(id)).unwrap_or(FAILED.into())
    })
}

unsafe extern "C" fn resize<const STACK: usize>(id: Hid, lengths: *const u64) -> Herr {
    guarded(STACK, |hdf5| {
        let (dataset, may_shrink) = (Dataset { hdf5, id }, Cell::new(true));
        announce(Event::Resize { dataset, may_shrink: &may_shrink });
        if may_shrink.get() {
            return call!(hdf5, H5Dset_extent(id, lengths)).unwrap_or(FAILED);
        }
        // SAFETY: libnetcdf gives a length for each dimension.
        let length = |axis| unsafe { *lengths.add(axis) as usize };
        dataset.extend_to_at_least(length).map_or(FAILED, |_| 0)
    })
}

extern "C" fn close<const STACK: usize>(id: Hid) -> Herr {
    guarded(STACK, |hdf5| {
        announce(Event::CloseDataset(Dataset { hdf5, id }));
        call!(hdf5, H5Dclose(id)).unwrap_or(FAILED)
    })
}

extern "C" fn flush<const STACK: usize>(id: Hid, scope: c_int) -> Herr {
    guarded(STACK, |hdf5| {
        let file = Hdf5File { hdf5, id };
        let handle = file.driver_handle();
        announce(handle.map(Event::Flush));
        let status = call!(hdf5, H5Fflush(id, scope));
        ask_consent(handle.map(|handle| Event::Flushed(file, handle))).and(status).unwrap_or(FAILED)
    })
}

extern "C" fn close_file<const STACK: usize>(id: Hid) -> Herr {
    guarded(STACK, |hdf5| {
        let file = Hdf5File { hdf5, id };
        announce(file.driver_handle().map(Event::CloseFile));
        let status = call!(hdf5, H5Fclose(id));
        ask_consent(Event::ClosedFile(file)).and(status).unwrap_or(FAILED)
    })
}

/// The body of a hook whose `call` takes apart a definition in the file of `object`.
fn undefine(stack: usize, object: Hid, call: impl FnOnce(&'static Hdf5) -> Option<Herr>) -> Herr {
    guarded(stack, |hdf5| {
        announce(hdf5.driver_handle_of(object).map(Event::Undefine));
        call(hdf5).unwrap_or(FAILED)
    })
}

unsafe extern "C" fn unlink<const STACK: usize>(group: Hid, name: *const c_char) -> Herr {
    undefine(STACK, group, |hdf5| {
        if !name.is_null() {
            // SAFETY: libnetcdf's own argument.
            announce(Event::Unlink(Link { hdf5, group, name: unsafe { CStr::from_ptr(name) } }));
        }
        // SAFETY: libnetcdf's own arguments.
        hdf5.c.H5Gunlink.map(|unlink| unsafe { unlink(group, name) })
    })
}

unsafe extern "C" fn move_link<const STACK: usize>(
    from: Hid,
    old_name: *const c_char,
    to: Hid,
    new_name: *const c_char,
    lcpl: Hid,
    lapl: Hid,
) -> Herr {
    // SAFETY: libnetcdf's own arguments.
    undefine(STACK, from, |hdf5| unsafe {
        Some(hdf5.c.H5Lmove?(from, old_name, to, new_name, lcpl, lapl))
    })
}

unsafe extern "C" fn delete_attribute<const STACK: usize>(owner: Hid, name: *const c_char) -> Herr {
    // SAFETY: libnetcdf's own arguments.
    undefine(STACK, owner, |hdf5| unsafe { Some(hdf5.c.H5Adelete?(owner, name)) })
}

extern "C" fn detach_scale<const STACK: usize>(dataset: Hid, scale: Hid, axis: c_uint) -> Herr {
    // SAFETY: HDF5 checks the ids.
    undefine(STACK, dataset, |hdf5| unsafe { Some(hdf5.c.H5DSdetach_scale?(dataset, scale, axis)) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_in_a_hook_is_a_failure_and_withdraws_the_handler() {
        let _alone = guard::alone();
        let before = guard::panics();
        let status: Herr = or_failure(|| intercept_io(|_| Ok(()), || panic!("on purpose")));
        assert_eq!((status, guard::panics()), (FAILED, before + 1));
        assert!(ON_IO.get().is_none());
    }
}
