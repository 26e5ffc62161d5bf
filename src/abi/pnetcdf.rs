//! The output that a program writes by calling PnetCDF itself.
//!
//! That the library is loaded says nothing, since a parallel libnetcdf is linked to it. So we stand in
//! for its close, and ask it there what has been written.

use crate::config;
use crate::error::{code, text};
use crate::model::Direction;
use crate::note::Note;
use crate::report::{self, Access, FileReport, OpenFile, Path, Tally, clock};
use crate::sys::diversion::{Detour, Diversion};
use crate::sys::guard::uninterrupted;
use crate::sys::library::Library;
use once_cell::race::OnceBox;
use std::ffi::c_int;
use std::sync::Arc;

type Close = unsafe extern "C-unwind" fn(c_int) -> c_int;

struct Pnetcdf {
    close: Close,
    put_size: unsafe extern "C" fn(c_int, *mut i64) -> c_int,
    path: unsafe extern "C" fn(c_int, *mut c_int, *mut u8) -> c_int,
}

static REAL: OnceBox<Pnetcdf> = OnceBox::new();

pub fn watch() -> Option<()> {
    let library = Library::named_like("libpnetcdf").into_iter().next()?;
    // SAFETY: the signatures of pnetcdf.h. The library stays loaded.
    unsafe {
        let real = library.function("ncmpi_close")?;
        let put_size = library.function("ncmpi_inq_put_size")?;
        let path = library.function("ncmpi_inq_path")?;
        REAL.set(Box::new(Pnetcdf { close: real, put_size, path })).ok()?;
        library.pin();
        Diversion::new(vec![Detour { from: real as usize, to: close as Close as usize }]);
    }
    Some(())
}

unsafe extern "C-unwind" fn close(ncid: c_int) -> c_int {
    let Some(real) = REAL.get() else { return code::EINTERNAL };
    // What libnetcdf writes through PnetCDF has been counted already.
    if !clock::is_in_call() {
        uninterrupted(|| report_output(real, ncid));
    }
    // SAFETY: the caller's own call.
    unsafe { (real.close)(ncid) }
}

fn report_output(real: &Pnetcdf, ncid: c_int) -> Option<()> {
    let (to, mut bytes, mut length) = (config::report_now()?, 0, 0);
    // SAFETY: room for each answer. A bad ncid is only an error, and neither call is collective.
    let path = unsafe {
        ((real.put_size)(ncid, &mut bytes) == 0 && bytes > 0).then_some(())?;
        (real.path)(ncid, &mut length, std::ptr::null_mut());
        let mut path = vec![0; length as usize + 1];
        (real.path)(ncid, &mut length, path.as_mut_ptr());
        text(&path[..length as usize])
    };
    report::start(Some(&to));
    let facts = FileReport { path, driver: "pnetcdf".into(), rank: None, variables: Vec::new() };
    let file = Arc::new(OpenFile::new(facts, Access::Created, Some(to), ()));
    let tally = Tally::new(&file, ("*".into(), false));
    tally.add(Direction::Put, Path::Stock, bytes as usize);
    tally.note(Note::WrittenByPnetcdf);
    file.publish(vec![tally.report()]);
    Some(())
}
