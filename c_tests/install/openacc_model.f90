!> Calls the manual's write_record on an array with halos, and reads the interior back.
program openacc_model
    use netcdf
    use netcdf_gds
    implicit none
    integer, parameter :: nx = 6, ny = 5, nz = 4
    real :: ta(-1:nx + 2, -1:ny + 2, nz), found(nx, ny, nz)
    integer :: ncid, varid, dims(4), status

    call random_number(ta)
    call check(nf90_create("out.nc", ior(NF90_NETCDF4, NF90_HDF5GDS), ncid))
    call check(nf90_def_dim(ncid, "x", nx, dims(1)))
    call check(nf90_def_dim(ncid, "y", ny, dims(2)))
    call check(nf90_def_dim(ncid, "z", nz, dims(3)))
    call check(nf90_def_dim(ncid, "time", NF90_UNLIMITED, dims(4)))
    call check(nf90_def_var(ncid, "ta", NF90_FLOAT, dims, varid))
    !$acc data copyin(ta)
    call write_record(ncid, varid, 1, nx, ny, nz, ta, status)
    !$acc end data
    call check(status)
    call check(nf90_get_var(ncid, varid, found))
    call check(nf90_close(ncid))
    if (any(abs(found - ta(1:nx, 1:ny, :)) > 0)) error stop "the values differ"

contains

    subroutine check(result)
        integer, intent(in) :: result
        if (result /= NF90_NOERR) error stop "a netCDF call has failed"
    end subroutine
end program
