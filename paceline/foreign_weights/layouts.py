"""Maps the names of tensors in each method's released code to those in Paceline's networks."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

_CONVOLUTIONS = r"convnet\.(\d+\.\w+)"
_AGENT = r"(?:agent\.)?"
_MODEL = r"(?:model_state_dict\.)?(?:module\.)?"


@dataclass(frozen=True)
class Layout:
    title: str
    file: str  # What the authors' code calls the file.
    encoder: str  # Paceline's encoder that computes the same maps.
    # For each part that is taken, a pattern of the authors' names, and Paceline's name for it.
    names: Mapping[str, str]
    networks: str  # A pattern of the names of the networks that are taken, each of them whole.
    has_actor: bool = False

    def our_name(self, theirs: str) -> str | None:
        matches = ((re.fullmatch(pattern, theirs), ours) for pattern, ours in self.names.items())
        return next((match.expand(ours) for match, ours in matches if match), None)

    def is_taken(self, theirs: str) -> bool:
        return re.match(self.networks, theirs) is not None


def _agent_layout(title: str) -> Layout:
    """TACO keeps DrQ-v2's encoder and actor. The authors' 84 pixels are not padded to 85."""
    names = {
        rf"{_AGENT}encoder\.{_CONVOLUTIONS}": r"encoder.layers.\1",
        rf"{_AGENT}actor\.trunk\.(.+)": r"actor.0.\1",
        rf"{_AGENT}actor\.policy\.(.+)": r"actor.1.\1",
    }
    networks = rf"{_AGENT}(encoder|actor)\."
    return Layout(title, "snapshot.pt", "drqv2-cropped", names, networks, has_actor=True)


LAYOUTS = {
    "drqv2": _agent_layout("DrQ-v2"),
    "taco": _agent_layout("TACO"),
    "premier-taco": Layout(
        "Premier-TACO",
        "encoder.pt",
        "drqv2-cropped",
        {_CONVOLUTIONS: r"encoder.layers.\1", r"trunk\.(.+)": r"encoder.trunk.\1"},
        networks="",  # The file is the encoder's state dictionary.
    ),
    "simtpr": Layout(
        "SimTPR",
        "model.pth",
        "simtpr",
        {
            rf"{_MODEL}backbone\.layers\.(\d+)\.layers\.(.+)": r"encoder.layers.\1.branch.\2",
            rf"{_MODEL}backbone\.layers\.(\d+)\.down\.(.+)": r"encoder.layers.\1.shortcut.\2",
            rf"{_MODEL}head\.obs_in\.(.+)": r"aux.projector.\1",
        },
        networks=rf"{_MODEL}backbone\.",
    ),
}
