"""A study's policies and environments, as results describe them and as engines take them."""

import collections
import functools
import itertools
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from jaxbandit.core import checks
from jaxbandit.core.base import Environment, Policy
from jaxbandit.core.describing import code_of, key_of, label, settings_of
from jaxbandit.core.errors import InputError
from jaxbandit.engine import contract
from jaxbandit.engine.model import Model, Parted, is_bulky, model_for, parted
from jaxbandit.results.schema import Entry, Table
from jaxbandit.simulation.problems import problem_of

#: The (env, policy) positions that can share calls: those with one Model and the same bulky arrays.
Groups: TypeAlias = dict[tuple[Model, Any], list[tuple[int, int]]]


class Listed(NamedTuple):
    entries: list[Entry]
    parts: list[Parted]


def as_collection(given: Any) -> Any:
    return given if isinstance(given, Mapping) else list(given) if np.iterable(given) else [given]


def listed(name: str, given: Any, kind: type) -> Listed:
    given = as_collection(given)
    things = list(given.values()) if isinstance(given, Mapping) else given
    if not things:
        raise InputError(f"{name} is empty")
    for thing in things:
        contract.check_kind(name, thing, kind)
    parts = [parted(thing) for thing in things]
    labels = list(map(str, given) if isinstance(given, Mapping) else map(label, things))
    for text in filter(re.compile("[\0\ud800-\udfff]").search, labels):
        raise InputError(f"{name}: the label {text!r} holds a character that no results file can store")
    codes, entries = functools.cache(code_of), []
    for text, thing in zip(labels, things, strict=True):
        settings = settings_of(thing)
        entries.append(Entry(text, type(thing).__name__, settings, key_of(thing, settings, codes)))
    return Listed(entries, parts)


def checked_quantiles(quantiles: Any) -> tuple[float, ...]:
    shares = list(quantiles) if np.iterable(quantiles) and not isinstance(quantiles, str) else [quantiles]
    for share in shares:
        checks.PROBABILITY("each of quantiles", share)
    return tuple(dict.fromkeys(map(float, shares)))


def table_for(envs: Listed, policies: Listed, recorded: np.ndarray, runs: int, arms: int, quantiles: Any) -> Table:
    axes = {"step": recorded, "run": pd.RangeIndex(runs), "arm": np.arange(arms)}
    return Table(envs.entries, policies.entries, axes | ({"quantile": np.array(quantiles)} if quantiles else {}))


def blank_results(policies: Any, envs: Any, *, steps: int, runs: int, quantiles: Any = (), **_: Any) -> xr.Dataset:
    """Return results with a study's labels and settings, but with few runs and made-up figures."""
    steps = checks.whole_number("steps", steps, 1, checks.MAX_STEPS)
    runs = min(2, checks.whole_number("runs", runs, 1, checks.MAX_RUNS))
    policies, envs = listed("policies", policies, Policy), listed("envs", envs, Environment)
    problems = [problem_of(env.original, steps) for env in envs.parts]
    arms = max(1, *(problem.arm_means.size for problem in problems))
    table = table_for(envs, policies, np.array([steps]), runs, arms, checked_quantiles(quantiles))
    for array in table.arrays.values():
        array.fill(1)
    table.arrays["pulls"].fill(steps / arms)
    return table.dataset(problems, {"steps": steps, "runs": runs, "seed": 0, "warmup": 0}, {})


def grouped(policies: list[Parted], envs: list[Parted], steps: int, records: int, keeps_regrets: bool) -> Groups:
    def alike(parts: list[Parted]) -> Iterable[tuple[Any, list[int]]]:
        found = collections.defaultdict(list)
        for place, part in enumerate(parts):
            bulky = tuple(id(number) for number in part.numbers if is_bulky(number))
            found[part.skeleton, bulky].append(place)
        return found.items()

    groups = {}
    for (env_kind, rows), (policy_kind, columns) in itertools.product(alike(envs), alike(policies)):
        for row, column in {*((row, columns[0]) for row in rows), *((rows[0], column) for column in columns)}:
            contract.check_pair(policies[column].original, envs[row].original)
        model = model_for(policies[columns[0]], envs[rows[0]], steps, records, keeps_regrets)
        groups[model, (env_kind[1], policy_kind[1])] = list(itertools.product(rows, columns))
    return groups
