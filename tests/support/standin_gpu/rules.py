"""What CUDA asks of an operation beyond what a CPU does."""

import torch

from standin_gpu.memory import is_on_device, is_pinned, place_of

INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_", "_unsafe_index"}
_READING_BACK = {
    *("_local_scalar_dense", "item", "equal", "allclose", "is_nonzero", "nonzero", "masked_select"),
    *("_unique", "_unique2", "unique_dim", "unique_consecutive", "bincount", "linalg_eig"),
    *("_linalg_check_errors", "_linalg_svd", "_linalg_eigh", "masked_scatter_backward"),
}
_PRODUCTS = {"mm", "bmm", "addmm", "mv", "addmv", "baddbmm", "dot", "convolution"}
_WITHOUT_HOST_SCALARS = _PRODUCTS | {
    *("cat", "stack", "index_select", "gather", "scatter", "scatter_", "scatter_add", "embedding"),
    *("scatter_add_", "native_layer_norm", "native_batch_norm", "index_copy", "index_add"),
}


def _mixing_error(name):
    return RuntimeError(
        "Expected all tensors to be on the same device, but found at least two devices, "
        f"cuda:0 and cpu! ({name})"
    )


def _is_among(tensor, tensors):
    return any(tensor is other for other in tensors)


def is_index(name, arguments, tensor):
    return name in INDEXING and _is_among(tensor, arguments[1])


def check_kernel(name, arguments, inputs, writes):
    """Raises if CUDA would refuse these arguments of a kernel on the device."""
    only_lends_its_shape = name.endswith("_like") or name.startswith("new_")
    for tensor in () if only_lends_its_shape else inputs:
        if is_on_device(tensor) or is_index(name, arguments, tensor):
            continue
        is_refused_scalar = place_of(tensor) and name in _WITHOUT_HOST_SCALARS
        if tensor.dim() or is_refused_scalar or _is_among(tensor, writes):
            raise _mixing_error(name)
    if name in _PRODUCTS and not inputs[0].dtype.is_floating_point:
        raise RuntimeError(f'"{name}_cuda" not implemented for {inputs[0].dtype}')
    if name in ("_fused_adam_", "_fused_adamw_"):
        for together in zip(*arguments[:4], strict=True):
            if len(set(map(_layout, together))) > 1:
                raise RuntimeError(
                    "params, grads, exp_avgs, and exp_avg_sqs must have same dtype, device, "
                    "and layout"
                )


def _layout(tensor):
    steps = zip(tensor.stride(), tensor.shape, strict=True)
    return tensor.dtype, tuple(stride for stride, size in steps if size > 1)


def makes_host_wait(name, arguments, options):
    """Whether a kernel's launch needs values from the device, or from memory that is not pinned."""
    if name in INDEXING:
        indices = [index for index in arguments[1] if index is not None]
        has_mask = any(index.dtype in (torch.bool, torch.uint8) for index in indices)
        puts_host_value = "put" in name and not is_on_device(arguments[2])
        if puts_host_value and has_mask and len(arguments[1]) == 1:
            return False  # It becomes `masked_fill_`.
        has_host_index = any(not is_on_device(i) and (i.dim() or place_of(i)) for i in indices)
        return has_mask or has_host_index or puts_host_value
    if name == "repeat_interleave":
        return options.get("output_size") is None
    if name == "normal":  # It checks that a tensor of deviations has none below 0.
        return len(arguments) > 1 and torch.is_tensor(arguments[1])
    return name in _READING_BACK


def transfers_of(name, arguments, options):
    """Lists the copies between host and device, each as its host's tensor, whether it goes to the
    device, and whether the host goes on without waiting for it."""
    pairs = [arguments[:2]] if name == "copy_" else zip(*arguments[:2], strict=True)
    non_blocking = arguments[2] if len(arguments) > 2 else options.get("non_blocking", False)
    crossing = [(to, source) for to, source in pairs if is_on_device(to) != is_on_device(source)]
    sides = [(source, True) if is_on_device(to) else (to, False) for to, source in crossing]
    return [(host, is_upload, non_blocking and is_pinned(host)) for host, is_upload in sides]
