"""Compiles an update and captures it as a CUDA graph, if the result agrees with the eager one."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import nn

from learner import ranks
from learner.agents.base import AgentStep
from learner.config import LearnerConfig
from learner.device_batch import DeviceBatch
from learner.optimize import clear_moments, moments
from learner.state import Optimizers

log = logging.getLogger(__name__)
Step = Callable[..., AgentStep]  # It takes `Batches`, as separate arguments.
Batches = tuple[DeviceBatch, ...]  # The agent's, then each objective's, which may be the same.

_CHECKED_UPDATES = 2  # The second's losses depend on the first's optimiser steps.
_WARMUP_UPDATES = 3
_TOLERANCE = 0.02
_BF16_TOLERANCE = 0.1
_NEGLIGIBLE = 1e-3


def compile_loss(loss: Callable[..., object]) -> Callable[..., object]:
    # With torch's own random numbers, a compiled update can be held against an eager one.
    return torch.compile(loss, fullgraph=True, dynamic=False, options={"fallback_random": True})


@contextmanager
def _mended_if_it_fails() -> Iterator[None]:
    """A capture that fails leaves its side stream current. In older releases of torch it leaves the
    random generator in capture mode, where every later draw raises."""
    stream = torch.cuda.current_stream()
    generator = torch.cuda.default_generators[torch.cuda.current_device()]
    before = generator.clone_state()
    try:
        yield
    except BaseException:
        torch.cuda.set_stream(stream)
        generator.graphsafe_set_state(before)
        raise


class GraphedStep:
    """Copies each batch into fixed buffers, and replays the kernels of one recorded update."""

    def __init__(self, step: Step, batches: Batches) -> None:
        first = batches[0].clone()
        self._batches = [first if batch is batches[0] else batch.clone() for batch in batches]
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(_WARMUP_UPDATES):
                step(*self._batches)
        torch.cuda.current_stream().wait_stream(stream)
        self._graph = torch.cuda.CUDAGraph()
        # Thread-local, since the prefetch thread goes on copying meanwhile.
        with (
            _mended_if_it_fails(),
            torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"),
        ):
            self._result = step(*self._batches)

    def __call__(self, *batches: DeviceBatch) -> AgentStep:
        for index, (buffers, batch) in enumerate(zip(self._batches, batches, strict=True)):
            if index == 0 or buffers is not self._batches[0]:
                buffers.copy_from(batch)
        self._graph.replay()
        return AgentStep(self._result.metrics, self._result.priorities.clone())


@dataclass(frozen=True)
class Accelerator:
    eager: Step
    losses: Sequence[tuple[nn.Module, str]]  # The methods to compile.
    modules: nn.Module
    optimizers: Optimizers
    config: LearnerConfig

    def choose(self, batches: Batches) -> tuple[Step, str]:
        """The fastest step that passes the check, and its name. The learner's state is kept."""
        on_cuda = batches[0].rewards.is_cuda
        compiles = on_cuda if self.config.compile is None else self.config.compile
        captures = on_cuda and self.config.cuda_graph
        attempts = dict.fromkeys([(compiles, captures), (False, captures), (compiles, False)])
        attempts.pop((False, False), None)
        if not attempts:
            return self.eager, "eager"
        expected = self._trial(self.eager, batches)
        for compiled, captured in attempts:
            name = " and ".join(["compiled"] * compiled + ["captured"] * captured)
            try:
                for owner, method in self.losses if compiled else ():
                    setattr(owner, method, compile_loss(getattr(owner, method)))
                with self._undone(on_cuda):
                    step = GraphedStep(self.eager, batches) if captured else self.eager
                self._compare(self._trial(step, batches), expected)
                is_sound = True
            except Exception as error:
                cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
                log.warning("The %s update is not used, so training is slower (%s).", name, cause)
                is_sound = False
            if ranks.all_agree(is_sound):
                return step, name
            self.reset()
        return self.eager, "eager"

    def reset(self) -> None:
        for owner, method in self.losses:
            vars(owner).pop(method, None)

    def _trial(self, step: Step, batches: Batches) -> dict[str, float]:
        values = {}
        with self._undone(batches[0].rewards.is_cuda):
            for number in range(_CHECKED_UPDATES):
                result = step(*batches)
                for name, value in (
                    result.metrics | {"priority": result.priorities.mean()}
                ).items():
                    values[f"{name} of update {number + 1}"] = value.item()
        return values

    def _compare(self, values: dict[str, float], expected: dict[str, float]) -> None:
        tolerance = _BF16_TOLERANCE if self.config.bf16 else _TOLERANCE
        for name, value in expected.items():
            if not math.isclose(values[name], value, rel_tol=tolerance, abs_tol=_NEGLIGIBLE):
                raise ArithmeticError(f"{name} is {values[name]:.6g}, and {value:.6g} when eager")

    @contextmanager
    def _undone(self, on_cuda: bool) -> Iterator[None]:
        """Puts everything back in place, where a captured graph expects it."""
        tensors = [
            *self.modules.parameters(),
            *self.modules.buffers(),
            *moments(self.optimizers.values()),
        ]
        saved = {tensor: tensor.detach().clone() for tensor in tensors}
        try:
            with torch.random.fork_rng([torch.cuda.current_device()] if on_cuda else []):
                yield
        finally:
            self.modules.zero_grad()
            clear_moments(self.optimizers.values())  # Some may have been made meanwhile.
            with torch.no_grad():
                for tensor, before in saved.items():
                    tensor.copy_(before)
