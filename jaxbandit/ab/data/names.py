"""What the variants' names say: which is the control, and which is no variant but a total."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from jaxbandit.core.errors import InputError, unknown_name
from jaxbandit.reading.column import Column, label_key, listed, option

_CONTROLS = ("control", "ctrl", "original", "baseline", "holdout", "placebo")
_AS_IT_WAS = ("current", "old", "existing", "default", "standard", "champion")
_UNTREATED = ("0", "false", "no", "off", "none", "untreated", "without")
_TOTALS = ("total", "totals", "subtotal", "sum", "overall", "grand")


def _words(name: Any) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+(?:\.\d+)?", label_key(name)) or [""]


def says_total(name: Any) -> bool:
    return all(word in (*_TOTALS, "all") for word in _words(name))


def may_say_total(name: Any) -> bool:
    return _words(name)[0] in (*_TOTALS, "all")


def control_by_name(names: Sequence[Any]) -> int | None:
    """Return the place of the one name that says it is the control, if there is one."""
    words = [*map(_words, names)]
    ends = {each[-1] for each in words}
    is_series = len({tuple(each[:-1]) for each in words}) == 1 and all(len(end) == 1 or end.isdigit() for end in ends)
    clues: list[Callable[[list[str]], bool]] = [
        lambda each: each[0] in _CONTROLS,
        lambda each: each[-1] in _CONTROLS and not {"vs", "v", "versus", "not", "non", "no"} & {*each},
        lambda each: each[0] in _AS_IT_WAS or (len(each) == 1 and each[0] in _UNTREATED),
        lambda each: each == ["c"] and ends == {"c", "t"},
        lambda each: each[0] == "a" and (len(each) == 1 or any(other[0] == "b" for other in words)),
        *(lambda each, first=first: is_series and each[-1] == first for first in "a01"),  # type: ignore[misc]
        lambda each: each[0] in ("no", "without"),
    ]
    for clue in clues:
        if places := [place for place, each in enumerate(words) if clue(each)]:
            return places[0] if len(places) == 1 else None
    return None


def control_among(names: Sequence[Any], control: Any, heading: str) -> int:
    flags = Column("", pd.Series(names, dtype=object)).flags()
    if control is None and flags is not None and sorted(flags) == [0, 1] and {*_words(heading)} & {*_CONTROLS}:
        return int(flags.argmax())  # under a heading such as is_control
    if control is not None:
        if label_key(control) not in (keys := [*map(label_key, names)]):
            raise InputError(unknown_name("control", control, map(str, names)))
        return keys.index(label_key(control))
    if (place := control_by_name(names)) is None:
        among = listed([*map(repr, names)])
        raise InputError(f"the names {among} do not say which is the control; name it with {option('control')}")
    return place
