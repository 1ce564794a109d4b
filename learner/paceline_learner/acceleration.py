"""Compiles an update and captures it as a CUDA graph, if the result agrees with the eager one."""

import logging
import traceback
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

from paceline_base.errors import InputError
from paceline_learner import ranks
from paceline_learner.agents.base import AgentStep
from paceline_learner.config import LearnerConfig
from paceline_learner.device_batch import DeviceBatch
from paceline_learner.hardware.compiler_cache import keep_compiled_kernels
from paceline_learner.hardware.cuda_graph import capture
from paceline_learner.self_check import Trials, first_difference

log = logging.getLogger(__name__)
Step = Callable[..., AgentStep]  # It takes `Batches`, as separate arguments.
Batches = tuple[DeviceBatch, ...]  # The agent's, then each objective's, which may be the same.
# Records some work, and returns a function that replays it with the result that a replay writes.
Capture = Callable[[Callable[[], AgentStep]], tuple[Callable[[], object], AgentStep]]

# Rounding may tip an argmax at one set of weights, and so change a whole row's gradient. A wrong
# kernel is wrong at every set.
_CHECKED_WEIGHTS = 3
_FAILED = -1


def compile_loss(loss: Callable[..., object]) -> Callable[..., object]:
    keep_compiled_kernels()
    # With torch's own random numbers, a compiled update can be held against an eager one.
    return torch.compile(loss, fullgraph=True, dynamic=False, options={"fallback_random": True})


def capture_for(batches: Batches) -> Capture | None:
    """Returns the way to record an update on these batches' device, if that device has one."""
    return capture if batches[0].rewards.is_cuda else None


def _as_bytes(tensor: Tensor) -> Tensor:
    """Returns a view of a tensor's bytes. A GPU copies tensors in one launch only if all have one
    type."""
    return tensor if tensor.dtype == torch.uint8 else tensor.unsqueeze(-1).view(torch.uint8)


def _describe_failure(error: Exception) -> str:
    """Returns an error's first line, and the innermost place outside torch that it came through."""
    torch_folder = Path(torch.__file__).parent
    frames = traceback.extract_tb(error.__traceback__)
    last = [frame for frame in frames if torch_folder not in Path(frame.filename).parents][-1]
    place = "" if last.filename == __file__ else f", at {Path(last.filename).name}:{last.lineno}"
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}{place}"


class GraphedStep:
    """Copies each batch into fixed buffers, and replays the kernels of one recorded update.

    Every call returns the same tensors, which the next call writes over.
    """

    def __init__(self, step: Step, batches: Batches, capture: Capture) -> None:
        first = batches[0].clone()
        buffers = [first if batch is batches[0] else batch.clone() for batch in batches]
        self._distinct = [n for n, batch in enumerate(buffers) if n == 0 or batch is not first]
        self._buffers = self._bytes_of(buffers)
        self._replay, self._result = capture(lambda: step(*buffers))

    def _bytes_of(self, batches: Sequence[DeviceBatch]) -> list[Tensor]:
        return [_as_bytes(tensor) for n in self._distinct for tensor in batches[n].tensors()]

    def __call__(self, *batches: DeviceBatch) -> AgentStep:
        torch._foreach_copy_(self._buffers, self._bytes_of(batches))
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
    trials: Trials
    config: LearnerConfig
    on_failure: Callable[[], None]  # Clears what an update that raised halfway has left behind.

    def choose(self, batches: Batches) -> tuple[Step, str]:
        """The fastest step that passes the check, and its name. The learner's state is kept."""
        on_cuda = batches[0].rewards.is_cuda
        compiles = on_cuda if self.config.compile is None else self.config.compile
        capture = capture_for(batches) if self.config.cuda_graph else None
        compiled = self._compile(batches) if compiles else []
        if capture and compiled:
            if step := self._capture("compiled and captured", batches, capture):
                return step, "compiled and captured"
            self.reset()
        if capture and (step := self._capture("captured", batches, capture)):
            return step, "captured"
        self._use(compiled)
        return self.eager, "compiled" if compiled else "eager"

    def _compile(self, batches: Batches) -> list[Callable[..., object]]:
        """Replaces the losses by compiled ones and returns those, if they pass the check on every
        learner. Otherwise it returns none."""
        compiled: list[Callable[..., object]] = []
        update = partial(self.eager, *batches)

        def attempt() -> list[str]:
            compiled.extend(compile_loss(getattr(owner, method)) for owner, method in self.losses)
            with self.trials.undone():
                for _ in range(_CHECKED_WEIGHTS):
                    self.reset()
                    with ranks.alone():
                        update()  # Until then, a last layer of zeros may hide all other gradients.
                        expected = self.trials.with_weights_held(update)
                    self._use(compiled)
                    with ranks.alone() as messages:
                        found = self.trials.with_weights_held(update)
                    if not (difference := first_difference(found, expected)):
                        return messages
            raise ArithmeticError(difference)

        if self._succeeds_everywhere("compiled", attempt):
            return compiled
        self.reset()
        return []

    def _use(self, compiled: Sequence[Callable[..., object]]) -> None:
        for (owner, method), loss in zip(self.losses, compiled, strict=False):
            setattr(owner, method, loss)

    def _capture(self, name: str, batches: Batches, capture: Capture) -> Step | None:
        """Returns the recorded update, if it passes the check on every learner."""
        steps: list[Step] = []
        expected = self.trials.of_whole_updates(partial(self.eager, *batches))

        def record() -> None:
            with self.trials.undone():
                steps.append(GraphedStep(self.eager, batches, capture))

        def check() -> None:  # A replay is one launch, so no learner can stop halfway through it.
            found = self.trials.of_whole_updates(partial(steps[0], *batches))
            if difference := first_difference(found, expected):
                raise ArithmeticError(difference)

        is_sound = all(self._succeeds_everywhere(name, stage) for stage in (record, check))
        return steps[0] if is_sound else None

    def _succeeds_everywhere(self, name: str, attempt: Callable[[], list[str] | None]) -> bool:
        """`attempt` may list the messages that it would send, which all learners must agree on."""
        try:
            verdict, cause = zlib.crc32(repr(attempt()).encode()), None
        except InputError:  # The eager update would be refused too, and on every learner.
            raise
        except Exception as error:
            verdict, cause = _FAILED, _describe_failure(error)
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
