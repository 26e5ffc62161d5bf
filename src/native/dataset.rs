//! A dataset that libnetcdf has open, and where its chunks are.

use super::Hdf5File;
use super::hdf5::{DEFAULT, Hdf5, Hid, call};
use super::netcdf::{Netcdf, VariableInfo};
use crate::error::{Error, ErrorKind, Result};
use crate::model::Dims;
use std::ffi::{CStr, c_int, c_uint, c_void};
use std::ptr::null;

/// libnetcdf's id of a dataset. We hold no reference: it is ours to use until libnetcdf closes it.
#[derive(Clone, Copy)]
pub struct Dataset {
    pub hdf5: &'static Hdf5,
    pub id: Hid,
}

pub enum ChunkLookup {
    Missing,
    /// The filters whose bits are set were skipped when the chunk was written.
    Found {
        skipped: u32,
    },
}

/// The chunk cache that HDF5 has for a dataset, as libnetcdf and the program have set it.
#[derive(Clone, Copy)]
pub struct StockCache {
    pub bytes: usize,
    /// It holds no more chunks than this.
    pub slots: usize,
    /// Scattered values of a larger unfiltered chunk are moved 64 KiB at a time, not one by one.
    pub sieves: bool,
}

pub struct Dataspace {
    pub extent: Dims<usize>,
    /// How far each dimension can grow, or `usize::MAX` if it is unlimited.
    pub most: Dims<usize>,
    /// It has no dimension, like a scalar, but no value either.
    pub is_null: bool,
}

const UNDEFINED_ADDRESS: u64 = u64::MAX;

fn coordinates(key: &[usize]) -> Dims<u64> {
    key.iter().map(|&at| at as u64).collect()
}

/// The private function in which a direct read fails if the chunk is missing, while damage starts
/// deeper down. That is the quickest way to tell, but is known only of the releases that we test.
fn function_that_misses_chunks(hdf5: &Hdf5) -> Option<&'static CStr> {
    matches!(hdf5.version, (1, 10, 6..=8) | (1, 14, 3..=6) | (2, 2, 0))
        .then_some(c"H5D__chunk_direct_read")
}

impl Dataset {
    /// The address of its header: the same for every id of one dataset, whichever open of its file
    /// the id came from. A reference holds just that, and is made without reading the header.
    pub fn address(&self) -> Result<u64> {
        const OBJECT: c_int = 0;
        let mut reference = UNDEFINED_ADDRESS;
        if let Some(create) = self.hdf5.c.H5Rcreate
            // SAFETY: a reference to an object has eight bytes. A wider address is not stored.
            && unsafe { create((&raw mut reference).cast(), self.id, c".".as_ptr(), OBJECT, -1) } < 0
        {
            return Err(Error::new(ErrorKind::File));
        }
        match reference {
            UNDEFINED_ADDRESS => Ok(self.hdf5.identity(self.id)?[1]),
            address => Ok(address),
        }
    }

    pub fn extent(&self) -> Result<Dims<usize>> {
        Ok(self.dataspace()?.extent)
    }

    pub fn dataspace(&self) -> Result<Dataspace> {
        let hdf5 = self.hdf5;
        let space = hdf5.own(call!(hdf5, H5Dget_space(self.id)))?;
        let rank = call!(hdf5, H5Sget_simple_extent_ndims(space.1))?;
        let mut extent: Dims<u64> = smallvec::smallvec![0; rank as usize];
        let mut most = extent.clone();
        call!(hdf5, H5Sget_simple_extent_dims(space.1, extent.as_mut_ptr(), most.as_mut_ptr()))?;
        let is_null = rank == 0 && call!(hdf5, H5Sget_simple_extent_npoints(space.1))? == 0;
        let lengths = |lengths: Dims<u64>| lengths.iter().map(|&length| length as usize).collect();
        Ok(Dataspace { extent: lengths(extent), most: lengths(most), is_null })
    }

    /// libnetcdf is asked, since HDF5 copies a whole property list to answer. They differ only if
    /// HDF5 has ignored the program's setting, because the dataset is open twice.
    pub fn stock_cache(&self, netcdf: &Netcdf, variable: &VariableInfo) -> Result<StockCache> {
        match netcdf.chunk_cache(variable)? {
            // libnetcdf may not have passed this size on.
            (0, _) => self.hdf5_cache(),
            (bytes, slots) => Ok(self.cache_of(bytes, slots)),
        }
    }

    /// The same for a file in memory, which may have HDF5's default in place of libnetcdf's. That is
    /// only worth asking about if it could be too small for the variable's `extent`.
    pub fn image_cache(
        &self,
        netcdf: &Netcdf,
        variable: &VariableInfo,
        extent: &[usize],
    ) -> Result<StockCache> {
        const SMALLEST_DEFAULT: usize = 1 << 20;
        let bytes =
            extent.iter().fold(variable.element.size(), |bytes, &it| bytes.saturating_mul(it));
        if bytes > SMALLEST_DEFAULT {
            self.hdf5_cache()
        } else {
            self.stock_cache(netcdf, variable)
        }
    }

    /// The same from HDF5 itself. For a shared file, libnetcdf does not pass on its default.
    pub fn hdf5_cache(&self) -> Result<StockCache> {
        let (hdf5, mut bytes, mut slots) = (self.hdf5, 0, 0);
        let list = hdf5.own(call!(hdf5, H5Dget_access_plist(self.id)))?;
        call!(hdf5, H5Pget_chunk_cache(list.1, &mut slots, &mut bytes, &mut 0.0))?;
        Ok(self.cache_of(bytes, slots))
    }

    fn cache_of(&self, bytes: usize, slots: usize) -> StockCache {
        StockCache { bytes, slots, sieves: self.hdf5.version >= (2, 0, 0) }
    }

    /// True if no chunk has ever been stored.
    pub fn has_no_chunks(&self, rank: usize) -> bool {
        let (hdf5, origin, mut size) = (self.hdf5, coordinates(&vec![0; rank]), 0);
        // This gives no size and no error for a dataset that has no index. Only then is it worth
        // making sure, which takes time in proportion to the chunk count.
        let first = hdf5.quietly(|| {
            call!(hdf5, H5Dget_chunk_storage_size(self.id, origin.as_ptr(), &mut size))
        });
        // SAFETY: HDF5 checks the id.
        first.is_ok() && size == 0 && unsafe { (hdf5.c.H5Dget_storage_size)(self.id) == 0 }
    }

    /// [`Hdf5File::driver_handle`] of the file that the dataset is in.
    pub fn driver_handle(&self) -> Option<usize> {
        self.hdf5.driver_handle_of(self.id)
    }

    /// [`Hdf5File::flush`] of the file that the dataset is in.
    pub fn flush_file(&self) {
        // H5Fflush takes the id of any object in the file.
        Hdf5File { hdf5: self.hdf5, id: self.id }.flush();
    }

    /// The address of contiguous storage, once there is any.
    pub fn contiguous_address(&self) -> Option<u64> {
        // SAFETY: HDF5 checks the id.
        let address = self.hdf5.quietly(|| unsafe { (self.hdf5.c.H5Dget_offset)(self.id) });
        (address != UNDEFINED_ADDRESS).then_some(address)
    }

    /// `H5Dread_chunk`.
    ///
    /// # Safety
    /// The file's driver must accept `buffer` for a read of the stored chunk.
    pub unsafe fn read_chunk(&self, key: &[usize], buffer: *mut c_void) -> Result<ChunkLookup> {
        let (c, at, mut skipped) = (&self.hdf5.c, coordinates(key), 0);
        self.hdf5.quietly(|| {
            let mut room = isize::MAX as usize;
            // SAFETY: promised by the caller; HDF5 hands the pointer to the driver untouched.
            let status = unsafe {
                match (c.H5Dread_chunk2, c.H5Dread_chunk) {
                    (Some(read), _) => {
                        read(self.id, DEFAULT, at.as_ptr(), &mut skipped, buffer, &mut room)
                    }
                    (None, Some(read)) => read(self.id, DEFAULT, at.as_ptr(), &mut skipped, buffer),
                    (None, None) => return Err(Error::new(ErrorKind::Unavailable)),
                }
            };
            match status {
                0.. => Ok(ChunkLookup::Found { skipped }),
                _ if self.is_missing(key)? => Ok(ChunkLookup::Missing),
                _ => Err(Error::new(ErrorKind::File)),
            }
        })
    }

    /// The stored length of a chunk of a filtered dataset, if the file has it.
    pub fn filtered_chunk_len(&self, key: &[usize]) -> Result<Option<usize>> {
        let (hdf5, at, mut len) = (self.hdf5, coordinates(key), 0);
        let is_known_to_miss = || {
            function_that_misses_chunks(hdf5).is_some()
                && hdf5.failed_in(c"H5D__get_chunk_storage_size")
        };
        hdf5.quietly(|| {
            match call!(hdf5, H5Dget_chunk_storage_size(self.id, at.as_ptr(), &mut len)) {
                Ok(_) if len > 0 => Ok(Some(len as usize)),
                Err(_) if is_known_to_miss() => Ok(None),
                // An ordinary read gives fill for a missing chunk, and fails on a damaged index.
                _ => self.read_one_value(key).map(|()| None),
            }
        })
    }

    /// Copies a chunk as it is stored, and gives its filter mask. Fails unless `bytes` has its length.
    ///
    /// # Safety
    /// The dataset has filters. Of any other, HDF5 tells the length that a chunk should have, but
    /// copies as much as a damaged index says.
    pub unsafe fn copy_filtered_chunk(&self, key: &[usize], bytes: &mut [u8]) -> Result<u32> {
        if self.filtered_chunk_len(key)? == Some(bytes.len())
            // SAFETY: HDF5 copies just so many bytes.
            && let ChunkLookup::Found { skipped } = unsafe { self.read_chunk(key, bytes.as_mut_ptr().cast()) }?
        {
            return Ok(skipped);
        }
        Err(Error::new(ErrorKind::File))
    }

    /// Call just after a direct read has failed, as it does for a missing chunk and for damage alike.
    fn is_missing(&self, key: &[usize]) -> Result<bool> {
        if let Some(function) = function_that_misses_chunks(self.hdf5) {
            return Ok(self.hdf5.failed_in(function));
        }
        // `H5Dget_chunk_info_by_coord` would tell, but it walks the whole index, and in a shared file
        // does so collectively. These two calls only look up the one chunk.
        let (at, mut size) = (coordinates(key), 0);
        match call!(self.hdf5, H5Dget_chunk_storage_size(self.id, at.as_ptr(), &mut size)) {
            Ok(_) => Ok(size == 0),
            // An ordinary read gives fill for a missing chunk, and fails on a damaged index.
            Err(_) => self.read_one_value(key).map(|()| true),
        }
    }

    /// Has HDF5 read the value at `index`, if the dataset reaches that far, and discards it.
    fn read_one_value(&self, index: &[usize]) -> Result<()> {
        const SET: c_int = 0;
        if index.iter().zip(self.extent()?).any(|(&at, length)| at >= length) {
            return Ok(());
        }
        let (hdf5, at, ones) = (self.hdf5, coordinates(index), vec![1; index.len()]);
        let datatype = hdf5.own(call!(hdf5, H5Dget_type(self.id)))?;
        let in_file = hdf5.own(call!(hdf5, H5Dget_space(self.id)))?;
        let (start, count) = (at.as_ptr(), ones.as_ptr());
        call!(hdf5, H5Sselect_hyperslab(in_file.1, SET, start, null(), count, null()))?;
        let in_memory = hdf5.own(call!(hdf5, H5Screate_simple(ones.len() as _, count, null())))?;
        // SAFETY: HDF5 checks the id.
        let mut value = vec![0u8; unsafe { (hdf5.c.H5Tget_size)(datatype.1) }];
        let buffer = value.as_mut_ptr().cast();
        call!(hdf5, H5Dread(self.id, datatype.1, in_memory.1, in_file.1, DEFAULT, buffer)).map(drop)
    }

    /// Whether one rank of a shared file can call [`Self::read_chunk`] without the others. From 1.14
    /// on, an ordinary read may load the top of an index collectively, unless that is the B-tree that
    /// libnetcdf makes.
    pub fn can_look_up_alone(&self) -> bool {
        const BTREE_1: c_uint = 0;
        let mut kind = c_uint::MAX;
        function_that_misses_chunks(self.hdf5).is_some()
            || self.hdf5.version < (1, 14, 0)
            || self.hdf5.c.H5Dget_chunk_index_type.is_some_and(|get| {
                // SAFETY: HDF5 checks the id, and writes one integer.
                unsafe { get(self.id, &mut kind) >= 0 && kind == BTREE_1 }
            })
    }

    /// `H5Dwrite_chunk`. A stored chunk must keep its filter mask, `skipped`: HDF5 goes on using the
    /// old one from its lookup cache, and in the file too if the size is the same.
    ///
    /// # Safety
    /// The file's driver must accept `buffer` for a write of `size` bytes.
    pub unsafe fn write_chunk(
        &self,
        key: &[usize],
        size: usize,
        skipped: u32,
        buffer: *const c_void,
    ) -> Result<()> {
        let at = coordinates(key);
        call!(self.hdf5, H5Dwrite_chunk(self.id, DEFAULT, skipped, at.as_ptr(), size, buffer))
            .map(drop)
    }

    /// Writes contiguous storage in the file's own type, which makes HDF5 allocate it: all of it,
    /// or just the first element, in which case HDF5 fills the rest.
    ///
    /// # Safety
    /// The file's driver must accept `buffer` for a write of any size.
    pub unsafe fn write_contiguous(&self, all: bool, buffer: *mut c_void) -> Result<()> {
        const SET: c_int = 0;
        let hdf5 = self.hdf5;
        let datatype = hdf5.own(call!(hdf5, H5Dget_type(self.id)))?;
        let space = hdf5.own(call!(hdf5, H5Dget_space(self.id)))?;
        let rank = call!(hdf5, H5Sget_simple_extent_ndims(space.1))?;
        if !all && rank > 0 {
            call!(hdf5, H5Sselect_elements(space.1, SET, 1, vec![0; rank as usize].as_ptr()))?;
        }
        call!(hdf5, H5Dwrite(self.id, datatype.1, space.1, space.1, DEFAULT, buffer)).map(drop)
    }
}
