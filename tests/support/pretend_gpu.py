"""A second device for a machine that has only a CPU. It computes on the CPU, and keeps a GPU's
rules: its tensors mix with no others, and reach NumPy only through a copy."""

from contextlib import contextmanager
from weakref import WeakSet

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

OTHER_DEVICES = [
    pytest.param("meta", marks=pytest.mark.any_device),
    pytest.param("cuda", marks=pytest.mark.gpu),
]
_DEVICE, _CPU = torch.device("meta"), torch.device("cpu")
_MAY_MIX = ("copy_", "__set__", "__getitem__", "_has_compatible_shallow_copy_type")


class _PretendGpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self._storages = WeakSet()

    def _is_there(self, tensor):
        return tensor.untyped_storage() in self._storages

    def _put_there(self, result):
        self._storages |= {t.untyped_storage() for t in tree_leaves(result) if torch.is_tensor(t)}
        return result

    def __torch_function__(self, function, types, arguments=(), options=None):
        options, name = options or {}, function.__name__
        leaves = tree_leaves((arguments, options))
        tensors = [leaf for leaf in leaves if torch.is_tensor(leaf)]
        is_there = any(map(self._is_there, tensors))
        if name == "__get__" and is_there:
            answers = {"device": _DEVICE, "is_cpu": False}
            if (attribute := function.__self__.__name__) in answers:
                return answers[attribute]
        if name == "numpy" and is_there and not options.get("force"):
            raise TypeError("can't convert a tensor on the device to numpy")
        devices = [leaf for leaf in leaves if isinstance(leaf, torch.device)]
        if name != "_parse_to" and _DEVICE in devices:
            arguments, options = tree_map(
                lambda leaf: _CPU if isinstance(leaf, torch.device) else leaf, (arguments, options)
            )
            return self._put_there(function(*arguments, **options).clone())
        if is_there and (name == "cpu" or (name == "to" and (devices or "cpu" in arguments[1:2]))):
            return function(*arguments, **options).clone()
        is_here = any(tensor.dim() and not self._is_there(tensor) for tensor in tensors)
        if is_there and is_here and name not in _MAY_MIX:
            raise RuntimeError(f"{name} expected all tensors to be on the same device")
        result = function(*arguments, **options)
        return self._put_there(result) if is_there and name != "copy_" else result


@contextmanager
def other_device(name):
    """Gives the pretended GPU for `meta`, and the real device for any other name."""
    if name != "meta":
        yield torch.device(name)
        return
    with _PretendGpu():
        yield _DEVICE
