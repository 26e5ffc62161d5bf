"""As much of CuPy as the manual's samples use. The real one does not start on the simulator."""

import numpy as np
from on_gpu import Memory


class ndarray:
    def __init__(self, memory, view):
        self.memory, self.view = memory, view
        self.__cuda_array_interface__ = {**memory.interface(view), "stream": 1}

    def __getitem__(self, index):
        return ndarray(self.memory, self.view[index])


def ones(shape, dtype):
    memory = Memory(np.ones(shape, dtype))
    return ndarray(memory, memory.base)
