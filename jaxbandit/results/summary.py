"""Results as tables, with a row for each environment and policy."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import stdtrit

from jaxbandit.core.checks import one_of
from jaxbandit.core.errors import InputError
from jaxbandit.results.checking import restored
from jaxbandit.results.schema import regret_note, scored_steps

#: The measures of a whole run: the variable that holds each, and whether it is divided by the steps.
METRICS = {
    "regret": ("final_regret", False),
    "reward": ("total_reward", True),
    "optimal": ("optimal_pulls", True),
    "recommends_best": ("recommends_best", False),
}


def margin(runs: int) -> float:
    """Return how many standard errors a 95% interval reaches on each side, by Student's t. One run gives NaN."""
    return float(stdtrit(runs - 1, 0.975)) if runs > 1 else np.nan


def by_run(results: xr.Dataset, metric: str) -> np.ndarray:
    """Return a metric of `restored` results, with shape (envs, policies, runs)."""
    one_of("metric", metric, METRICS)
    variable, per_step = METRICS[metric]
    if variable not in results:
        raise InputError(f"these results do not hold {variable}; simulate again to get it")
    return results[variable].values / scored_steps(results) if per_step else results[variable].values


def table_of(results: xr.Dataset, columns: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """Make a table from columns with shape (envs, policies). If regret has an unusual meaning, a column says so."""
    index = pd.MultiIndex.from_product([results["env"].values, results["policy"].values], names=["env", "policy"])
    table = pd.DataFrame({name: column.ravel() for name, column in columns.items()}, index)
    if regret_note(results):
        table["regret_against"] = np.broadcast_to(results["regret_against"], results.sizes["env"]).repeat(
            results.sizes["policy"]
        )
    return table


def summary(results: xr.Dataset) -> pd.DataFrame:
    """Rank the policies in each environment, lowest regret first, by whole runs whatever steps are selected.

    Returns:
        A row for each (env, policy), with its `rank`, and four means over runs, each with a 95% interval
        (`_low`, `_high`): final `regret`, `reward` per step, the share of `optimal` pulls, and the chance that it
        `recommends_best` at the end.

    >>> import jaxbandit as jb
    >>> results = jb.simulate(jb.sweep(jb.UCB, c=[9, 1]), jb.envs.Bernoulli([0.2, 0.8]), steps=100, runs=50)
    >>> jb.summary(results).index.get_level_values("policy").tolist()
    ['UCB(c=1)', 'UCB(c=9)']
    """
    results = restored(results)
    runs, columns = results.sizes["run"], dict[str, np.ndarray]()
    for name in (name for name, (variable, _) in METRICS.items() if variable in results):
        values = by_run(results, name)
        mean = values.mean(axis=-1)
        reach = margin(runs) * values.std(axis=-1, ddof=1) / np.sqrt(runs) if runs > 1 else np.nan
        low, high = _wilson(mean, runs) if name == "recommends_best" else (mean - reach, mean + reach)
        columns |= {name: mean, f"{name}_low": low, f"{name}_high": high}
    table = table_of(results, columns)
    table.insert(0, "rank", table["regret"].groupby(level="env").rank(method="min").astype(int))
    env_order = np.arange(len(table)) // results.sizes["policy"]
    return table.iloc[np.lexsort((table["rank"], env_order))]


def _wilson(share: np.ndarray, runs: int) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's interval for a chance. Student's would have no width when every run succeeds."""
    added = 1.959964**2 / runs
    centre, reach = share + added / 2, np.sqrt(added * np.maximum(share * (1 - share), 0) + added**2 / 4)
    return np.clip((centre - reach) / (1 + added), 0, share), np.clip((centre + reach) / (1 + added), share, 1)


def tails(results: xr.Dataset) -> pd.DataFrame:
    """Show what mean regret hides: the rare runs that go badly.

    Returns:
        A row for each (env, policy), with the `mean`, `median`, 90th and 99th percentiles (`p90`, `p99`) and `worst` of
        final regret; the `worst_run`'s number, for `rollout`; and the share of runs that are `stuck`, with a best arm
        in under a tenth of their pulls.

    >>> import jaxbandit as jb
    >>> results = jb.simulate(jb.EpsilonGreedy(0), jb.envs.Bernoulli([0.9, 1.0]), steps=100, runs=1000)
    >>> round(jb.tails(results)["worst"].item())
    10
    """
    results = restored(results)
    regrets = by_run(results, "regret")
    quantiles = dict(zip(("median", "p90", "p99"), np.quantile(regrets, [0.5, 0.9, 0.99], axis=-1), strict=True))
    columns = {"mean": regrets.mean(axis=-1), **quantiles, "worst": regrets.max(axis=-1)}
    columns["worst_run"] = results["run"].values[regrets.argmax(axis=-1)]
    columns["stuck"] = (by_run(results, "optimal") < 0.1).mean(axis=-1)
    return table_of(results, columns)
