"""Ways to run an experiment: how each batch is split, which rule decides, and when."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from jaxbandit.ab.allocation import Adaptive, Allocation, Steady, by_coin
from jaxbandit.ab.rules import Rule, dunnett
from jaxbandit.ab.world import World
from jaxbandit.policies.thompson import BetaThompson, GaussianThompson, TopTwoThompson


@dataclass(frozen=True)
class Design:
    allocation: Allocation
    rule: Rule
    #: Whether it tests after every batch, and stops once there is a winner.
    peeks: bool = False
    #: The visitors after which it tests, if that is before the end. A design that stops serves the leader from then on.
    test_visitors: float = math.inf

    @property
    def is_valid(self) -> bool:
        """Whether its rule is made for the way that it is used."""
        return not self.peeks or self.rule.effect is not None


def fixed_design(world: World, split: np.ndarray, alpha: float) -> Design:
    is_normal = world.stds is not None and world.distributions is None
    variances = world.stds_at(world.means)[:, 0] ** 2 if is_normal else 1
    return Design(Steady(split), Rule("pooled", dunnett(alpha, variances / split)))


def all_designs(
    world: World, fixed: Design, test_visitors: float, alpha: float, floor: float, control_share: float | None
) -> dict[str, Design]:
    challengers, effect = world.variants - 1, planned_effect(world)
    thompson = functools.partial(Adaptive, BetaThompson if world.stds is None else GaussianThompson, world)
    weighted = Rule.for_a_moving_split("weighted", alpha, challengers)
    stratified = Rule.for_a_moving_split("stratified", alpha, challengers)
    among_challengers = weighted if challengers == 1 else stratified  # one challenger has no rival to be starved by
    found = {
        "fixed": fixed,
        "test_then_serve": Design(fixed.allocation, fixed.rule, test_visitors=test_visitors),
        "peeking": Design(fixed.allocation, fixed.rule, peeks=True),
        "sequential": Design(fixed.allocation, Rule.sequential("pooled", alpha, challengers, effect), peeks=True),
        "thompson": Design(thompson(), stratified),
        "thompson_floor": Design(thompson(floor=floor), weighted if floor * world.variants >= 0.1 else stratified),
    }
    if control_share is not None:
        found["thompson_control"] = Design(thompson(control_share=control_share), among_challengers)
    top_two = by_coin if challengers == 1 else Adaptive(TopTwoThompson, world)  # the leader or the other, evenly
    return found | {"top_two": Design(top_two, among_challengers)}


def typical_error(world: World) -> float:
    """Return the standard error of a lift, times the root of the visitors, under an even split."""
    levelled = world.levelled()
    return math.sqrt(2 * world.variants * np.mean(levelled.stds_at(levelled.means_over(0, world.span)) ** 2))


def planned_effect(world: World) -> float:
    """Return the size of the lift to be found or, if there is none, of one that the test could just find.

    That is the best challenger's gain, or failing that the greatest harm. Doubt in past results adds to it.
    """
    means = world.means_over(0, world.span)[:, 0]
    gains = world.sign * (means[1:] - means[0]) * np.abs(world.benefits(world.span)[:, 0])
    chosen = gains.argmax() if gains.max() > 0 else gains.argmin()
    doubt = 0.0
    if world.posterior is not None:
        doubt = (world.stds_at(world.means) ** 2 / world.posterior.evidence)[[0, 1 + chosen]].sum()
    return math.sqrt(gains[chosen] ** 2 + doubt) or 2.8 * typical_error(world) / math.sqrt(world.span)
