"""The dispatch mode that runs every operation as the device would."""

import functools
import threading

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _push_mode

from standin_gpu import rules
from standin_gpu.arithmetic import rounded_arguments, run_kernel
from standin_gpu.memory import (
    DeviceMemory,
    HostMemory,
    is_on_device,
    launch_on,
    place_of,
    put,
    read_on_host,
    tensors_in,
)
from standin_gpu.state import device, refuse_in_capture, thread
from standin_gpu.streams import current_stream, watch_upload

_COPIES = ("copy_", "_foreach_copy_")
_OTHER_VIEWS = ("_unsafe_view", "unsafe_split", "is_same_size", "_has_compatible_shallow_copy_type")


@functools.cache
def _describe(operation):
    """Returns an operation's name, the arguments that it writes, and whether it runs no kernel."""
    name = operation._schema.name.partition("::")[2]
    written = [
        (position, argument.name)
        for position, argument in enumerate(operation._schema.arguments)
        if argument.alias_info and argument.alias_info.is_write
    ]
    if name == "native_batch_norm":  # Its schema does not say so.
        written += [(3, "running_mean"), (4, "running_var")]
    is_view = operation.is_view or torch.Tag.inplace_view in operation.tags or name in _OTHER_VIEWS
    return name, written, is_view


def _run_on_host(operation, arguments, options, inputs):
    for tensor in inputs:
        read_on_host(tensor)
    result = operation(*arguments, **options)
    if thread.making or any(map(place_of, inputs)):
        for output in tensors_in(result):
            if place_of(output) is None:
                put(output, HostMemory)
    return result


def _check_beside_capture(operation):
    if device.capture.thread_id == threading.get_ident():
        refuse_in_capture("work on a stream outside the capture")
    if torch.Tag.nondeterministic_seeded in operation.tags:
        raise RuntimeError("Offset increment outside graph capture encountered unexpectedly.")


def _adopt_temporaries(name, arguments, inputs, writes, graph):
    """Puts on the device the temporaries of torch's composite functions, as CUDA would have."""
    arrays = [] if name in _COPIES else [tensor for tensor in inputs if tensor.dim()]
    for tensor in (*writes, *arrays):
        if place_of(tensor) is None and not rules.is_index(name, arguments, tensor):
            put(tensor, DeviceMemory)
            if graph:
                graph.record_constant(tensor)


def _run_on_device(operation, arguments, options, inputs):
    name, written, _ = _describe(operation)
    writes = tensors_in(
        *(arguments[n] if n < len(arguments) else options.get(k) for n, k in written)
    )
    stream, device.has_run = current_stream(), True
    graph = stream.capture
    if device.capture and not graph:
        _check_beside_capture(operation)
    if any(isinstance(value, torch.Generator) for value in (*arguments, *options.values())):
        raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
    _adopt_temporaries(name, arguments, inputs, writes, graph)
    if name in _COPIES:
        transfers = rules.transfers_of(name, arguments, options)
        host_waits = not all(is_asynchronous for *_, is_asynchronous in transfers)
    else:
        rules.check_kernel(name, arguments, inputs, writes)
        transfers, host_waits = [], rules.makes_host_wait(name, arguments, options)
    if graph:
        if host_waits:
            refuse_in_capture(f"{name} waits for the device")
        graph.prepare_for(inputs, writes)
    result = run_kernel(operation, arguments, options, rounded := rounded_arguments(operation))
    outputs = tensors_in(result)
    writes += [put(o, thread.making or DeviceMemory) for o in outputs if place_of(o) is None]
    if graph:
        graph.record(name, operation, arguments, options, rounded, outputs)
        return result
    launch = launch_on(*([place_of(t) for t in ts if is_on_device(t)] for ts in (inputs, writes)))
    for host, is_upload, is_asynchronous in transfers:
        thread.uploads += is_upload
        thread.downloads += not is_upload
        if is_asynchronous and not is_upload:
            place_of(host).last_write = launch
        elif is_asynchronous and host.is_contiguous():
            watch_upload(launch, torch._C.TensorBase.numpy(host.detach()))
    if host_waits:
        stream.synchronize()
    return result


class _DeviceMode(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        options, was_raw, thread.is_raw = options or {}, thread.is_raw, True
        try:
            if _describe(operation)[2]:
                return operation(*arguments, **options)
            inputs = tensors_in(arguments, *options.values())
            is_there = thread.making is DeviceMemory or any(map(is_on_device, inputs))
            return (_run_on_device if is_there else _run_on_host)(
                operation, arguments, options, inputs
            )
        finally:
            thread.is_raw = was_raw

    @classmethod
    def _should_skip_dynamo(cls):
        return False  # Which spares each process the import of torch's compiler.


MODE = _DeviceMode()


def enter_mode():
    """Makes this thread's operations pass through the stand-in. Modes belong to a thread, and Ray
    starts threads outside Python, so every patched function calls this."""
    if not (thread.has_mode or thread.is_raw):
        thread.has_mode = True
        stack = map(torch._C._get_dispatch_stack_at, range(torch._C._len_torch_dispatch_stack()))
        if not any(mode is MODE for mode in stack):
            _push_mode(MODE)
