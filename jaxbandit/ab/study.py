"""The planner's entry point."""

import dataclasses
import functools
import math
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from jaxbandit.ab import advice, choice, settings, sizing
from jaxbandit.ab.comparison import compared, generator
from jaxbandit.ab.designs import all_designs, fixed_design
from jaxbandit.ab.past import Past
from jaxbandit.ab.schedule import Schedule
from jaxbandit.ab.settings import Numbers
from jaxbandit.core.checks import MAX_SEED, Interval, whole_number
from jaxbandit.core.errors import InputError
from jaxbandit.reading.table import Source

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_RUNS, _USUAL_POWER = 10_000_000, 0.8


class Study:
    """Simulate an experiment under each design. The first variant is the control.

    Args:
        rates: Each variant's conversion rate, as a list or a dict from names.
        means, stds: Instead, for a continuous metric: each variant's mean, and its standard deviation or one for all.
        baseline: Instead, the control's rate, or with `stds` its mean. It needs a lift.
        past: Instead, an earlier experiment: a CSV file, a DataFrame, or what `read_csv` returns. Each simulated
            experiment draws its true means from their posterior, unless a lift is given.
        lift, relative_lift: The least improvement worth finding, as a difference or as a share of the control's mean.
            One challenger has it, and any others equal the control.
        variants: With `baseline`, how many there are. By default 2.
        less_is_better: For a metric such as errors or waiting time.
        visitors: In all, during the test and after it. By default, as many as a fixed test needs.
        daily_visitors, days: Either gives lengths in days as well, and both together give `visitors`.
        batch: The visitors between decisions. By default a day's, or else a twentieth of all.
        delay: The batches that pass before a batch's conversions are known.
        drift: How much each rate, or every one, has moved by the last visitor. It moves in a straight line.
        split: Each variant's share in the designs that do not adapt. By default they are even.
        test_visitors: How many ``test_then_serve`` tests on. By default, what the power needs, in whole batches.
        floor: The least share of each batch that every variant gets in ``thompson_floor``. By default 10%, or half of
            an even share if that is less.
        control_share: If given, adds ``thompson_control``, in which the control gets just this share.
        alpha: The tests' level, two-sided.
        power: The power wanted. None leaves out the search for `visitors_needed`, and the recommendation.
        names: Of the variants.
        runs: The simulated experiments in each scenario.

    Attributes:
        table: A row for each design; docs/ab.md explains the columns.
        findings: For each design and variant, how often it wins, and is found better or worse than the control.
        rules: Each design's decision rule, in words.
        recommended: The design to use, or None if there is no difference to find or none can find it.
        chance_best: With `past`, each variant's probability of being the best.
        traffic: Each variant's mean share of each batch, indexed by design and by the visitors so far.
        traffic_spread: The 10% and 90% quantiles of those shares.
    """

    def __init__(
        self,
        rates: Numbers | None = None,
        *,
        means: Numbers | None = None,
        stds: Numbers | float | None = None,
        baseline: float | None = None,
        past: Source | None = None,
        lift: float | None = None,
        relative_lift: float | None = None,
        variants: int | None = None,
        less_is_better: bool = False,
        visitors: int | None = None,
        daily_visitors: int | None = None,
        days: int | None = None,
        batch: int | None = None,
        delay: int = 0,
        drift: Numbers | float = 0.0,
        split: Numbers | None = None,
        test_visitors: int | None = None,
        floor: float | None = None,
        control_share: float | None = None,
        alpha: float = 0.05,
        power: float | None = _USUAL_POWER,
        names: Sequence[str] | None = None,
        runs: int = 10_000,
        seed: int = 0,
    ) -> None:
        schedule = Schedule.of(visitors, batch, days, daily_visitors)
        self.past = None if past is None else Past.of(past)
        sign = -1 if settings.flag("less_is_better", less_is_better) else 1
        given = settings.Variants(
            rates=rates, means=means, stds=stds, past=self.past, baseline=baseline, lift=lift,
            relative_lift=relative_lift, count=variants, names=names, drift=drift, sign=sign,
        )  # fmt: skip
        world, self.names = given.world()
        self.split, self.floor = settings.split_for(split, self.names), settings.floor_for(floor, world.variants)
        settings.check_alpha(alpha)
        if control_share is not None:
            Interval(0.001, 0.999)("control_share", control_share)
        if power is not None:
            Interval(alpha, 0.999, open_low=True)("power", power)
        self.alpha, self.power, self.control_share = alpha, power, control_share
        self.runs, self.seed = whole_number("runs", runs, 1, _MAX_RUNS), whole_number("seed", seed, 0, MAX_SEED)
        if self.runs * alpha < 1:
            raise InputError(f"runs must be at least {math.ceil(1 / alpha):,}, to check a level of alpha = {alpha}")
        if schedule.visitors is None and world.drift.any():
            raise InputError("drift is the change by the last visitor, so it needs visitors or days")

        world = dataclasses.replace(world, span=schedule.visitors or sizing.MAX_VISITORS)
        fixed = fixed_design(world, self.split, alpha)
        size = sizing.fixed_size(fixed, world, power or _USUAL_POWER, self.runs, generator(self.seed, "size"))
        enough = size[0] + 2 * size[1] if math.isfinite(size[0]) else math.inf
        self.timeline = schedule.timeline(enough, delay, world.variants, self.floor)
        self.world, self.daily_visitors = (
            dataclasses.replace(world, span=self.timeline.visitors),
            schedule.daily_visitors,
        )
        tested = enough if test_visitors is None else whole_number("test_visitors", test_visitors, 2, self.world.span)
        tested = min(
            self.world.span, math.ceil(min(tested, self.world.span) / self.timeline.batch) * self.timeline.batch
        )
        self.designs = all_designs(self.world, fixed, tested, alpha, self.floor, control_share)

        found = compared(self.designs, self.world, self.names, self.timeline, power, size, self.runs, self.seed)
        self.table, self.findings, self.traffic, self.traffic_spread = found
        for name in ("used", "needed")[: 2 if power else 1] if self.daily_visitors else ():
            for end in "", "_sem":
                self.table[f"days_{name}{end}"] = self.table[f"visitors_{name}{end}"] / self.daily_visitors
        self.table["keeps_level"] = choice.keeps_level(self.table, self.designs, alpha, self.runs)
        self.recommended = next(iter(advice.candidates(self)), None)
        self.table["recommended"] = self.table.index == self.recommended
        self.rules = pd.Series({name: advice.rule_of(self, name) for name in self.designs}, name="rule").rename_axis(
            "design"
        )
        self.chance_best = self.past and pd.Series(
            self.past.posterior.chance_best(sign), self.names, name="chance_best"
        )

    def summary(self) -> pd.DataFrame:
        """Return the main columns, rounded and as text."""
        return advice.summary(self)

    def advice(self) -> str:
        """Say in a few plain paragraphs what to do, and why."""
        return "\n\n".join(advice.paragraphs(self))

    def plot_traffic(self) -> "Figure":
        """Draw each variant's share of the traffic over time, with its spread among experiments, for each design."""
        from jaxbandit.ab import figures  # matplotlib is slow to import

        return figures.traffic(self)

    def plot_trade_off(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each design's loss against its power."""
        from jaxbandit.ab import figures

        return figures.trade_off(self, ax)

    def save_page(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write one self-contained HTML page, with the inputs, the seed, the advice, the rules and the figures."""
        from jaxbandit.ab import page

        page.save(self, path, page.images(self), overwrite)


@functools.wraps(Study, assigned=(), updated=())
def plan(*arguments: Any, **options: Any) -> pd.DataFrame:
    """Compare a fixed A/B test with sequential tests and bandits. Return the `table` of a `Study` with these arguments.

    >>> table = plan(baseline=0.10, lift=0.02, runs=1000)
    >>> table.loc["fixed", ["visitors_needed", "conversions_lost"]].astype(float).round(2).tolist()
    [7682.0, 76.82]
    """
    return Study(*arguments, **options).table
