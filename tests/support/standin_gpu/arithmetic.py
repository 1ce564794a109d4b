"""Runs a kernel on the CPU, with a GPU's rounding and the device's own random numbers."""

import functools

import torch

from standin_gpu.state import lock, setting, thread

_aten = torch.ops.aten
# The arguments that TF32 rounds, and the library whose setting allows it.
_TF32_KERNELS = {
    _aten.mm.default: ((0, 1), torch.backends.cuda.matmul),
    _aten.bmm.default: ((0, 1), torch.backends.cuda.matmul),
    _aten.addmm.default: ((1, 2), torch.backends.cuda.matmul),
    _aten.baddbmm.default: ((1, 2), torch.backends.cuda.matmul),
    _aten.convolution.default: ((0, 1), torch.backends.cudnn),
    _aten.convolution_backward.default: ((0, 1, 2), torch.backends.cudnn),
}


class Generator(torch.Generator):
    graphsafe_set_state = torch.Generator.set_state
    clone_state = torch.Generator.get_state

    def seed_apart(self, seed):
        """One seed gives other numbers on a GPU than on a CPU."""
        self.manual_seed(seed ^ 0x5A5A5A)


generator = Generator()


def pretend_to_compile(function, **_options):
    """Stands for `torch.compile`. A compiler picks other kernels, which round in their own way. So
    the forward pass here leaves out TF32's rounding, and differs from eager by all of it."""

    @functools.wraps(function)
    def compiled(*arguments, **options):
        with setting(is_compiled=True):
            return function(*arguments, **options)

    return compiled


def rounded_arguments(operation):
    """Returns the positions of the arguments that this operation would now round to TF32."""
    positions, library = _TF32_KERNELS.get(operation, ((), None))
    return positions if library and library.allow_tf32 and not thread.is_compiled else ()


def _to_tf32(tensor):
    if tensor.dtype != torch.float32:
        return tensor
    # TF32 keeps 10 of float32's 23 bits of mantissa.
    return (tensor.view(torch.int32) + (1 << 12)).bitwise_and_(-(1 << 13)).view(torch.float32)


def run_kernel(operation, arguments, options, rounded):
    if rounded:
        arguments = [_to_tf32(a) if n in rounded else a for n, a in enumerate(arguments)]
    if torch.Tag.nondeterministic_seeded not in operation.tags:
        return operation(*arguments, **options)
    with lock:
        on_host = torch.default_generator.get_state()
        torch.default_generator.set_state(generator.get_state())
        try:
            return operation(*arguments, **options)
        finally:
            generator.set_state(torch.default_generator.get_state())
            torch.default_generator.set_state(on_host)
