!> Closes a file in the background, waits, and prints the size that the file then has.
program waits
    use netcdf
    use netcdf_gds
    implicit none
    integer :: ncid, dimid, varid, bytes
    real, allocatable :: values(:)

    allocate(values(1000000))
    call random_number(values)
    call check(nf90_create('waits.nc', ior(NF90_NETCDF4, NF90_HDF5GDS), ncid))
    call check(nf90_def_dim(ncid, 'x', 1000000, dimid))
    call check(nf90_def_var(ncid, 'v', NF90_FLOAT, [dimid], varid, deflate_level=1))
    call check(ncgds_put_var(ncid, varid, values))
    call check(nf90_close(ncid))
    call check(ncgds_wait())
    inquire(file='waits.nc', size=bytes)
    print '(i0)', bytes

contains

    subroutine check(status)
        integer, intent(in) :: status
        if (status /= NF90_NOERR) error stop 'a call has failed'
    end subroutine
end program
