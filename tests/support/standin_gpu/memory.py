"""Each storage has a place: the host, or the device. The temporaries that torch makes inside its
own composite functions have none, until they meet a tensor that has."""

import sys
import weakref

import torch

from standin_gpu.state import CONTEXT_BYTES, CPU, device, lock, report_hazard
from standin_gpu.streams import Launch, current_stream

real_device = torch._C.TensorBase.device.__get__
storage_of = torch._C.TensorBase.untyped_storage
_pinned_ranges = {}


class HostMemory:
    last_write = None  # A copy from the device, which may not have arrived.


class DeviceMemory:
    def __init__(self, size_bytes):
        self.stream = current_stream()  # CUDA's allocator gives a freed block back to this one.
        self.graph = self.stream.capture
        self.last_write, self.last_reads, self.recorded_streams = None, {}, set()
        self.size_bytes = 0
        room_bytes = min(
            device.total_bytes - CONTEXT_BYTES, device.total_bytes * device.allowed_share
        )
        with lock:
            if device.used_bytes + size_bytes > room_bytes:
                raise torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {size_bytes}.")
            self.size_bytes = size_bytes
            device.used_bytes += size_bytes
            device.peak_bytes = max(device.peak_bytes, device.used_bytes)

    def launches(self):
        reads = [Launch(*last) for last in list(self.last_reads.items())]
        return [*reads, self.last_write] if self.last_write else reads

    def __del__(self, is_finalizing=sys.is_finalizing):
        if is_finalizing():
            return
        with lock:
            device.used_bytes -= self.size_bytes
        for launch in () if self.graph else self.launches():
            if not (launch.stream in self.recorded_streams or self.stream.is_after(launch)):
                report_hazard("memory is freed while another stream than its own may use it")


def place_of(tensor):
    try:
        return vars(storage_of(tensor)).get("place")
    except (RuntimeError, NotImplementedError):  # Sparse and opaque tensors have no storage.
        return None


def is_on_device(tensor):
    return isinstance(place_of(tensor), DeviceMemory)


def put(tensor, kind):
    """Gives a tensor's storage its place, where `kind` is `DeviceMemory` or `HostMemory`."""
    if real_device(tensor) == CPU:
        storage = storage_of(tensor)
        storage.place = DeviceMemory(storage.nbytes()) if kind is DeviceMemory else HostMemory()
    return tensor


def put_pinned(tensor):
    # By address, since a tensor that is made from a pinned one's NumPy array is pinned too.
    storage, key = storage_of(put(tensor, HostMemory)), object()
    _pinned_ranges[key] = range(storage.data_ptr(), storage.data_ptr() + storage.nbytes() + 1)
    weakref.finalize(storage.place, _pinned_ranges.pop, key)
    return tensor


def is_pinned(tensor):
    address = tensor.data_ptr()
    return any(address in addresses for addresses in list(_pinned_ranges.values()))


def read_on_host(tensor):
    if (place := place_of(tensor)) and place.last_write and not place.last_write.has_ended:
        report_hazard("the host reads a non-blocking copy that it has not awaited")


def launch_on(reads, writes):
    """Counts a launch on the current stream, and reports its races over these `DeviceMemory`s."""
    stream = current_stream()
    launch = stream.launch()
    for memory in reads:
        if memory.last_write and not stream.is_after(memory.last_write):
            report_hazard("a stream reads what another may still write")
        memory.last_reads[stream] = launch.number
    for memory in writes:
        if not all(map(stream.is_after, memory.launches())):
            report_hazard("a stream writes what another may still use")
        memory.last_write, memory.last_reads = launch, {}
    return launch


def tensors_in(*values):
    """Lists the tensors in these values, and in any lists and tuples among them."""
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, list | tuple):
            found += tensors_in(*value)
    return found
