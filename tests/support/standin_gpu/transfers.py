"""Replacements for the functions of torch that take a device, or bring values to the host."""

import functools

import torch

from standin_gpu.dispatch import enter_mode
from standin_gpu.memory import (
    DeviceMemory,
    HostMemory,
    is_on_device,
    is_pinned,
    place_of,
    put,
    put_pinned,
    read_on_host,
    real_device,
    tensors_in,
)
from standin_gpu.state import CPU, CUDA, raw, setting, thread

_Tensor = torch._C.TensorBase


def is_cuda(device):
    """Whether a `device` argument names the stand-in. It raises for a second GPU."""
    if device is None:
        return False
    device = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    if device.type == "cuda" and device.index:
        raise RuntimeError("CUDA error: invalid device ordinal")
    return device.type == "cuda"


def device_of(tensor):
    enter_mode()
    return CUDA if is_on_device(tensor) and not thread.is_raw else real_device(tensor)


def factory(function, follows_input=False):
    """Wraps a function such as `torch.zeros`, or with `follows_input` one such as `zeros_like`."""

    @functools.wraps(function)
    def make(*arguments, **options):
        if thread.is_raw:
            return function(*arguments, **options)
        enter_mode()
        device, pins = options.get("device"), options.pop("pin_memory", False)
        is_there = is_cuda(device) or (follows_input and not device and is_on_device(arguments[0]))
        with setting(making=DeviceMemory if is_there else HostMemory):
            result = function(*arguments, **options | {"device": CPU} if is_there else options)
        return put_pinned(result) if pins else result

    return make


def from_data(function):
    """Wraps `torch.tensor`, `torch.as_tensor` or `torch.from_numpy`."""

    @functools.wraps(function)
    def make(data, *arguments, **options):
        if thread.is_raw:
            return function(data, *arguments, **options)
        enter_mode()
        device = options.get("device")
        if torch.is_tensor(data):
            source = data.detach().clone() if function.__name__ == "tensor" else data
            return source.to(*arguments, device=device, dtype=options.get("dtype"))
        for number in filter(is_on_device, tensors_in(data)):
            number.item()  # As torch does for each tensor in a list.
        with raw():
            result = function(
                data, *arguments, **options | {"device": CPU} if is_cuda(device) else options
            )
        put(result, HostMemory)
        if is_cuda(device):
            return to(result.detach(), CUDA).requires_grad_(result.requires_grad)
        return result

    return make


def _move(tensor, kind, dtype, non_blocking, layout):
    with raw():
        result = torch.empty_like(tensor, dtype=dtype, memory_format=layout)
    result = put_pinned(result) if non_blocking and kind is HostMemory else put(result, kind)
    return result.copy_(tensor, non_blocking)


class _MoveWithGradient(torch.autograd.Function):
    @staticmethod
    def forward(context, tensor, *how):
        context.origin = tensor.device, tensor.dtype
        return _move(tensor, *how)

    @staticmethod
    def backward(context, gradient):
        return gradient.to(*context.origin), None, None, None, None


def to(tensor, *arguments, copy=False, **options):
    if thread.is_raw:
        return _Tensor.to(tensor, *arguments, copy=copy, **options)
    enter_mode()
    if arguments and torch.is_tensor(arguments[0]):
        arguments = (arguments[0].device, arguments[0].dtype, *arguments[1:])
    elif arguments and isinstance(arguments[0], int):
        arguments = (f"cuda:{arguments[0]}", *arguments[1:])
    device, dtype, non_blocking, layout = torch._C._nn._parse_to(*arguments, **options)
    if real_device(tensor) != CPU or (device and device.type == "meta"):
        return _Tensor.to(tensor, *arguments, copy=copy, **options)
    layout = layout or torch.preserve_format
    if device is None or is_cuda(device) == is_on_device(tensor):
        return _Tensor.to(tensor, dtype or tensor.dtype, copy=copy, memory_format=layout)
    move = _MoveWithGradient.apply if tensor.requires_grad and torch.is_grad_enabled() else _move
    return move(
        tensor, DeviceMemory if is_cuda(device) else HostMemory, dtype, non_blocking, layout
    )


def numpy(tensor, *, force=False):
    if is_on_device(tensor):
        if not force:
            raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu().")
        tensor = to(tensor.detach(), CPU)
    read_on_host(tensor)
    with raw():
        return _Tensor.numpy(tensor, force=force)


def tolist(tensor):
    read_on_host(on_host := to(tensor.detach(), CPU))
    with raw():
        return _Tensor.tolist(on_host)


def pin_memory(tensor):
    if is_on_device(tensor):
        raise RuntimeError("cannot pin a CUDA tensor: only dense CPU tensors can be pinned")
    return tensor if is_pinned(tensor) else put_pinned(tensor.clone())


def record_stream(tensor, stream):
    place_of(tensor).recorded_streams.add(stream)
