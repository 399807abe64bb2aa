"""The entry point."""

import contextlib
import functools
import itertools
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
import xarray as xr

from jaxbandit.core import checks
from jaxbandit.core.base import Environment, Policy
from jaxbandit.core.errors import InputError
from jaxbandit.core.keys import seed_words
from jaxbandit.engine import limits, schedule
from jaxbandit.engine.admission import Applicant
from jaxbandit.engine.assignment import assigned
from jaxbandit.engine.cluster import Cluster, Solo
from jaxbandit.engine.crew import Request
from jaxbandit.engine.journal import Journal, opened_journal
from jaxbandit.engine.model import model_for, parted
from jaxbandit.engine.selection import ENGINES, chosen_devices, engines_for, is_left_open
from jaxbandit.simulation.fingerprints import VERSIONS, identified, unsteady_keys
from jaxbandit.simulation.listing import (
    as_collection,
    checked_quantiles,
    grouped,
    listed,
)
from jaxbandit.simulation.problems import problem_of
from jaxbandit.simulation.progress import reporter
from jaxbandit.simulation.study import Study

T = TypeVar("T")
OneOrMore: TypeAlias = T | Iterable[T] | Mapping[str, T]


def simulate(
    policies: OneOrMore[Policy],
    envs: OneOrMore[Environment],
    *,
    steps: int,
    runs: int,
    seed: int = 0,
    engine: str = "auto",
    record: int | Sequence[int] | None = None,
    quantiles: Sequence[float] = (),
    warmup: int = 0,
    checkpoint: str | os.PathLike[str] | None = None,
    devices: Any = None,
    threads: int | None = None,
    distributed: bool = False,
    progress: bool | Callable[[int, int], None] | None = None,
) -> xr.Dataset:
    """Play every policy in every environment, many times over.

    Run r of each policy meets the same problem and the same reward noise, so differences between policies are paired.

    Args:
        policies, envs: One object, a list, or a dict from labels of your own to objects.
        steps: The pulls in each run.
        runs: The independent runs of each policy in each environment.
        seed: From 0 to 2⁶³ − 1. Different seeds share no runs.
        engine: ``"fused"``, ``"xla"``, or ``"auto"`` for the faster one that can run the policy.
        record: How many steps to record, or which. By default all, up to 2,000.
        quantiles: Quantiles of regret to record, such as ``(0.05, 0.5, 0.95)``.
        warmup: The first steps to leave out of each run's totals, and so of `summary`. Curves keep them.
        checkpoint: A folder to save progress in. The same call then carries on from there, and one with more runs,
            policies or environments does only what is new.
        devices: JAX devices, their positions, or ``"cpu"`` or ``"gpu"``. By default all local GPUs, but the CPU
            where there are none, or for work that is too narrow to fill one.
        threads: By default, one for each core. Results depend on neither this nor the number of devices.
        distributed: Share the work among the processes of ``jax.distributed``, which must all make this same call.
            Process 0 gets the results, and the others an empty Dataset.
        progress: Whether a long job shows its rate and time remaining. By default it does in a terminal or a notebook.
            A function is called now and then instead, with the pulls made and the pulls in all.

    Returns:
        A Dataset with `env` and `policy` dimensions; docs/results.md gives its layout.

    Raises:
        InputError: Before any run, for an argument or a checkpoint that cannot be used.
        SimulationError: For a NaN score or reward, an arm out of range, or a reward that the policy cannot model.

    >>> import jaxbandit as jb
    >>> results = jb.simulate(jb.EpsilonGreedy(1.0), jb.envs.Bernoulli([0.2, 0.8]), steps=10, runs=100_000)
    >>> round(results["regret"].sel(step=10).item(), 1)
    3.0
    """
    with Cluster() if distributed else Solo() as team, contextlib.ExitStack() as stack:
        steps = checks.whole_number("steps", steps, 1, checks.MAX_STEPS)
        checks.one_of("engine", engine, ENGINES)
        if not (progress is None or isinstance(progress, bool) or callable(progress)):
            raise InputError(
                f"progress must be True, False or a function of the pulls made and in all, not {progress!r}"
            )
        if not isinstance(checkpoint, str | os.PathLike | None):
            raise InputError(f"checkpoint must be the path of a folder, not {checkpoint!r}")
        request = Request(
            runs=checks.whole_number("runs", runs, 1, checks.MAX_RUNS),
            seed=seed_words(seed),
            recorded=schedule.recorded_steps(steps, record),
            quantiles=checked_quantiles(quantiles),
            threads=None if threads is None else checks.whole_number("threads", threads, 1, 4096),
            warmup=checks.whole_number("warmup", warmup, 0, steps - 1),
        )
        policies, envs = as_collection(policies), as_collection(envs)
        size = len(policies) * len(envs), request.runs, len(request.recorded), len(request.quantiles)
        limits.check_results(*size)
        players, worlds = listed("policies", policies, Policy), listed("envs", envs, Environment)
        groups = grouped(players.parts, worlds.parts, steps, len(request.recorded), bool(request.quantiles))
        where, precision = chosen_devices(devices), "float64" if players.parts[0].skeleton.x64 else "float32"
        arms = max(model.spec.arms for model, _ in groups)
        results_bytes, engines = limits.check_results(*size, arms), {}
        may_use_cpu = engine == "auto" and not distributed and is_left_open(devices)
        for (model, _), places in groups.items():  # in Python 3.11, a comprehension would shift the line of a warning
            engines[model] = engines_for(model, engine, where, len(places) * request.runs if may_use_cpu else None)
        assignments = [
            assigned(engines[model], len(places), request, results_bytes) for (model, _), places in groups.items()
        ]
        problems = [problem_of(env.original, steps) for env in worlds.parts]

        arguments = {"steps": steps, "runs": request.runs, "seed": int(seed), "quantiles": list(request.quantiles)}
        arguments["record"] = request.recorded.tolist() if np.iterable(record) else record and int(record)  # type: ignore[assignment, arg-type]
        arguments["warmup"] = request.warmup
        study = Study(worlds, players, groups, assignments, request, arms)
        journal, keys = Journal(), dict[tuple[int, int], str]()
        if checkpoint is not None or distributed:
            fixed = {**arguments, "record": request.recorded.tolist(), "precision": precision}
            identity, keys = identified(fixed, worlds, players, groups, engines)
            team.agree(identity.digest())
            if checkpoint is not None and team.leads:
                has_users_code = any(each.has_users_code for model, _ in groups for each in model.revisions)
                applicant = Applicant(
                    identity, has_users_code, unsteady_keys(worlds, players), functools.partial(study.replay, keys)
                )
                journal = stack.enter_context(opened_journal(checkpoint, applicant))
        report = stack.enter_context(reporter(progress if team.leads else False, size[0] * request.runs * steps))
        provenance = {
            "engine": ", ".join(sorted({used[0].name for used in engines.values()})),
            "device": ", ".join(sorted({used[0].device for used in engines.values()})),
            "precision": precision,
            "versions": json.dumps(VERSIONS),
        }
        # The Dataset shares the table's arrays, so it can be made while they are being filled in.
        table = study.blank_table()
        dataset = functools.cache(functools.partial(table.dataset, problems, arguments, provenance))
        study.play(table, keys, journal, team, report, spare_work=dataset)
    return dataset() if team.leads else xr.Dataset()


def start_compiling(
    policies: Mapping[str, Policy], envs: Mapping[str, Environment], arguments: Mapping[str, Any]
) -> None:
    """Have some of a study's kernels compile in the background, while the caller gets on with something else."""
    checks.one_of("engine", engine := arguments.get("engine", "auto"), ENGINES)
    steps, devices = int(arguments["steps"]), chosen_devices(arguments["devices"])
    records = len(schedule.recorded_steps(steps, arguments.get("record")))
    keeps_regrets, env = bool(checked_quantiles(arguments.get("quantiles", ()))), parted(next(iter(envs.values())))
    if devices[0].platform == "cpu":  # elsewhere, the kernel depends on the size of the study
        for policy in itertools.islice({type(policy): policy for policy in policies.values()}.values(), 4):
            engines_for(model_for(parted(policy), env, steps, records, keeps_regrets), engine, devices)
