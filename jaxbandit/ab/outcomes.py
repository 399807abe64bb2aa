"""What each design loses and concludes, in a block of simulated experiments."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxbandit.ab.counts import Counts
from jaxbandit.ab.designs import Design
from jaxbandit.ab.lifts import Lifts
from jaxbandit.ab.rules import Rule
from jaxbandit.ab.trial import Decision, Evidence, Stretch, Timeline, stretches, succeeds
from jaxbandit.ab.world import World

#: The spread of traffic is these quantiles, over the first experiments.
SPREAD, _SPREAD_RUNS = (0.1, 0.9), 1000


class Outcome(NamedTuple):
    #: Each figure's values, as counts so that blocks can be joined. Some have a row for each variant.
    figures: dict[str, Counts]
    #: For each batch and variant, the share summed over the experiments, and then its quantiles.
    traffic: np.ndarray


def _counted(values: Any, among: np.ndarray | bool = True) -> Counts:
    counts = np.broadcast_to(among, values.shape).astype(float)
    return Counts(counts, counts * values, 0 * counts).summed(-1)


class _Account:
    """Follows one design through the experiments."""

    def __init__(self, design: Design, world: World, keeps_spread: bool) -> None:
        self.decision, self.world, self.keeps_spread = Decision(design, world), world, keeps_spread
        self.lost, self.visitors_used = np.zeros((2, world.means.shape[1]))
        self.scores, self.truth, self.picks = np.zeros((3, *world.means.shape))
        self.benefits = np.zeros(world.means[1:].shape)
        self.lifts: Lifts | None = None
        self.traffic: list[np.ndarray] = []

    def serve(self, stretch: Stretch, losses: np.ndarray) -> None:
        size, going = stretch.so_far.visitors - stretch.start, self.decision.going
        served = stretch.split if going.all() else np.where(going, stretch.split, self.picks * size)
        self.lost += np.einsum("vr,vr->r", served, losses)
        ranked = np.sort(served[:, : _SPREAD_RUNS if self.keeps_spread else 1])
        spread = ranked[:, [int(level * ranked.shape[1]) for level in SPREAD]]
        self.traffic.append(np.column_stack([served.sum(axis=1), spread]) / size)

    def look(self, evidence: Evidence, now: int, is_last: bool = False) -> None:
        if not (ending := np.flatnonzero(self.decision.look(evidence, is_last))).size:
            return
        counts = evidence.counts.at((..., ending))
        self.scores[:, ending] = scores = np.where(counts.visitors > 0, self.world.sign * counts.means, -np.inf)
        self.picks[:, ending], self.visitors_used[ending] = _leaders(scores), now
        self.truth[:, ending] = self.world.means_over(0, evidence.visitors)[:, ending]
        self.benefits[:, ending] = self.world.benefits(evidence.visitors)[:, ending]
        self.lifts = self.lifts or Lifts(*map(np.copy, evidence.lifts))
        for kept, now_known in zip(self.lifts, evidence.lifts, strict=True):
            if kept.ndim:
                kept[..., ending] = now_known[..., ending]

    def outcome(self, visitors: int) -> Outcome:
        findings, benefits, overall = self.decision.findings, self.benefits, self.world.means_over(0, visitors)
        is_best = _leaders(self.world.sign * overall) > 0
        is_declared = np.vstack([(findings < 0).all(axis=0), findings > 0])
        wins = _leaders(np.where(is_declared, self.scores, -np.inf)) * is_declared
        deserves = is_best & np.vstack([(benefits < 0).all(axis=0), benefits > 0])
        error, is_covered = self._leaders_lift()
        figures = {
            "conversions_lost": self.lost,
            "picks_best": (self.picks * is_best).sum(axis=0),
            "power": succeeds(findings, benefits),
            "right_winner": (wins * deserves).sum(axis=0),
            "wrong_winner": (wins * ~deserves).sum(axis=0),
            "lift_bias": error,
            "lift_coverage": is_covered,
            "visitors_used": self.visitors_used,
            "wins": wins,
            "found_better": findings > 0,
            "found_worse": findings < 0,
        }
        counted = {name: _counted(values) for name, values in figures.items()}
        return Outcome(counted | {"catches_harm": _counted(findings < 0, benefits < 0)}, np.array(self.traffic))

    def _leaders_lift(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the error in the best-looking challenger's lift, and whether the rule's interval holds the truth."""
        assert self.lifts is not None
        leader = ..., self.scores[1:].argmax(axis=0), np.arange(self.scores.shape[1])
        lifts, truth = (
            Lifts(*(part[leader] if part.ndim else part for part in self.lifts)),
            self.truth[1:] - self.truth[0],
        )
        return lifts.lift - truth[leader], lifts.allows(
            truth[leader], self.decision.design.rule.critical_z(lifts.variance)
        )


def _leaders(scores: np.ndarray) -> np.ndarray:
    """Return each variant's probability of being picked as the highest."""
    is_highest = scores == scores.max(axis=0)
    return is_highest / is_highest.sum(axis=0)


def outcomes(
    designs: Mapping[str, Design], timeline: Timeline, world: World, rng: np.random.Generator, keeps_spread: bool
) -> dict[str, Outcome]:
    """Play designs that split their visitors alike until they stop, on the same visitors."""
    accounts = {name: _Account(design, world, keeps_spread) for name, design in designs.items()}
    for stretch in stretches(next(iter(designs.values())), world, timeline, timeline.ends, rng):
        gains, now = world.sign * stretch.means, stretch.so_far.visitors
        losses = gains.max(axis=0) - gains
        for account in accounts.values():
            account.serve(stretch, losses)
            if stretch.news:
                account.look(stretch.news, now)
            if now == timeline.visitors:  # the last test waits for all that is on the way
                account.look(stretch.so_far, now, is_last=True)
    return {name: account.outcome(timeline.visitors) for name, account in accounts.items()}


def false_positives(
    designs: Mapping[str, Design], usual: Rule, timeline: Timeline, world: World, rng: np.random.Generator
) -> dict[str, dict[str, Counts]]:
    """Play them among equal variants. Also count how often the `usual` test would be fooled in each one's place."""
    decisions = {name: Decision(design, world) for name, design in designs.items()}
    for stretch in stretches(next(iter(designs.values())), world, timeline, timeline.ends, rng):
        for decision in decisions.values() if stretch.news else ():
            decision.look(stretch.news)  # type: ignore[arg-type]
    at_the_end, found = usual.findings(Lifts.of(stretch.so_far.counts, "pooled").by_welch()), {}
    for name, decision in decisions.items():
        own = decision.findings_after(stretch.so_far)
        by_usual = own if decision.design.rule == usual else at_the_end
        found[name] = {
            "false_positives": _counted(own.any(axis=0)),
            "pooled_false_positives": _counted(by_usual.any(axis=0)),
        }
    return found
