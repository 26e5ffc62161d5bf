!> The NC_HDF5GDS flag, and put and get calls that never copy their array on the host.
!>
!> netcdf-fortran copies integer arrays and array sections before it calls the C library, which
!> faults on device memory. These calls only take addresses and describe the array to C.
!>
!> Threads may call them at once. The module saves nothing, and every procedure is `recursive`, so
!> that its local variables are on the stack whatever the compiler's flags.
!>
!> It is Fortran 2008, because nvfortran has no SELECT RANK. Its object file refers to no symbol of
!> libncgds, so a program links without that library unless it calls ncgds_wait.
module netcdf_gds
    use, intrinsic :: iso_c_binding
    implicit none
    private

    public :: NF90_HDF5GDS, NF_HDF5GDS, ncgds_put_var, ncgds_get_var
    public :: ncgds_set_stream, ncgds_clear_stream, ncgds_wait

    !> For the mode of a create or open: the file takes the "gds" route.
    integer, parameter :: NF90_HDF5GDS = int(z'800000')
    integer, parameter :: NF_HDF5GDS = NF90_HDF5GDS

    ! status = ncgds_put_var(ncid, varid, values [, start, count, stride]), as nf90_put_var.
    ! status = ncgds_get_var(ncid, varid, values [, start, count, stride]), as nf90_get_var.
    ! The file also declares netCDF's C functions. c_intptr_t stands for size_t and ptrdiff_t.
    include 'netcdf_gds_interfaces.inc'

    !> status = ncgds_set_stream(stream): this thread's later puts and gets wait for that stream
    !> alone. It is a type(c_ptr), or an 8-byte integer as in CUDA Fortran and OpenACC.
    interface ncgds_set_stream
        module procedure set_stream_from_pointer, set_stream_from_integer
    end interface

    integer, parameter :: NC_NOERR = 0, NC_EINVAL = -36, NC_ENOTBUILT = -128, MAX_RANK = 7

    !> Where the elements of an array lie. Dimensions beyond its rank have extent 1.
    type :: layout
        integer(c_intptr_t) :: extent(MAX_RANK) = 1
        integer :: element_bytes
        !> 0: the first element. k: its neighbour along dimension k, or itself if it has none.
        type(c_ptr) :: address(0:MAX_RANK)
        !> The last of those that exists: the rank, or -1 if the array is empty.
        integer :: last_address = 0
    end type

    abstract interface
        integer(c_int) function vars_call(ncid, varid, start, count, stride, values) bind(c)
            import :: c_int, c_intptr_t, c_ptr
            integer(c_int), value :: ncid, varid
            integer(c_intptr_t), intent(in) :: start(*), count(*), stride(*)
            type(c_ptr), value :: values
        end function

        integer(c_int) function varm_call(ncid, varid, start, count, stride, map, values) bind(c)
            import :: c_int, c_intptr_t, c_ptr
            integer(c_int), value :: ncid, varid
            integer(c_intptr_t), intent(in) :: start(*), count(*), stride(*), map(*)
            type(c_ptr), value :: values
        end function

        integer(c_int) function call_with_pointer(address) bind(c)
            import :: c_int, c_ptr
            type(c_ptr), value :: address
        end function

        integer(c_int) function call_without_arguments() bind(c)
            import :: c_int
        end function
    end interface

    interface
        !> status = ncgds_wait(): waits for the syncs and closes that go on in the background.
        integer(c_int) function ncgds_wait() bind(c, name='ncgds_wait')
            import :: c_int
        end function

        integer(c_int) function nc_inq_varndims(ncid, varid, ndims) bind(c, name='nc_inq_varndims')
            import :: c_int
            integer(c_int), value :: ncid, varid
            integer(c_int), intent(out) :: ndims
        end function

        !> With a null `library`, which is RTLD_DEFAULT, it searches the whole process.
        type(c_funptr) function dlsym(library, name) bind(c, name='dlsym')
            import :: c_char, c_funptr, c_ptr
            type(c_ptr), value :: library
            character(kind=c_char), intent(in) :: name(*)
        end function
    end interface

contains

    recursive integer function set_stream_from_pointer(stream) result(status)
        type(c_ptr), intent(in) :: stream

        status = call_libncgds('ncgds_set_stream' // c_null_char, stream, if_absent=NC_ENOTBUILT)
    end function

    recursive integer function set_stream_from_integer(stream) result(status)
        integer(c_int64_t), intent(in) :: stream
        type(c_ptr) :: handle

        handle = transfer(stream, c_null_ptr)
        status = set_stream_from_pointer(handle)
    end function

    !> status = ncgds_clear_stream(): undoes ncgds_set_stream for this thread.
    recursive integer function ncgds_clear_stream() result(status)
        type(c_funptr) :: symbol
        procedure(call_without_arguments), pointer :: clear_stream

        status = NC_ENOTBUILT
        symbol = dlsym(c_null_ptr, 'ncgds_clear_stream' // c_null_char)
        if (.not. c_associated(symbol)) return
        call c_f_procpointer(symbol, clear_stream)
        status = clear_stream()
    end function

    !> Calls a function of libncgds, if the process has it. `name` ends in a null character.
    recursive integer function call_libncgds(name, argument, if_absent) result(status)
        character(kind=c_char, len=*), intent(in) :: name
        type(c_ptr), intent(in) :: argument
        integer, intent(in) :: if_absent
        type(c_funptr) :: symbol
        procedure(call_with_pointer), pointer :: found

        status = if_absent
        symbol = dlsym(c_null_ptr, name)
        if (.not. c_associated(symbol)) return
        call c_f_procpointer(symbol, found)
        status = found(argument)
    end function

    !> Sets all of a layout but its addresses, which the caller takes. A scalar has no `extent`.
    recursive subroutine set_shape(array, element_bytes, extent)
        type(layout), intent(out) :: array
        integer, intent(in) :: element_bytes
        integer(c_intptr_t), intent(in), optional :: extent(:)

        array%element_bytes = element_bytes
        array%address = c_null_ptr
        if (.not. present(extent)) return
        array%extent(:size(extent)) = extent
        array%last_address = size(extent)
        if (any(extent == 0)) array%last_address = -1
    end subroutine

    !> The subscripts of the element whose address belongs in array%address(k).
    recursive function subscripts(array, k) result(i)
        type(layout), intent(in) :: array
        integer, intent(in) :: k
        integer :: i(MAX_RANK)

        i = 1
        if (k == 0) return
        if (array%extent(k) > 1) i(k) = 2
    end function

    !> Puts or gets `array`, with the C functions for its type and direction.
    recursive integer function move(vars, varm, ncid, varid, array, start, count, stride) &
        result(status)
        procedure(vars_call) :: vars
        procedure(varm_call) :: varm
        integer, intent(in) :: ncid, varid
        type(layout), intent(in) :: array
        integer, intent(in), optional :: start(:), count(:), stride(:)
        integer(c_int) :: c_ncid, c_varid, ndims

        c_ncid = int(ncid, c_int)
        c_varid = int(varid - 1, c_int)
        status = nc_inq_varndims(c_ncid, c_varid, ndims)
        if (status /= NC_NOERR) return
        status = move_selection(vars, varm, c_ncid, c_varid, int(ndims), array, &
                                start, count, stride)
    end function

    !> Makes the one C call, for a variable of `n` dimensions. If the arguments do not fit the
    !> array or the wait for the GPU fails, the call is still made, with nothing to move, because
    !> other ranks may be waiting in a collective call.
    recursive integer function move_selection(vars, varm, ncid, varid, n, array, &
                                              start, count, stride) result(status)
        procedure(vars_call) :: vars
        procedure(varm_call) :: varm
        integer(c_int), intent(in) :: ncid, varid
        integer, intent(in) :: n
        type(layout), intent(in) :: array
        integer, intent(in), optional :: start(:), count(:), stride(:)
        integer(c_intptr_t) :: starts(n), counts(n), strides(n), map(n)
        integer :: refusal
        logical :: packed, fits

        call pad_with_ones(starts, start)
        call pad_with_ones(counts, count)
        call pad_with_ones(strides, stride)
        if (.not. present(count)) counts(:min(n, MAX_RANK)) = array%extent(:min(n, MAX_RANK))
        call map_onto(array, counts, map, packed, fits)
        if (.not. present(count)) fits = fits .and. product(counts) == product(array%extent)

        refusal = NC_NOERR
        if (.not. fits) then
            refusal = NC_EINVAL
        else if (all(counts > 0)) then
            ! On some machines, kernels may still be using an array that is in host memory.
            refusal = call_libncgds('ncgds_fortran_wait' // c_null_char, array%address(0), &
                                    if_absent=NC_NOERR)
        end if
        if (refusal /= NC_NOERR) counts = 0

        ! C counts from 0, and dimensions from the slowest.
        starts = starts(n:1:-1) - 1
        counts = counts(n:1:-1)
        strides = strides(n:1:-1)
        map = map(n:1:-1)
        if (refusal /= NC_NOERR .and. n == 0) then
            continue ! A scalar variable has no empty selection.
        else if (packed .or. any(counts == 0)) then
            status = vars(ncid, varid, starts, counts, strides, array%address(0))
        else
            status = varm(ncid, varid, starts, counts, strides, map, array%address(0))
        end if
        if (refusal /= NC_NOERR) status = refusal
    end function

    !> Fills `values` from `given`, and with 1 where nothing is given.
    recursive subroutine pad_with_ones(values, given)
        integer(c_intptr_t), intent(out) :: values(:)
        integer, intent(in), optional :: given(:)
        integer :: n

        values = 1
        if (.not. present(given)) return
        n = min(size(values), size(given))
        values(:n) = given(:n)
    end subroutine

    !> The distance in elements between neighbours along each dimension of the selection. A packed
    !> array serves any selection that it is large enough for. A section must have the selection's
    !> shape, apart from dimensions of extent 1.
    recursive subroutine map_onto(array, counts, map, packed, fits)
        type(layout), intent(in) :: array
        integer(c_intptr_t), intent(in) :: counts(:)
        integer(c_intptr_t), intent(out) :: map(:)
        logical, intent(out) :: packed, fits
        integer(c_intptr_t) :: bytes, steps(MAX_RANK)
        logical :: long(MAX_RANK)
        integer :: k

        map = 1
        steps = 0
        long = array%extent > 1
        packed = .true.
        fits = all(counts >= 0)
        do k = 1, MAX_RANK
            if (.not. long(k)) cycle
            bytes = transfer(array%address(k), 0_c_intptr_t) &
                  - transfer(array%address(0), 0_c_intptr_t)
            steps(k) = bytes / array%element_bytes
            if (steps(k) * array%element_bytes /= bytes) fits = .false.
            if (steps(k) /= product(array%extent(:k - 1))) packed = .false.
        end do

        if (.not. fits .or. any(counts == 0)) return
        if (array%last_address < 0) then
            fits = .false.
        else if (packed) then
            ! In floating point, where a product of wild counts cannot wrap around.
            fits = product(real(counts, c_double)) <= real(product(array%extent), c_double)
        else
            fits = count(counts > 1) == count(long)
            if (fits) fits = all(pack(counts, counts > 1) == pack(array%extent, long))
            if (fits) map = unpack(pack(steps, long), counts > 1, 1_c_intptr_t)
        end if
    end subroutine

    ! The put and the get for each type and rank.
    include 'netcdf_gds_procedures.inc'

end module
