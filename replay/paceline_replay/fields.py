"""The named parts of an observation, and how one step of them is laid out as a frame of bytes.

Replay, the codec and the frame cache move frames without looking inside. One uint8 image is its own
frame. Any other fields lie end to end in a frame of shape (1, 1, bytes).
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

_FLOAT_BYTES = 4


@dataclass(frozen=True)
class Image:
    channels: int
    height: int
    width: int
    dtype: Literal["uint8", "float32"] = "uint8"
    low: float | None = 0.0  # None where it has no bound.
    high: float | None = 255.0

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.channels, self.height, self.width)

    def __str__(self) -> str:
        return f"a {self.dtype} image of {self.channels}×{self.height}×{self.width}"


@dataclass(frozen=True)
class Vector:
    size: int
    dtype = "float32"

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.size,)

    def __str__(self) -> str:
        return f"a vector of {self.size}"


@dataclass(frozen=True)
class Text:
    """UTF-8, padded with zeros. Only the newest step's is observed."""

    max_bytes: int
    dtype = "uint8"

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.max_bytes,)

    def encode(self, text: str) -> np.ndarray:
        if len(data := text.encode()) > self.max_bytes:
            raise ValueError(f"a text of {len(data)} bytes, where {self.max_bytes} fit")
        return np.frombuffer(data.ljust(self.max_bytes, b"\0"), np.uint8)

    @staticmethod
    def decode(codes: np.ndarray) -> str:
        return codes.tobytes().rstrip(b"\0").decode()

    def __str__(self) -> str:
        return f"a text of up to {self.max_bytes} bytes"


INSTRUCTION = Text(256)  # One size, so that a policy for some instructions can be given others.
Field = Image | Vector | Text
_KINDS = {kind.__name__.lower(): kind for kind in (Image, Vector, Text)}


def _numpy_floats(codes: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(codes).view(np.float32)


class Fields(dict[str, Field]):
    """An observation's fields, by name. A lone field is named for its kind, and its values need no
    dictionary."""

    def __init__(self, fields: Mapping[str, Field]) -> None:
        if len(fields) == 1:
            fields = {type(field).__name__.lower(): field for field in fields.values()}
        super().__init__(sorted(fields.items()))

    @property
    def images(self) -> dict[str, Image]:
        return {name: field for name, field in self.items() if isinstance(field, Image)}

    @property
    def image_sides(self) -> list[int]:
        """The height and the width of every image, in pixels."""
        return [side for image in self.images.values() for side in (image.height, image.width)]

    @cached_property
    def lone_uint8_image(self) -> Image | None:
        field = next(iter(self.values()))
        is_it = len(self) == 1 and isinstance(field, Image) and field.dtype == "uint8"
        return self.images["image"] if is_it else None

    @cached_property
    def _spans(self) -> dict[str, slice]:
        spans, start = {}, 0
        for name, field in self.items():
            size = math.prod(field.shape) * np.dtype(field.dtype).itemsize
            spans[name] = slice(start, start + size)
            start += size + -size % _FLOAT_BYTES
        return spans

    @cached_property
    def frame_shape(self) -> tuple[int, ...]:
        if self.lone_uint8_image:
            return self.lone_uint8_image.shape
        end = max(span.stop for span in self._spans.values())
        return (1, 1, end + -end % _FLOAT_BYTES)

    def stacked_shape(self, name: str, frame_stack: int) -> tuple[int, ...]:
        first, *rest = self[name].shape
        return (first * (1 if isinstance(self[name], Text) else frame_stack), *rest)

    def pack(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """Packs one step's values into a frame. A lone value may have any name."""
        return self.pack_rows({name: np.asarray(value)[None] for name, value in values.items()})[0]

    def pack_rows(self, values: Mapping[str, Any], xp: Any = np) -> Any:
        """Packs (N, ...) values into N frames. `xp` is their library: `numpy` or `torch`."""
        if len(values) == 1:
            values = dict(zip(self, values.values(), strict=True))
        if self.lone_uint8_image:
            return values["image"]
        rows = len(first := xp.asarray(values[next(iter(self))]))
        frames = xp.zeros((rows, *self.frame_shape), dtype=xp.uint8, device=first.device)
        for name, span in self._spans.items():
            numbers = frames[:, 0, 0, span].view(getattr(xp, self[name].dtype))
            numbers[...] = xp.reshape(values[name], numbers.shape)
        return frames

    def unpack(self, stacks: Any, as_floats: Callable[[Any], Any] = _numpy_floats) -> Any:
        """A batch of stacked frames, as arrays or tensors of (B, *`stacked_shape`) by name."""
        if self.lone_uint8_image:
            return stacks
        values = {}
        for name, span in self._spans.items():
            field = self[name]
            codes = stacks[:, -1 if isinstance(field, Text) else slice(None), 0, span]
            value = as_floats(codes) if field.dtype == "float32" else codes
            values[name] = value.reshape(len(stacks), -1, *field.shape[1:])
        return values if len(values) > 1 else values.popitem()[1]

    def by_name(self, values: Any) -> dict[str, Any]:
        """A dictionary even for a lone field."""
        return values if len(self) > 1 else dict.fromkeys(self, values)

    def to_json(self) -> dict[str, dict[str, Any]]:
        return {n: {"kind": type(f).__name__.lower(), **asdict(f)} for n, f in self.items()}

    @classmethod
    def from_json(cls, stored: Mapping[str, Mapping[str, Any]]) -> Self:
        return cls(
            {
                name: _KINDS[keys["kind"]](**{k: v for k, v in keys.items() if k != "kind"})
                for name, keys in stored.items()
            }
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Fields, (dict(self),)

    def __str__(self) -> str:
        return ", ".join(f"{n} ({f})" if len(self) > 1 else str(f) for n, f in self.items())
