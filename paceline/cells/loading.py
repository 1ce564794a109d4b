"""What a cell module calls when it is imported. Stored modules need these names and arguments."""

import ast
import base64
import io
import pickle
import sys
import zlib
from pathlib import Path
from types import CodeType
from typing import Any

from paceline_base.errors import InputError


def restore(namespace: dict[str, Any], python: str | None, values: str) -> None:
    """Unpickles a module's values. `python` names the only Python that can run them, if any."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, value: Any) -> Any:
            return namespace["__name__"] if type(value) is str and value == "__main__" else value

    if python not in (None, sys.implementation.cache_tag):
        raise InputError(f"This code from a notebook was compiled by {python}. Use that Python.")
    unpickler = Unpickler(io.BytesIO(zlib.decompress(base64.b64decode(values))))
    root, classes = unpickler.load(), unpickler.load()
    namespace |= classes | root


def codes_in(code: CodeType) -> list[CodeType]:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return [code, *(found for constant in inner for found in codes_in(constant))]


def functions_in(definition: ast.stmt, name: str, flags: int, file: str = "") -> list[CodeType]:
    whole = compile(ast.Module([definition], []), file, "exec", flags, dont_inherit=True)
    return [code for code in codes_in(whole) if code.co_name == name]


def compiled(module: str, number: int, name: str, flags: int, occurrence: int) -> CodeType:
    """Compiles a function from the definitions that end a module's text."""
    definitions: Any = ast.parse(Path(file := str(sys.modules[module].__file__)).read_bytes()).body
    return functions_in(definitions[-1].body[number], name, flags, file)[occurrence]
