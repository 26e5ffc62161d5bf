!> Device memory straight from the CUDA driver, so that the examples need no GPU compiler. A
!> model gets the same addresses from OpenACC, OpenMP or CUDA Fortran.
module device_memory
    use, intrinsic :: iso_c_binding
    implicit none
    private
    public :: start_gpu, new_buffer, copy

    type(c_ptr) :: driver = c_null_ptr

    interface
        type(c_ptr) function dlopen(name, flags) bind(c)
            import
            character(kind=c_char), intent(in) :: name(*)
            integer(c_int), value :: flags
        end function

        type(c_funptr) function dlsym(library, name) bind(c)
            import
            type(c_ptr), value :: library
            character(kind=c_char), intent(in) :: name(*)
        end function

        type(c_ptr) function host_buffer(bytes) bind(c, name='malloc')
            import
            integer(c_size_t), value :: bytes
        end function

        type(c_ptr) function memcpy(to, from, bytes) bind(c)
            import
            type(c_ptr), value :: to, from
            integer(c_size_t), value :: bytes
        end function
    end interface

    abstract interface
        !> Each driver function used here takes at most three integers or pointers, in registers.
        integer(c_int) function driver_call(a, b, c) bind(c)
            import
            integer(c_intptr_t), value :: a, b, c
        end function
    end interface

contains

    !> Whether there is a GPU. Until this has said yes, buffers are in host memory.
    logical function start_gpu()
        integer(c_int), parameter :: RTLD_NOW = 2
        integer(c_intptr_t), target :: context

        driver = dlopen('libcuda.so.1' // c_null_char, RTLD_NOW)
        start_gpu = c_associated(driver)
        if (start_gpu) start_gpu = cuda('cuInit')
        if (start_gpu) start_gpu = cuda('cuDevicePrimaryCtxRetain', word(c_loc(context)))
        if (start_gpu) start_gpu = cuda('cuCtxSetCurrent', context)
        if (.not. start_gpu) driver = c_null_ptr
    end function

    type(c_ptr) function new_buffer(bytes)
        integer(c_size_t), intent(in) :: bytes
        type(c_ptr), target :: buffer

        if (.not. c_associated(driver)) then
            buffer = host_buffer(bytes)
        else if (.not. cuda('cuMemAlloc_v2', word(c_loc(buffer)), bytes)) then
            error stop 'the GPU is out of memory'
        end if
        new_buffer = buffer
    end function

    !> Copies in either direction.
    subroutine copy(to, from, bytes)
        type(c_ptr), intent(in) :: to, from
        integer(c_size_t), intent(in) :: bytes

        if (.not. c_associated(driver)) then
            if (.not. c_associated(memcpy(to, from, bytes))) error stop 'no buffer'
        else if (.not. cuda('cuMemcpy', word(to), word(from), bytes)) then
            error stop 'cuMemcpy failed'
        end if
    end subroutine

    logical function cuda(name, a, b, c) result(succeeded)
        character(*), intent(in) :: name
        integer(c_intptr_t), intent(in), optional :: a, b, c
        integer(c_intptr_t) :: words(3)
        procedure(driver_call), pointer :: found

        words = 0
        if (present(a)) words(1) = a
        if (present(b)) words(2) = b
        if (present(c)) words(3) = c
        call c_f_procpointer(dlsym(driver, name // c_null_char), found)
        succeeded = found(words(1), words(2), words(3)) == 0
    end function

    integer(c_intptr_t) function word(address)
        type(c_ptr), intent(in) :: address

        word = transfer(address, word)
    end function

end module
