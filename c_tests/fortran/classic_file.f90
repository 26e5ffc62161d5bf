!> Writes a classic file as an old model does, and knows nothing of ncgds: classic_file PATH
program classic_file
    use netcdf
    implicit none
    integer, parameter :: nx = 200, ny = 100
    real, save :: t(0:nx + 1, 0:ny + 1)
    integer :: ncid, dims(3), t_id, mask_id, i, record
    character(256) :: path

    call get_command_argument(1, path)
    call ok(nf90_create(path, NF90_CLOBBER, ncid))
    call ok(nf90_def_dim(ncid, 'x', nx, dims(1)))
    call ok(nf90_def_dim(ncid, 'y', ny, dims(2)))
    call ok(nf90_def_dim(ncid, 'time', NF90_UNLIMITED, dims(3)))
    call ok(nf90_def_var(ncid, 't', NF90_FLOAT, dims, t_id))
    call ok(nf90_put_att(ncid, t_id, 'units', 'K'))
    call ok(nf90_def_var(ncid, 'mask', NF90_SHORT, dims(1:2), mask_id))
    call ok(nf90_enddef(ncid))

    ! One row only, so that the rest is fill.
    call ok(nf90_put_var(ncid, mask_id, [(i, i = 1, nx)], start=[1, 2]))
    do record = 1, 3
        t = reshape([(record + i / 8.0, i = 1, size(t))], shape(t))
        call ok(nf90_put_var(ncid, t_id, t(1:nx, 1:ny), start=[1, 1, record]))
    end do
    call ok(nf90_close(ncid))

contains

    subroutine ok(status)
        integer, intent(in) :: status

        if (status /= NF90_NOERR) error stop trim(nf90_strerror(status))
    end subroutine

end program
