//! What libnetcdf says about a variable and its dimensions.

use super::{COMPOUND_CLASS, Int, NAME_BYTES, NcType, Netcdf, VLEN_CLASS, types};
use crate::error::{Error, Result};
use crate::model::{Dims, Element, Number};
use rustc_hash::FxHashMap;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::null_mut;

/// What never changes about a variable.
#[derive(Clone, Debug)]
pub struct VariableInfo {
    pub ncid: c_int,
    pub varid: c_int,
    pub xtype: NcType,
    pub element: Element,
    /// The values are or hold pointers: strings and vlens.
    pub indirect: bool,
    pub dimids: Dims<c_int>,
    /// Each dimension's fixed length, or `usize::MAX` if it is unlimited.
    pub limits: Dims<usize>,
    /// The first dimension is its own group's first unlimited one. Stock's mapped put extends no
    /// other.
    pub has_records: bool,
    /// An unlimited dimension belongs to a group that is not above the variable. libnetcdf then
    /// leaves the variable out of that dimension's length, so it can be the longer of the two.
    pub outruns_dimension: bool,
    /// It is in an HDF5 file that ranks share. We then ask for nothing that makes libnetcdf read its
    /// attributes, as its public inquiries do: that is collective, and stock's call may not do it.
    pub is_shared: bool,
}

/// What never changes about the dimensions of one file, by the group that uses each and its dimid.
/// To say whether one is unlimited, libnetcdf visits them all.
#[derive(Default)]
pub struct Dimensions(FxHashMap<(c_int, c_int), Dimension>);

/// As in [`VariableInfo::limits`] and [`VariableInfo::outruns_dimension`].
struct Dimension {
    limit: usize,
    is_elsewhere: bool,
}

impl VariableInfo {
    pub fn rank(&self) -> usize {
        self.dimids.len()
    }

    /// One value of the caller's buffer, for a call of that memory type.
    pub fn memory_element(&self, memory: NcType) -> Element {
        atomic(memory).unwrap_or(self.element)
    }

    /// The memory type that converts nothing.
    pub fn own_type(&self) -> NcType {
        if self.xtype > types::STRING { types::NAT } else { self.xtype }
    }

    /// Whether values of that memory type can be converted from and to this variable's.
    pub fn accepts(&self, memory: NcType) -> bool {
        let is_number = |xtype| matches!(atomic(xtype), Some(Element::Number(_)));
        memory == types::NAT || memory == self.xtype || (is_number(memory) && is_number(self.xtype))
    }
}

/// The size of one value of an atomic type, or else 0.
pub fn type_bytes(xtype: NcType) -> usize {
    atomic(xtype).map_or(0, Element::size)
}

fn atomic(xtype: NcType) -> Option<Element> {
    Some(Element::Number(match xtype {
        types::BYTE => Number::I8,
        types::UBYTE => Number::U8,
        types::SHORT => Number::I16,
        types::USHORT => Number::U16,
        types::INT => Number::I32,
        types::UINT => Number::U32,
        types::INT64 => Number::I64,
        types::UINT64 => Number::U64,
        types::FLOAT => Number::F32,
        types::DOUBLE => Number::F64,
        types::CHAR => return Some(Element::Bytes(1)),
        types::STRING => return Some(Element::Bytes(size_of::<usize>())),
        _ => return None,
    }))
}

/// Where to put what is asked about a variable: either about its fill, or the rest. Null asks nothing.
#[derive(Default)]
pub(super) struct Answers {
    pub name: *mut c_char,
    pub xtype: Int,
    pub rank: Int,
    pub dimids: Int,
    pub no_fill: Int,
    pub fill: *mut c_void,
}

impl Netcdf {
    pub fn dimension_length(&self, ncid: c_int, dimid: c_int) -> Result<usize> {
        let mut length = 0;
        ask!(self.nc_inq_dimlen(ncid, dimid, &mut length))?;
        Ok(length)
    }

    /// The current lengths of a variable's dimensions. On a parallel file this can be collective.
    pub fn shape(&self, variable: &VariableInfo) -> Result<Dims<usize>> {
        let length = |(&dimid, &limit)| match limit {
            usize::MAX => self.dimension_length(variable.ncid, dimid),
            fixed => Ok(fixed),
        };
        variable.dimids.iter().zip(&variable.limits).map(length).collect()
    }

    /// The unlimited dimensions of a group and of the groups above it.
    fn unlimited_dimensions(&self, ncid: c_int) -> Result<Vec<c_int>> {
        let (mut all, mut group) = (Vec::new(), ncid);
        loop {
            match Self::ids(|count, ids| ask!(self.nc_inq_unlimdims(group, count, ids))) {
                Ok(here) => all.extend(here),
                Err(_) => return Ok(vec![self.overview(ncid)?.1]),
            }
            let child = group;
            if ask!(self.nc_inq_grp_parent(child, &mut group)).is_err() || group == child {
                return Ok(all);
            }
        }
    }

    /// A list of ids, from an inquiry that takes places for their number and for them.
    pub(super) fn ids(inquire: impl Fn(Int, Int) -> Result<()>) -> Result<Vec<c_int>> {
        let mut count = 0;
        inquire(&mut count, null_mut())?;
        let mut ids = vec![0; count as usize];
        if count > 0 {
            inquire(&mut count, ids.as_mut_ptr())?;
        }
        Ok(ids)
    }

    /// Those of `dimids` that are unlimited, and belong to no group at or above `ncid`.
    fn unlimited_elsewhere(&self, ncid: c_int, dimids: &[c_int]) -> Result<Vec<c_int>> {
        let children = |group| Self::ids(|count, ids| ask!(self.nc_inq_grps(group, count, ids)));
        let (mut groups, mut found) = (children(ncid & !0xffff)?, Vec::new());
        if groups.is_empty() {
            return Ok(found);
        }
        let above = Self::ids(|count, ids| ask!(self.nc_inq_dimids(ncid, count, ids, 1)))?;
        let others: Vec<c_int> = dimids.iter().copied().filter(|id| !above.contains(id)).collect();
        while let Some(group) = groups.pop().filter(|_| !others.is_empty()) {
            let here = Self::ids(|count, ids| ask!(self.nc_inq_unlimdims(group, count, ids)))?;
            found.extend(here.into_iter().filter(|id| others.contains(id)));
            groups.extend(children(group)?);
        }
        Ok(found)
    }

    /// It inquires as `nc_inq_var` does, which in a shared file may be collective. Only in an `hdf5`
    /// file are other groups searched for its dimensions.
    pub fn variable(&self, ncid: c_int, varid: c_int, hdf5: bool) -> Result<VariableInfo> {
        self.variable_among(&mut Dimensions::default(), ncid, varid, hdf5, false)
    }

    /// [`Netcdf::variable`], which asks only about dimensions that are not `known`, and adds them.
    pub fn variable_among(
        &self,
        Dimensions(known): &mut Dimensions,
        ncid: c_int,
        varid: c_int,
        hdf5: bool,
        is_shared: bool,
    ) -> Result<VariableInfo> {
        let (mut xtype, mut rank) = (0, 0);
        let answers = Answers { xtype: &mut xtype, rank: &mut rank, ..Answers::default() };
        self.inquire(ncid, varid, is_shared, answers)?;
        let mut dimids: Dims<c_int> = smallvec::smallvec![0; rank as usize];
        let answers = Answers { dimids: dimids.as_mut_ptr(), ..Answers::default() };
        self.inquire(ncid, varid, is_shared, answers)?;
        if dimids.iter().any(|&dimid| !known.contains_key(&(ncid, dimid))) {
            let unlimited = self.unlimited_dimensions(ncid)?;
            let elsewhere = if hdf5 { self.unlimited_elsewhere(ncid, &dimids)? } else { vec![] };
            for &dimid in &dimids {
                let is_elsewhere = elsewhere.contains(&dimid);
                let limit = match is_elsewhere || unlimited.contains(&dimid) {
                    true => usize::MAX,
                    false => self.dimension_length(ncid, dimid)?,
                };
                known.insert((ncid, dimid), Dimension { limit, is_elsewhere });
            }
        }
        let dimensions = dimids.iter().map(|&dimid| &known[&(ncid, dimid)]);
        let limits: Dims<usize> = dimensions.clone().map(|it| it.limit).collect();
        let outruns_dimension = dimensions.clone().any(|it| it.is_elsewhere);
        let has_records =
            limits.first() == Some(&usize::MAX) && self.overview(ncid)?.1 == dimids[0];
        let (element, indirect) = self.describe_type(ncid, xtype)?;
        Ok(VariableInfo {
            ncid,
            varid,
            xtype,
            element,
            indirect,
            dimids,
            limits,
            has_records,
            outruns_dimension,
            is_shared,
        })
    }

    /// `nc_inq_var` and `nc_inq_var_fill`, or for a [shared](VariableInfo::is_shared) variable the
    /// part of them that reads nothing. libnetcdf offers that to the authors of other formats.
    pub(super) fn inquire(
        &self,
        ncid: c_int,
        varid: c_int,
        is_shared: bool,
        answers: Answers,
    ) -> Result<()> {
        let (Answers { name, xtype, rank, dimids, no_fill, fill }, no) = (answers, null_mut());
        match self.c.NC4_inq_var_all.filter(|_| is_shared) {
            // SAFETY: libnetcdf checks the ids, and each pointer is null or has room for the answer.
            #[rustfmt::skip]
            Some(inquire) => Error::check(unsafe {
                inquire(
                    ncid, varid, name, xtype, rank, dimids, no, no, no, no, no, no, no.cast(),
                    no_fill, fill, no, no.cast(), no.cast(), no.cast(),
                )
            }),
            None if no_fill.is_null() => {
                ask!(self.nc_inq_var(ncid, varid, name, xtype, rank, dimids, no))
            }
            None => ask!(self.nc_inq_var_fill(ncid, varid, no_fill, fill)),
        }
    }

    /// Has libnetcdf read the variable's attributes, unless it has them.
    pub fn read_attributes(&self, variable: &VariableInfo) {
        let _ = self.inquire(variable.ncid, variable.varid, false, Answers::default());
    }

    fn describe_type(&self, ncid: c_int, xtype: NcType) -> Result<(Element, bool)> {
        if let Some(element) = atomic(xtype) {
            return Ok((element, xtype == types::STRING));
        }
        let (mut size, mut base, mut fields, mut class) = (0, 0, 0, 0);
        ask!(self.nc_inq_user_type(
            ncid,
            xtype,
            null_mut(),
            &mut size,
            &mut base,
            &mut fields,
            &mut class
        ))?;
        let mut indirect = class == VLEN_CLASS;
        for field in (0..fields as c_int).filter(|_| class == COMPOUND_CLASS) {
            ask!(self.nc_inq_compound_fieldtype(ncid, xtype, field, &mut base))?;
            indirect |= self.describe_type(ncid, base)?.1;
        }
        Ok((Element::Bytes(size), indirect))
    }

    /// The variable's name with the path of its group.
    pub fn full_name(&self, variable: &VariableInfo) -> Result<Vec<u8>> {
        let ncid = variable.ncid;
        let text = |bytes: Vec<u8>| {
            CStr::from_bytes_until_nul(&bytes).map(CString::from).unwrap_or_default()
        };
        let mut name = vec![0u8; NAME_BYTES];
        let answers = Answers { name: name.as_mut_ptr().cast(), ..Answers::default() };
        self.inquire(ncid, variable.varid, variable.is_shared, answers)?;
        let (mut path, mut length) = (Vec::new(), 0);
        if ask!(self.nc_inq_grpname_full(ncid, &mut length, null_mut())).is_ok() {
            let mut group = vec![0u8; length + 2];
            ask!(self.nc_inq_grpname_full(ncid, &mut length, group.as_mut_ptr().cast()))?;
            path = text(group).into_bytes();
        }
        if path.last() != Some(&b'/') {
            path.push(b'/');
        }
        path.extend(text(name).as_bytes());
        Ok(path)
    }

    /// The bytes and the slots of the variable's chunk cache.
    pub fn chunk_cache(&self, variable: &VariableInfo) -> Result<(usize, usize)> {
        let (ncid, varid, mut bytes, mut slots) = (variable.ncid, variable.varid, 0, 0);
        ask!(self.nc_get_var_chunk_cache(ncid, varid, &mut bytes, &mut slots, null_mut()))?;
        Ok((bytes, slots))
    }
}
