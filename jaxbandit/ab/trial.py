"""Designs played batch by batch, in many experiments at once."""

import collections
import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxbandit.ab.counts import Counts
from jaxbandit.ab.designs import Design
from jaxbandit.ab.lifts import Lifts
from jaxbandit.ab.world import World


class Timeline(NamedTuple):
    visitors: int
    batch: int
    delay: int  # in batches

    @property
    def ends(self) -> list[int]:
        return [*range(self.batch, self.visitors, self.batch), self.visitors]


@dataclass(frozen=True)
class Evidence:
    """The results of the first `visitors`."""

    visitors: int
    counts: Counts
    by_batch: Lifts | None

    @functools.cached_property
    def lifts(self) -> Lifts:
        return Lifts.of(self.counts, "pooled") if self.by_batch is None else self.by_batch


class Stretch(NamedTuple):
    """Part of a batch, or all of one."""

    start: int
    means: np.ndarray
    split: np.ndarray
    so_far: Evidence
    #: What has arrived, if this ends a batch and anything has.
    news: Evidence | None


def stretches(
    design: Design, world: World, timeline: Timeline, stops: Sequence[int], rng: np.random.Generator
) -> Iterator[Stretch]:
    """Play on to the end, whatever the test says. If the split adapts, `stops` must hold the end of every batch."""
    seen = counts = world.nothing()
    on_the_way: collections.deque[Evidence] = collections.deque()
    this_batch, earlier_batches, by_batch = None, None, None
    for start, stop in itertools.pairwise([0, *stops]):
        split, means, news = design.allocation(seen, start, stop, rng), world.means_over(start, stop), None
        counts = counts.joined(new := world.visited(split, means, rng))
        if design.rule.weighting != "pooled":
            this_batch = new if this_batch is None else new.joined(this_batch)
            by_batch = Lifts.of(this_batch, design.rule.weighting)
            by_batch = by_batch if earlier_batches is None else by_batch.joined(earlier_batches)
        so_far = Evidence(stop, counts, by_batch)
        if stop % timeline.batch == 0:
            this_batch, earlier_batches = None, by_batch
            on_the_way.append(so_far)
            if len(on_the_way) > timeline.delay:
                seen = (news := on_the_way.popleft()).counts
        yield Stretch(start, means, split, so_far, news)


class Decision:
    """One design's findings in each experiment, as its evidence comes in.

    A finding is 1 for a challenger that is declared better than the control, and −1 for one declared worse. It stands
    once it is made.
    """

    def __init__(self, design: Design, world: World) -> None:
        self.design, self.sign = design, world.sign
        self.findings = np.zeros(world.means[1:].shape)
        self.going = np.ones(world.means.shape[1], bool)

    def findings_after(self, evidence: Evidence) -> np.ndarray:
        if not self.going.any():
            return self.findings
        found = self.sign * self.design.rule.findings(evidence.lifts)
        return np.where(self.going & (self.findings == 0), found, self.findings)

    def look(self, evidence: Evidence, is_last: bool = False) -> np.ndarray:
        """Test if it is time to, and return the experiments that end here."""
        is_due = is_last or evidence.visitors >= self.design.test_visitors
        if not (is_due or self.design.peeks):
            return np.zeros_like(self.going)
        self.findings = self.findings_after(evidence)
        ending = self.going & (is_due | (self.findings > 0).any(axis=0) | (self.findings < 0).all(axis=0))
        self.going = self.going & ~ending
        return ending


def succeeds(findings: np.ndarray, benefits: np.ndarray) -> np.ndarray:
    """Whether a challenger that is truly better is found better or, if there is none, a harmful one is found worse.

    If the variants are all equal, any finding counts, so power is then the false-positive rate.
    """
    is_right = findings * benefits > 0
    if_none_is_better = np.where(benefits.any(axis=0), is_right.any(axis=0), findings.any(axis=0))
    return np.where((benefits > 0).any(axis=0), (is_right & (benefits > 0)).any(axis=0), if_none_is_better)
