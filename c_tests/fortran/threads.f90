!> Four OpenMP threads with no lock of their own. Each writes files of its own, and one level of a
!> variable that all share.
program threads
    use netcdf
    use netcdf_gds
    use omp_lib
    implicit none
    integer, parameter :: team = 4, rounds = 200, nx = 12, ny = 10
    integer :: shared_file, shared_var

    call create('shared.nc', team, shared_file, shared_var)
    !$omp parallel num_threads(team)
    if (omp_get_num_threads() /= team) error stop 'too few threads'
    call work(omp_get_thread_num() + 1)
    !$omp end parallel
    call ok(nf90_close(shared_file))

contains

    subroutine work(thread)
        integer, intent(in) :: thread
        integer :: round, serial, ncid, varid, levels

        do round = 1, rounds
            serial = thread * rounds + round
            call create('own' // achar(iachar('0') + thread) // '.nc', 1, ncid, varid)
            call ok(nf90_put_att(ncid, varid, 'serial', serial))
            call put_and_get(ncid, varid, 1, serial)
            call put_and_get(shared_file, shared_var, thread, serial)
            call ok(nf90_get_att(ncid, varid, 'serial', serial))
            if (serial /= thread * rounds + round) error stop 'a wrong attribute'
            call ok(nf90_inquire_dimension(shared_file, 3, len=levels))
            if (levels /= team) error stop 'a wrong length'
            call ok(nf90_close(ncid))
        end do
    end subroutine

    subroutine create(path, levels, ncid, varid)
        character(*), intent(in) :: path
        integer, intent(in) :: levels
        integer, intent(out) :: ncid, varid
        integer :: dims(3)

        call ok(nf90_create(path, ior(NF90_NETCDF4, NF90_HDF5GDS), ncid))
        call ok(nf90_def_dim(ncid, 'x', nx, dims(1)))
        call ok(nf90_def_dim(ncid, 'y', ny, dims(2)))
        call ok(nf90_def_dim(ncid, 'level', levels, dims(3)))
        call ok(nf90_def_var(ncid, 'v', NF90_INT, dims, varid, deflate_level=1))
        call ok(nf90_enddef(ncid))
    end subroutine

    !> The halo's width differs between threads, and so does the layout that the module describes.
    subroutine put_and_get(ncid, varid, level, serial)
        integer, intent(in) :: ncid, varid, level, serial
        integer, allocatable :: field(:, :), back(:, :)
        integer :: halo, i

        halo = omp_get_thread_num()
        allocate (field(1 - halo:nx + halo, 1 - halo:ny + halo), source=-1)
        allocate (back, source=field)
        field(1:nx, 1:ny) = reshape([(1000 * serial + i, i = 1, nx * ny)], [nx, ny])
        call ok(ncgds_put_var(ncid, varid, field(1:nx, 1:ny), start=[1, 1, level]))
        call ok(ncgds_get_var(ncid, varid, back(1:nx, 1:ny), start=[1, 1, level]))
        if (any(back /= field)) error stop 'wrong values'
    end subroutine

    subroutine ok(status)
        integer, intent(in) :: status

        if (status /= NF90_NOERR) error stop trim(nf90_strerror(status))
    end subroutine

end program
