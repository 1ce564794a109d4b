"""CUDA graphs. A replay runs the recorded kernels on the recorded addresses, and no Python."""

import threading
from collections import Counter
from typing import Any, NamedTuple

import torch

from standin_gpu.arithmetic import generator, run_kernel
from standin_gpu.memory import is_on_device, is_pinned, launch_on, place_of, storage_of, tensors_in
from standin_gpu.state import caller, device, raw, report_hazard
from standin_gpu.streams import DEFAULT, current_stream

_ALLOCATIONS = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}


class _Kernel(NamedTuple):
    operation: Any
    arguments: tuple
    options: dict
    rounded: tuple
    outputs: list
    is_grad_enabled: bool  # Some of a CPU's kernels give fewer outputs without it.


def _as_launched(value):
    """Returns what a launch keeps of an argument: an address and a shape, or a host's values."""
    if not torch.is_tensor(value):
        return type(value)(map(_as_launched, value)) if type(value) in (list, tuple) else value
    if not (is_on_device(value) or is_pinned(value)):
        return value.clone()
    alias = torch.empty(0, dtype=value.dtype)
    return alias.set_(storage_of(value), value.storage_offset(), value.shape, value.stride())


class CUDAGraph:
    def capture_begin(self, *_pool, capture_error_mode="global", **_options):
        if current_stream() is DEFAULT:
            raise RuntimeError("CUDA graphs must be captured on a non-default stream.")
        self.stream, self.thread_id = current_stream(), threading.get_ident()
        self.error_mode, self.is_broken = capture_error_mode, False
        self._kernels, self._random_state = [], generator.get_state()
        # By their places, the storages that the graph uses but did not make, and their first users.
        self._borrowed = {}
        self._overwritten = {}  # What those held before the capture.
        device.capture = self

    def prepare_for(self, inputs, writes):
        """Notes what a kernel is about to use and write of memory from outside the graph."""
        for tensor in filter(is_on_device, inputs):
            if (place := place_of(tensor)).graph is not self and place not in self._borrowed:
                self._borrowed[place] = storage_of(tensor), caller()
        for tensor in writes:
            if (place := place_of(tensor)) in self._borrowed and place not in self._overwritten:
                self._overwritten[place] = storage_of(tensor).clone()

    def record(self, name, operation, arguments, options, rounded, outputs):
        if name not in _ALLOCATIONS:
            options = {key: _as_launched(value) for key, value in options.items()}
            launch = (_as_launched(arguments), options, rounded, _as_launched(outputs))
            self._kernels.append(_Kernel(operation, *launch, torch.is_grad_enabled()))

    def record_constant(self, tensor):
        """Records the kernel that would have filled a temporary of a composite function."""
        whole = torch.empty(0, dtype=torch.uint8).set_(storage_of(tensor))
        launch = (torch.ops.aten.copy_.default, (whole, whole.clone()), {}, ())
        self._kernels.append(_Kernel(*launch, [_as_launched(whole)], False))

    def capture_end(self):
        """Undoes the capture's work, since a real capture runs no kernel."""
        device.capture = None
        self._own_uses = Counter()
        with raw():
            generator.set_state(self._random_state)
            for place, before in self._overwritten.items():
                self._borrowed[place][0].copy_(before)
            self._overwritten = dict.fromkeys(self._overwritten)
            for kernel in self._kernels:
                for tensor in tensors_in(
                    kernel.arguments, *kernel.options.values(), kernel.outputs
                ):
                    place = place_of(tensor)
                    if is_on_device(tensor) and place.graph is self and not self._own_uses[place]:
                        storage_of(tensor).fill_(255)  # Floats then read as NaN.
                    self._own_uses[place] += 1
        if self.is_broken:
            raise RuntimeError(
                "CUDA error: operation failed due to a previous error during capture"
            )

    def replay(self):
        for place, (storage, first_user) in self._borrowed.items():
            if torch._C._storage_Use_Count(storage._cdata) <= self._own_uses[place] + 1:
                report_hazard(f"a graph uses freed memory, which it met at {first_user}")
        launch_on(self._borrowed, self._overwritten)
        with raw(), torch.no_grad(), torch._C._AutoDispatchBelowADInplaceOrView():
            for *launch, outputs, is_grad_enabled in self._kernels:
                torch._C._set_grad_enabled(is_grad_enabled)
                for output, fresh in zip(outputs, tensors_in(run_kernel(*launch)), strict=True):
                    if output.data_ptr() != fresh.data_ptr():
                        output.copy_(fresh)
