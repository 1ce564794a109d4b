"""Tells what an array of recorded observations is, whichever format it came from."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from gymnasium import spaces

from paceline.data.formats.recordings import RecordedEpisode
from paceline_actors.envs.gym_observations import Leaf


def _leaf(row_shape: tuple[int, ...], dtype: np.dtype) -> Leaf:
    return Leaf((), spaces.Box(0, 1, row_shape, np.uint8 if dtype == np.uint8 else np.float32))


def is_image(row_shape: tuple[int, ...], dtype: np.dtype) -> bool:
    """Returns whether each row is an image, by the rule for a Gymnasium environment's."""
    return dtype.kind in "biuf" and _leaf(row_shape, dtype).image_shape is not None


def as_frames(rows: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Yields each image as (H, W, C), wherever its channels were: as uint8, or else as float32."""
    leaf = None
    for row in rows:
        leaf = leaf or _leaf(row.shape, row.dtype)
        frame = np.atleast_3d(leaf.channels_last(row))
        yield frame if frame.dtype == np.uint8 else frame.astype(np.float32)


def observed(source: str, arrays: Mapping[str, np.ndarray]) -> RecordedEpisode:
    """Sorts arrays with a row for each step into an episode's images, vectors and texts."""
    episode = RecordedEpisode(source, {})
    for name, rows in arrays.items():
        if is_image(rows.shape[1:], rows.dtype):
            episode.images[name] = as_frames(rows)
        elif rows.dtype.kind in "biuf":
            episode.vectors[name] = rows.reshape(len(rows), -1)
        else:
            episode.texts[name] = [t.decode() if isinstance(t, bytes) else str(t) for t in rows]
    return episode
