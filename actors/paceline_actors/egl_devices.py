"""Prints the number that EGL gives to CUDA's first visible GPU, or nothing if it has no such one.

It runs as a script, since loading EGL can crash a process, and spoils a later import of triton.
"""

import ctypes
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int, c_ssize_t, c_uint, c_void_p

_CUDA_DEVICE_ATTRIBUTE = 0x323A  # EGL_CUDA_DEVICE_NV, which counts visible GPUs alone.
_MOST_DEVICES = 256


def first_cuda_device() -> int | None:
    find = ctypes.CDLL("libEGL.so.1").eglGetProcAddress
    find.argtypes, find.restype = [c_char_p], c_void_p
    addresses = find(b"eglQueryDevicesEXT"), find(b"eglQueryDeviceAttribEXT")
    if not all(addresses):
        return None
    list_devices = CFUNCTYPE(c_uint, c_int, POINTER(c_void_p), POINTER(c_int))(addresses[0])
    read = CFUNCTYPE(c_uint, c_void_p, c_int, POINTER(c_ssize_t))(addresses[1])
    devices, count = (c_void_p * _MOST_DEVICES)(), c_int()
    list_devices(_MOST_DEVICES, devices, byref(count))
    for number in range(count.value):
        ordinal = c_ssize_t(-1)
        if read(devices[number], _CUDA_DEVICE_ATTRIBUTE, byref(ordinal)) and ordinal.value == 0:
            return number
    return None


if __name__ == "__main__" and (found := first_cuda_device()) is not None:
    print(found)
