"""Keeps the compiler's kernels where a later run or a new learner finds them."""

import os

from paceline_base.cache import cache_folder

_VARIABLE = "TORCHINDUCTOR_CACHE_DIR"


def keep_compiled_kernels() -> None:
    """Moves the compiler's cache to the user's own cache folder, unless the user chose a place.

    torch's default is the temporary folder, which a restart empties and Slurm makes anew for each
    job. That default stays where the home folder cannot be written.
    """
    from torch._inductor.runtime.cache_dir_utils import default_cache_dir

    # Importing the compiler, as making an optimiser does, writes its default to the variable.
    is_chosen = os.environ.get(_VARIABLE, default_cache_dir()) != default_cache_dir()
    if not is_chosen and (folder := cache_folder("compiler")):
        os.environ[_VARIABLE] = str(folder)


def graphs_compiled_anew() -> int:
    """Counts the graphs that this process has compiled because the cache did not hold them."""
    from torch._dynamo.utils import counters

    return sum(counters["inductor"][f"fxgraph_cache_{kind}"] for kind in ("miss", "bypass"))
