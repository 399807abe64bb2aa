"""How many visitors a design needs for a given power."""

import bisect
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from scipy import special

from jaxbandit.ab.allocation import Steady, apportioned
from jaxbandit.ab.counts import Counts
from jaxbandit.ab.designs import Design, planned_effect, typical_error
from jaxbandit.ab.lifts import Lifts
from jaxbandit.ab.rules import NODES, WEIGHTS
from jaxbandit.ab.trial import Decision, Timeline, stretches, succeeds
from jaxbandit.ab.world import World

MAX_VISITORS = 10**10
_LEAST_BATCHES, _PILOT_RUNS = 400, 400
#: Longer searches simulate fewer experiments, down to a floor.
_EXPERIMENT_BATCHES, _LEAST_RUNS, _MOST_RUNS = 80_000, 2500, 50_000

#: The visitors, and their standard error.
Size = tuple[float, float]
NEVER: Size = math.inf, math.nan


def _rough_size(world: World) -> int:
    return max(8 * world.variants, math.ceil(min((2.8 * typical_error(world) / planned_effect(world)) ** 2, 1e30)))


def _geometric(low: float, high: float, ratio: float) -> list[int]:
    steps = max(2, math.ceil(math.log(high / min(low, high)) / math.log(ratio)) + 1)
    return sorted({*np.geomspace(min(low, high), high, steps).round().astype(int).tolist()})


def fixed_size(design: Design, world: World, wanted: float, runs: int, rng: np.random.Generator) -> Size:
    """Size a test with a steady split and one look: by formula if the means are known and their estimates are close to
    normal, and otherwise by simulation.
    """
    assert isinstance(design.allocation, Steady)
    if not world.has_a_lift:
        return NEVER
    shares, rough = design.allocation.shares, _rough_size(world)
    stops = _geometric(max(2 * world.variants, min(rough, MAX_VISITORS) / 1000), MAX_VISITORS, 1.07)
    if world.posterior is None:

        def suffices(visitors: int) -> bool:
            return _normal_power(design, world, apportioned(shares, visitors)) >= wanted

        coarse = [*stops[::8], MAX_VISITORS]
        if (place := next((place for place, visitors in enumerate(coarse) if suffices(visitors)), None)) is None:
            return NEVER
        size = bisect.bisect_left(range(coarse[place] + 1), True, coarse[place - 1] if place else 1, key=suffices)
        if (size * shares >= 30 * (3 + _skews(world) ** 2)).all():
            return size, 0.0
    timeline = Timeline(MAX_VISITORS, MAX_VISITORS, 0)
    return _searched({"": design}, world.drawn(min(runs, _MOST_RUNS), rng), timeline, stops, wanted, rng)[""]


def _skews(world: World) -> np.ndarray:
    if world.stds is None:
        return ((1 - 2 * world.means) / np.maximum(world.stds_at(world.means), 1e-9))[:, 0]
    return np.array([each.skew for each in world.distributions] if world.distributions else 0)


def _normal_power(design: Design, world: World, visitors: np.ndarray) -> float:
    if not visitors.all():
        return 0.0
    means, benefits = world.means_over(0, visitors.sum()), world.benefits(visitors.sum())
    variances = world.stds_at(means) ** 2
    expected = Counts(visitors, visitors * means, None if world.stds is None else variances * (visitors - 1))
    lifts, errors = Lifts.of(expected, "pooled"), np.sqrt(np.maximum(variances / visitors, 1e-60))
    shortfalls = lifts.widened(design.rule.threshold) * np.sqrt(lifts.variance) - np.abs(lifts.lift)
    misses = special.ndtr((shortfalls + errors[0] * NODES) / errors[1:])  # given the control's error
    return 1 - misses[benefits[:, 0] == (1 if benefits.max() > 0 else -1)].prod(axis=0) @ WEIGHTS


def batched_sizes(
    designs: Mapping[str, Design], world: World, planned: Timeline, wanted: float, runs: int, rng: np.random.Generator
) -> dict[str, Size]:
    """Size designs that split their visitors alike. Batches keep their size, for the power depends on it."""
    rough, limit = _rough_size(world), min(MAX_VISITORS, max(2 * planned.visitors, _LEAST_BATCHES * planned.batch))
    if not world.has_a_lift or (rough > 8 * limit and world.posterior is None):
        return dict.fromkeys(designs, NEVER)
    timeline = planned._replace(visitors=limit)
    within_batches = _geometric(max(2 * world.variants, rough / 4), min(limit, 12 * planned.batch), 1.1)
    stops = sorted({*timeline.ends, *within_batches})
    # A search that fails goes on to the limit, so a few experiments first show whether there is any hope.
    hopeful = wanted - 4 * math.sqrt(wanted * (1 - wanted) / _PILOT_RUNS)
    pilot = _searched(designs, world.drawn(_PILOT_RUNS, rng), timeline, stops, max(hopeful, wanted / 2), rng)
    if all(size is NEVER for size in pilot.values()):
        return pilot
    runs = min(runs, _MOST_RUNS, max(_LEAST_RUNS, _EXPERIMENT_BATCHES // (20 + 4 * rough // planned.batch)))
    return _searched(designs, world.drawn(runs, rng), timeline, stops, wanted, rng)


def _searched(
    designs: Mapping[str, Design],
    world: World,
    timeline: Timeline,
    stops: Sequence[int],
    wanted: float,
    rng: np.random.Generator,
) -> dict[str, Size]:
    """A long experiment holds every shorter one, so one simulation gives the power at each length."""
    error = math.sqrt(wanted * (1 - wanted) / world.means.shape[1])
    found = []
    for powers in _powers(designs, world, timeline, stops, rng):
        found.append(powers)
        if np.min(powers) >= min(wanted + error, 1):
            break
    sizes = {}
    for name, power in zip(designs, np.transpose(found), strict=True):
        early, middle, late = (_crossing(stops, power, min(wanted + side * error, 1)) for side in (-1, 0, 1))
        spread = (late - early) / 2 if math.isfinite(late) else middle - early
        sizes[name] = (math.ceil(middle), spread) if math.isfinite(middle) else NEVER
    return sizes


def _powers(
    designs: Mapping[str, Design], world: World, timeline: Timeline, stops: Sequence[int], rng: np.random.Generator
) -> Iterator[list[float]]:
    """Yield each design's power if it ended at each of `stops`."""
    decisions = [Decision(design, world) for design in designs.values()]
    for stretch in stretches(decisions[0].design, world, timeline, stops, rng):
        for decision in decisions if stretch.news else ():
            decision.look(stretch.news)  # type: ignore[arg-type]
        benefits = world.benefits(stretch.so_far.visitors)
        yield [succeeds(decision.findings_after(stretch.so_far), benefits).mean() for decision in decisions]


def _crossing(visitors: Sequence[int], power: np.ndarray, wanted: float) -> float:
    if power.max() < wanted:
        return math.inf
    after = int(np.argmax(power >= wanted))
    return float(np.interp(wanted, np.r_[0, power][after : after + 2], np.r_[0, visitors][after : after + 2]))
