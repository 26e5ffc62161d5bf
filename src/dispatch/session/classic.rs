//! The variables of classic files that have been put or got, for staging and for the report.
//!
//! They are not kept in the session, because a call on a classic file never takes the library lock.

use crate::error::Result;
use crate::native::Stack;
use crate::native::netcdf::VariableInfo;
use crate::report::Tally;
use crate::sys::lock;
use crate::sys::signals::Section;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};

pub type Counted = (Arc<VariableInfo>, Arc<Tally>);
/// The stack's index, the ncid and the varid.
type Key = (usize, c_int, c_int);

/// It is only locked under a classic file's lock or the library lock, so no `fork` catches it held.
static VARIABLES: Mutex<BTreeMap<Key, Counted>> = Mutex::new(BTreeMap::new());

fn with_variables<R>(work: impl FnOnce(&mut BTreeMap<Key, Counted>) -> R) -> R {
    let _section = Section::enter();
    work(&mut lock(&VARIABLES))
}

fn keys_of_file(stack: &Stack, ncid: c_int) -> RangeInclusive<Key> {
    (stack.index, ncid & !0xffff, c_int::MIN)..=(stack.index, ncid | 0xffff, c_int::MAX)
}

/// Call under the file's lock.
pub fn variable(stack: &Stack, ncid: c_int, varid: c_int) -> Result<Counted> {
    let key = (stack.index, ncid, varid);
    if let Some(known) = with_variables(|all| all.get(&key).cloned()) {
        return Ok(known);
    }
    let new = (Arc::new(stack.netcdf.variable(ncid, varid, false)?), Arc::default());
    Ok(with_variables(|all| all.entry(key).or_insert(new).clone()))
}

pub fn variables_of(stack: &Stack, ncid: c_int) -> Vec<Counted> {
    with_variables(|all| all.range(keys_of_file(stack, ncid)).map(|(_, it)| it.clone()).collect())
}

/// The file's variables count from nothing again.
pub fn forget(stack: &Stack, ncid: c_int) {
    with_variables(|all| {
        while let Some((&key, _)) = all.range(keys_of_file(stack, ncid)).next() {
            all.remove(&key);
        }
    });
}
