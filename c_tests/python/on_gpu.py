"""Arrays in GPU memory, allocated with NVIDIA's cuda-bindings, that offer one protocol each."""

import ctypes
import functools

import numpy as np
from cuda.bindings import driver as cuda

DLPACK_CUDA, DLPACK_PINNED = 2, 3


def checked(result):
    status, *values = result
    assert status == cuda.CUresult.CUDA_SUCCESS, status
    return values[0] if values else None


@functools.cache
def start():
    checked(cuda.cuInit(0))
    checked(cuda.cuCtxSetCurrent(checked(cuda.cuDevicePrimaryCtxRetain(0))))


def calls_of(function):
    """How often the simulator has been called so: the second member of its `struct simgpu`."""
    controls = (ctypes.c_void_p * 2).in_dll(ctypes.CDLL("libcuda.so.1"), "simgpu_controls")
    return ctypes.CFUNCTYPE(ctypes.c_longlong, ctypes.c_char_p)(controls[1])(function.encode())


def new_stream():
    return checked(cuda.cuStreamCreate(cuda.CUstream_flags.CU_STREAM_NON_BLOCKING))


class Memory:
    """A copy of the packed array `base`."""

    def __init__(self, base):
        start()
        self.base, self.address = base, int(checked(cuda.cuMemAlloc(max(base.nbytes, 1))))
        checked(cuda.cuMemcpyHtoD(self.address, base.ctypes.data, base.nbytes))
        checked(cuda.cuCtxSynchronize())

    def copy_back(self):
        checked(cuda.cuMemcpyDtoH(self.base.ctypes.data, self.address, self.base.nbytes))
        return self.base

    def queue_copy_of(self, other, stream):
        checked(cuda.cuMemcpyDtoDAsync(self.address, other.address, self.base.nbytes, stream))

    def interface(self, view=None, read_only=False):
        """NumPy's description of a view of `base`, with the address on the GPU."""
        view = self.base if view is None else view
        address = self.address + view.ctypes.data - self.base.ctypes.data
        return {**view.__array_interface__, "data": (address, read_only)}


class WithInterface:
    def __init__(self, interface, stream=None):
        self.__cuda_array_interface__ = {**interface, "stream": stream and int(stream)}


class WithDlpack:
    """NumPy makes the capsule, without touching the memory, and only its device is changed."""

    def __init__(self, interface, stream=None):
        self.__array_interface__, self.stream = interface, stream
        self.inner = np.asarray(self)
        del self.__array_interface__

    def __dlpack_device__(self):
        return DLPACK_CUDA, 0

    def __dlpack__(self, stream=None, max_version=None):
        if self.stream and stream != -1:
            event = checked(cuda.cuEventCreate(0))
            checked(cuda.cuEventRecord(event, self.stream))
            checked(cuda.cuStreamWaitEvent(cuda.CUstream(stream or 1), event, 0))
        capsule = self.inner.__dlpack__(max_version=max_version)
        pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
            ("PyCapsule_GetPointer", ctypes.pythonapi))
        device, _ = self.__dlpack_device__()
        name, device_at = (b"dltensor_versioned", 40) if max_version else (b"dltensor", 8)
        ctypes.c_int32.from_address(pointer_of(capsule, name) + device_at).value = device
        return capsule


class WithBoth(WithDlpack):
    """As in PyTorch, the interface names no stream."""

    def __init__(self, interface, stream=None):
        super().__init__(interface, stream)
        self.__cuda_array_interface__ = {**interface, "version": 2}
