!> The NC_HDF5GDS flag, and put and get calls that never copy their array on the host.
!>
!> netcdf-fortran copies integer arrays and array sections before it calls the C library, which
!> faults on device memory. These calls only take addresses and describe the array to C.
!>
!> Threads may call them at once. The module saves nothing, and every procedure is `recursive`, so
!> that its local variables are on the stack whatever the compiler's flags.
module netcdf_gds
    use, intrinsic :: iso_c_binding
    implicit none
    private

    public :: NF90_HDF5GDS, NF_HDF5GDS, ncgds_put_var, ncgds_get_var, ncgds_wait

    !> For the mode of a create or open: the file takes the "gds" route.
    integer, parameter :: NF90_HDF5GDS = int(z'800000')
    integer, parameter :: NF_HDF5GDS = NF90_HDF5GDS

    !> status = ncgds_put_var(ncid, varid, values [, start, count, stride]), as nf90_put_var.
    interface ncgds_put_var
        module procedure put_int8, put_int16, put_int32, put_int64, put_real32, put_real64
    end interface

    !> status = ncgds_get_var(ncid, varid, values [, start, count, stride]), as nf90_get_var.
    interface ncgds_get_var
        module procedure get_int8, get_int16, get_int32, get_int64, get_real32, get_real64
    end interface

    integer, parameter :: NC_NOERR = 0, NC_EINVAL = -36, MAX_RANK = 7

    !> Where the elements of an array lie. Dimensions beyond its rank have extent 1.
    type :: layout
        integer(c_ptrdiff_t) :: extent(MAX_RANK) = 1
        integer :: element_bytes = 1
        !> 0: the first element. k: its neighbour along dimension k, or itself if it has none.
        type(c_ptr) :: address(0:MAX_RANK) = c_null_ptr
        logical :: understood = .true.
    end type

    abstract interface
        integer(c_int) function vars_call(ncid, varid, start, count, stride, values) bind(c)
            import
            integer(c_int), value :: ncid, varid
            integer(c_size_t), intent(in) :: start(*), count(*)
            integer(c_ptrdiff_t), intent(in) :: stride(*)
            type(c_ptr), value :: values
        end function

        integer(c_int) function varm_call(ncid, varid, start, count, stride, map, values) bind(c)
            import
            integer(c_int), value :: ncid, varid
            integer(c_size_t), intent(in) :: start(*), count(*)
            integer(c_ptrdiff_t), intent(in) :: stride(*), map(*)
            type(c_ptr), value :: values
        end function
    end interface

    interface
        !> status = ncgds_wait(): waits for the syncs and closes that go on in the background.
        integer(c_int) function ncgds_wait() bind(c)
            import
        end function

        integer(c_int) function nc_inq_varndims(ncid, varid, ndims) bind(c)
            import
            integer(c_int), value :: ncid, varid
            integer(c_int), intent(out) :: ndims
        end function
    end interface

    procedure(vars_call), bind(c) :: nc_put_vars_schar, nc_get_vars_schar
    procedure(vars_call), bind(c) :: nc_put_vars_short, nc_get_vars_short
    procedure(vars_call), bind(c) :: nc_put_vars_int, nc_get_vars_int
    procedure(vars_call), bind(c) :: nc_put_vars_longlong, nc_get_vars_longlong
    procedure(vars_call), bind(c) :: nc_put_vars_float, nc_get_vars_float
    procedure(vars_call), bind(c) :: nc_put_vars_double, nc_get_vars_double
    procedure(varm_call), bind(c) :: nc_put_varm_schar, nc_get_varm_schar
    procedure(varm_call), bind(c) :: nc_put_varm_short, nc_get_varm_short
    procedure(varm_call), bind(c) :: nc_put_varm_int, nc_get_varm_int
    procedure(varm_call), bind(c) :: nc_put_varm_longlong, nc_get_varm_longlong
    procedure(varm_call), bind(c) :: nc_put_varm_float, nc_get_varm_float
    procedure(varm_call), bind(c) :: nc_put_varm_double, nc_get_varm_double

contains

    !> Makes the one C call that moves `array`. It is made even when the arguments do not fit the
    !> array, with nothing to move, because other ranks may be waiting in a collective call.
    recursive integer function move(vars, varm, ncid, varid, array, start, count, stride) &
        result(status)
        procedure(vars_call) :: vars
        procedure(varm_call) :: varm
        integer, intent(in) :: ncid, varid
        type(layout), intent(in) :: array
        integer, intent(in), optional :: start(:), count(:), stride(:)
        integer(c_int) :: c_ncid, c_varid, n
        integer(c_ptrdiff_t), allocatable :: starts(:), counts(:), strides(:), map(:)
        logical :: packed, fits

        c_ncid = int(ncid, c_int)
        c_varid = int(varid - 1, c_int)
        status = nc_inq_varndims(c_ncid, c_varid, n)
        if (status /= NC_NOERR) return

        starts = padded(start, n) - 1
        strides = padded(stride, n)
        counts = padded(count, n)
        if (.not. present(count)) counts(:min(n, MAX_RANK)) = array%extent(:min(n, MAX_RANK))
        call map_onto(array, counts, map, packed, fits)
        if (.not. present(count)) fits = fits .and. product(counts) == product(array%extent)
        if (.not. fits) counts = 0

        ! C counts dimensions from the slowest.
        starts = starts(n:1:-1)
        counts = counts(n:1:-1)
        strides = strides(n:1:-1)
        if (.not. fits .and. n == 0) then
            continue ! A scalar variable has no empty selection.
        else if (packed .or. any(counts == 0)) then
            status = vars(c_ncid, c_varid, starts, counts, strides, array%address(0))
        else
            status = varm(c_ncid, c_varid, starts, counts, strides, map(n:1:-1), array%address(0))
        end if
        if (.not. fits) status = NC_EINVAL
    end function

    !> One value for each of `n` dimensions; 1 where none is given.
    pure recursive function padded(given, n) result(values)
        integer, intent(in), optional :: given(:)
        integer(c_int), intent(in) :: n
        integer(c_ptrdiff_t) :: values(n)

        values = 1
        if (present(given)) values(:min(n, size(given))) = given(:min(n, size(given)))
    end function

    !> The distance in elements between neighbours along each dimension of the selection. A packed
    !> array serves any selection that it is large enough for. A section must have the selection's
    !> shape, apart from dimensions of extent 1.
    recursive subroutine map_onto(array, counts, map, packed, fits)
        type(layout), intent(in) :: array
        integer(c_ptrdiff_t), intent(in) :: counts(:)
        integer(c_ptrdiff_t), allocatable, intent(out) :: map(:)
        logical, intent(out) :: packed, fits
        integer(c_ptrdiff_t) :: bytes(MAX_RANK), steps(MAX_RANK)
        logical :: long(MAX_RANK)
        integer :: k

        long = array%extent > 1
        do k = 1, MAX_RANK
            bytes(k) = transfer(array%address(k), 0_c_intptr_t) &
                     - transfer(array%address(0), 0_c_intptr_t)
        end do
        steps = bytes / array%element_bytes
        packed = all(steps == [(product(array%extent(:k - 1)), k = 1, MAX_RANK)] .or. .not. long)

        fits = array%understood .and. all(counts >= 0)
        fits = fits .and. all(steps * array%element_bytes == bytes)
        if (.not. fits .or. any(counts == 0)) return
        if (packed) then
            ! In floating point, where a product of wild counts cannot wrap around.
            fits = product(real(counts, c_double)) <= real(product(array%extent), c_double)
        else
            fits = count(counts > 1) == count(long)
            if (fits) fits = all(pack(counts, counts > 1) == pack(array%extent, long))
            if (fits) map = unpack(pack(steps, long), counts > 1, 1_c_ptrdiff_t)
        end if
    end subroutine

    recursive integer function put_int8(ncid, varid, values, start, count, stride) result(status)
        integer(c_signed_char), intent(in), target :: values(..)
        include 'netcdf_gds_layout.inc'
        status = move(nc_put_vars_schar, nc_put_varm_schar, &
                      ncid, varid, array, start, count, stride)
    end function

    recursive integer function put_int16(ncid, varid, values, start, count, stride) result(status)
        integer(c_short), intent(in), target :: values(..)
        include 'netcdf_gds_layout.inc'
        status = move(nc_put_vars_short, nc_put_varm_short, &
                      ncid, varid, array, start, count, stride)
    end function

    recursive integer function put_int32(ncid, varid, values, start, count, stride) result(status)
        integer(c_int), intent(in), target :: values(..)
        include 'netcdf_gds_layout.inc'
        status = move(nc_put_vars_int, nc_put_varm_int, &
                      ncid, varid, array, start, count, stride)
    end function

    recursive integer function put_int64(ncid, varid, values, start, count, stride) result(status)
        integer(c_long_long), intent(in), target :: values(..)
        include 'netcdf_gds_layout.inc'
        status = move(nc_put_vars_longlong, nc_put_varm_longlong, &
                      ncid, varid, array, start, count, stride)
    end function

    recursive integer function put_real32(ncid, varid, values, start, count, stride) result(status)
        real(c_float), intent(in), target :: values(..)
        include 'netcdf_gds_layout.inc'
        status = move(nc_put_vars_float, nc_put_varm_float, &
                      ncid, varid, array, start, count, stride)
    end function

    recursive integer function put_real64(ncid, varid, values, start, count, stride) result(status)
        real(c_double), intent(in), target :: values(..)
        include 'netcdf_gds_layout.inc'
        status = move(nc_put_vars_double, nc_put_varm_double, &
                      ncid, varid, array, start, count, stride)
    end function

    recursive integer function get_int8(ncid, varid, values, start, count, stride) result(status)
        integer(c_signed_char), intent(inout), target :: values(..)
        include 'netcdf_gds_layout.inc'
        status = move(nc_get_vars_schar, nc_get_varm_schar, &
                      ncid, varid, array, start, count, stride)
    end function

    recursive integer function get_int16(ncid, varid, values, start, count, stride) result(status)
        integer(c_short), intent(inout), target :: values(..)
        include 'netcdf_gds_layout.inc'
        status = move(nc_get_vars_short, nc_get_varm_short, &
                      ncid, varid, array, start, count, stride)
    end function

    recursive integer function get_int32(ncid, varid, values, start, count, stride) result(status)
        integer(c_int), intent(inout), target :: values(..)
        include 'netcdf_gds_layout.inc'
        status = move(nc_get_vars_int, nc_get_varm_int, &
                      ncid, varid, array, start, count, stride)
    end function

    recursive integer function get_int64(ncid, varid, values, start, count, stride) result(status)
        integer(c_long_long), intent(inout), target :: values(..)
        include 'netcdf_gds_layout.inc'
        status = move(nc_get_vars_longlong, nc_get_varm_longlong, &
                      ncid, varid, array, start, count, stride)
    end function

    recursive integer function get_real32(ncid, varid, values, start, count, stride) result(status)
        real(c_float), intent(inout), target :: values(..)
        include 'netcdf_gds_layout.inc'
        status = move(nc_get_vars_float, nc_get_varm_float, &
                      ncid, varid, array, start, count, stride)
    end function

    recursive integer function get_real64(ncid, varid, values, start, count, stride) result(status)
        real(c_double), intent(inout), target :: values(..)
        include 'netcdf_gds_layout.inc'
        status = move(nc_get_vars_double, nc_get_varm_double, &
                      ncid, varid, array, start, count, stride)
    end function

end module
