"""Networks, optimisers and random state as a flat dictionary of arrays."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from paceline_learner.optimize import parameters_of

Optimizers = Mapping[str, torch.optim.Optimizer]


def to_arrays(tensors: Mapping[str, Tensor]) -> dict[str, np.ndarray]:
    """Contiguous copies, which later updates cannot change."""
    return {name: on_host(tensor.detach(), copy=True) for name, tensor in tensors.items()}


def on_host(tensor: Tensor, copy: bool = False) -> np.ndarray:
    """Returns the tensor as a contiguous array. Without `copy` the two may share their memory."""
    # NumPy has no bfloat16. float32 holds it exactly, and loading casts it back.
    dtype = torch.float32 if tensor.dtype == torch.bfloat16 else tensor.dtype
    moved = tensor.to("cpu", dtype, memory_format=torch.contiguous_format, copy=copy)
    return moved.contiguous().numpy()


def load_arrays(module: nn.Module, arrays: Mapping[str, np.ndarray], strict: bool = True) -> None:
    module.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()}, strict)


def export_state(
    modules: nn.Module, optimizers: Optimizers, device: torch.device
) -> dict[str, np.ndarray]:
    tensors = {f"model/{name}": tensor for name, tensor in modules.state_dict().items()}
    names: dict[Tensor, str] = {p: name for name, p in modules.named_parameters()}
    for owner, optimizer in optimizers.items():
        for parameter, moments in optimizer.state.items():
            for kind, moment in moments.items():
                tensors[f"optimizer/{owner}/{names[parameter]}/{kind}"] = moment
    tensors["random/cpu"] = torch.get_rng_state()
    if device.type == "cuda":
        tensors["random/cuda"] = torch.cuda.get_rng_state(device)
    return to_arrays(tensors)


def import_state(
    arrays: Mapping[str, np.ndarray],
    modules: nn.Module,
    optimizers: Optimizers,
    device: torch.device,
) -> None:
    groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for path, array in arrays.items():
        group, _, name = path.rpartition("/")
        groups[group][name] = torch.tensor(array)
    modules.load_state_dict(groups["model"])
    names = {parameter: name for name, parameter in modules.named_parameters()}
    for owner, optimizer in optimizers.items():
        saved = optimizer.state_dict()
        for index, parameter in enumerate(parameters_of(optimizer)):
            if moments := groups.get(f"optimizer/{owner}/{names[parameter]}"):
                # Fused kernels walk raw memory: a moment must have its parameter's layout.
                saved["state"][index] = {
                    kind: moment if kind == "step" else torch.empty_like(parameter).copy_(moment)
                    for kind, moment in moments.items()
                }
        optimizer.load_state_dict(saved)
    torch.set_rng_state(groups["random"]["cpu"])
    if device.type == "cuda" and "cuda" in groups["random"]:
        torch.cuda.set_rng_state(groups["random"]["cuda"], device)
