"""With this folder on PYTHONPATH, a process gets the stand-in as soon as it has imported torch."""

import sys
from contextlib import ExitStack
from importlib import metadata
from importlib.machinery import PathFinder

_for_life = ExitStack()
_version = metadata.version
# Paceline reads the version first, to spare a CPU build the import.
metadata.version = lambda package: _version(package).removesuffix("+cpu")


class _AfterTorch:
    def find_spec(self, name, path, target=None):
        if name != "torch" or not (spec := PathFinder.find_spec(name)):
            return None
        execute = spec.loader.exec_module

        def execute_and_install(module):
            execute(module)
            from standin_gpu.patches import installed

            _for_life.enter_context(installed())

        spec.loader.exec_module = execute_and_install
        return spec


sys.meta_path.insert(0, _AfterTorch())
