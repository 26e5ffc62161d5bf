//! Puts and gets that we make ourselves, through libnetcdf.

use super::{NcType, Netcdf, VariableInfo};
use crate::error::{Error, Result};
use crate::model::{Dims, Direction, Slab};

impl Netcdf {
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
        // It is not null even for a scalar, or libnetcdf would read the variable's attributes.
        let stride: Dims<isize> = slab.axes.iter().map(|axis| axis.stride as isize).collect();
        let family = if direction == Direction::Put { &self.put_vars } else { &self.get_vars };
        let start = slab.start();
        // SAFETY: the arrays have the variable's rank, and the buffer holds the slab.
        Error::check(unsafe {
            family[memory as usize](
                variable.ncid,
                variable.varid,
                start.as_ptr(),
                count.as_ptr(),
                stride.as_ptr(),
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

    /// Gives a classic file at least so many records, by a put of no value to a record variable.
    pub fn add_records(&self, variable: &VariableInfo, records: usize) -> Result<()> {
        let count: Dims<usize> = smallvec::smallvec![0; variable.rank()];
        let (mut start, no_value) = (count.clone(), std::ptr::dangling::<u64>().cast());
        start[0] = records;
        ask!(self.nc_put_vara(
            variable.ncid,
            variable.varid,
            start.as_ptr(),
            count.as_ptr(),
            no_value
        ))
    }

    /// Gets one value of a classic file, and drops it. It costs much less than [`Self::transfer_one`].
    pub fn touch(&self, variable: &VariableInfo, index: &[usize]) -> Result<()> {
        assert!(index.len() == variable.rank() && variable.element.size() <= size_of::<u64>());
        let mut value = 0u64;
        ask!(self.nc_get_var1(
            variable.ncid,
            variable.varid,
            index.as_ptr(),
            (&raw mut value).cast()
        ))
    }

    /// Frees what a get allocated for the one value in `value`.
    pub fn reclaim(&self, variable: &VariableInfo, mut value: Vec<u8>) {
        if let Some(reclaim) = self.c.nc_reclaim_data.filter(|_| variable.indirect) {
            // SAFETY: the value is all zeros, or came from libnetcdf.
            unsafe { reclaim(variable.ncid, variable.xtype, value.as_mut_ptr().cast(), 1) };
        }
    }
}
