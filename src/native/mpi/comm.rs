//! Messages between the ranks of a file.
//!
//! They travel on the communicator that HDF5 has made for the file, because an MPI has only so many.
//! HDF5 leaves no message under way between its calls. Everything is sent as bytes, and the one
//! reduction is a function of ours, so no constant of any MPI's header is needed.

use crate::error::{Error, ErrorKind, Result};
use crate::native::{Library, functions};
use std::ffi::{c_int, c_void};

/// Room for the `MPI_Status` of any MPI.
pub(super) type Status = [u64; 16];
type Bytes = *const c_void;
type Room = *mut c_void;
type Counts = *const c_int;
type Reduce = unsafe extern "C" fn(*const u8, *mut u8, *const c_int, *const c_void);

functions!(Functions {
    MPI_Comm_rank(usize, *mut c_int) -> c_int,
    MPI_Comm_size(usize, *mut c_int) -> c_int,
    MPI_Op_create(Reduce, c_int, *mut usize) -> c_int,
    MPI_Allreduce(Bytes, Room, c_int, usize, usize, usize) -> c_int,
    MPI_Allgather(Bytes, c_int, usize, Room, c_int, usize, usize) -> c_int,
    MPI_Allgatherv(Bytes, c_int, usize, Room, Counts, Counts, usize, usize) -> c_int,
    MPI_Isend(Bytes, c_int, usize, c_int, c_int, usize, *mut usize) -> c_int,
    MPI_Irecv(Room, c_int, usize, c_int, c_int, usize, *mut usize) -> c_int,
    MPI_Wait(*mut usize, *mut Status) -> c_int,
    ;
});

/// Not one of HDF5's own, and within the range that every MPI allows.
const TAG: c_int = 0x6e63;
/// MPI counts in `int`s, so more than this goes in several calls.
pub(super) const LONGEST: usize = 1 << 30;

pub(super) fn check(status: c_int) -> Result<()> {
    if status == 0 { Ok(()) } else { Err(Error::new(ErrorKind::Mpi)) }
}

/// What every communicator of the process needs.
pub(super) struct Messaging {
    c: Functions,
    /// `MPI_BYTE`.
    pub byte: usize,
    largest: usize,
}

impl Messaging {
    pub fn new(library: &Library, byte: usize) -> Result<Self> {
        unsafe extern "C" fn largest(from: *const u8, to: *mut u8, len: Counts, _: Bytes) {
            // SAFETY: MPI passes two arrays of `len` bytes.
            unsafe {
                for i in 0..*len as usize {
                    *to.add(i) = (*to.add(i)).max(*from.add(i));
                }
            }
        }
        let c = Functions::load(library).map_err(super::lacks)?;
        let mut op = 0;
        // SAFETY: a commutative function with MPI's signature, and room for the handle.
        check(unsafe { (c.MPI_Op_create)(largest, 1, &mut op) })?;
        Ok(Self { c, byte, largest: op })
    }
}

/// All its methods but `rank` and `size` are collective, or have a counterpart on each peer.
pub struct Comm {
    mpi: &'static Messaging,
    handle: usize,
    rank: usize,
    size: usize,
}

impl Comm {
    /// # Safety
    /// `handle` is a communicator, and stays one for as long as messages are sent.
    pub(super) unsafe fn new(mpi: &'static Messaging, handle: usize) -> Result<Self> {
        let (mut rank, mut size) = (0, 0);
        // SAFETY: promised by the caller.
        check(unsafe {
            (mpi.c.MPI_Comm_rank)(handle, &mut rank) | (mpi.c.MPI_Comm_size)(handle, &mut size)
        })?;
        Ok(Self { mpi, handle, rank: rank as usize, size: size as usize })
    }

    pub fn rank(&self) -> usize {
        self.rank
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// The largest that any rank has at each place. No rank returns before all have called.
    pub fn largest<const N: usize>(&self, mine: [u8; N]) -> Result<[u8; N]> {
        let (mut all, Messaging { c, byte, largest }) = ([0; N], self.mpi);
        let (from, to) = (mine.as_ptr().cast(), all.as_mut_ptr().cast());
        // SAFETY: two arrays of that length.
        check(unsafe { (c.MPI_Allreduce)(from, to, N as c_int, *byte, *largest, self.handle) })?;
        Ok(all)
    }

    /// This rank's result, unless that is a success and another rank's is not.
    pub fn agree<T>(&self, mine: Result<T>) -> Result<T> {
        let all = self.largest([mine.as_ref().err().map_or(0, Error::as_byte)]);
        let value = mine?;
        match all? {
            [0] => Ok(value),
            [failure] => Err(Error::from_byte(failure)),
        }
    }

    /// The words of every rank, in their order. Each has as many.
    pub fn gather(&self, mine: &[u64]) -> Result<Vec<u64>> {
        let (mut all, Messaging { c, byte, .. }) = (vec![0u64; mine.len() * self.size], self.mpi);
        let (from, to, len) = (mine.as_ptr().cast(), all.as_mut_ptr().cast(), count(mine.len())?);
        // SAFETY: there is room for `len` bytes of each rank's.
        check(unsafe { (c.MPI_Allgather)(from, len, *byte, to, len, *byte, self.handle) })?;
        Ok(all)
    }

    /// [`Self::gather`], where all know that each rank has `lengths[rank]` words.
    pub fn gather_uneven(&self, mine: &[u64], lengths: &[usize]) -> Result<Vec<u64>> {
        assert_eq!((lengths.len(), lengths[self.rank]), (self.size, mine.len()));
        let (mut counts, mut starts, mut total) = (Vec::new(), Vec::new(), 0);
        for &length in lengths {
            counts.push(count(length)?);
            starts.push(count(total)?);
            total += length;
        }
        let (mut all, Messaging { c, byte, .. }) = (vec![0u64; total], self.mpi);
        let (from, to, len) = (mine.as_ptr().cast(), all.as_mut_ptr().cast(), counts[self.rank]);
        let (counts, starts) = (counts.as_ptr(), starts.as_ptr());
        // SAFETY: the counts and starts, one of each for a rank, lie within `all`.
        check(unsafe {
            (c.MPI_Allgatherv)(from, len, *byte, to, counts, starts, *byte, self.handle)
        })?;
        Ok(all)
    }

    /// Sends and receives at once. Each peer names this rank, with bytes of the same length.
    pub fn exchange<'a>(
        &self,
        sends: impl Iterator<Item = (usize, &'a [u8])>,
        receives: impl Iterator<Item = (usize, &'a mut [u8])>,
    ) -> Result<()> {
        let (Messaging { c, byte, .. }, comm) = (self.mpi, self.handle);
        let (mut requests, mut status) = (Vec::new(), Ok(()));
        let mut begin = |call: &mut dyn FnMut(*mut usize) -> c_int| {
            let mut request = 0;
            match check(call(&mut request)) {
                Ok(()) => requests.push(request),
                failure => status = failure,
            }
        };
        for (peer, bytes) in receives {
            for piece in bytes.chunks_mut(LONGEST) {
                let (to, len) = (piece.as_mut_ptr().cast(), piece.len() as c_int);
                // SAFETY: the bytes are lent until the wait below.
                begin(&mut |it| unsafe {
                    (c.MPI_Irecv)(to, len, *byte, peer as c_int, TAG, comm, it)
                });
            }
        }
        for (peer, bytes) in sends {
            for piece in bytes.chunks(LONGEST) {
                let (from, len) = (piece.as_ptr().cast(), piece.len() as c_int);
                // SAFETY: as above.
                begin(&mut |it| unsafe {
                    (c.MPI_Isend)(from, len, *byte, peer as c_int, TAG, comm, it)
                });
            }
        }
        for request in &mut requests {
            // SAFETY: a request that is under way, and room for its status.
            status = check(unsafe { (c.MPI_Wait)(request, &mut Status::default()) }).and(status);
        }
        status
    }
}

/// So many words, in bytes.
fn count(words: usize) -> Result<c_int> {
    c_int::try_from(words * size_of::<u64>()).map_err(|_| Error::new(ErrorKind::Mpi))
}
