"""How long an experiment is, in visitors, batches and days."""

import math
from typing import Any, NamedTuple

from jaxbandit.ab.allocation import reserved
from jaxbandit.ab.sizing import MAX_VISITORS
from jaxbandit.ab.trial import Timeline
from jaxbandit.core.checks import whole_number
from jaxbandit.core.errors import InputError

_MAX_BATCHES, _USUAL_BATCHES = 10_000, 20


class Schedule(NamedTuple):
    """As far as the user has given it."""

    visitors: int | None
    batch: int | None
    daily_visitors: float | None

    @classmethod
    def of(cls, visitors: Any, batch: Any, days: Any, daily_visitors: Any) -> "Schedule":
        visitors = visitors if visitors is None else whole_number("visitors", visitors, 2, MAX_VISITORS)
        daily = (
            daily_visitors
            if daily_visitors is None
            else whole_number("daily_visitors", daily_visitors, 1, MAX_VISITORS)
        )
        if days is not None:
            days = whole_number("days", days, 1, 100_000)
            if (visitors is None) == (daily is None):
                raise InputError("with days, give one of daily_visitors or visitors")
            visitors = whole_number("days × daily_visitors", visitors or days * daily, 2, MAX_VISITORS)
            daily = visitors / days
        batch = daily and math.ceil(daily) if batch is None else whole_number("batch", batch, 1, MAX_VISITORS)
        return cls(visitors, batch, daily)

    def timeline(self, needed: float, delay: Any, variants: int, floor: float) -> Timeline:
        """If no length was given, take the visitors that a fixed test needs, in whole batches."""
        visitors, batch = self.visitors, self.batch
        if visitors is None:
            if not math.isfinite(needed):
                raise InputError(
                    f"no test of up to {MAX_VISITORS:,} visitors has the power wanted; give visitors or days"
                )
            visitors = math.ceil(needed / (batch or 1)) * (batch or 1)
        batch = batch or min(visitors, max(10 * variants, math.ceil(visitors / _USUAL_BATCHES)))
        if batch > visitors:
            raise InputError(f"batch is {batch:,}, which is more than the {visitors:,} visitors in all")
        if variants * max(1, reserved(floor, batch)) > batch:
            raise InputError(f"a batch of {batch:,} is too small to give each of {variants} variants {floor:.3g} of it")
        if (batches := -(-visitors // batch)) > _MAX_BATCHES:
            raise InputError(
                f"{visitors:,} visitors are {batches:,} batches, and the limit is {_MAX_BATCHES:,}; use a batch of "
                f"{-(-visitors // _MAX_BATCHES):,} or more"
            )
        return Timeline(visitors, batch, whole_number("delay", delay, 0, _MAX_BATCHES))
