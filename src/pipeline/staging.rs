//! Moves the caller's values to and from a packed host buffer.

use super::chunk::verbatim;
use super::transfer::{CallerBuffer, Transfer};
use crate::error::{Error, ErrorKind, Result};
use crate::gpu::DeviceSpan;
use crate::model::{Conversion, Direction, Footprint, RangeStatus, Slab, Window};
use crate::stages::device::Stages;
use crate::stages::host;
use crate::sys::memory::{self, Buffer};
use crate::sys::{HostSpan, HostSpanMut};

/// The most values of `size` bytes to stage at once.
pub fn piece_values(size: usize) -> usize {
    (memory::budget() / 8).clamp(4 << 10, 32 << 20) / size
}

/// Calls `on_host` with each piece of a transfer, packed in host memory and not converted.
///
/// With `keep_gaps`, a get may leave some values unwritten. `even` is as in [`Slab::pieces`].
pub fn in_pieces<E: From<Error>>(
    transfer: Transfer,
    user: &mut CallerBuffer,
    keep_gaps: bool,
    even: bool,
    mut on_host: impl FnMut(&Slab, &mut [u8]) -> std::result::Result<RangeStatus, E>,
) -> std::result::Result<RangeStatus, E> {
    let size = transfer.conversion.memory.size();
    let (copy, mut range) = (Conversion::copy(size), RangeStatus::InRange);
    for piece in transfer.slab.pieces(piece_values(size), even) {
        let (mut bytes, window) = (Buffer::new(piece.values() * size)?, piece.packing());
        if transfer.direction == Direction::Put || keep_gaps {
            range |= pack(&copy, user, &window, &mut bytes)?;
        }
        range |= on_host(&piece.packed(), &mut bytes)?;
        if transfer.direction == Direction::Get {
            range |= unpack(&copy, &bytes, &window, user)?;
        }
    }
    Ok(range)
}

/// [`host::gather`] from either kind of memory. The window must fill `packed`.
pub fn pack(
    conversion: &Conversion,
    user: &CallerBuffer,
    window: &Window,
    packed: &mut [u8],
) -> Result<RangeStatus> {
    pack_all(conversion, user, std::slice::from_ref(window), packed)
}

/// [`pack`] of several windows at once.
pub fn pack_all(
    conversion: &Conversion,
    user: &CallerBuffer,
    windows: &[Window],
    packed: &mut [u8],
) -> Result<RangeStatus> {
    let mut on_host =
        |user| Ok(windows.iter().map(|it| host::gather(conversion, user, it, packed)).collect());
    let user = match user {
        CallerBuffer::Source(user) => return on_host(*user),
        CallerBuffer::Destination(user) => return on_host(user.as_span()),
        CallerBuffer::Device(user) => user,
    };
    if let [window] = windows
        && let Some(offset) = verbatim(conversion, window, packed.len())
    {
        return user
            .slice(offset, packed.len())
            .copy_to_host(packed)
            .map(|()| RangeStatus::InRange);
    }
    let mut by_kernel = || {
        let scratch = user.gpu().alloc(packed.len())?.span();
        let parts: Vec<_> = windows.iter().map(|window| (scratch.clone(), window)).collect();
        let range = Stages::of(user.gpu())?.gather(conversion, user, &parts)?;
        scratch.copy_to_host(packed).map(|()| range)
    };
    by_kernel().or_else(|_| {
        windows.iter().map(|it| pack_by_copies(conversion, user, it, packed)).collect()
    })
}

/// [`pack`] with nothing but plain copies from the GPU.
pub(super) fn pack_by_copies(
    conversion: &Conversion,
    user: &DeviceSpan,
    window: &Window,
    packed: &mut [u8],
) -> Result<RangeStatus> {
    let size = conversion.memory.size();
    if window.values() > piece_values(size).max(1) {
        return window
            .halves()
            .iter()
            .map(|half| pack_by_copies(conversion, user, half, packed))
            .collect();
    }
    let (shape, starts) = Footprint::of(window).cuboids(size);
    let mut bytes = Buffer::new(window.values() * size)?;
    user.copy_cuboids_to_host(&shape, &starts, &mut bytes)?;
    Ok(host::gather(conversion, HostSpan::reading(&bytes), &window.on_packed_cuboids(), packed))
}

/// [`host::scatter`] to either kind of memory.
pub fn unpack(
    conversion: &Conversion,
    packed: &[u8],
    window: &Window,
    user: &mut CallerBuffer,
) -> Result<RangeStatus> {
    unpack_all(conversion, packed, std::slice::from_ref(window), user)
}

/// [`unpack`] of several windows at once.
pub fn unpack_all(
    conversion: &Conversion,
    packed: &[u8],
    windows: &[Window],
    user: &mut CallerBuffer,
) -> Result<RangeStatus> {
    let user = match user {
        CallerBuffer::Source(_) => return Err(Error::new(ErrorKind::Internal)),
        CallerBuffer::Device(user) if !windows.is_empty() => &*user,
        CallerBuffer::Device(_) => return Ok(RangeStatus::InRange),
        CallerBuffer::Destination(user) => {
            return Ok(windows
                .iter()
                .map(|it| host::scatter(conversion, packed, it, user))
                .collect());
        }
    };
    if let [window] = windows
        && let Some(offset) = verbatim(conversion, window, packed.len())
    {
        return user
            .slice(offset, packed.len())
            .copy_from_host(packed)
            .map(|()| RangeStatus::InRange);
    }
    let by_kernel = || {
        let scratch = user.gpu().alloc(packed.len())?.span();
        scratch.copy_from_host(packed)?;
        let parts: Vec<_> = windows.iter().map(|window| (scratch.clone(), window)).collect();
        Stages::of(user.gpu())?.scatter(conversion, user, &parts)
    };
    by_kernel().or_else(|_| {
        windows.iter().map(|it| unpack_by_copies(conversion, packed, it, user)).collect()
    })
}

/// [`unpack`] with nothing but plain copies to the GPU.
pub(super) fn unpack_by_copies(
    conversion: &Conversion,
    packed: &[u8],
    window: &Window,
    user: &DeviceSpan,
) -> Result<RangeStatus> {
    let (size, footprint) = (conversion.memory.size(), Footprint::of(window));
    // Of several values for one element, the last must be copied last.
    if window.values() > piece_values(size).max(1) || footprint.may_overlap() {
        return window
            .halves()
            .iter()
            .map(|half| unpack_by_copies(conversion, packed, half, user))
            .collect();
    }
    let mut bytes = Buffer::new(window.values() * size)?;
    let target = &mut HostSpanMut::writing(&mut bytes);
    let range = host::scatter(conversion, packed, &window.on_packed_cuboids(), target);
    let (shape, starts) = footprint.cuboids(size);
    user.copy_cuboids_from_host(&shape, &starts, &bytes).map(|()| range)
}
