//! Safe calls into the real libnetcdf.

use super::{Library, functions};
use crate::error::{Error, Result, code};
use crate::model::{Dims, Direction, Element, Number, Slab};
use rustc_hash::FxHashMap;
use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::ptr::{null, null_mut};

pub type NcType = c_int;

/// The atomic types, and `NAT` for "the variable's own".
pub mod types {
    use super::NcType;

    pub const NAT: NcType = 0;
    pub const BYTE: NcType = 1;
    pub const CHAR: NcType = 2;
    pub const SHORT: NcType = 3;
    pub const INT: NcType = 4;
    pub const FLOAT: NcType = 5;
    pub const DOUBLE: NcType = 6;
    pub const UBYTE: NcType = 7;
    pub const USHORT: NcType = 8;
    pub const UINT: NcType = 9;
    pub const INT64: NcType = 10;
    pub const UINT64: NcType = 11;
    pub const STRING: NcType = 12;
}

/// The bits of a create or open mode that we look at.
pub mod mode {
    use std::ffi::c_int;

    pub const WRITE: c_int = 0x1;
    pub const DISKLESS: c_int = 0x8;
    pub const MMAP: c_int = 0x10;
    pub const DATA_64BIT: c_int = 0x20;
    pub const OFFSET_64BIT: c_int = 0x200;
    pub const NETCDF4: c_int = 0x1000;
    pub const INMEMORY: c_int = 0x8000;
    /// Ours, and netCDF 4.10's name for the same bit, `NC_UDF7`.
    pub const HDF5GDS: c_int = 0x80_0000;
}

const VLEN_CLASS: c_int = 13;
const COMPOUND_CLASS: c_int = 16;
const FORMATX_NC3: c_int = 1;
const FORMATX_HDF5: c_int = 2;
const FORMATX_PNETCDF: c_int = 4;
const FORMAT_NETCDF4_CLASSIC: c_int = 4;
/// `NC_MAX_NAME` and the terminator.
const NAME_BYTES: usize = 257;

type Int = *mut c_int;
type Size = *mut usize;
type Index = *const usize;

functions!(Functions {
    nc_inq_libvers() -> *const c_char,
    nc_initialize() -> c_int,
    nc_abort(c_int) -> c_int,
    nc_enddef(c_int) -> c_int,
    nc_redef(c_int) -> c_int,
    nc_sync(c_int) -> c_int,
    nc_inq_format(c_int, Int) -> c_int,
    nc_inq_format_extended(c_int, Int, Int) -> c_int,
    nc_inq(c_int, Int, Int, Int, Int) -> c_int,
    nc_inq_dimlen(c_int, c_int, Size) -> c_int,
    nc_inq_unlimdims(c_int, Int, Int) -> c_int,
    nc_inq_dimids(c_int, Int, Int, c_int) -> c_int,
    nc_inq_grps(c_int, Int, Int) -> c_int,
    nc_inq_grp_parent(c_int, Int) -> c_int,
    nc_inq_grpname_full(c_int, Size, *mut c_char) -> c_int,
    nc_inq_var(c_int, c_int, *mut c_char, Int, Int, Int, Int) -> c_int,
    nc_inq_var_fill(c_int, c_int, Int, *mut c_void) -> c_int,
    nc_get_var_chunk_cache(c_int, c_int, Size, Size, *mut f32) -> c_int,
    nc_inq_att(c_int, c_int, *const c_char, Int, Size) -> c_int,
    nc_get_att(c_int, c_int, *const c_char, *mut c_void) -> c_int,
    nc_get_att_double(c_int, c_int, *const c_char, *mut f64) -> c_int,
    nc_inq_user_type(c_int, NcType, *mut c_char, Size, Int, Size, Int) -> c_int,
    nc_inq_compound_fieldtype(c_int, NcType, c_int, Int) -> c_int,
    ;
    nc_inq_var_quantize(c_int, c_int, Int, Int) -> c_int,
    nc_inq_user_format(c_int, *mut *mut c_void, *mut c_char) -> c_int,
    NC4_inq_var_all(
        c_int, c_int, *mut c_char, Int, Int, Int, Int, Int, Int, Int, Int, Int, Size, Int,
        *mut c_void, Int, *mut c_uint, Size, *mut c_uint
    ) -> c_int,
    nc_reclaim_data(c_int, NcType, *mut c_void, usize) -> c_int,
});

type Vars = unsafe extern "C" fn(c_int, c_int, Index, Index, *const isize, *mut c_void) -> c_int;
/// What follows `nc_put_vars` in the function's name, by memory type.
const SUFFIXES: [&str; 13] = [
    "",
    "_schar",
    "_text",
    "_short",
    "_int",
    "_float",
    "_double",
    "_uchar",
    "_ushort",
    "_uint",
    "_longlong",
    "_ulonglong",
    "_string",
];

pub struct Netcdf {
    pub(super) c: Functions,
    put_vars: Vec<Vars>,
    get_vars: Vec<Vars>,
}

/// A file's format.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Hdf5 {
        classic_model: bool,
    },
    /// CDF-1, 2 or 5.
    Classic,
    /// One that the program has registered. It may crash on any inquiry that we make.
    User,
    Other,
}

impl Format {
    pub fn is_hdf5(self) -> bool {
        matches!(self, Self::Hdf5 { .. })
    }

    pub fn is_classic_model(self) -> bool {
        self == Self::Hdf5 { classic_model: true }
    }
}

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

    /// The memory type that converts nothing. With `NAT`, libnetcdf would inquire about the variable.
    pub fn own_type(&self) -> NcType {
        if self.xtype > types::STRING { types::NAT } else { self.xtype }
    }

    /// Whether values of that memory type can be converted from and to this variable's.
    pub fn accepts(&self, memory: NcType) -> bool {
        let is_number = |xtype| matches!(atomic(xtype), Some(Element::Number(_)));
        memory == types::NAT || memory == self.xtype || (is_number(memory) && is_number(self.xtype))
    }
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
struct Answers {
    name: *mut c_char,
    xtype: Int,
    rank: Int,
    dimids: Int,
    no_fill: Int,
    fill: *mut c_void,
}

/// Makes an inquiry. Its arguments are ids, nulls, and pointers to locals of the declared size.
macro_rules! ask {
    ($netcdf:ident.$function:ident($($arg:expr),*)) => {
        // SAFETY: libnetcdf checks the ids, and each pointer is null or has room for the answer.
        Error::check(unsafe { ($netcdf.c.$function)($($arg),*) })
    };
}

mod fill;

impl Netcdf {
    pub(super) fn bind(library: &Library) -> Result<Self> {
        let missing = |name: &str| {
            let cause = format!("this libnetcdf has no {name}; use one built with netCDF-4");
            Error::because(code::ENOTBUILT, cause)
        };
        let family = |stem: &str| -> Result<Vec<Vars>> {
            let names = SUFFIXES.iter().map(|suffix| format!("{stem}{suffix}"));
            // SAFETY: the whole family has this signature, but for the buffer's pointee.
            names
                .map(|name| unsafe { library.function(&name) }.ok_or_else(|| missing(&name)))
                .collect()
        };
        let c = Functions::load(library).map_err(missing)?;
        Ok(Self { c, put_vars: family("nc_put_vars")?, get_vars: family("nc_get_vars")? })
    }

    pub fn initialize(&self) -> Result<()> {
        ask!(self.nc_initialize())
    }

    pub fn abort(&self, ncid: c_int) {
        let _ = ask!(self.nc_abort(ncid));
    }

    pub fn redefine(&self, ncid: c_int) {
        let _ = ask!(self.nc_redef(ncid));
    }

    /// Has definitions and attributes written, as `nc_close` would, and leaves the mode as it is.
    pub fn save_definitions(&self, ncid: c_int) {
        // The classic model does not sync in define mode. Leaving that mode syncs by itself.
        match ask!(self.nc_enddef(ncid)) {
            Ok(()) => self.redefine(ncid),
            Err(_) => drop(ask!(self.nc_sync(ncid))),
        }
    }

    pub fn format(&self, ncid: c_int) -> Format {
        let (mut format, mut mode) = (0, 0);
        match ask!(self.nc_inq_format_extended(ncid, &mut format, &mut mode)).map(|()| format) {
            Ok(FORMATX_HDF5) => Format::Hdf5 { classic_model: self.is_classic_model(ncid) },
            Ok(FORMATX_NC3 | FORMATX_PNETCDF) => Format::Classic,
            _ => Format::Other,
        }
    }

    fn is_classic_model(&self, ncid: c_int) -> bool {
        let mut format = 0;
        ask!(self.nc_inq_format(ncid, &mut format)).is_ok() && format == FORMAT_NETCDF4_CLASSIC
    }

    /// The number of variables, and the first unlimited dimension or -1.
    pub fn overview(&self, ncid: c_int) -> Result<(c_int, c_int)> {
        let (mut variables, mut unlimited) = (0, -1);
        ask!(self.nc_inq(ncid, null_mut(), &mut variables, null_mut(), &mut unlimited))?;
        Ok((variables, unlimited))
    }

    fn dimension_length(&self, ncid: c_int, dimid: c_int) -> Result<usize> {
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
    fn ids(inquire: impl Fn(Int, Int) -> Result<()>) -> Result<Vec<c_int>> {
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

    /// Never collective. Only in an `hdf5` file are other groups searched for its dimensions.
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
    fn inquire(&self, ncid: c_int, varid: c_int, is_shared: bool, answers: Answers) -> Result<()> {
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

    /// The real `nc_put_vars` or `nc_get_vars`, on values that lie packed in `buffer`.
    pub fn transfer(
        &self,
        direction: Direction,
        variable: &VariableInfo,
        slab: &Slab,
        memory: NcType,
        buffer: &mut [u8],
    ) -> Result<()> {
        let size = variable.memory_element(memory).size();
        assert!(buffer.len() >= if slab.is_empty() { 0 } else { slab.values() * size });
        assert_eq!(slab.axes.len(), variable.rank());
        let count: Dims<usize> = slab.axes.iter().map(|axis| axis.count).collect();
        let stride: Dims<isize> = slab.axes.iter().map(|axis| axis.stride as isize).collect();
        let stride = if stride.is_empty() { null() } else { stride.as_ptr() };
        let family = if direction == Direction::Put { &self.put_vars } else { &self.get_vars };
        let start = slab.start();
        // SAFETY: the arrays have the variable's rank, and the buffer holds the slab.
        Error::check(unsafe {
            family[memory as usize](
                variable.ncid,
                variable.varid,
                start.as_ptr(),
                count.as_ptr(),
                stride,
                buffer.as_mut_ptr().cast(),
            )
        })
    }

    /// [`Netcdf::transfer`] of the one value at `index`, in the variable's own type.
    pub fn transfer_one(
        &self,
        direction: Direction,
        variable: &VariableInfo,
        index: &[usize],
        value: &mut [u8],
    ) -> Result<()> {
        let ones: Dims<usize> = smallvec::smallvec![1; index.len()];
        self.transfer(
            direction,
            variable,
            &Slab::new(index, &ones, None, None, false),
            variable.own_type(),
            value,
        )
    }

    /// [`Netcdf::transfer`] of no value, unless the variable is a scalar.
    pub fn transfer_none(
        &self,
        direction: Direction,
        variable: &VariableInfo,
        memory: NcType,
    ) -> Result<()> {
        let zeros: Dims<usize> = smallvec::smallvec![0; variable.rank()];
        let mut value = vec![0; variable.memory_element(memory).size()];
        self.transfer(
            direction,
            variable,
            &Slab::new(&zeros, &zeros, None, None, false),
            memory,
            &mut value,
        )
    }

    /// Frees what a get allocated for the one value in `value`.
    pub fn reclaim(&self, variable: &VariableInfo, mut value: Vec<u8>) {
        if let Some(reclaim) = self.c.nc_reclaim_data.filter(|_| variable.indirect) {
            // SAFETY: the value is all zeros, or came from libnetcdf.
            unsafe { reclaim(variable.ncid, variable.xtype, value.as_mut_ptr().cast(), 1) };
        }
    }
}
