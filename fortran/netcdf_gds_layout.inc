! What the put and get of every type share: their other arguments, and `array`, the layout of
! `values`. It takes the addresses of elements and reads none.
integer, intent(in) :: ncid, varid
integer, intent(in), optional :: start(:), count(:), stride(:)
type(layout) :: array
integer(c_ptrdiff_t) :: i(0:MAX_RANK)
integer :: k

array%element_bytes = storage_size(values) / 8
do k = 1, min(rank(values), MAX_RANK)
    array%extent(k) = size(values, k, c_ptrdiff_t)
end do
do k = 0, MAX_RANK
    if (any(array%extent == 0)) exit
    i = 1
    i(k) = 2
    i(1:) = min(i(1:), array%extent)
    select rank (values)
    rank (0)
        array%address(k) = c_loc(values)
    rank (1)
        array%address(k) = c_loc(values(i(1)))
    rank (2)
        array%address(k) = c_loc(values(i(1), i(2)))
    rank (3)
        array%address(k) = c_loc(values(i(1), i(2), i(3)))
    rank (4)
        array%address(k) = c_loc(values(i(1), i(2), i(3), i(4)))
    rank (5)
        array%address(k) = c_loc(values(i(1), i(2), i(3), i(4), i(5)))
    rank (6)
        array%address(k) = c_loc(values(i(1), i(2), i(3), i(4), i(5), i(6)))
    rank (7)
        array%address(k) = c_loc(values(i(1), i(2), i(3), i(4), i(5), i(6), i(7)))
    rank default
        array%understood = .false.
    end select
end do
