"""Lets one piece of code work on NumPy's arrays on the host, and on torch's tensors on a GPU.

Such code keeps to the functions that both libraries have, as the array API standard names them.
This module loads torch only once it is given a tensor.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

Array = Any  # An array of NumPy's, or a tensor of torch's on a GPU.


def is_on_gpu(value: Any) -> bool:
    return getattr(value, "is_cuda", False) is True


def namespace(array: Array) -> Any:
    """Returns the module whose functions take this array: `numpy` or `torch`."""
    if isinstance(array, np.ndarray):
        return np
    import torch

    return torch


def copy_as(array: Array, dtype: Any) -> Array:
    """Returns a contiguous copy of an array, with a `dtype` of the array's own library."""
    copied = namespace(array).empty(array.shape, dtype=dtype, device=array.device)
    copied[...] = array
    return copied


def beside(array: np.ndarray, model: Array) -> Array:
    """Returns a host's array in the library and on the device of `model`."""
    return array if isinstance(model, np.ndarray) else upload(array, model.device)


def upload(array: np.ndarray, device: Any) -> Any:
    """Copies an array into a tensor on a device, without waiting for that device."""
    import torch

    tensor = torch.from_numpy(np.array(array, order="C"))
    if device.type != "cuda":
        return tensor.to(device)
    # A copy from memory that is not pinned would wait for all the work that the GPU has queued.
    return tensor.pin_memory().to(device, non_blocking=True)


def download(values: Any, is_wanted: Callable[[Any], bool] = lambda tensor: True) -> Any:
    """Returns nested tuples, lists and dictionaries with arrays in place of a GPU's tensors.

    All of the wanted tensors travel in one copy, since the host must wait for each copy.
    """
    import torch
    from torch.utils._pytree import tree_flatten, tree_unflatten

    leaves, structure = tree_flatten(values)
    tensors = {
        place: leaf.detach().float() if leaf.dtype == torch.bfloat16 else leaf.detach()
        for place, leaf in enumerate(leaves)
        if is_on_gpu(leaf) and is_wanted(leaf)
    }
    if not tensors:
        return values
    # With the widest types first, each tensor begins at a multiple of its own width.
    places = sorted(tensors, key=lambda place: -tensors[place].itemsize)
    rows = [tensors[place].ravel() for place in places]
    parts = [(row if row.stride() == (1,) else copy_as(row, row.dtype)) for row in rows]
    joined = torch.cat([part.view(torch.uint8) for part in parts])
    on_host = torch.empty(len(joined), dtype=torch.uint8, device="cpu", pin_memory=True)
    on_host.copy_(joined)
    for place, codes in zip(places, on_host.split([part.nbytes for part in parts]), strict=True):
        leaves[place] = codes.view(tensors[place].dtype).view(tensors[place].shape).numpy()
    return tree_unflatten(leaves, structure)
