"""Which papers a report's runs and published scores rest on, and their BibTeX entries."""

import functools
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from paceline.reports.runs import Result, objective_names


class Work(NamedTuple):
    """A method or a suite, by its usual name, with the keys of its entries in `references.bib`."""

    name: str
    keys: tuple[str, ...] = ()


Piece = str | Work  # A work is printed as its name and its citation.
Words = tuple[Piece, ...]


def _works(lines: str) -> dict[str, Work]:
    cells = ([cell.strip() for cell in line.split("|")] for line in lines.strip().splitlines())
    return {key: Work(name, tuple(keys.split())) for key, name, keys in cells}


AGENTS = _works("""
    drqv2 | DrQ-v2 | yarats2022drqv2
    rainbow | Rainbow | hessel2018rainbow
    drm | DrM | xu2024drm
    spr | SPR | schwarzer2021spr
    bbf | BBF | schwarzer2023bbf
    mrq | MR.Q | fujimoto2025mrq
    btr | Beyond The Rainbow | clark2025btr
    r2d2 | R2D2 | kapturowski2019r2d2
    sac | SAC | haarnoja2018sac
    td3bc | TD3+BC | fujimoto2021td3bc lu2023vd4rl
    cql | CQL | kumar2020cql lu2023vd4rl
    iql | IQL | kostrikov2022iql
    bc | behaviour cloning |
    bc-transformer | behaviour cloning with LIBERO's transformer | liu2023libero
    prise | PRISE | zheng2024prise
    flare | FLARE | zheng2025flare
    tracevla | TraceVLA | zheng2024tracevla
    dt | Decision Transformer | chen2021dt
""")
OBJECTIVES = _works("""
    taco | TACO | zheng2023taco
    simtpr | SimTPR | lee2023simtpr
    premier-taco | Premier-TACO | zheng2024premier
    curl | CURL | laskin2020curl
    atc | ATC | stooke2021atc
    spr | SPR | schwarzer2021spr
    driml | DRIML | mazoure2020driml
    barlow-twins | Barlow Twins | zbontar2021barlow
    inverse-dynamics | inverse dynamics |
    bc | behaviour cloning |
    td3bc | TD3+BC | fujimoto2021td3bc
    vae | VAE | kingma2014vae
    rssm | RSSM | hafner2019planet
""")
SUITES = _works("""
    dmc | the DeepMind Control Suite | tassa2018dmc
    atari | the Arcade Learning Environment | bellemare2013ale
    metaworld | Meta-World+ | yu2020metaworld mclean2025metaworld
    libero | LIBERO | liu2023libero
""")
STICKY_ACTIONS = Work("sticky actions", ("machado2018revisiting",))
STATISTICS = "agarwal2021precipice"
# By the words with which a report credits published scores.
CREDITS = {
    "Agarwal et al., 2021": STATISTICS,
    "Schwarzer et al., 2023": "schwarzer2023bbf",
    "Hafner et al., DreamerV3": "hafner2023dreamerv3",
    "Hansen et al., TD-MPC2": "hansen2024tdmpc2",
    "Kim et al., FlashSAC": "kim2026flashsac",
    "Yarats et al., 2022": "yarats2022drqv2",
    "Lyu et al., 2026": "lyu2026drq",
    "Zheng et al., TACO": "zheng2023taco",
    "Zheng et al., Premier-TACO": "zheng2024premier",
    "Lee et al., SimTPR": "lee2023simtpr",
    "van Hasselt et al., 2019": "vanhasselt2019der",
}


def _users_own(import_path: str) -> Work:
    return Work(import_path.rpartition(":")[2])


def agent_of(run: Result) -> Work | None:
    """Returns the run's agent, or the published variant that its settings make of it."""
    name, settings = str(run.settings.get("agent.name", "none")), run.settings
    if name == "mrq" and settings.get("agent.debiased"):
        return Work("DR.Q", ("lyu2026drq",))
    if name == "sac" and settings.get("agent.contrastive"):
        return Work("SAC with CURL", ("haarnoja2018sac", "laskin2020curl"))
    if name == "sac" and settings.get("agent.views", 1) > 1 and run.sees_images:
        return Work("DrQ", ("haarnoja2018sac", "yarats2021drq"))
    if name == "rainbow" and settings.get("agent.actor_epsilons"):
        return Work(
            "Ape-X with Rainbow's value distribution", ("horgan2018apex", "hessel2018rainbow")
        )
    has_small_encoder = str(settings.get("agent.encoder")).startswith("der")
    if name == "rainbow" and (has_small_encoder or settings.get("preset") == "dopamine-der"):
        return Work("data-efficient Rainbow", ("hessel2018rainbow", "vanhasselt2019der"))
    return None if name == "none" else AGENTS.get(name, _users_own(name))


def objectives_of(run: Result) -> list[Work]:
    names = (name for name in objective_names(run.settings) if name != "none")
    return [OBJECTIVES.get(name, _users_own(name)) for name in names]


@functools.cache
def entries() -> dict[str, str]:
    """Returns every entry that Paceline ships, by its key."""
    text = Path(__file__).with_name("references.bib").read_text()
    return {
        found[1]: found[0] for found in re.finditer(r"^@\w+\{(\w+),.*?^\}\n", text, re.S | re.M)
    }


def bibliography(keys: Iterable[str]) -> str:
    return "\n".join(entries()[key] for key in sorted({*keys}))
