"""Makes a CPU build of torch believe in the stand-in."""

import importlib.metadata
import os
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest import mock

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils._python_dispatch import _pop_mode

from standin_gpu import streams, transfers
from standin_gpu.arithmetic import generator, pretend_to_compile
from standin_gpu.dispatch import enter_mode
from standin_gpu.graphs import CUDAGraph
from standin_gpu.memory import HostMemory, is_on_device, is_pinned, put
from standin_gpu.state import CONTEXT_BYTES, CPU, CUDA, device, report_hazard, thread

_FILLS = ("zeros", "ones", "empty", "full")
_DRAWS = ("rand", "randn", "randint")
_RANGES = ("arange", "linspace", "logspace", "randperm", "tril_indices", "triu_indices")
_NAME = "Stand-in GPU"


def _nothing(*_arguments, **_options):
    return None


def _is_visible():
    return os.environ.get("CUDA_VISIBLE_DEVICES", "0") not in ("", "-1")


def _set_device(chosen):
    enter_mode()
    if not _is_visible():
        raise RuntimeError("No CUDA GPUs are available")
    transfers.is_cuda(chosen)


def _properties(_device=None):
    sizes = {"total_memory": device.total_bytes, "major": 9, "minor": 0}
    return SimpleNamespace(name=_NAME, uuid="00000000-0000-0000-0000-000000000000", **sizes)


def _cuda_module():
    def free_and_total(_device=None):
        return device.total_bytes - CONTEXT_BYTES - device.used_bytes, device.total_bytes

    return {
        **dict.fromkeys(("init", "_lazy_init", "empty_cache"), _nothing),
        "is_available": _is_visible,
        "is_initialized": lambda: device.has_run,
        "is_bf16_supported": lambda *_, **__: True,
        "device_count": lambda: int(_is_visible()),
        "current_device": lambda: 0,
        "set_device": _set_device,
        "get_device_name": lambda _=None: _NAME,
        "get_device_properties": _properties,
        "mem_get_info": free_and_total,
        "memory_allocated": lambda _=None: device.used_bytes,
        "memory_reserved": lambda _=None: device.used_bytes,
        "max_memory_allocated": lambda _=None: device.peak_bytes,
        "max_memory_reserved": lambda _=None: device.peak_bytes,
        "reset_peak_memory_stats": lambda _=None: setattr(device, "peak_bytes", device.used_bytes),
        "set_per_process_memory_fraction": lambda to, _=None: setattr(device, "allowed_share", to),
        "Stream": streams.Stream,
        "Event": streams.Event,
        "CUDAGraph": CUDAGraph,  # `torch.cuda.graph`, which drives it, stays torch's own.
        "stream": streams.on_stream,
        "set_stream": streams.set_stream,
        "current_stream": streams.current_stream,
        "synchronize": streams.synchronize,
        "is_current_stream_capturing": lambda: bool(streams.current_stream().capture),
        "default_generators": (generator,),
        "get_rng_state": lambda _=None: put(generator.get_state(), HostMemory),
        "set_rng_state": lambda saved, _=None: generator.set_state(saved),
        "manual_seed": generator.seed_apart,
        "manual_seed_all": generator.seed_apart,
    }


def _torch_module():
    factories = (*_FILLS, *_DRAWS, *_RANGES, "eye", "empty_strided", "scalar_tensor")
    like = [f"{name}_like" for name in (*_FILLS, *_DRAWS)]
    from_data = ("tensor", "as_tensor", "from_numpy")
    return {
        **{name: transfers.factory(getattr(torch, name)) for name in factories},
        **{name: transfers.factory(getattr(torch, name), follows_input=True) for name in like},
        **{name: transfers.from_data(getattr(torch, name)) for name in from_data},
        "compile": pretend_to_compile,
    }


def _tensor_class():
    deep_copy = Tensor.__deepcopy__

    def deep_copy_on_device(tensor, memo):
        if not is_on_device(tensor) or id(tensor) in memo:
            return deep_copy(tensor, memo)
        memo[id(tensor)] = tensor.detach().clone().requires_grad_(tensor.requires_grad)
        return memo[id(tensor)]

    def new_tensor(tensor, data, dtype=None, device=None):
        return torch.tensor(data, dtype=dtype or tensor.dtype, device=device or tensor.device)

    new = [f"new_{name}" for name in _FILLS]
    moves = ("to", "numpy", "tolist", "pin_memory", "record_stream")
    return {
        **{name: transfers.factory(getattr(Tensor, name), follows_input=True) for name in new},
        **{name: getattr(transfers, name) for name in moves},
        "new_tensor": new_tensor,
        "device": property(transfers.device_of),
        "is_cuda": property(lambda tensor: transfers.device_of(tensor) == CUDA),
        "is_cpu": property(lambda tensor: transfers.device_of(tensor) == CPU),
        "is_pinned": is_pinned,
        "cpu": lambda tensor, **options: transfers.to(tensor, CPU, **options),
        "cuda": lambda tensor, device=None, **options: transfers.to(tensor, CUDA, **options),
        "type_as": transfers.to,
        "__deepcopy__": deep_copy_on_device,
    }


# Each function below wraps the function of torch that it takes first.
def _backward(backward, loss, *arguments, **options):
    """A gradient's accumulator that outlives its update keeps its stream, and breaks a capture."""
    nodes, seen, stream = [getattr(loss, "grad_fn", None)], {None}, streams.current_stream()
    while nodes:
        if (node := nodes.pop()) not in seen:
            seen.add(node)
            nodes += [earlier for earlier, _ in node.next_functions]
            is_accumulator = hasattr(node, "variable") and is_on_device(node.variable)
            if is_accumulator and node.metadata.setdefault("stream", stream) is not stream:
                report_hazard("a gradient's accumulator was kept from another stream")
    return backward(loss, *arguments, **options)


def _one_hot(one_hot, classes, num_classes=-1):
    """Only a CPU's kernel reads back the range of its input."""
    if is_on_device(classes) and num_classes > 0 and classes.dtype == torch.int64:
        return (classes[..., None] == torch.arange(num_classes, device=CUDA)).long()
    return one_hot(classes, num_classes)


def _group_tensors(group, lists, with_indices=False):
    places = {is_on_device(tensor) for tensor in lists[0] if tensor is not None}
    if len(places) > 1:
        report_hazard("one list of a foreach operation has tensors of both devices")
    groups = group(lists, with_indices).items()
    return {(CUDA if True in places else where, dtype): part for (where, dtype), part in groups}


def _check_capturable(_check, optimizer):
    is_capturable = all(group.get("capturable", True) for group in optimizer.param_groups)
    if streams.current_stream().capture and not is_capturable:
        raise RuntimeError("Attempting CUDA graph capture of step(), but capturable is False.")


def _lstm(forward, lstm, inputs, hx=None):
    """Applies cuDNN's rules, and avoids oneDNN's kernel, whose workspace is opaque."""
    if not is_on_device(inputs):
        return forward(lstm, inputs, hx)
    if torch.is_grad_enabled() and inputs.requires_grad and not lstm.training:
        report_hazard("cuDNN's RNN has a backward pass only in training mode")
    if not all(state.is_contiguous() for state in hx or ()):
        raise RuntimeError("rnn: hx is not contiguous")
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        return forward(lstm, inputs, hx)


def _flatten_parameters(_flatten, _rnn):
    """cuDNN would join the weights in one block, which changes no value."""


def _autocast(initialise, autocast, device_type, *arguments, **options):
    initialise(autocast, "cpu" if device_type == "cuda" else device_type, *arguments, **options)


def _version(version, package):
    """A CPU build's version says that it needs no look for a GPU."""
    return version(package).removesuffix("+cpu")


_WRAPPERS = [
    (torch.autograd, "backward", _backward),
    (functional, "one_hot", _one_hot),
    (torch._C, "_group_tensors_by_device_and_dtype", _group_tensors),
    (torch.optim.Optimizer, "_accelerator_graph_capture_health_check", _check_capturable),
    (torch.nn.LSTM, "forward", _lstm),
    (torch.nn.RNNBase, "flatten_parameters", _flatten_parameters),
    (torch.autocast, "__init__", _autocast),
    (importlib.metadata, "version", _version),
]


def _wrapped(wrapper, function):
    return lambda *arguments, **options: wrapper(function, *arguments, **options)


@contextmanager
def installed():
    """Within it, this process has the stand-in as `cuda:0`. It leaves torch as it found it."""
    replacements = [
        (torch, _torch_module()),
        (torch.cuda, _cuda_module()),
        (Tensor, _tensor_class()),
        (torch._C, {"_host_emptyCache": _nothing}),
        *((owner, {name: _wrapped(by, getattr(owner, name))}) for owner, name, by in _WRAPPERS),
    ]
    with ExitStack() as patches:
        for owner, attributes in replacements:
            patches.enter_context(mock.patch.multiple(owner, create=True, **attributes))
        enter_mode()
        try:
            yield
        finally:
            _pop_mode()
            thread.has_mode, thread.stream, device.allowed_share = False, None, 1.0
            streams.synchronize()
