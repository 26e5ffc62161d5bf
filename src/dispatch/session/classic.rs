//! The variables of classic files that have been put or got, for staging and for the report.
//!
//! They are not kept in the session, because a call on a classic file never takes the library lock.

use super::{File, Route, tally_for};
use crate::error::Result;
use crate::native::Stack;
use crate::native::netcdf::{Format, VariableInfo};
use crate::note::Note;
use crate::report::{OpenFile, Tally};
use crate::sys::lock;
use crate::sys::signals::Section;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};

pub type Counted = (Arc<VariableInfo>, Arc<Tally>);
/// The stack's index, the ncid and the varid.
type Key = (usize, c_int, c_int);

struct Known {
    variables: BTreeMap<Key, Counted>,
    /// The files that are reported, by the first of their keys, each with why it is left to libnetcdf.
    reported: BTreeMap<Key, (Arc<OpenFile>, Option<Note>)>,
}

/// It is only locked under a classic file's lock or the library lock, so no `fork` catches it held.
static KNOWN: Mutex<Known> =
    Mutex::new(Known { variables: BTreeMap::new(), reported: BTreeMap::new() });

fn with_known<R>(work: impl FnOnce(&mut Known) -> R) -> R {
    let _section = Section::enter();
    work(&mut lock(&KNOWN))
}

fn keys_of_file(stack: &Stack, ncid: c_int) -> RangeInclusive<Key> {
    (stack.index, ncid & !0xffff, c_int::MIN)..=(stack.index, ncid | 0xffff, c_int::MAX)
}

/// Has the variables of a classic file counted for its report, from nothing.
pub fn count_for(file: &File) {
    let Some(reporting) = file.reporting.clone().filter(|_| file.format == Format::Classic) else {
        return;
    };
    forget(file.stack, file.ncid);
    let why = if let Route::Forward { why, .. } = &file.route { Some(why.clone()) } else { None };
    let key = *keys_of_file(file.stack, file.ncid).start();
    with_known(|known| known.reported.insert(key, (reporting, why)));
}

/// Call under the file's lock.
pub fn variable(stack: &Stack, ncid: c_int, varid: c_int) -> Result<Counted> {
    let key = (stack.index, ncid, varid);
    if let Some(counted) = with_known(|known| known.variables.get(&key).cloned()) {
        return Ok(counted);
    }
    let info = Arc::new(stack.netcdf.variable(ncid, varid, false)?);
    let (file, why) =
        with_known(|known| known.reported.get(keys_of_file(stack, ncid).start()).cloned()).unzip();
    let tally = tally_for(stack, &info, file.as_ref());
    why.flatten().into_iter().for_each(|why| tally.note(why));
    Ok(with_known(|known| known.variables.entry(key).or_insert((info, tally)).clone()))
}

pub fn variables_of(stack: &Stack, ncid: c_int) -> Vec<Counted> {
    let keys = keys_of_file(stack, ncid);
    with_known(|known| known.variables.range(keys).map(|(_, it)| it.clone()).collect())
}

pub fn forget(stack: &Stack, ncid: c_int) {
    with_known(|Known { variables, reported }| {
        reported.remove(keys_of_file(stack, ncid).start());
        while let Some((&key, _)) = variables.range(keys_of_file(stack, ncid)).next() {
            variables.remove(&key);
        }
    });
}
