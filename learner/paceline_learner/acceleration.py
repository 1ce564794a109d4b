"""Compiles an update and captures it as a CUDA graph, if the result agrees with the eager one."""

import logging
import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import nn

from paceline_learner import ranks
from paceline_learner.agents.base import AgentStep
from paceline_learner.config import LearnerConfig
from paceline_learner.device_batch import DeviceBatch
from paceline_learner.hardware.compiler_cache import keep_compiled_kernels
from paceline_learner.hardware.cuda_graph import capture
from paceline_learner.optimize import clear_moments, moments
from paceline_learner.state import Optimizers

log = logging.getLogger(__name__)
Step = Callable[..., AgentStep]  # It takes `Batches`, as separate arguments.
Batches = tuple[DeviceBatch, ...]  # The agent's, then each objective's, which may be the same.
# Records some work, and returns a function that replays it with the result that a replay writes.
Capture = Callable[[Callable[[], AgentStep]], tuple[Callable[[], object], AgentStep]]

_CHECKED_UPDATES = 2  # The second's losses depend on the first's optimiser steps.
_TOLERANCE = 0.02
_BF16_TOLERANCE = 0.1
_NEGLIGIBLE = 1e-3
_FAILED = -1


def compile_loss(loss: Callable[..., object]) -> Callable[..., object]:
    keep_compiled_kernels()
    # With torch's own random numbers, a compiled update can be held against an eager one.
    return torch.compile(loss, fullgraph=True, dynamic=False, options={"fallback_random": True})


def capture_for(batches: Batches) -> Capture | None:
    """Returns the way to record an update on these batches' device, if that device has one."""
    return capture if batches[0].rewards.is_cuda else None


class GraphedStep:
    """Copies each batch into fixed buffers, and replays the kernels of one recorded update.

    Every call returns the same tensors, which the next call writes over.
    """

    def __init__(self, step: Step, batches: Batches, capture: Capture) -> None:
        first = batches[0].clone()
        buffers = [first if batch is batches[0] else batch.clone() for batch in batches]
        self._distinct = [n for n, batch in enumerate(buffers) if n == 0 or batch is not first]
        self._buffers = self._tensors_of(buffers)
        self._replay, self._result = capture(lambda: step(*buffers))

    def _tensors_of(self, batches: Sequence[DeviceBatch]) -> list[torch.Tensor]:
        return [tensor for number in self._distinct for tensor in batches[number].tensors()]

    def __call__(self, *batches: DeviceBatch) -> AgentStep:
        torch._foreach_copy_(self._buffers, self._tensors_of(batches))
        self._replay()
        return self._result


@dataclass(frozen=True)
class Accelerator:
    """Chooses how a learner runs its updates. Several learners always make the same choice.

    Whatever may fail on one learner alone is tried without the others, and all then compare
    verdicts. So none is ever left waiting in an exchange of gradients.
    """

    eager: Step
    losses: Sequence[tuple[nn.Module, str]]  # The methods to compile.
    modules: nn.Module
    optimizers: Optimizers
    config: LearnerConfig
    on_failure: Callable[[], None]  # Clears what an update that raised halfway has left behind.

    def choose(self, batches: Batches) -> tuple[Step, str]:
        """The fastest step that passes the check, and its name. The learner's state is kept."""
        on_cuda = batches[0].rewards.is_cuda
        compiles = on_cuda if self.config.compile is None else self.config.compile
        capture = capture_for(batches) if self.config.cuda_graph else None
        expected = self._trial(self.eager, batches) if capture else {}
        is_compiled = compiles and self._compile(batches)
        if capture and is_compiled:
            if step := self._capture("compiled and captured", batches, capture, expected):
                return step, "compiled and captured"
            compiled = [vars(owner)[method] for owner, method in self.losses]
            self.reset()
        if capture and (step := self._capture("captured", batches, capture, expected)):
            return step, "captured"
        if capture and is_compiled:
            for (owner, method), loss in zip(self.losses, compiled, strict=True):
                setattr(owner, method, loss)
        return self.eager, "compiled" if is_compiled else "eager"

    def _compile(self, batches: Batches) -> bool:
        """Replaces the losses by compiled ones, if those pass the check on every learner."""

        def attempt() -> list[str]:
            with ranks.alone():
                expected = self._trial(self.eager, batches)
            for owner, method in self.losses:
                setattr(owner, method, compile_loss(getattr(owner, method)))
            with ranks.alone() as messages:
                self._compare(self._trial(self.eager, batches), expected)
            return messages

        if not (is_sound := self._succeeds_everywhere("compiled", attempt)):
            self.reset()
        return is_sound

    def _capture(
        self, name: str, batches: Batches, capture: Capture, expected: dict[str, float]
    ) -> Step | None:
        """Returns the recorded update, if it passes the check on every learner."""
        steps: list[Step] = []

        def record() -> None:
            with self._undone(batches[0].rewards.is_cuda):
                steps.append(GraphedStep(self.eager, batches, capture))

        def check() -> None:  # A replay is one launch, so no learner can stop halfway through it.
            self._compare(self._trial(steps[0], batches), expected)

        is_sound = all(self._succeeds_everywhere(name, stage) for stage in (record, check))
        return steps[0] if is_sound else None

    def _succeeds_everywhere(self, name: str, attempt: Callable[[], list[str] | None]) -> bool:
        """`attempt` may list the messages that it would send, which all learners must agree on."""
        try:
            verdict, cause = zlib.crc32(repr(attempt()).encode()), None
        except Exception as error:
            verdict = _FAILED
            cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
            self.on_failure()
        verdicts = ranks.numbers_of_all(verdict)
        if cause is None and _FAILED in verdicts:
            cause = f"it failed on learner {verdicts.index(_FAILED)}"
        elif cause is None and len(set(verdicts)) > 1:
            cause = "the learners would not send each other the same messages"
        if cause is not None:
            log.warning("The %s update is not used, so training is slower (%s).", name, cause)
        return cause is None

    def reset(self) -> None:
        for owner, method in self.losses:
            vars(owner).pop(method, None)

    def _trial(self, step: Step, batches: Batches) -> dict[str, float]:
        values = {}
        with self._undone(batches[0].rewards.is_cuda):
            for number in range(_CHECKED_UPDATES):
                result = step(*batches)
                written = {"priority": result.priorities, **result.columns}
                sizes = {name: v.float().abs().nanmean() for name, v in written.items()}
                for name, value in (result.metrics | sizes).items():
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
