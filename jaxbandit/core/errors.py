"""The errors that jaxbandit raises on purpose."""

import difflib
from collections.abc import Iterable


class BanditError(ValueError):
    """Any error whose message alone tells the user what to change."""


class InputError(BanditError):
    """A setting, argument or file is not usable. Nothing has been simulated."""


class CheckpointError(InputError):
    """A checkpoint cannot be used.

    Its `reason` is "foreign", "damaged", "newer", "busy", "unwritable" or "unlockable".
    """

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason


class ClusterError(BanditError):
    """Another process of a distributed study has stopped."""


class SimulationError(BanditError):
    """A policy or environment produced nonsense, such as a NaN score or an arm out of range."""


class FallbackWarning(UserWarning):
    """``engine="auto"`` could not use the fused engine, and took the slower ``xla``."""


def unknown_name(kind: str, name: object, known: Iterable[str]) -> str:
    """Say that `name` is no known `kind`, with the nearest known name or else all of them.

    >>> unknown_name("setting", "epsilom", ["epsilon", "step_size"])
    "unknown setting 'epsilom'; did you mean 'epsilon'?"
    """
    by_lower_case = {option.lower(): option for option in known}
    near = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1)
    if near:
        return f"unknown {kind} {name!r}; did you mean {by_lower_case[near[0]]!r}?"
    return f"unknown {kind} {name!r}; choose from: {', '.join(by_lower_case.values()) or '(none)'}"
