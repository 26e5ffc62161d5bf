!> Makes one call on a plain host array, behind queued work that stands for a kernel:
!>     queued_work put|get|nf90_put none|pointer|integer|other|cleared
!> The second argument says which stream it names. It prints the call's status, whether the work had
!> run when the call returned, the value in the file's last record, and that in the array.
!> The file starts with a record of 1, the array holds 2, and the work sets the array to 3.
module queued
    use, intrinsic :: iso_c_binding
    implicit none
    integer, parameter :: n = 1000
    logical, volatile :: has_run = .false.

    interface
        integer(c_int) function cuStreamCreate(stream, flags) bind(c, name='cuStreamCreate')
            import
            type(c_ptr), intent(out) :: stream
            integer(c_int), value :: flags
        end function

        integer(c_int) function cuLaunchHostFunc(stream, work, argument) &
            bind(c, name='cuLaunchHostFunc')
            import
            type(c_ptr), value :: stream, argument
            type(c_funptr), value :: work
        end function
    end interface

contains

    subroutine kernel(address) bind(c)
        type(c_ptr), value :: address
        integer, pointer :: values(:)

        call c_f_pointer(address, values, [n])
        values = 3
        has_run = .true.
    end subroutine

end module

program queued_work
    use netcdf
    use netcdf_gds
    use device_memory
    use queued
    implicit none
    integer, parameter :: CU_STREAM_NON_BLOCKING = 1
    integer, allocatable, target :: values(:)
    integer :: ncid, dims(2), varid, status, records, stored(n)
    type(c_ptr) :: stream, other_stream
    character(16) :: action, named
    logical :: waited

    call get_command_argument(1, action)
    call get_command_argument(2, named)
    allocate (values(n), source=2)
    stored = 1
    call ok(nf90_create('queued.nc', NF90_NETCDF4, ncid))
    call ok(nf90_def_dim(ncid, 'x', n, dims(1)))
    call ok(nf90_def_dim(ncid, 'time', NF90_UNLIMITED, dims(2)))
    call ok(nf90_def_var(ncid, 'v', NF90_INT, dims, varid))
    call ok(nf90_put_var(ncid, varid, stored))

    if (.not. start_gpu()) error stop 'no GPU'
    call ok(cuStreamCreate(stream, CU_STREAM_NON_BLOCKING))
    call ok(cuStreamCreate(other_stream, CU_STREAM_NON_BLOCKING))
    select case (named)
    case ('pointer', 'cleared')
        call ok(ncgds_set_stream(stream))
    case ('integer')
        call ok(ncgds_set_stream(transfer(stream, 0_c_int64_t)))
    case ('other')
        call ok(ncgds_set_stream(other_stream))
    end select
    if (named == 'cleared') call ok(ncgds_clear_stream())

    call ok(cuLaunchHostFunc(stream, c_funloc(kernel), c_loc(values)))
    select case (action)
    case ('put')
        status = ncgds_put_var(ncid, varid, values, start=[1, 2])
    case ('nf90_put')
        status = nf90_put_var(ncid, varid, values, start=[1, 2])
    case default
        status = ncgds_get_var(ncid, varid, values)
    end select
    waited = has_run

    call ok(ncgds_clear_stream())
    call ok(nf90_inquire_dimension(ncid, dims(2), len=records))
    call ok(nf90_get_var(ncid, varid, stored, start=[1, records]))
    if (any(stored /= stored(1)) .or. any(values /= values(1))) error stop 'mixed values'
    print *, status, waited, stored(1), values(1)
    call ok(nf90_close(ncid))

contains

    subroutine ok(returned)
        integer, intent(in) :: returned

        if (returned == 0) return
        print *, 'status', returned
        error stop
    end subroutine

end program
