"""What a cell defines is written as modules that behave as the notebook's own objects do."""

import importlib
import os
import pickle
import pkgutil
import shutil
import subprocess
import sys
import tempfile
import textwrap
import traceback
from pathlib import Path
from unittest.mock import Mock

import gymnasium
import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import paceline
from paceline.cells.naming import import_path
from paceline.runs.launching import Watcher
from paceline.runs.notebook import with_cells_carried
from paceline_base import cell_modules
from paceline_base.registry import import_user_module

pytestmark = pytest.mark.usefixtures("no_pictures")


class Notebook:
    def __init__(self, shell):
        self._shell, self.variables = shell, shell.user_ns

    def run(self, *cells):
        for cell in cells:
            self._shell.run_cell(textwrap.dedent(cell), store_history=True).raise_error()

    def path(self, name):
        return import_path(self.variables[name])

    def copy(self, name):
        module, _, attribute = self.path(name).partition(":")
        return getattr(import_user_module(module), attribute)


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "__main__", sys.modules["__main__"])
        folder, config = tmp_path_factory.mktemp("ipython"), Config()
        config.HistoryManager.enabled = False
        yield InteractiveShell.instance(ipython_dir=str(folder), config=config)
        InteractiveShell.clear_instance()


@pytest.fixture
def notebook(shell, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(cell_modules, "_sources", {})
    registered = set(gymnasium.registry)
    shell.reset()
    shell.run_cell(IMPORTS, store_history=True)
    yield Notebook(shell)
    for name in gymnasium.registry.keys() - registered:
        del gymnasium.registry[name]


IMPORTS = """
import argparse, collections, dataclasses, enum, functools, pathlib, threading, typing
import gymnasium, numpy as np, paceline, torch
from gymnasium import spaces
from torch import nn
"""
KINDS = """
@dataclasses.dataclass(frozen=True)
class Frozen:
    rate: float = 0.5
    sizes: list = dataclasses.field(default_factory=list)

@dataclasses.dataclass(slots=True)
class Slotted:
    rate: float

class Colour(enum.Enum):
    RED = 1
    BLUE = 2

class Point(typing.NamedTuple):
    x: int

class Plain:
    def __repr__(self):
        return repr(vars(self))

class Settings(paceline.ObjectiveConfig):
    kind: typing.Literal["a", "b"] = "a"

plain = Plain()
plain.colour = Colour.BLUE
"""
ENVIRONMENT = """
class Pendulum(gymnasium.Env):
    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, prize=1.0):
        self.prize = prize

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), self.prize, False, False, {}
"""


@pytest.mark.parametrize(
    "expression",
    [
        "[None, True, -0.0, 1e-320, float('nan'), -float('inf'), 2j, 'a\\'\\n', b'\\0', (1,), ()]",
        "{'b': {3, 1}, 'a': frozenset(), 3: range(1, 9, 2), 4: slice(2), 5: pathlib.Path('a/b')}",
        "[np.arange(6, dtype=np.uint8).reshape(2, 3).T, np.float32(0.1), np.ones((0, 2)), np.int8]",
        "[np.array([np.nan, 0.1], np.float32), np.array(['a', 'bc']), np.zeros((999, 999), bool)]",
        "[torch.tensor([[0.1], [2]]).half(), torch.bfloat16, torch.device('cpu'), nn.ELU, np.exp]",
        "spaces.Dict([('b', spaces.Box(0, 255, (400, 400), np.uint8)), ('a', spaces.Discrete(3))])",
        "spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2)])",
        "[Frozen(0.1, [2]), Slotted(2.0), Colour.RED, Point(3), plain, Settings(kind='b')]",
        "[collections.deque([1], 3), collections.defaultdict(list, a=[1]), collections.Counter()]",
        "[argparse.Namespace(a=1), functools.partial(max, 1, key=abs), dict[str, int]]",
    ],
)
def test_a_variable_is_carried_exactly(expression, notebook):
    notebook.run(KINDS, f"VALUE = {expression}", "def read(): return VALUE")
    copy, live = notebook.copy("read")(), notebook.variables["VALUE"]
    assert copy is not live and repr(copy) == repr(live)


def test_helpers_imports_and_decorators_of_earlier_cells_come_along(notebook):
    notebook.run(
        "import xml.dom.minidom\nfrom math import floor as down\nfrom os import environ",
        "SCALE, unrelated = 3, threading.Lock()\nhalve, negate = lambda x: x / 2, lambda x: -x",
        """
        def doubled(function):
            def wrapper(x):
                return 2 * function(x)
            return wrapper

        @doubled
        def scaled(x): return SCALE * x

        @functools.cache
        def is_even(n): return n == 0 or is_odd(n - 1)
        def is_odd(n): return n != 0 and is_even(n - 1)
        """,
        """
        class Base:
            SCALE = SCALE
            layer = nn.Linear

            @property
            def two(self): return 2
        """,
        """
        class Child(Base):
            @staticmethod
            def twin(): return Child()

            @torch.no_grad()
            def answers(self):
                tag = xml.dom.minidom.parseString("<a/>").firstChild.tagName
                numbers = [down(halve(scaled(1.5))), negate(super().two), self.twin().SCALE]
                return [*numbers, is_even(4), tag, torch.is_grad_enabled(), "PATH" in environ]
        """,
    )
    assert notebook.copy("Child")().answers() == [4, -2, 3, True, "a", False, True]
    assert "import xml.dom.minidom\n" in "".join(
        cell_modules.cell_sources_for(notebook.path("Child"))
    )


TILES = """
class Tile: pass
GOAL, FLOOR = Tile(), Tile()
MAP = [FLOOR, FLOOR, GOAL]
"""


@pytest.mark.parametrize(
    ("cell", "answer"),
    [
        (TILES, "[tile is GOAL for tile in MAP], MAP[0] is MAP[1], isinstance(GOAL, Tile)"),
        (TILES + "PATH = MAP[1:]", "PATH[1] is MAP[2], MAP.index(PATH[0])"),
        (TILES + "def goal(): return GOAL", "MAP[2] is goal(), {GOAL: 1}.get(MAP[2])"),
        (TILES + "GOAL.near = {FLOOR}; FLOOR.near = {GOAL}", "GOAL in next(iter(GOAL.near)).near"),
        (TILES + "Tile.exit = GOAL", "FLOOR.exit is GOAL is MAP[2]"),
        ("A = B = []", "A.append(1), len(B), A.pop()"),
        ("NONE = object()\ndef get(x=NONE): return x is NONE", "get()"),
        ("ALL = []\n@(lambda f: ALL.append(f) or f)\ndef easy(): pass", "len(ALL), easy in ALL"),
        ("GRID = np.zeros((2, 2)); ROW = GRID[1]", "ROW.fill(3), GRID.sum(), ROW.fill(0)"),
        ("LOOP = []; LOOP.append(LOOP)", "LOOP[0] is LOOP"),
        ("from dataclasses import MISSING; ALL = [MISSING]", "ALL[0] is dataclasses.MISSING"),
        ("from random import choice, seed", "seed(0), choice(range(99))"),
        ("N = 1\ndef get(n=N): return n, N\nN = 2", "get()"),
        ("class B: n = 1\nclass C(B): pass\nclass B: n = 2", "C.n, B.n, issubclass(C, B)"),
        ("def make(n): return lambda: n\nget = make(4)", "get()"),
        ("%%time\ndef get(): return 5", "get()"),
        ("class C:\n @functools.cached_property\n def n(self): return 6", "C().n"),
        (
            "class E(enum.Enum):\n A = 1, 2\n def __init__(s, x, y): s.y = y",
            "E.A.y, E((1, 2)).name",
        ),
        ("T = typing.TypeVar('T')\nclass C(typing.Generic[T]): n = 7", "C[int]().n"),
    ],
)
def test_the_copy_answers_as_the_notebook_does(cell, answer, notebook):
    notebook.run(cell, f"def ask(): return {answer}")
    assert notebook.copy("ask")() == notebook.variables["ask"]()


SETTINGS = """
import pydantic

class Tuned(paceline.ObjectiveConfig):
    label: typing.ClassVar[str] = "tuned"
    steps: int = pydantic.Field(3, ge=1, description="How far.")
    colours: set[Colour] = {Colour.RED, Colour.BLUE}

    @pydantic.field_validator("steps")
    @classmethod
    def _doubled(cls, steps): return FACTORS["steps"] * steps

    @pydantic.model_validator(mode="after")
    def _is_short(self):
        assert self.steps < 10_000 and isinstance(self, Tuned)
        return self

    @property
    def twice(self): return 2 * self.steps

class Loss(paceline.Objective):
    Config = Tuned
    space, scale = spaces.Discrete(2), torch.ones(2)

    def losses(self, encoder, batch):
        # A comment.
        return {word: Frozen(), Point: plain}

FACTORS, word = {"steps": 2}, frozenset("some letters")
"""


def test_a_class_of_settings_keeps_its_checks(notebook):
    notebook.run(KINDS, SETTINGS)
    kind = notebook.copy("Loss").Config
    assert (kind(steps="1k").twice, kind.label, kind().steps) == (4000, "tuned", 3)
    assert {"steps", "colours"} <= kind.keys_with_user_defaults()
    assert pickle.loads(pickle.dumps(kind(steps=2))) == kind(steps=2)
    for steps in (0, 5000):
        with pytest.raises(ValueError, match="validation error"):
            kind(steps=steps)


@pytest.mark.long
def test_another_kernel_gives_the_same_cells_the_same_name(notebook, tmp_path):
    notebook.run(KINDS, SETTINGS, "Loss.space.sample(), Loss.Config(), Frozen.__annotations__")
    cells = [IMPORTS, f"\n\n{KINDS}", SETTINGS.replace("# A comment.", "# Two\n# comments.")]
    cells.append("from paceline.cells.naming import import_path; print(import_path(Loss))")
    script = "import IPython\nshell = IPython.InteractiveShell.instance()\n"
    script += f"for cell in {cells!r}: shell.run_cell(cell, store_history=True)"
    environment = os.environ | {"IPYTHONDIR": str(tmp_path), "PYTHONHASHSEED": "1"}
    other = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert other.strip() == notebook.path("Loss") == notebook.path("Loss")


def test_a_traceback_shows_the_cells_line(notebook):
    notebook.run("def f():\n # A comment.\n return 1 / 0")
    with pytest.raises(ZeroDivisionError) as failure:
        notebook.copy("f")()
    assert traceback.extract_tb(failure.tb)[-1].line == "return 1 / 0"


def test_only_bytecode_ties_a_module_to_its_python(notebook, monkeypatch):
    notebook.run(KINDS, "def text(): return 1", "def generated(): return Frozen()")
    text, generated = notebook.path("text"), notebook.path("generated")
    monkeypatch.setattr(sys.implementation, "cache_tag", "another")
    assert pkgutil.resolve_name(text)() == 1
    with pytest.raises(paceline.InputError, match="compiled by cpython-3"):
        pkgutil.resolve_name(generated)


def test_a_released_runs_cells_still_run_and_only_with_trust(notebook, tmp_path):
    run = shutil.copytree(Path(__file__).parents[1] / "released/cells", tmp_path / "run")
    with pytest.raises(paceline.InputError, match="--trust"):
        paceline.evaluate(run / "policy.safetensors")
    assert paceline.evaluate(run / "policy.safetensors", trust=True)["eval_return"] == 3


def test_nothing_of_a_copied_run_is_unpickled_without_trust(notebook, tmp_path):
    sign = tmp_path / "unpickled"
    notebook.run(
        ENVIRONMENT,
        f"class Sign:\n def __reduce__(self): return pathlib.Path({str(sign)!r}).touch, ()",
        "Pendulum.sign = Sign()",
    )
    options = {"preset": "smoke", "serial": True, "frames": 4, "env.max_episode_frames": 2}
    run = paceline.train(notebook.variables["Pendulum"], out=tmp_path / "run", **options)
    copied = shutil.copytree(run.path, tmp_path / "copied")
    sign.unlink()
    cell_modules.unload_cell_modules()
    for use in (paceline.evaluate, paceline.resume):
        with pytest.raises(paceline.InputError, match="--trust"):
            use(copied)
    assert not sign.exists()
    assert paceline.evaluate(copied, trust=True)["eval_return"] == 2 and sign.exists()


def test_lambdas_keep_the_defaults_that_they_captured(notebook):
    notebook.run(
        "ALL = []\nfor n in (1, 2): ALL.append(lambda a=n, *, b=-n: (a, b, n))",
        "def call(): return [each() for each in ALL]",
    )
    assert notebook.copy("call")() == notebook.variables["call"]() == [(1, -1, 2), (2, -2, 2)]


def test_only_a_change_to_what_the_code_uses_changes_its_name(notebook):
    helper = "def helper(): return TABLE['size']"
    notebook.run("TABLE = {'size': 1}", helper, "class Net:\n def size(self): return helper()")
    first = notebook.path("Net")
    notebook.run("other = 5", f"{helper}  # Run again.", "class Other: pass")
    assert notebook.path("Net") == first
    notebook.run("TABLE['size'] = 2")
    assert notebook.path("Net") != first and notebook.copy("Net")().size() == 2
    notebook.run("def helper(): return 7")
    assert notebook.copy("Net")().size() == 7
    notebook.run("TABLE['size'] = 1", helper)
    assert notebook.path("Net") == first


def test_a_definition_that_never_ran_is_not_taken(notebook):
    notebook.run("class Net:\n def size(self): return 1", "if False:\n class Net: size = 2")
    assert notebook.copy("Net")().size() == 1


def test_a_class_that_was_changed_after_its_cell_is_carried_as_it_is_now(notebook):
    notebook.run(
        "class Maze:\n size = 1\n walls = np.random.rand(3)\n def step(self): return 'old'",
        "def step(self): return 'new'\nMaze.size, Maze.step, Maze.more = 5, step, [2]",
    )
    maze = notebook.copy("Maze")()
    assert (maze.size, maze.step(), maze.more) == (5, "new", [2])
    assert np.array_equal(maze.walls, notebook.variables["Maze"].walls)


def test_trying_an_environment_leaves_its_name_as_it_was(notebook):
    notebook.run(ENVIRONMENT)
    before = notebook.path("Pendulum")
    notebook.run("env = Pendulum()\nenv.step(env.action_space.sample())")
    assert notebook.path("Pendulum") == before


def test_two_definitions_share_their_classes_and_changeable_values(notebook):
    notebook.run(
        "class Block: pass\nSEEN = []",
        "def first(): return Block, SEEN\ndef second(): return Block, SEEN",
    )
    paths = [notebook.path(name).split(":") for name in ("first", "second")]
    first, second = (getattr(importlib.import_module(module), name)() for module, name in paths)
    assert first[0] is second[0] and first[1] is second[1]
    first[1].append("left by a run")
    assert notebook.copy("first")()[1] == []


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (["lock = threading.Lock()", "def f(): lock"], "`lock`.*Make it inside"),
        (["net = nn.Linear(1, 1)", "def f(): net"], "`net`.*weights.*Make it inside"),
        (["import io; log = io.StringIO()", "def f(): log"], "`log`.*open file"),
        (["rng = np.random.default_rng(0)", "def f(): rng"], "`rng`.*self.np_random"),
        (["rng = torch.Generator()", "class f: draws = [rng]"], "`f`.*self.np_random"),
        (["big = np.arange(10**7)", "def f(): big"], "`big`.*16 MB"),
        (["API_KEY = 'made-up-word'", "def f(): API_KEY"], "`API_KEY` looks like a secret"),
        (["login = {'password': 'made-up-word'}", "def f(): login"], "`login`.*os.environ"),
        (["n = 0", "def f():\n global n\n n += 1"], "global variable `n`"),
        (["def f(): return globals()['n']"], "calls `globals`"),
        (["class B: pass", "def f(): return B.__subclasses__()"], "calls `__subclasses__`"),
        (["class B:\n def __init_subclass__(c): pass", "class f(B): pass"], "would run twice"),
        (["Id = typing.NewType('Id', int)", "def f(): Id"], "`f` cannot be copied.*Id"),
        (
            [ENVIRONMENT, "gymnasium.register('Own-v0', Pendulum)", "def f(): print('Own-v0')"],
            "only this notebook knows 'Own-v0'",
        ),
    ],
)
def test_what_cannot_be_carried_is_refused_by_name(cells, words, notebook):
    notebook.run(*cells)
    with pytest.raises(paceline.InputError, match=words):
        notebook.path("f")


def first_step(task):
    with paceline.make_env(task, action_repeat=1) as env:
        env.reset()
        return env.step(0)[1:4]


def test_an_environment_is_the_cells_own_however_it_is_named(notebook):
    notebook.run(
        ENVIRONMENT,  # Gymnasium has a Pendulum too.
        "make = lambda: Pendulum(2.0)",
        "gymnasium.register('A/Own-v0', Pendulum, max_episode_steps=1, kwargs={'prize': 3.0})",
        "gymnasium.register('Text-v0', '__main__:Pendulum', kwargs={'prize': 4.0})",
    )
    named = ["gym:__main__:Pendulum", "gym:A/Own-v0", "gym:text"]
    carried = [with_cells_carried({"task": task})["task"] for task in named]
    assert all(task.startswith("gym:cell_") for task in carried)
    steps = map(first_step, [notebook.variables["Pendulum"], notebook.variables["make"], *carried])
    assert [(reward, truncated) for reward, _, truncated in steps] == [
        *((1, False), (2, False), (1, False), (3, True), (4, False))
    ]
    assert with_cells_carried({"task": "gym:CartPole-v1"}) == {"task": "gym:CartPole-v1"}


def test_a_module_that_differs_from_its_file_is_refused_until_reloaded(notebook, tmp_path):
    class StartedError(Exception):
        pass

    def start():
        watcher = Watcher(on_start=Mock(side_effect=StartedError))
        options = {"preset": "smoke", "serial": True, "out": tempfile.mkdtemp(dir=tmp_path)}
        paceline.train(notebook.variables["make"], watcher=watcher, **options)

    sys.path.append(str(tmp_path))
    (file := tmp_path / "edited_prizes.py").write_text("def prize(): return 1.0")
    notebook.run(ENVIRONMENT, "from edited_prizes import prize\nmake = lambda: Pendulum(prize())")
    with pytest.raises(paceline.RunFailedError, match="StartedError"):
        start()
    file.write_text("def prize(): return 22.0")
    with pytest.raises(paceline.InputError, match="edited_prizes has been edited"):
        start()
    notebook.run("import edited_prizes as prizes\nprizes.BONUS = 1")
    with pytest.raises(paceline.InputError, match=r"A cell sets edited_prizes\.BONUS"):
        start()
    notebook.run("import importlib\nimportlib.reload(prizes)")
    assert notebook.copy("make")().prize == notebook.variables["make"]().prize == 1
    notebook.run("from edited_prizes import prize")
    assert notebook.copy("make")().prize == 22
    with pytest.raises(paceline.RunFailedError, match="StartedError"):
        start()


def test_an_object_that_settings_cannot_hold_is_refused(notebook, tmp_path):
    notebook.run(ENVIRONMENT, "make = functools.partial(Pendulum, prize=np.ones(2))")
    with pytest.raises(paceline.InputError, match=r"env\.kwargs\.prize cannot be stored"):
        paceline.train(notebook.variables["make"], out=tmp_path)
    with pytest.raises(paceline.InputError, match="Pass its class"):
        paceline.train(notebook.variables["Pendulum"](), out=tmp_path)


def test_a_runs_copy_of_the_code_is_checked_against_its_name(notebook, tmp_path):
    notebook.run("def f(): return 'é'")
    cell_modules.keep_cell_code(notebook.path("f"), tmp_path)
    (file,) = (tmp_path / "code").iterdir()
    original = file.read_text()
    file.write_text(original, "utf-8-sig", newline="\r\n")  # As an editor on Windows saves it.
    cell_modules.open_cell_code(tmp_path)
    file.write_text(original.replace("é", "e"))
    with pytest.raises(paceline.InputError, match="has been edited"):
        cell_modules.open_cell_code(tmp_path)
    with pytest.raises(paceline.InputError, match="this machine does not have it"):
        import_user_module("cell_0123456789abcdef")
