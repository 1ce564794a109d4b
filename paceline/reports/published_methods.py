"""The methods whose runs are in `reference_runs`, and the protocol under which each was scored."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Method:
    """A published method's runs on one suite.

    Attributes:
        name: Its name in reports, and in its file unless `name_in_file` is given.
        file: The stem of its file, which begins with the suite.
        agent: Paceline's name for it, if Paceline has it.
        settings: Those with which the `paper` preset comes nearest to it.
        env: The `env` settings in which its protocol differs from the `paper` preset's default.
        caveat: What else sets its protocol apart from every run of Paceline's, or is not known.
    """

    name: str
    credit: str
    file: str
    agent: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    env: dict[str, Any] = field(default_factory=dict)
    caveat: str | None = None
    name_in_file: str | None = None

    @property
    def suite(self) -> str:
        return self.file.partition("_")[0].removesuffix("100k").removesuffix("200m")


_AGARWAL = ("Agarwal et al., 2021", "atari100k_der_drq_spr")
_SCHWARZER = ("Schwarzer et al., 2023", "atari100k_bbf")
_HAFNER, _HANSEN = "Hafner et al., DreamerV3", "Hansen et al., TD-MPC2"
_TRAINING_EPISODES = "their scores appear to be of training episodes"
_DREAMER_ATARI = f"{_TRAINING_EPISODES}, with all 18 actions, no no-ops and lives ignored"
_UNSTATED = "their protocol is not stated"
_SECOND_HAND = f"{_UNSTATED}, nor who ran them"
_INFERRED_FRAMES = f"{_SECOND_HAND}, and their frames are inferred"
_KIM_DMC = ("from Kim et al., FlashSAC", "dmc_drm_xqc_flashsac")
_KIM_METAWORLD = ("from Kim et al., FlashSAC", "metaworld_drm_drqv2")

METHODS = (
    Method("DER", *_AGARWAL, "rainbow", {"preset": "dopamine-der"}),
    Method("DrQ", *_AGARWAL),
    Method("DrQ-eps", *_AGARWAL),
    Method("SPR", *_AGARWAL, "spr"),
    Method("BBF-RR2", *_SCHWARZER, "bbf", {"replay.samples_per_insert": 64}),
    Method("BBF-RR8", *_SCHWARZER, "bbf"),
    Method(
        "DreamerV3",
        _HAFNER,
        "atari100k_dreamerv3",
        env={"size": 64, "grayscale": False},
        caveat=_DREAMER_ATARI,
    ),
    Method(
        "DreamerV3-200M",
        _HAFNER,
        "atari200m_dreamerv3",
        env={"size": 96, "protocol": "sticky"},
        caveat=_DREAMER_ATARI,
        name_in_file="DreamerV3",
    ),
    Method("DrQ-v2", "Yarats et al., 2022", "dmc_drqv2", "drqv2"),
    Method("DR.Q", "Lyu et al., 2026", "dmc_dr_q", "mrq", {"agent.debiased": True}),
    Method("DreamerV3", _HAFNER, "dmc_dreamerv3", env={"size": 64}, caveat=_TRAINING_EPISODES),
    Method("TD-MPC2", _HANSEN, "dmc_tdmpc2", env={"size": 64}, caveat="their frames are inferred"),
    Method("FlashSAC", "Kim et al., FlashSAC", _KIM_DMC[1], caveat=_UNSTATED),
    Method("XQC", *_KIM_DMC, caveat=_SECOND_HAND),
    Method("DrM", *_KIM_DMC, "drm", caveat=_INFERRED_FRAMES),
    Method("DrM", *_KIM_METAWORLD, "drm", caveat=_INFERRED_FRAMES),
    Method("DrQ-v2", *_KIM_METAWORLD, "drqv2", caveat=_INFERRED_FRAMES),
    Method(
        "TD-MPC2-state",
        _HANSEN,
        "metaworld_state_tdmpc2",
        env={"pixels": False},
        caveat="their tasks and episodes appear to be those of Meta-World v2",
    ),
)
