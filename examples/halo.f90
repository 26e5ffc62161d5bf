!> Writes the interiors of a real and an integer array with halos, straight from device memory,
!> then reads the last record back into them. Without a GPU it uses host memory.
!>
!>     gfortran device_memory.f90 halo.f90 -o halo $(pkg-config --cflags --libs ncgds-fortran)
!>     NCGDS_REPORT=stderr ./halo
program halo
    use, intrinsic :: iso_c_binding
    use netcdf
    use netcdf_gds
    use device_memory
    implicit none

    integer, parameter :: nx = 128, ny = 96, nz = 8, w = 2, records = 3
    real, pointer :: ta(:, :, :)
    integer, pointer :: cloud(:, :)
    real, dimension(1 - w:nx + w, 1 - w:ny + w, nz), target :: host_ta, ta_back
    integer, dimension(1 - w:nx + w, 1 - w:ny + w), target :: host_cloud, cloud_back
    type(c_ptr) :: device_ta, device_cloud
    integer :: ncid, dims(4), ta_id, cloud_id, record

    if (.not. start_gpu()) print '(a)', 'No GPU: using host memory.'
    device_ta = new_buffer(c_sizeof(host_ta))
    device_cloud = new_buffer(c_sizeof(host_cloud))
    call c_f_pointer(device_ta, ta, shape(host_ta))
    call c_f_pointer(device_cloud, cloud, shape(host_cloud))
    ta(1 - w:, 1 - w:, 1:) => ta
    cloud(1 - w:, 1 - w:) => cloud

    call check(nf90_create('halo.nc', ior(NF90_NETCDF4, NF90_HDF5GDS), ncid))
    call check(nf90_def_dim(ncid, 'x', nx, dims(1)))
    call check(nf90_def_dim(ncid, 'y', ny, dims(2)))
    call check(nf90_def_dim(ncid, 'z', nz, dims(3)))
    call check(nf90_def_dim(ncid, 'time', NF90_UNLIMITED, dims(4)))
    call check(nf90_def_var(ncid, 'ta', NF90_FLOAT, dims, ta_id, shuffle=.true., deflate_level=1))
    call check(nf90_def_var(ncid, 'cloud', NF90_INT, dims([1, 2, 4]), cloud_id))

    do record = 1, records
        call advance(record)
        ! nf90_put_var would copy both on the host: one is a section, the other also integer.
        call check(ncgds_put_var(ncid, ta_id, ta(1:nx, 1:ny, :), start=[1, 1, 1, record]))
        call check(ncgds_put_var(ncid, cloud_id, cloud(1:nx, 1:ny), start=[1, 1, record]))
    end do

    ! As a restart would: the interior comes from the file, and the halo is left alone.
    call advance(0)
    call check(ncgds_get_var(ncid, ta_id, ta(1:nx, 1:ny, :), start=[1, 1, 1, records]))
    call check(ncgds_get_var(ncid, cloud_id, cloud(1:nx, 1:ny), start=[1, 1, records]))
    call check(nf90_close(ncid))
    call copy(c_loc(ta_back), device_ta, c_sizeof(ta_back))
    call copy(c_loc(cloud_back), device_cloud, c_sizeof(cloud_back))
    call advance(records)
    if (any(abs(ta_back - host_ta) > 0)) error stop 'ta came back changed'
    if (any(cloud_back /= host_cloud)) error stop 'cloud came back changed'
    print '(a)', 'Wrote halo.nc and read it back.'

contains

    !> Stands in for a model's kernels. The halos hold -1.
    subroutine advance(step)
        integer, intent(in) :: step
        integer :: i, j, k

        host_ta = -1
        host_cloud = -1
        do concurrent(i = 1:nx, j = 1:ny)
            host_ta(i, j, :) = [(280 + step - 6 * k + (i + 2 * j) / 16.0, k = 1, nz)]
            host_cloud(i, j) = 1000000 * step + 1000 * j + i
        end do
        call copy(device_ta, c_loc(host_ta), c_sizeof(host_ta))
        call copy(device_cloud, c_loc(host_cloud), c_sizeof(host_cloud))
    end subroutine

    subroutine check(status)
        integer, intent(in) :: status

        if (status /= NF90_NOERR) error stop trim(nf90_strerror(status))
    end subroutine

end program
