!> Puts and gets several sections of each type and rank: layouts PATH
!> Then it prints the statuses of the stream functions. It calls netCDF's C functions, since only
!> the compiler that made a netcdf.mod can read it.
program layouts
    use, intrinsic :: iso_c_binding
    use netcdf_gds
    use device_memory
    implicit none

    interface
        integer(c_int) function nc_create(path, mode, ncid) bind(c)
            import
            character(kind=c_char), intent(in) :: path(*)
            integer(c_int), value :: mode
            integer(c_int), intent(out) :: ncid
        end function

        integer(c_int) function nc_def_dim(ncid, name, length, dimid) bind(c)
            import
            integer(c_int), value :: ncid
            character(kind=c_char), intent(in) :: name(*)
            integer(c_size_t), value :: length
            integer(c_int), intent(out) :: dimid
        end function

        integer(c_int) function nc_def_var(ncid, name, xtype, ndims, dimids, varid) bind(c)
            import
            integer(c_int), value :: ncid, xtype, ndims
            character(kind=c_char), intent(in) :: name(*)
            integer(c_int), intent(in) :: dimids(*)
            integer(c_int), intent(out) :: varid
        end function

        integer(c_int) function nc_close(ncid) bind(c)
            import
            integer(c_int), value :: ncid
        end function
    end interface

    integer, parameter :: NC_NETCDF4 = 4096, NC_BYTE = 1, NC_SHORT = 3, NC_INT = 4, NC_FLOAT = 5, &
                          NC_DOUBLE = 6, NC_INT64 = 10
    integer, parameter :: extent(7) = [5, 4, 4, 4, 4, 4, 4], elements = 5 * 4**6
    character(8), parameter :: patterns(4) = ['whole   ', 'interior', 'stepped ', 'reversed']
    !> The section at hand is f:t:s, for from, to and step. These are its elements in the array.
    integer :: f(7), t(7), s(7)
    integer, allocatable :: chosen(:)
    integer :: ncid, varid, dimid_of_length(5), length, numbers(elements), wanted(elements), i
    type(c_ptr) :: source, destination
    character(256) :: word

    call get_environment_variable('NCGDS_TEST_MEMORY', word)
    if (word /= 'host') then
        if (.not. start_gpu()) error stop 'no GPU'
    end if
    source = new_buffer(8_c_size_t * elements)
    destination = new_buffer(8_c_size_t * elements)
    do i = 1, elements
        numbers(i) = mod(i, 127)
    end do

    call get_command_argument(1, word)
    call ok(nc_create(trim(word) // c_null_char, NC_NETCDF4, ncid))
    do length = 1, size(dimid_of_length)
        call ok(nc_def_dim(ncid, 'n' // achar(48 + length) // c_null_char, &
                           int(length, c_size_t), dimid_of_length(length)))
    end do
    call bytes('byte', NC_BYTE)
    call shorts('short', NC_SHORT)
    call ints('int', NC_INT)
    call longs('int64', NC_INT64)
    call floats('float', NC_FLOAT)
    call doubles('double', NC_DOUBLE)
    call ok(nc_close(ncid))

    print *, ncgds_set_stream(c_null_ptr)
    print *, ncgds_set_stream(stream=0_c_int64_t)
    print *, ncgds_clear_stream()

contains

    subroutine bytes(type_name, xtype)
        integer(c_signed_char), pointer :: host(:), a0, a1(:), a2(:, :), a3(:, :, :), &
            a4(:, :, :, :), a5(:, :, :, :, :), a6(:, :, :, :, :, :), a7(:, :, :, :, :, :, :)
        include 'layouts.inc'
    end subroutine

    subroutine shorts(type_name, xtype)
        integer(c_short), pointer :: host(:), a0, a1(:), a2(:, :), a3(:, :, :), &
            a4(:, :, :, :), a5(:, :, :, :, :), a6(:, :, :, :, :, :), a7(:, :, :, :, :, :, :)
        include 'layouts.inc'
    end subroutine

    subroutine ints(type_name, xtype)
        integer(c_int), pointer :: host(:), a0, a1(:), a2(:, :), a3(:, :, :), &
            a4(:, :, :, :), a5(:, :, :, :, :), a6(:, :, :, :, :, :), a7(:, :, :, :, :, :, :)
        include 'layouts.inc'
    end subroutine

    subroutine longs(type_name, xtype)
        integer(c_long_long), pointer :: host(:), a0, a1(:), a2(:, :), a3(:, :, :), &
            a4(:, :, :, :), a5(:, :, :, :, :), a6(:, :, :, :, :, :), a7(:, :, :, :, :, :, :)
        include 'layouts.inc'
    end subroutine

    subroutine floats(type_name, xtype)
        real(c_float), pointer :: host(:), a0, a1(:), a2(:, :), a3(:, :, :), &
            a4(:, :, :, :), a5(:, :, :, :, :), a6(:, :, :, :, :, :), a7(:, :, :, :, :, :, :)
        include 'layouts.inc'
    end subroutine

    subroutine doubles(type_name, xtype)
        real(c_double), pointer :: host(:), a0, a1(:), a2(:, :), a3(:, :, :), &
            a4(:, :, :, :), a5(:, :, :, :, :), a6(:, :, :, :, :, :), a7(:, :, :, :, :, :, :)
        include 'layouts.inc'
    end subroutine

    !> Sets the section, and defines a variable of its shape.
    subroutine choose(type_name, xtype, rank, pattern)
        character(*), intent(in) :: type_name, pattern
        integer, intent(in) :: xtype, rank
        integer :: dimids(7), j, k

        f = 1
        t = extent
        s = 1
        select case (pattern)
        case ('interior')
            f = 2
            t = extent - 1
        case ('stepped')
            s = [2, 3, 2, 4, 2, 3, 2]
        case ('reversed')
            f = [5, 1, 4, 2, 3, 1, 4]
            t = [2, 2, 1, 2, 2, 4, 3]
            s = [-1, 1, -2, 1, -1, 3, -1]
        end select

        chosen = [1]
        do k = 1, rank
            chosen = [(chosen + (j - 1) * product(extent(:k - 1)), j = f(k), t(k), s(k))]
            dimids(rank + 1 - k) = dimid_of_length((t(k) - f(k)) / s(k) + 1)
        end do
        word = type_name // '_' // achar(48 + rank) // 'd_' // pattern
        call ok(nc_def_var(ncid, trim(word) // c_null_char, xtype, rank, dimids, varid))
        varid = varid + 1
    end subroutine

    subroutine expect(holds, otherwise)
        logical, intent(in) :: holds
        character(*), intent(in) :: otherwise

        if (holds) return
        print *, trim(word), ': ', otherwise
        error stop
    end subroutine

    subroutine ok(status)
        integer, intent(in) :: status

        if (status /= 0) print *, 'netCDF status', status
        call expect(status == 0, 'a call has failed')
    end subroutine

end program
