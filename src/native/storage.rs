//! The one check of whether the pipeline can store a variable.
//!
//! The pipeline takes a value's place from its index, and asks HDF5 only for the addresses of
//! chunks in the open file. Everything that this relies on is checked in [`Dataset::plan`].

use super::dataset::Dataspace;
use super::hdf5::{Hdf5, Hid, call};
use super::netcdf::VariableInfo;
use super::{Dataset, Hdf5File, Recipe};
use crate::codec;
use crate::error::{Error, ErrorKind, Result};
use crate::model::{Dims, Element, Filter, FilterParameters, Plan};
use crate::note::Note;
use std::ffi::c_int;
use std::ptr::null_mut;

const CONTIGUOUS: c_int = 1;
pub(super) const CHUNKED: c_int = 2;
const VIRTUAL: c_int = 3;
const NATIVE_ORDER: c_int = cfg!(target_endian = "big") as c_int;
const FILL_NEVER: c_int = 1;
const FILL_UNDEFINED: c_int = 0;

impl Dataset {
    /// Whether HDF5 reads and writes other datasets in this one's place, out of our sight.
    pub fn is_virtual(&self) -> Result<bool> {
        let list = self.hdf5.own(call!(self.hdf5, H5Dget_create_plist(self.id)))?;
        Ok(call!(self.hdf5, H5Pget_layout(list.1))? == VIRTUAL)
    }

    /// Whether HDF5 takes space for the dataset as it grows. True if that cannot be told.
    ///
    /// Asking changes nothing in the file. So it is not told of strings and vlens: their creation list
    /// reads the fill value from a heap, and HDF5 then prefers that heap for new values.
    pub fn allocates_early(&self) -> bool {
        const FLOAT: c_int = 1;
        let hdf5 = self.hdf5;
        let ask = || {
            let datatype = hdf5.own(call!(hdf5, H5Dget_type(self.id)))?;
            // SAFETY: HDF5 checks the id.
            let is_char = unsafe { (hdf5.c.H5Tget_size)(datatype.1) } == 1;
            if call!(hdf5, H5Tget_class(datatype.1))? > FLOAT && !is_char {
                return Ok(true);
            }
            allocates_early(hdf5, hdf5.own(call!(hdf5, H5Dget_create_plist(self.id)))?.1)
        };
        ask().unwrap_or(true)
    }

    /// Makes the dataset long enough to have `index`, and gives its extent.
    pub fn extend_to(&self, index: &[usize]) -> Result<Dims<usize>> {
        self.extend_to_at_least(|axis| index[axis] + 1)
    }

    /// Gives the new extent. It never makes the dataset shorter.
    pub(super) fn extend_to_at_least(
        &self,
        length: impl Fn(usize) -> usize,
    ) -> Result<Dims<usize>> {
        let old = self.extent()?;
        let new: Dims<usize> =
            old.iter().zip(0..).map(|(&old, axis)| old.max(length(axis))).collect();
        if new != old {
            let lengths: Dims<u64> = new.iter().map(|&length| length as u64).collect();
            call!(self.hdf5, H5Dset_extent(self.id, lengths.as_ptr()))?;
        }
        Ok(new)
    }

    /// The plan for `variable` of `file`, which libnetcdf reads and writes with `memory_type`.
    pub fn plan(
        &self,
        space: &Dataspace,
        recipe: Option<&Recipe>,
        file: Hdf5File,
        variable: &VariableInfo,
        memory_type: Hid,
    ) -> Result<std::result::Result<Plan, Note>> {
        self.check(space, file.contains(self)?, recipe, None, variable, memory_type)
    }

    /// With the creation property list that has been `kept`, it reads nothing from the file.
    fn check(
        &self,
        Dataspace { extent, most, is_null }: &Dataspace,
        is_in_file: bool,
        recipe: Option<&Recipe>,
        kept: Option<Hid>,
        variable: &VariableInfo,
        memory_type: Hid,
    ) -> Result<std::result::Result<Plan, Note>> {
        let hdf5 = self.hdf5;
        let (element, limits) = (variable.element, variable.limits.clone());
        let fits = |(&length, &limit)| limit == usize::MAX || length == limit;
        let is_bounded = |(&most, &limit)| limit == usize::MAX && most != usize::MAX;
        let obstacles = [
            (variable.indirect, Note::Indirect),
            (!is_in_file, Note::Linked),
            (variable.outruns_dimension, Note::ForeignDimension),
            (*is_null || extent.len() != limits.len(), Note::Shape),
            (!extent.iter().zip(&limits).all(fits), Note::Shape),
            (most.iter().zip(&limits).any(is_bounded), Note::Bounded),
        ];
        if let Some((_, obstacle)) = obstacles.into_iter().find(|(applies, _)| *applies) {
            return Ok(Err(obstacle));
        }
        let datatype = hdf5.own(call!(hdf5, H5Dget_type(self.id)))?;
        let Some(swap) = needs_swap(hdf5, datatype.1, memory_type, element)? else {
            return Ok(Err(Note::ForeignType));
        };
        if let Some(plan) = recipe.and_then(|recipe| recipe.plan(element, swap, &limits)) {
            return Ok(Ok(plan));
        }
        let list = hdf5.own(match kept {
            Some(list) => call!(hdf5, H5Iinc_ref(list)).map(|_| list),
            None => call!(hdf5, H5Dget_create_plist(self.id)),
        })?;
        let layout = call!(hdf5, H5Pget_layout(list.1))?;
        let chunk = match layout {
            CHUNKED => chunk_shape(hdf5, list.1, limits.len())?,
            CONTIGUOUS if *extent == limits && call!(hdf5, H5Pget_external_count(list.1))? == 0 => {
                Some(Plan::blocks(&limits, element.size()))
            }
            _ => None,
        };
        let Some(chunk) = chunk else { return Ok(Err(Note::Layout)) };
        // Offsets within a chunk, and within contiguous storage, must not overflow.
        let whole = if layout == CHUNKED { &chunk } else { &limits };
        let bytes =
            whole.iter().try_fold(element.size(), |bytes, &length| bytes.checked_mul(length));
        let bytes = bytes.filter(|&bytes| bytes < 1 << 60 && !chunk.contains(&0));
        let filters = match filters(hdf5, list.1, bytes.ok_or(Error::new(ErrorKind::File))?)? {
            Ok(filters) => filters,
            Err(obstacle) => return Ok(Err(obstacle)),
        };
        let fill = fill(hdf5, list.1, datatype.1, element.size())?;
        let contiguous = layout == CONTIGUOUS;
        let allocates_early = allocates_early(hdf5, list.1)?;
        let plan =
            Plan { element, swap, limits, chunk, contiguous, allocates_early, filters, fill };
        recipe.inspect(|recipe| recipe.note_checked(&plan));
        Ok(Ok(plan))
    }
}

/// What [`Dataset::plan`] takes from a dataset's header, kept for a time when that must not be read.
///
/// Its id stays open if it is merely dropped.
pub struct Header {
    dataset: Dataset,
    list: Hid,
    file: u64,
}

impl Header {
    pub fn read(dataset: Dataset) -> Result<Self> {
        let [file, _] = dataset.hdf5.identity(dataset.id)?;
        Ok(Self { dataset, list: call!(dataset.hdf5, H5Dget_create_plist(dataset.id))?, file })
    }

    /// [`Dataset::plan`], for the file with that [number](Hdf5File::number).
    pub fn plan(
        &self,
        file: u64,
        variable: &VariableInfo,
        memory_type: Hid,
    ) -> Result<std::result::Result<Plan, Note>> {
        let space = self.dataset.dataspace()?;
        self.dataset.check(&space, self.file == file, None, Some(self.list), variable, memory_type)
    }

    pub fn close(self) {
        drop(self.dataset.hdf5.own(Ok(self.list)));
    }
}

/// Whether stored values are `element`s in the other byte order. None if they are something else.
fn needs_swap(hdf5: &Hdf5, stored: Hid, memory: Hid, element: Element) -> Result<Option<bool>> {
    // SAFETY: HDF5 checks the id.
    if unsafe { (hdf5.c.H5Tget_size)(stored) } != element.size() || element.size() == 0 {
        return Ok(None);
    }
    let native = hdf5.own(call!(hdf5, H5Tget_native_type(stored, 0)))?;
    let same = |other| Ok::<_, Error>(call!(hdf5, H5Tequal(stored, other))? > 0);
    if let Element::Bytes(_) = element {
        return Ok((same(memory)? && same(native.1)?).then_some(false));
    }
    let order = call!(hdf5, H5Tget_order(stored))?;
    let ordered = hdf5.quietly(|| call!(hdf5, H5Tset_order(native.1, order))).is_ok();
    Ok((ordered && order <= 1 && same(native.1)?)
        .then_some(order != NATIVE_ORDER && element.size() > 1))
}

fn allocates_early(hdf5: &Hdf5, list: Hid) -> Result<bool> {
    const EARLY: c_int = 1;
    let mut time = 0;
    call!(hdf5, H5Pget_alloc_time(list, &mut time))?;
    Ok(time == EARLY)
}

/// None if edge chunks are stored unfiltered.
fn chunk_shape(hdf5: &Hdf5, list: Hid, rank: usize) -> Result<Option<Dims<usize>>> {
    let (mut chunk, mut options) = (vec![0u64; rank], 0);
    call!(hdf5, H5Pget_chunk(list, rank as c_int, chunk.as_mut_ptr()))?;
    call!(hdf5, H5Pget_chunk_opts(list, &mut options))?;
    Ok((options == 0).then(|| chunk.iter().map(|&length| length as usize).collect()))
}

/// The chain of filters for chunks of `chunk_bytes`, if we run them all.
fn filters(
    hdf5: &Hdf5,
    list: Hid,
    chunk_bytes: usize,
) -> Result<std::result::Result<Vec<Filter>, Note>> {
    let mut chain = Vec::new();
    for index in 0..call!(hdf5, H5Pget_nfilters(list))? as u32 {
        // With room for one more, a list that is too long is not taken for a shorter one.
        let (mut flags, mut values) = (0, [0; FilterParameters::MOST + 1]);
        let (mut count, no) = (values.len(), null_mut());
        let id = call!(
            hdf5,
            H5Pget_filter2(
                list,
                index,
                &mut flags,
                &mut count,
                values.as_mut_ptr(),
                0,
                no,
                null_mut()
            )
        )?;
        let (id, values) = (id as u32, &values[..count.min(values.len())]);
        let foreign = || hdf5.foreign_filter(id, values, &chain, chunk_bytes);
        let own = |filter| hdf5.check_own_codec(id).map(|()| filter);
        match codec::parse(id, values)?.map_or_else(foreign, own) {
            Ok(filter) => chain.push(filter),
            Err(obstacle) => return Ok(Err(obstacle)),
        }
    }
    Ok(Ok(chain))
}

fn fill(hdf5: &Hdf5, list: Hid, datatype: Hid, size: usize) -> Result<Option<Vec<u8>>> {
    let (mut time, mut defined) = (0, 0);
    call!(hdf5, H5Pget_fill_time(list, &mut time))?;
    call!(hdf5, H5Pfill_value_defined(list, &mut defined))?;
    if time == FILL_NEVER || defined == FILL_UNDEFINED {
        return Ok(None);
    }
    let mut value = vec![0u8; size];
    call!(hdf5, H5Pget_fill_value(list, datatype, value.as_mut_ptr().cast()))?;
    Ok(Some(value))
}
