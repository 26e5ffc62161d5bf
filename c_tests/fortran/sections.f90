!> ncgds_put_var and ncgds_get_var on each type and each kind of section: sections PATH
!> What is put is read back with nf90_get_var; what is got is compared with Fortran's own copy.
program sections
    use, intrinsic :: iso_c_binding
    use netcdf
    use netcdf_gds
    use device_memory
    implicit none
    integer, parameter :: nx = 6, ny = 5, nz = 4
    integer, target :: host(nx, ny, nz), back(nx, ny, nz)
    integer, pointer :: a(:, :, :), b(:, :, :)
    integer :: ncid, dims(4), v, i
    character(256) :: word

    call get_environment_variable('NCGDS_TEST_MEMORY', word)
    if (word /= 'host') then
        if (.not. start_gpu()) error stop 'no GPU'
    end if
    host = reshape([(i, i = 1, size(host))], shape(host))
    call c_f_pointer(buffer_of(c_loc(host), c_sizeof(host)), a, shape(host))
    call c_f_pointer(new_buffer(c_sizeof(host)), b, shape(host))

    call get_command_argument(1, word)
    call ok(nf90_create(word, NF90_NETCDF4, ncid))
    call ok(nf90_def_dim(ncid, 'x', nx, dims(1)))
    call ok(nf90_def_dim(ncid, 'y', ny, dims(2)))
    call ok(nf90_def_dim(ncid, 'z', nz, dims(3)))
    call ok(nf90_def_dim(ncid, 'time', NF90_UNLIMITED, dims(4)))

    call section('whole', [1, 1, 1], [nx, ny, nz], [1, 1, 1])
    call section('interior', [2, 2, 1], [nx - 1, ny - 1, nz], [1, 1, 1])
    call section('stepped', [1, 1, 2], [nx, ny, nz], [2, 3, 2])
    call section('wall', [3, 1, 1], [3, ny, nz], [1, 1, 1])
    call section('upside_down', [1, 1, nz], [nx, ny, 1], [1, 1, -1])
    call section('mirrored', [nx, 2, 1], [1, ny, nz], [-1, 1, 1])
    call counts_and_strides()
    call components()
    call misfits()
    call every_type()
    call ok(nf90_close(ncid))

contains

    subroutine section(name, from, to, by)
        character(*), intent(in) :: name
        integer, intent(in) :: from(3), to(3), by(3)
        integer, allocatable :: wanted(:, :, :), stored(:, :, :)
        integer :: merged(nx, ny, nz)

        allocate (wanted, &
            source=host(from(1):to(1):by(1), from(2):to(2):by(2), from(3):to(3):by(3)))
        allocate (stored, mold=wanted)
        call ok(nf90_def_var(ncid, name, NF90_INT, dims, v, deflate_level=1))
        call ok(ncgds_put_var(ncid, v, &
            a(from(1):to(1):by(1), from(2):to(2):by(2), from(3):to(3):by(3)), start=[1, 1, 1, 2]))
        call ok(nf90_get_var(ncid, v, stored, start=[1, 1, 1, 2]))
        call expect(all(stored == wanted), name // ' was put wrongly')

        back = -1
        call copy(c_loc(b), c_loc(back), c_sizeof(back))
        call ok(ncgds_get_var(ncid, v, &
            b(from(1):to(1):by(1), from(2):to(2):by(2), from(3):to(3):by(3)), start=[1, 1, 1, 2]))
        call copy(c_loc(back), c_loc(b), c_sizeof(back))
        merged = -1
        merged(from(1):to(1):by(1), from(2):to(2):by(2), from(3):to(3):by(3)) = wanted
        call expect(all(back == merged), name // ' was got wrongly')
    end subroutine

    subroutine counts_and_strides()
        integer :: plane(nx, nz), square(3, 3), one

        call ok(nf90_def_var(ncid, 'counted', NF90_INT, dims, v))
        call ok(ncgds_put_var(ncid, v, a(:, 2, :), start=[1, 4, 1, 1], count=[nx, 1, nz, 1]))
        call ok(nf90_get_var(ncid, v, plane, start=[1, 4, 1, 1], count=[nx, 1, nz, 1]))
        call expect(all(plane == host(:, 2, :)), 'a section of lower rank')

        call ok(ncgds_put_var(ncid, v, a, start=[1, 1, 1, 2], count=[3, 3], stride=[2, 2]))
        call ok(nf90_get_var(ncid, v, square, start=[1, 1, 1, 2], stride=[2, 2]))
        call expect(all(square == reshape(host, [3, 3])), 'the beginning of a packed array')

        call ok(nf90_def_var(ncid, 'scalar', NF90_INT, v))
        call ok(ncgds_put_var(ncid, v, a(2, 3, 4)))
        call ok(nf90_get_var(ncid, v, one))
        call expect(one == host(2, 3, 4), 'a scalar')
    end subroutine

    !> On the host only, because gfortran copies such an array there.
    subroutine components()
        type :: pair
            integer :: first, second
        end type
        type(pair) :: pairs(nx)
        integer :: row(nx)

        pairs%first = -1
        pairs%second = host(:, 1, 1)
        call ok(nf90_def_var(ncid, 'components', NF90_INT, dims(1), v))
        call ok(ncgds_put_var(ncid, v, pairs%second))
        call ok(nf90_get_var(ncid, v, row))
        call expect(all(row == host(:, 1, 1)), 'a component was put wrongly')
        call ok(ncgds_get_var(ncid, v, pairs%first))
        call expect(all(pairs%first == row .and. pairs%second == row), 'one was got wrongly')
    end subroutine

    subroutine misfits()
        call ok(nf90_def_var(ncid, 'untouched', NF90_INT, dims(1:2), v))
        call ok(ncgds_put_var(ncid, v, a(1:0, :, 1)))
        call expect(ncgds_put_var(ncid, v, a) == NF90_EINVAL, 'too many dimensions')
        call expect(ncgds_put_var(ncid, v, a(:, 1, 1), count=[nx, 2]) == NF90_EINVAL, 'too small')
        call expect(ncgds_put_var(ncid, v, a(1:3, 1:2, 1), count=[2, 3]) == NF90_EINVAL, 'shape')
        call expect(ncgds_put_var(ncid, v, a(:, 1:0, 1), count=[nx, 1]) == NF90_EINVAL, 'empty')
        call expect(ncgds_get_var(ncid, v, b, count=[-1, 1]) == NF90_EINVAL, 'negative count')
        call expect(ncgds_put_var(ncid, v, a(:, :, 1), start=[2, 1]) == NF90_EEDGE, 'the edge')
        call expect(ncgds_put_var(ncid, 999, a) == NF90_ENOTVAR, 'no such variable')
        call ok(nf90_get_var(ncid, v, back(:, :, 1)))
        call expect(all(back(:, :, 1) == NF90_FILL_INT), 'a refused call wrote something')
    end subroutine

    !> The numbers 1 to 6 go from each type into the next, through the file, and every second one
    !> is left out on the way, so that each type's element size matters.
    subroutine every_type()
        integer(c_signed_char), pointer :: bytes(:)
        integer(c_short), pointer :: shorts(:)
        integer(c_long_long), pointer :: longs(:)
        real(c_float), pointer :: floats(:)
        real(c_double), pointer :: doubles(:)
        integer :: ids(6), last(nx)

        do i = 1, size(ids)
            call ok(nf90_def_var(ncid, 'type' // achar(48 + i), NF90_DOUBLE, dims(1), ids(i)))
        end do
        call c_f_pointer(new_buffer(96_c_size_t), bytes, [2 * nx])
        call c_f_pointer(new_buffer(96_c_size_t), shorts, [2 * nx])
        call c_f_pointer(new_buffer(96_c_size_t), longs, [2 * nx])
        call c_f_pointer(new_buffer(96_c_size_t), floats, [2 * nx])
        call c_f_pointer(new_buffer(96_c_size_t), doubles, [2 * nx])
        call ok(ncgds_put_var(ncid, ids(1), a(:, 1, 1)))
        call ok(ncgds_get_var(ncid, ids(1), bytes(::2)))
        call ok(ncgds_put_var(ncid, ids(2), bytes(::2)))
        call ok(ncgds_get_var(ncid, ids(2), shorts(::2)))
        call ok(ncgds_put_var(ncid, ids(3), shorts(::2)))
        call ok(ncgds_get_var(ncid, ids(3), longs(::2)))
        call ok(ncgds_put_var(ncid, ids(4), longs(::2)))
        call ok(ncgds_get_var(ncid, ids(4), floats(::2)))
        call ok(ncgds_put_var(ncid, ids(5), floats(::2)))
        call ok(ncgds_get_var(ncid, ids(5), doubles(::2)))
        call ok(ncgds_put_var(ncid, ids(6), doubles(::2)))
        call ok(nf90_get_var(ncid, ids(6), last))
        call expect(all(last == host(:, 1, 1)), 'the chain of types')
    end subroutine

    type(c_ptr) function buffer_of(values, bytes) result(buffer)
        type(c_ptr), intent(in) :: values
        integer(c_size_t), intent(in) :: bytes

        buffer = new_buffer(bytes)
        call copy(buffer, values, bytes)
    end function

    subroutine expect(holds, otherwise)
        logical, intent(in) :: holds
        character(*), intent(in) :: otherwise

        if (.not. holds) error stop otherwise
    end subroutine

    subroutine ok(status)
        integer, intent(in) :: status

        call expect(status == NF90_NOERR, trim(nf90_strerror(status)))
    end subroutine

end program
