"""A study that has been checked and traced, and is ready to be played."""

from collections.abc import Callable, Collection, Mapping, Sequence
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

    def blank_table(self) -> Table:
        request = self.request
        return table_for(self.envs, self.policies, request.recorded, request.runs, self.arms, request.quantiles)

    def play(
        self,
        table: Table,
        keys: Keys,
        journal: Journal,
        team: Solo,
        report: Report,
        spare_work: Callable[[], object] = tuple,
    ) -> None:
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
            drive(model, assignment, pairs, self.request, journal, team, report, spare_work)

    def replay(self, keys: Keys, wanted: Collection[str], runs: int) -> dict[str, np.ndarray]:
        """Return the totals of the first runs of the pairs whose keys are `wanted`."""
        groups = {group: [place for place in places if keys[place] in wanted] for group, places in self.groups.items()}
        few = replace(self, groups=groups, request=replace(self.request, runs=runs))
        few.play(table := few.blank_table(), keys, Journal(), Solo(), lambda pulls, resumed=False: None)
        return {
            key: np.array([table.arrays[name][place] for name in BY_RUN])
            for place, key in keys.items()
            if key in wanted
        }
