"""Task names. The lists are static, so that a typo fails before any simulator loads."""

import importlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from types import ModuleType

from paceline_base.errors import InputError
from paceline_base.extras import require_extra
from paceline_base.names import did_you_mean, fold_name, refuse_file_path

_DMC_DOMAINS = {
    "acrobot": "swingup swingup_sparse",
    "ball_in_cup": "catch",
    "cartpole": "balance balance_sparse swingup swingup_sparse two_poles three_poles",
    "cheetah": "run",
    "dog": "stand walk trot run fetch",
    "finger": "spin turn_easy turn_hard",
    "fish": "upright swim",
    "hopper": "stand hop",
    "humanoid": "stand walk run run_pure_state",
    "humanoid_CMU": "stand walk run",
    "lqr": "lqr_2_1 lqr_6_2",
    "manipulator": "bring_ball bring_peg insert_ball insert_peg",
    "pendulum": "swingup",
    "point_mass": "easy hard",
    "quadruped": "walk run escape fetch",
    "reacher": "easy hard",
    "stacker": "stack_2 stack_4",
    "swimmer": "swimmer6 swimmer15",
    "walker": "stand walk run",
}
DMC_TASKS = {
    f"{domain.removeprefix('ball_in_').lower()}_{task}": (domain, task)
    for domain, tasks in _DMC_DOMAINS.items()
    for task in tasks.split()
}

_METAWORLD_TASKS = """
assembly basketball bin-picking box-close button-press button-press-topdown
button-press-topdown-wall button-press-wall coffee-button coffee-pull coffee-push dial-turn
disassemble door-close door-lock door-open door-unlock drawer-close drawer-open faucet-close
faucet-open hammer hand-insert handle-press handle-press-side handle-pull handle-pull-side
lever-pull peg-insert-side peg-unplug-side pick-out-of-hole pick-place pick-place-wall plate-slide
plate-slide-back plate-slide-back-side plate-slide-side push push-back push-wall reach reach-wall
shelf-place soccer stick-pull stick-push sweep sweep-into window-close window-open
"""

# ALE's ROMs, less the four that need two players.
_ATARI_ROMS = """
adventure air_raid alien amidar assault asterix asteroids atlantis atlantis2 backgammon bank_heist
basic_math battle_zone beam_rider berzerk blackjack bowling boxing breakout carnival casino
centipede chopper_command crazy_climber crossbow darkchambers defender demon_attack donkey_kong
double_dunk earthworld elevator_action enduro entombed et fishing_derby flag_capture freeway frogger
frostbite galaxian gopher gravitar hangman haunted_house hero human_cannonball ice_hockey jamesbond
journey_escape kaboom kangaroo keystone_kapers king_kong klax koolaid krull kung_fu_master
laser_gates lost_luggage mario_bros miniature_golf montezuma_revenge mr_do ms_pacman name_this_game
othello pacman phoenix pitfall pitfall2 pong pooyan private_eye qbert riverraid road_runner robotank
seaquest sir_lancelot skiing solaris space_invaders space_war star_gunner superman surround tennis
tetris tic_tac_toe_3d time_pilot trondead turmoil tutankham up_n_down venture video_checkers
video_chess video_cube video_pinball wizard_of_wor word_zapper yars_revenge zaxxon
"""
ATARI_ROMS = {rom.title().replace("_", ""): rom for rom in _ATARI_ROMS.split()}


@dataclass(frozen=True)
class Suite:
    simulator: str  # `module:Class`, built from a task's name and the `env` settings.
    package: str  # That it needs. The extra that installs it has the suite's name.
    tasks: list[str]
    trial_task: str  # For `paceline doctor`.
    uses_mujoco: bool = False  # If so, it offers cameras, proprioception and the state.
    groups: dict[str, list[str]] = field(default_factory=dict)  # Tasks that one agent learns.
    scored_by_success: bool = False  # Rather than by return.


_MT10 = """reach push pick-place door-open drawer-open drawer-close button-press-topdown
peg-insert-side window-open window-close"""
_LIBERO = {
    f"libero_{name}": [f"libero_{name}/{number}" for number in range(90 if name == "90" else 10)]
    for name in ("spatial", "object", "goal", "10", "90")
}
SUITES = {
    "dmc": Suite(
        "paceline_actors.envs.dmc:DeepMindControl",
        "dm_control",
        sorted([*DMC_TASKS, "reach_duplo"]),
        "cartpole_balance",
        uses_mujoco=True,
    ),
    "atari": Suite("paceline_actors.envs.atari:Atari", "ale_py", list(ATARI_ROMS), "Pong"),
    "metaworld": Suite(
        "paceline_actors.envs.meta_world:MetaWorld",
        "metaworld",
        _METAWORLD_TASKS.split(),
        "reach",
        uses_mujoco=True,
        groups={"MT10": _MT10.split(), "MT50": _METAWORLD_TASKS.split()},
        scored_by_success=True,
    ),
    "libero": Suite(
        "paceline_actors.envs.libero:Libero",
        "libero",
        [task for tasks in _LIBERO.values() for task in tasks],
        "libero_goal/0",
        uses_mujoco=True,
        groups=_LIBERO,
        scored_by_success=True,
    ),
}


@dataclass(frozen=True)
class VectorSuite:
    """A package of batched simulators, which alone knows the ids of its tasks."""

    module: str  # It has `task_ids`, `default_settings` and `env_maker`.
    package: str  # The extra that installs it has the suite's name.
    trial_task: str  # For `paceline doctor`.
    scored_by_success: str  # A pattern that matches the ids of the tasks that are.


VECTOR_SUITES = {
    "envpool": VectorSuite(
        "paceline_actors.envs.envpool_tasks", "envpool", "CheetahRun-v1", "MetaWorld/"
    ),
    # ManiSkill's copies of the control tasks begin with MS-, and have no goal.
    "maniskill": VectorSuite(
        "paceline_actors.envs.maniskill_tasks", "mani_skill", "PickCube-v1", "(?!MS-)"
    ),
}
# Premier-TACO's and PRISE's splits, the games of Atari 100k and Atari-57, and MR.Q's DMC tasks.
# Premier-TACO's ten Meta-World pretraining tasks are our own choice: the paper's are unconfirmed.
_SETS = {
    "dmc-pretrain": "acrobot_swingup finger_turn_hard hopper_stand walker_run humanoid_stand "
    "dog_walk",
    "dmc-unseen-task": "finger_spin hopper_hop walker_walk humanoid_walk dog_trot",
    "dmc-unseen-body": "cup_catch reacher_hard cheetah_run quadruped_walk quadruped_run",
    "metaworld-pretrain": "assembly basketball button-press door-open drawer-open hammer "
    "lever-pull pick-place push stick-push",
    "metaworld-unseen": "bin-picking disassemble hand-insert peg-insert-side pick-out-of-hole "
    "pick-place-wall shelf-place stick-pull",
    "metaworld-prise-unseen": "hand-insert box-close stick-pull disassemble pick-place-wall",
    "libero-unseen": " ".join(_LIBERO["libero_10"][:8]),
    "atari-100k": "Alien Amidar Assault Asterix BankHeist BattleZone Boxing Breakout "
    "ChopperCommand CrazyClimber DemonAttack Freeway Frostbite Gopher Hero Jamesbond Kangaroo "
    "Krull KungFuMaster MsPacman Pong PrivateEye Qbert RoadRunner Seaquest UpNDown",
    "atari-57": "Alien Amidar Assault Asterix Asteroids Atlantis BankHeist BattleZone BeamRider "
    "Berzerk Bowling Boxing Breakout Centipede ChopperCommand CrazyClimber Defender DemonAttack "
    "DoubleDunk Enduro FishingDerby Freeway Frostbite Gopher Gravitar Hero IceHockey Jamesbond "
    "Kangaroo Krull KungFuMaster MontezumaRevenge MsPacman NameThisGame Phoenix Pitfall Pong "
    "PrivateEye Qbert Riverraid RoadRunner Robotank Seaquest Skiing Solaris SpaceInvaders "
    "StarGunner Surround Tennis TimePilot Tutankham UpNDown Venture VideoPinball WizardOfWor "
    "YarsRevenge Zaxxon",
    "dmc-28": "acrobot_swingup cartpole_balance cartpole_balance_sparse cartpole_swingup "
    "cartpole_swingup_sparse cheetah_run cup_catch dog_run dog_stand dog_trot dog_walk "
    "finger_spin finger_turn_easy finger_turn_hard fish_swim hopper_hop hopper_stand humanoid_run "
    "humanoid_stand humanoid_walk pendulum_swingup quadruped_run quadruped_walk reacher_easy "
    "reacher_hard walker_run walker_stand walker_walk",
}
TASK_SETS = {
    f"set:{name}": [f"{name.partition('-')[0]}:{task}" for task in tasks.split()]
    for name, tasks in _SETS.items()
}
TASK_SETS["set:metaworld-prise-pretrain"] = [
    task
    for name in _METAWORLD_TASKS.split()
    if (task := f"metaworld:{name}") not in TASK_SETS["set:metaworld-prise-unseen"]
]
_ALIASES = {"dmc:ballincupcatch": "cup_catch"}
_VERSION = re.compile(r"-v\d+$")
_GYM_NAME = re.compile(r"([A-Za-z_][\w.]*:)?\w[\w./-]*")
# What Gymnasium, ALE, Shimmy, Meta-World, Dreamer and TD-MPC put around a task's own name.
_OTHER_SPELLING = re.compile(
    r"(?:(?:ale|atari|dmc|dm_control|meta-?world|mw)[/_-])?(?P<name>.*?)"
    r"(?:noframeskip|deterministic|_vision|_features)?"
    r"(?P<version>-v\d+)?(?:-goal-observable|-goal-hidden)?",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(frozen=True)
class Task:
    suite: str
    name: str

    def __str__(self) -> str:
        return f"{self.suite}:{self.name}"

    @property
    def real_suite(self) -> str:
        """The task's suite, or for a `simulated:` task the suite whose frames it shows."""
        if self.suite != "simulated":
            return self.suite
        return "atari" if self.name in ATARI_ROMS else "dmc"

    @property
    def uses_mujoco(self) -> bool:
        return self.real_suite in SUITES and SUITES[self.real_suite].uses_mujoco

    @property
    def members(self) -> list["Task"]:
        """The tasks that a group such as MT10, or `a+b`, stands for. A single task has none."""
        groups = SUITES[self.suite].groups if self.suite in SUITES else {}
        names = groups.get(self.name) or self.name.split("+")
        return [Task(self.suite, name) for name in names] if len(names) > 1 else []

    @property
    def has_simulator(self) -> bool:
        """A `robot:` task is known only from its recordings."""
        return self.suite != "robot"

    @property
    def is_gymnasium(self) -> bool:
        """Whether the task is a Gymnasium environment, whose spaces only a trial can show."""
        return self.suite == "gym" or self.suite in VECTOR_SUITES

    @property
    def name_in_presets(self) -> str:
        """The name that a preset's rules see. Those for `gym:` serve all Gymnasium environments."""
        return f"gym:{self.name}" if self.is_gymnasium else str(self)

    @property
    def is_atari(self) -> bool:
        return self.real_suite == "atari"

    @property
    def module(self) -> str | None:
        """The user's module that registers a `gym:` or a `maniskill:` task."""
        return self.name.rpartition(":")[0] or None

    @property
    def id(self) -> str:
        """The task's name without its `module`."""
        return self.name.rpartition(":")[2]


def is_scored_by_success(task: str) -> bool:
    suite, _, name = task.partition(":")
    if suite in VECTOR_SUITES:
        return re.match(VECTOR_SUITES[suite].scored_by_success, name) is not None
    return suite in SUITES and SUITES[suite].scored_by_success


def load_vector_suite(suite: str) -> ModuleType:
    require_extra(VECTOR_SUITES[suite].package, suite, f"Every {suite}: task")
    return importlib.import_module(VECTOR_SUITES[suite].module)


def require_known_id(task: Task, ids: Sequence[str]) -> None:
    """Refuses a task that is not among the `ids` of its vector suite."""
    if task.id in ids:
        return
    # Names are compared without versions, which would make any two look close.
    names = {_VERSION.sub("", known): f"{task.suite}:{known}" for known in sorted(ids)}
    hint = did_you_mean(_VERSION.sub("", task.id), names)
    raise InputError(f"Unknown task '{task}'.{hint} `paceline tasks {task.suite}:` lists them.")


def parse_tasks(texts: Iterable[str]) -> list[str]:
    """The distinct tasks that some task names and set names stand for."""
    sets, names = {fold_name(name): members for name, members in TASK_SETS.items()}, []
    for text in texts:
        if fold_name(text).startswith("set:") and fold_name(text) not in sets:
            raise InputError(f"Unknown task set {text!r}. There are {', '.join(TASK_SETS)}.")
        names += sets.get(fold_name(text)) or [str(parse_task(text))]
    return list(dict.fromkeys(names))


def parse_task(text: str) -> Task:
    suite, _, name = text.strip().partition(":")
    suite = fold_name(suite)
    if suite == "gym":
        refuse_file_path(name, placeholder="Id", prefix="gym:")
        if not _GYM_NAME.fullmatch(name):
            raise InputError(f"Task {text!r} should look like gym:Id or gym:module:Id.")
        return Task(suite, name)
    if suite in VECTOR_SUITES:
        if not _GYM_NAME.fullmatch(name) or (":" in name and suite != "maniskill"):
            example = f"{suite}:{VECTOR_SUITES[suite].trial_task}"
            raise InputError(f"Task {text!r} should have one id, as {example} does.")
        return Task(suite, name)
    if suite == "robot":
        if not re.fullmatch(r"\w[\w.-]{0,99}", name):
            raise InputError(f"Task {text!r} should be robot:NAME, of letters, digits and . - _")
        return Task(suite, name)
    if suite == "libero" and not fold_name(name).startswith(suite):  # As in libero:goal/3.
        name = f"libero_{name}"
    name = _ALIASES.get(f"{suite}:{fold_name(name)}", name)
    if suite in SUITES and "+" in name:
        members = [parse_task(f"{suite}:{member}") for member in name.split("+")]
        if len(set(members)) < len(members) or any(member.members for member in members):
            raise InputError(f"Task {text!r} has a task twice, or a group. List single tasks once.")
        return Task(suite, "+".join(member.name for member in members))
    names = [*SUITES[suite].tasks, *SUITES[suite].groups] if suite in SUITES else []
    for known in SUITES["atari"].tasks + SUITES["dmc"].tasks if suite == "simulated" else names:
        if fold_name(known) == fold_name(name):
            return Task(suite, known)
    raise InputError(f"Unknown task {text!r}.{_hint(text.strip())} `paceline tasks` lists them.")


def _plain_name(text: str) -> tuple[str, bool]:
    """Returns a task's name without what other libraries put around it, and whether that included a
    version."""
    parts = _OTHER_SPELLING.fullmatch(text[:100])
    assert parts is not None
    return fold_name(re.sub(r"[./:]", "", parts["name"])), parts["version"] is not None


def built_in_hint(text: str) -> str:
    """A sentence to append, if `text` is another library's name for a built-in task."""
    name = _plain_name(text)[0]
    name = fold_name(_ALIASES.get(f"dmc:{name}", name))
    for suite in SUITES:
        for known in (task for task in SUITES[suite].tasks if fold_name(task) == name):
            version = " Paceline's Meta-World is v3." if suite == "metaworld" else ""
            return f" Did you mean {suite}:{known}?{version}"
    return ""


def _hint(text: str) -> str:
    suite, _, rest = text.partition(":") if ":" in text else ("", "", text)
    if hint := built_in_hint(rest) or built_in_hint(text):
        return hint
    name, has_version = _plain_name(rest)
    suites = [known for known in SUITES if known == fold_name(suite)]
    if has_version and not suites:
        return f" If Gymnasium has it, write gym:{text}."
    return did_you_mean(name, {n: f"{s}:{n}" for s in suites or SUITES for n in SUITES[s].tasks})
