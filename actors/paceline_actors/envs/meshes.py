"""Drops the triangles of a MuJoCo model that are too small to see."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

_FACE_ARRAYS = ("mesh_face", "mesh_facenormal", "mesh_facetexcoord")


@contextmanager
def coarse_meshes(model: Any, cell_metres: float) -> Iterator[None]:
    """Within it, the vertices that share a cube of this side count as one. Physics is untouched,
    as the model is whole again afterwards: only a GL context made meanwhile keeps the change."""
    if not cell_metres:
        yield
        return
    originals = {name: getattr(model, name).copy() for name in (*_FACE_ARRAYS, "mesh_facenum")}
    try:
        for mesh in range(model.nmesh):
            _merge_vertices(model, mesh, cell_metres)
        yield
    finally:
        for name, original in originals.items():
            getattr(model, name)[:] = original


def _merge_vertices(model: Any, mesh: int, cell_metres: float) -> None:
    vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    cells = np.floor(vertices / cell_metres)
    _, first, cell_of = np.unique(cells, axis=0, return_index=True, return_inverse=True)
    faces, *others = (
        getattr(model, name)[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
        for name in _FACE_ARRAYS
    )
    merged = first[cell_of][faces]
    has_area = (merged != np.roll(merged, 1, axis=1)).all(1)
    if count := int(has_area.sum()):
        faces[:count], model.mesh_facenum[mesh] = merged[has_area], count
        for indices in others:
            indices[:count] = indices[has_area]
