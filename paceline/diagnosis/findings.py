"""What a check can conclude."""

from typing import Literal, NamedTuple, TypedDict

Severity = Literal["serious", "warning", "note", "unchecked"]


class Finding(TypedDict):
    """A finding says what one check of `diagnose` concluded.

    Attributes:
        check: The name of the check, such as `saturated-actions`.
        severity: `serious`, `warning`, `note`, or `unchecked` if the check could not be made.
        evidence: What the run recorded, or what it lacks.
        advice: What to try.
    """

    check: str
    severity: Severity
    evidence: str
    advice: str


class Fault(NamedTuple):
    severity: Severity
    evidence: str
    advice: str


class NotApplicable(Exception):  # noqa: N818 - not an error
    """The check has no meaning for this kind of run."""


class Unchecked(Exception):  # noqa: N818 - not an error
    """The run lacks what the check needs."""

    def __init__(self, evidence: str, advice: str) -> None:
        self.fault = Fault("unchecked", evidence, advice)
