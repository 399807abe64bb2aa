"""Checks a plan's numbers, and turns them into a World."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from jaxbandit.ab.data.records import MAX_VARIANTS
from jaxbandit.ab.past import Past
from jaxbandit.ab.world import World
from jaxbandit.core.checks import FINITE, POSITIVE, Interval, is_number, whole_number
from jaxbandit.core.errors import InputError

Numbers: TypeAlias = Sequence[float] | Mapping[str, float] | np.ndarray


def check_alpha(alpha: Any) -> None:
    Interval(1e-4, 0.5)("alpha", alpha)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def floor_for(floor: Any, variants: int) -> float:
    floor = min(0.1, 0.5 / variants) if floor is None else floor
    Interval(0, 1 / variants)(f"with {variants} variants, floor", floor)
    return float(floor)


def split_for(split: Any, names: list[str]) -> np.ndarray:
    """Take shares, percentages or a ratio such as 2 to 1."""
    if is_number(split):
        raise InputError(f"split must have a share for each of the {len(names)} variants, not {split!r}")
    shares = _per_variant("split", 1 if split is None else split, POSITIVE, names)
    return shares / shares.sum()


def _rate(name: str, value: Any) -> None:
    FINITE(name, value)
    if not 0 <= value <= 1:
        hint = f"; write {value:g}% as {value / 100:g}" if 1 < value <= 100 else ""
        raise InputError(f"{name} must be from 0 to 1, not {value:g}{hint}")


def _per_variant(name: str, given: Any, check: Any, names: list[str] | None = None) -> np.ndarray:
    """Take a list or a dict. If the variants' `names` are known, a dict goes by those, and one number does for all."""
    variants = names and len(names)
    if isinstance(given, Mapping | pd.Series):
        by_name = {str(key): value for key, value in given.items()}
        if names and set(by_name) != set(names):
            raise InputError(f"{name} is for {', '.join(by_name)}, but the variants are {', '.join(names)}")
        given = [by_name[key] for key in names] if names else [value for _, value in given.items()]
    values = [given] * variants if variants and is_number(given) else given
    values = list(values) if np.iterable(values) and not isinstance(values, str | bytes | set) else None
    if values is None or any(np.iterable(value) and not isinstance(value, str) for value in values):
        raise InputError(f"{name} must be a list with a number for each variant, not {given!r}")
    if variants and len(values) != variants:
        raise InputError(f"{name} has {len(values)} numbers, but there are {variants} variants")
    if not 2 <= len(values) <= MAX_VARIANTS:
        raise InputError(f"a plan needs from 2 to {MAX_VARIANTS} variants, but {name} has {len(values)}")
    for number, value in enumerate(values):
        check(f"{name}[{number}]", value.item() if isinstance(value, np.generic) else value)
    return np.array(
        [float(str(value)) if hasattr(value, "dtype") else float(value) for value in values]
    )  # by its digits


class Variants(NamedTuple):
    """What the user has said of them."""

    rates: Any
    means: Any
    stds: Any
    past: Past | None
    baseline: Any
    lift: Any
    relative_lift: Any
    count: Any
    names: Any
    drift: Any
    sign: int

    def world(self) -> tuple[World, list[str]]:
        """Return the world, with a span of 1, and the variants' names."""
        self._check_what_goes_together()
        past, posterior, spreads = self.past, None, None
        if past is not None:
            posterior = past.posterior
            centres, spreads = posterior.means[:, 0], posterior.stds
        elif self.baseline is not None:
            (_rate if self.stds is None else FINITE)("baseline", self.baseline)
            count = len(self.names) if self.count is None and isinstance(self.names, list | tuple) else self.count
            centres = np.full(
                whole_number("variants", 2 if count is None else count, 2, MAX_VARIANTS), float(self.baseline)
            )
        elif self.rates is not None:
            centres = _per_variant("rates", self.rates, _rate)
        else:
            centres = _per_variant("means", self.means, FINITE)
        names = self._names(len(centres))
        if self.stds is not None:
            spreads = _per_variant("stds", self.stds, POSITIVE, names)[:, None]
        distributions = None if past is None else past.distributions
        if self.lift is not None or self.relative_lift is not None:
            lifted = 1 if posterior is None else 1 + int(posterior.chance_best(self.sign)[1:].argmax())
            centres, posterior = self._lifted(centres[0], len(centres), lifted, spreads is None), None
            if past is not None and spreads is not None:  # all are like the control, but for the lift
                spreads, distributions = spreads[[0] * len(names)], distributions and distributions[:1] * len(names)
            if distributions and distributions[0].rarity and centres[lifted] <= 0:
                raise InputError(
                    f"that lift takes the mean from {centres[0]:.4g} to {centres[lifted]:.4g}, but no value is below 0"
                )
        changes = _per_variant("drift", self.drift, FINITE, names)
        for number, end in enumerate(centres + changes if spreads is None else ()):
            _rate(f"with its drift, the rate of variant {number}", round(float(end), 12))
        if spreads is None and not changes.any() and np.ptp(centres) == 0 and centres[0] in (0, 1):
            raise InputError(f"every rate is {centres[0]:g}, so there is nothing to test")
        return World(centres[:, None], spreads, changes[:, None], 1, self.sign, posterior, distributions), names

    def _check_what_goes_together(self) -> None:
        given = [name for name in ("rates", "means", "past", "baseline") if getattr(self, name) is not None]
        lifts = [name for name in ("lift", "relative_lift") if getattr(self, name) is not None]
        if len(given) != 1:
            raise InputError(
                f"give one of rates, means or past results, or a baseline; not {' and '.join(given) or 'none'}"
            )
        if given != ["baseline"] and (self.means is None) != (self.stds is None):
            raise InputError("means and stds go together")
        if len(lifts) > 1 or (given == ["baseline"] and not lifts):
            raise InputError("give the least lift worth finding, as one of lift (a difference) or relative_lift")
        if lifts and given[0] in ("rates", "means"):
            raise InputError(f"{lifts[0]} goes with a baseline or past results, since {given[0]} already give the lift")
        if self.count is not None and given != ["baseline"]:
            raise InputError("variants goes with a baseline")

    def _lifted(self, baseline: float, variants: int, lifted: int, is_rate: bool) -> np.ndarray:
        """Only one challenger has the lift, since that is the hardest case to find."""
        name, given = ("lift", self.lift) if self.relative_lift is None else ("relative_lift", self.relative_lift)
        FINITE(name, given)
        lift = given if self.relative_lift is None else given * abs(baseline)
        if lift == 0:
            raise InputError(f"{name} must give a difference other than 0")
        centres = np.full(variants, baseline)
        centres[lifted] = float(f"{baseline + (lift if self.sign > 0 else -abs(lift)):.15g}")
        if is_rate and not 0 <= centres[lifted] <= 1:
            raise InputError(
                f"a {name} of {given:g} takes the rate from {baseline:g} to {centres[lifted]:g}; write 2% as 0.02"
            )
        return centres

    def _names(self, variants: int) -> list[str]:
        names, source = self.names, self.means if self.rates is None else self.rates
        if names is None and self.past is not None:
            names = self.past.names
        elif names is None and isinstance(source, Mapping | pd.Series):
            names = source.keys()
        elif names is None:
            names = [chr(ord("A") + n % 26) * (1 + n // 26) for n in range(variants)]
        texts = [str(name) for name in names] if np.iterable(names) and not isinstance(names, str) else []
        if len(set(texts)) != len(texts) or len(texts) != variants:
            raise InputError(f"names must be {variants} different names, one for each variant, not {names!r}")
        return texts
