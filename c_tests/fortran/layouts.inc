! What layouts.f90 does with each type. It puts a section of `source`, gets it into the same section
! of `destination`, and looks at every element in and around that.
character(*), intent(in) :: type_name
integer, intent(in) :: xtype
integer :: rank, pattern
integer(c_size_t) :: array_bytes

allocate (host(elements))
array_bytes = elements * (storage_size(host) / 8)
host = int(numbers, c_signed_char)
call copy(source, c_loc(host(1)), array_bytes)

do rank = 0, 7
    do pattern = 1, merge(1, size(patterns), rank == 0)
        call choose(type_name, xtype, rank, trim(patterns(pattern)))
        host = -1
        call copy(destination, c_loc(host(1)), array_bytes)

        select case (rank)
        case (0)
            call c_f_pointer(source, a0)
            call ok(ncgds_put_var(ncid, varid, a0))
            call c_f_pointer(destination, a0)
            call ok(ncgds_get_var(ncid, varid, a0))
        case (1)
            call c_f_pointer(source, a1, extent(:1))
            call ok(ncgds_put_var(ncid, varid, a1(f(1):t(1):s(1))))
            call c_f_pointer(destination, a1, extent(:1))
            call ok(ncgds_get_var(ncid, varid, a1(f(1):t(1):s(1))))
        case (2)
            call c_f_pointer(source, a2, extent(:2))
            call ok(ncgds_put_var(ncid, varid, a2(f(1):t(1):s(1), f(2):t(2):s(2))))
            call c_f_pointer(destination, a2, extent(:2))
            call ok(ncgds_get_var(ncid, varid, a2(f(1):t(1):s(1), f(2):t(2):s(2))))
        case (3)
            call c_f_pointer(source, a3, extent(:3))
            call ok(ncgds_put_var(ncid, varid, a3(f(1):t(1):s(1), f(2):t(2):s(2), f(3):t(3):s(3))))
            call c_f_pointer(destination, a3, extent(:3))
            call ok(ncgds_get_var(ncid, varid, a3(f(1):t(1):s(1), f(2):t(2):s(2), f(3):t(3):s(3))))
        case (4)
            call c_f_pointer(source, a4, extent(:4))
            call ok(ncgds_put_var(ncid, varid, a4(f(1):t(1):s(1), f(2):t(2):s(2), f(3):t(3):s(3), &
                f(4):t(4):s(4))))
            call c_f_pointer(destination, a4, extent(:4))
            call ok(ncgds_get_var(ncid, varid, a4(f(1):t(1):s(1), f(2):t(2):s(2), f(3):t(3):s(3), &
                f(4):t(4):s(4))))
        case (5)
            call c_f_pointer(source, a5, extent(:5))
            call ok(ncgds_put_var(ncid, varid, a5(f(1):t(1):s(1), f(2):t(2):s(2), f(3):t(3):s(3), &
                f(4):t(4):s(4), f(5):t(5):s(5))))
            call c_f_pointer(destination, a5, extent(:5))
            call ok(ncgds_get_var(ncid, varid, a5(f(1):t(1):s(1), f(2):t(2):s(2), f(3):t(3):s(3), &
                f(4):t(4):s(4), f(5):t(5):s(5))))
        case (6)
            call c_f_pointer(source, a6, extent(:6))
            call ok(ncgds_put_var(ncid, varid, a6(f(1):t(1):s(1), f(2):t(2):s(2), f(3):t(3):s(3), &
                f(4):t(4):s(4), f(5):t(5):s(5), f(6):t(6):s(6))))
            call c_f_pointer(destination, a6, extent(:6))
            call ok(ncgds_get_var(ncid, varid, a6(f(1):t(1):s(1), f(2):t(2):s(2), f(3):t(3):s(3), &
                f(4):t(4):s(4), f(5):t(5):s(5), f(6):t(6):s(6))))
        case (7)
            call c_f_pointer(source, a7, extent(:7))
            call ok(ncgds_put_var(ncid, varid, a7(f(1):t(1):s(1), f(2):t(2):s(2), f(3):t(3):s(3), &
                f(4):t(4):s(4), f(5):t(5):s(5), f(6):t(6):s(6), f(7):t(7):s(7))))
            call c_f_pointer(destination, a7, extent(:7))
            call ok(ncgds_get_var(ncid, varid, a7(f(1):t(1):s(1), f(2):t(2):s(2), f(3):t(3):s(3), &
                f(4):t(4):s(4), f(5):t(5):s(5), f(6):t(6):s(6), f(7):t(7):s(7))))
        end select

        call copy(c_loc(host(1)), destination, array_bytes)
        wanted = -1
        wanted(chosen) = numbers(chosen)
        call expect(all(int(host) == wanted), 'the array came back changed')
    end do
end do
deallocate (host)
