"""How each batch of visitors is split among the variants."""

import functools
import math
import threading
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxbandit.ab.counts import Counts
from jaxbandit.ab.world import World
from jaxbandit.core.base import Observation, Spec
from jaxbandit.core.errors import SimulationError
from jaxbandit.core.sums import Sum
from jaxbandit.fuse import mapped
from jaxbandit.policies.averaging import Memory
from jaxbandit.policies.tally import Tally

#: From what has been seen, the visitors before a batch and its end, returns each run's visitors to each variant.
Allocation = Callable[[Counts, int, int, np.random.Generator], np.ndarray]

_COMPILING = threading.Lock()


def apportioned(shares: np.ndarray, visitors: int) -> np.ndarray:
    """Split whole visitors, in such a way that more in all never means fewer for any variant."""
    found = []
    for share, remaining in zip(shares, np.cumsum(shares[::-1])[::-1], strict=True):
        found.append(math.floor(visitors * (share / remaining) + 0.5))
        visitors -= found[-1]
    return np.array(found)[:, None]


class Steady:
    def __init__(self, shares: np.ndarray) -> None:
        self.shares = shares

    def __call__(self, seen: Counts, start: int, stop: int, rng: np.random.Generator) -> np.ndarray:
        return np.broadcast_to(apportioned(self.shares, stop) - apportioned(self.shares, start), seen.visitors.shape)


def by_coin(seen: Counts, start: int, stop: int, rng: np.random.Generator) -> np.ndarray:
    first = rng.binomial(stop - start, 0.5, seen.visitors.shape[1])
    return np.array([first, stop - start - first])


def reserved(share: float, batch: int) -> int:
    return math.ceil(round(share * batch, 6))


@functools.cache
def _chooser(kind: type, variants: int, conversions: bool) -> Callable[[Tally], np.ndarray]:
    """Compile a policy's own `probabilities`, from its own posteriors, for many experiments at once."""
    spec = Spec(variants, 1) if conversions else Spec(variants, 1, family="gaussian", noise_std=1.0)
    policy = kind() if conversions else kind(prior_std=math.inf)

    def probabilities(tally: Tally) -> jax.Array:
        return policy.probabilities(Memory(policy.digest(tally, spec), tally, None, spec), Observation(t=1))

    with jax.enable_x64(False):
        return mapped(probabilities, Tally(*[_as_sum(np.zeros((variants,)))] * 2))


def _as_sum(values: np.ndarray) -> Any:
    rounded: Any = values.astype(np.float32)
    return Sum(rounded.T, (values - rounded).astype(np.float32).T)


class Adaptive:
    """Each visitor goes where a policy of this `kind` would send them, given the batches that have been seen."""

    def __init__(self, kind: type, world: World, floor: float = 0.0, control_share: float | None = None) -> None:
        self.world, self.floor, self.control_share = world, floor, control_share
        self.contested = slice(0 if control_share is None else 1, None)
        self.compiled_for = kind, len(world.means[self.contested]), world.stds is None

    def chances(self, seen: Counts) -> np.ndarray:
        """Return a row for each experiment."""
        seen, sign = seen.at(self.contested), self.world.sign
        pulls, totals = seen.visitors, seen.totals if sign > 0 else seen.visitors - seen.totals
        if seen.squares is not None:  # weight the pulls so that all have noise 1, and centre them to save digits
            variances = self._variances(seen)
            largest = variances.max(axis=0)
            pulls = pulls * (largest / variances)
            totals = sign * (seen.means - seen.summed(0).means) / np.sqrt(largest) * pulls
        with _COMPILING:  # on first use, while other threads simulate the designs that need no kernel
            choose = _chooser(*self.compiled_for)
        chances = choose(Tally(_as_sum(pulls), _as_sum(totals))).astype(float)
        if np.isnan(chances).any():
            raise SimulationError("the variants' posteriors are too unlike in width to be compared")
        return chances / np.einsum("rv->r", chances)[:, None]

    def _variances(self, seen: Counts) -> np.ndarray:
        """Estimate them, unless they were given. A variant whose values are all equal so far takes that of all."""
        if self.world.stds is not None and self.world.distributions is None:
            return self.world.stds[self.contested] ** 2
        overall = seen.summed(0).variances
        return np.where(seen.variances > 1e-6 * overall, seen.variances, np.where(overall > 0, overall, 1))

    def __call__(self, seen: Counts, start: int, stop: int, rng: np.random.Generator) -> np.ndarray:
        batch, variants = stop - start, len(seen.visitors)
        if self.control_share is not None:
            control = round(self.control_share * stop) - round(self.control_share * start)
            rest = rng.multinomial(batch - control, self.chances(seen))
            return np.vstack([np.full(len(rest), control), rest.T])
        each = min(reserved(self.floor, batch), batch // variants)  # a short last batch may have no room for more
        return np.add(each, rng.multinomial(batch - each * variants, self.chances(seen)).T, order="C")
