!> MPI ranks write one compressed file, each its tile of the grid, straight from a device array with
!> halos. Without a GPU it uses host memory. It needs a netcdf-fortran that was built for MPI.
!>
!>     mpifort device_memory.f90 shared_file.f90 -o shared_file \
!>         $(pkg-config --cflags --libs ncgds-fortran)
!>     NCGDS_REPORT=stderr mpiexec -n 4 ./shared_file
program shared_file
    use, intrinsic :: iso_c_binding
    use, intrinsic :: iso_fortran_env, only: error_unit
    use mpi
    use netcdf
    use netcdf_gds
    use device_memory
    implicit none

    ! Every rank has a tile of nx by ny columns, with a halo of width w.
    integer, parameter :: nx = 64, ny = 48, nz = 8, w = 2, records = 3
    real, pointer :: ta(:, :, :)
    real, target :: host_ta(1 - w:nx + w, 1 - w:ny + w, nz)
    type(c_ptr) :: device_ta
    integer :: rank, ranks, tiles(2), x0, y0, ierror
    integer :: ncid, dims(4), ta_id, record

    call MPI_Init(ierror)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierror)
    tiles = 0
    call MPI_Dims_create(ranks, 2, tiles, ierror)
    x0 = mod(rank, tiles(1)) * nx
    y0 = rank / tiles(1) * ny

    if (.not. start_gpu()) print '(a, i0, a)', 'No GPU: rank ', rank, ' uses host memory.'
    device_ta = new_buffer(c_sizeof(host_ta))
    call c_f_pointer(device_ta, ta, shape(host_ta))
    ta(1 - w:, 1 - w:, 1:) => ta

    call check(nf90_create('shared_file.nc', ior(NF90_NETCDF4, NF90_HDF5GDS), ncid, &
                           comm=MPI_COMM_WORLD, info=MPI_INFO_NULL))
    call check(nf90_def_dim(ncid, 'x', tiles(1) * nx, dims(1)))
    call check(nf90_def_dim(ncid, 'y', tiles(2) * ny, dims(2)))
    call check(nf90_def_dim(ncid, 'z', nz, dims(3)))
    call check(nf90_def_dim(ncid, 'time', NF90_UNLIMITED, dims(4)))
    ! A chunk that lies in one tile is compressed on that rank's GPU, and goes from there to the
    ! file. Any other shape works too, but ranks then send each other the parts of their chunks.
    call check(nf90_def_var(ncid, 'ta', NF90_FLOAT, dims, ta_id, chunksizes=[nx, ny, nz, 1], &
                            shuffle=.true., deflate_level=1))
    call check(nf90_enddef(ncid))
    call check(nf90_var_par_access(ncid, ta_id, NF90_COLLECTIVE))

    do record = 1, records
        call advance(record)
        ! Every rank makes this call. nf90_put_var would copy the section on the host.
        call check(ncgds_put_var(ncid, ta_id, ta(1:nx, 1:ny, :), start=[x0 + 1, y0 + 1, 1, record]))
    end do

    call check(nf90_close(ncid))
    if (rank == 0) print '(a, i0, a)', 'Wrote shared_file.nc from ', ranks, ' ranks.'
    call MPI_Finalize(ierror)

contains

    !> Stands in for a model's kernels. The halo holds -1.
    subroutine advance(step)
        integer, intent(in) :: step
        integer :: i, j, k

        host_ta = -1
        do concurrent(i = 1:nx, j = 1:ny, k = 1:nz)
            host_ta(i, j, k) = 280 + step - 6 * k + (x0 + i + 2 * (y0 + j)) / 16.0
        end do
        call copy(device_ta, c_loc(host_ta), c_sizeof(host_ta))
    end subroutine

    subroutine check(status)
        integer, intent(in) :: status

        if (status == NF90_NOERR) return
        write (error_unit, '(a)') trim(nf90_strerror(status))
        call MPI_Abort(MPI_COMM_WORLD, 1, ierror)
    end subroutine

end program
