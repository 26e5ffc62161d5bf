!> Two ranks put two records in collective calls, and the second rank's puts are refused: first for
!> their arguments, and then by the wait for the GPU. It runs on stock libnetcdf.
module failing_wait
    use, intrinsic :: iso_c_binding
    implicit none
    integer, parameter :: NC_EIO = -68
    integer :: wait_status = 0
    type(c_ptr) :: waited_for = c_null_ptr

contains

    !> Stands in for libncgds's function.
    integer(c_int) function ncgds_fortran_wait(array) bind(c)
        type(c_ptr), value :: array

        waited_for = array
        ncgds_fortran_wait = wait_status
    end function

end module

program refusals
    use mpi
    use netcdf
    use netcdf_gds
    use failing_wait
    implicit none
    integer, target :: row(0:4) = [0, 1, 2, 3, 4]
    integer :: rank, ierror, ncid, dims(2), varid, statuses(2), stored(6, 2)

    call MPI_Init(ierror)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
    call ok(nf90_create('refusals.nc', NF90_NETCDF4, ncid, comm=MPI_COMM_WORLD, info=MPI_INFO_NULL))
    call ok(nf90_def_dim(ncid, 'x', 6, dims(1)))
    call ok(nf90_def_dim(ncid, 'time', NF90_UNLIMITED, dims(2)))
    call ok(nf90_def_var(ncid, 'v', NF90_INT, dims, varid))
    call ok(nf90_enddef(ncid))
    call ok(nf90_var_par_access(ncid, varid, NF90_COLLECTIVE))

    statuses(1) = ncgds_put_var(ncid, varid, row(1:3 - rank), start=[1 + 3 * rank, 1], count=[3, 1])
    if (rank == 1) wait_status = NC_EIO
    statuses(2) = ncgds_put_var(ncid, varid, row(1:3), start=[1 + 3 * rank, 2])
    if (any(statuses /= rank * [NF90_EINVAL, NC_EIO])) error stop 'a wrong status'
    if (.not. c_associated(waited_for, c_loc(row(1)))) error stop 'waited for another address'

    call ok(nf90_get_var(ncid, varid, stored))
    if (any(stored(:3, :) /= spread(row(1:3), 2, 2))) error stop "the first rank's values are lost"
    if (any(stored(4:, :) /= NF90_FILL_INT)) error stop 'a refused call wrote something'
    call ok(nf90_close(ncid))
    call MPI_Finalize(ierror)

contains

    subroutine ok(status)
        integer, intent(in) :: status

        if (status /= NF90_NOERR) error stop trim(nf90_strerror(status))
    end subroutine

end program
