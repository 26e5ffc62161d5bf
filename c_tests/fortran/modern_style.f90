!> An F90 program that knows nothing of ncgds: modern_style PATH [close|end|stop|error_stop]
!> The second argument says how it finishes; only `close` closes the file.
program modern_style
    use netcdf
    implicit none
    integer, parameter :: n = 20000
    real, save :: t(0:n + 1), back(n)
    integer, save :: k(n)
    integer :: ncid, dims(2), t_id, k_id, i, record
    character(256) :: path, ending

    call get_command_argument(1, path)
    call get_command_argument(2, ending)
    call ok(nf90_create(path, NF90_NETCDF4, ncid))
    call ok(nf90_def_dim(ncid, 'x', n, dims(1)))
    call ok(nf90_def_dim(ncid, 'time', NF90_UNLIMITED, dims(2)))
    ! Chunks of two records, so that the last one is still partly written at the end.
    call ok(nf90_def_var(ncid, 't', NF90_FLOAT, dims, t_id, chunksizes=[n, 2], deflate_level=1))
    call ok(nf90_def_var(ncid, 'k', NF90_INT, dims, k_id))
    do record = 1, 3
        t = [(record + i / 8.0, i = 0, n + 1)]
        k = [(record * i, i = 1, n)]
        call ok(nf90_put_var(ncid, t_id, t(1:n), start=[1, record]))
        call ok(nf90_put_var(ncid, k_id, k, start=[1, record]))
    end do

    if (ending == 'stop') stop
    if (ending == 'error_stop') error stop 7
    if (ending /= 'end') then
        call ok(nf90_get_var(ncid, t_id, back, start=[1, 3]))
        if (any(abs(back - t(1:n)) > 0)) error stop 'the record came back changed'
        call ok(nf90_close(ncid))
    end if

contains

    subroutine ok(status)
        integer, intent(in) :: status

        if (status /= NF90_NOERR) error stop trim(nf90_strerror(status))
    end subroutine

end program
