"""A study that has been checked and traced, and is ready to be played."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from jaxbandit.engine.assignment import Assignment
from jaxbandit.engine.cluster import Solo
from jaxbandit.engine.crew import Pair, Request
from jaxbandit.engine.dealing import Report
from jaxbandit.engine.driver import drive
from jaxbandit.engine.journal import Journal
from jaxbandit.engine.recording import BY_RUN
from jaxbandit.results.schema import Table
from jaxbandit.simulation.listing import Groups, Listed, table_for

#: The name in a checkpoint of the pair at each (env, policy) position.
Keys = Mapping[tuple[int, int], str]


@dataclass(frozen=True)
class Study:
    envs: Listed
    policies: Listed
    groups: Groups
    #: One for each of the groups.
    assignments: Sequence[Assignment]
    request: Request
    arms: int

    def play(self, keys: Keys, journal: Journal, team: Solo, report: Report) -> Table:
        request = self.request
        table = table_for(self.envs, self.policies, request.recorded, request.runs, self.arms, request.quantiles)
        for ((model, _), places), assignment in zip(self.groups.items(), self.assignments, strict=True):
            pairs = [
                Pair(
                    self.policies.parts[policy],
                    self.envs.parts[env],
                    table.variables(env, policy),
                    keys.get((env, policy), ""),
                )
                for env, policy in places
            ]
            drive(model, assignment, pairs, request, journal, team, report)
        return table

    def replay(self, keys: Keys, wanted: Collection[str], runs: int) -> dict[str, np.ndarray]:
        """Return the totals of the first runs of the pairs whose keys are `wanted`."""
        groups = {group: [place for place in places if keys[place] in wanted] for group, places in self.groups.items()}
        few = replace(self, groups=groups, request=replace(self.request, runs=runs))
        table = few.play(keys, Journal(), Solo(), lambda pulls, resumed=False: None)
        return {
            key: np.array([table.arrays[name][place] for name in BY_RUN])
            for place, key in keys.items()
            if key in wanted
        }
