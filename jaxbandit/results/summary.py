"""Results as a ranked table."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import stdtrit

from jaxbandit.results.schema import restored


def margin(runs: int) -> float:
    """Return how many standard errors a 95% interval reaches on each side, by Student's t. One run gives NaN."""
    return float(stdtrit(runs - 1, 0.975)) if runs > 1 else np.nan


def summary(results: xr.Dataset) -> pd.DataFrame:
    """Rank the policies in each environment, lowest regret first, by whole runs whatever steps are selected.

    Returns:
        A row for each (env, policy), with its `rank`, and three means over runs, each with a 95% interval
        (`_low`, `_high`): final `regret`, `reward` per step, and the share of `optimal` pulls.

    >>> import jaxbandit as jb
    >>> results = jb.simulate(jb.sweep(jb.UCB, c=[9, 1]), jb.envs.Bernoulli([0.2, 0.8]), steps=100, runs=50)
    >>> jb.summary(results).index.get_level_values("policy").tolist()
    ['UCB(c=1)', 'UCB(c=9)']
    """
    results = restored(results)
    steps, runs = results.attrs["steps"], results.sizes["run"]
    columns: dict[str, np.ndarray] = {}
    for name, variable, scale in [
        ("regret", "final_regret", 1),
        ("reward", "total_reward", steps),
        ("optimal", "optimal_pulls", steps),
    ]:
        values = results[variable].values.reshape(-1, runs) / scale
        mean = values.mean(axis=1)
        reach = margin(runs) * values.std(axis=1, ddof=1) / np.sqrt(runs) if runs > 1 else np.nan
        columns |= {name: mean, f"{name}_low": mean - reach, f"{name}_high": mean + reach}
    index = pd.MultiIndex.from_product([results["env"].values, results["policy"].values], names=["env", "policy"])
    table = pd.DataFrame(columns, index)
    table.insert(0, "rank", table["regret"].groupby(level="env").rank(method="min").astype(int))
    env_order = np.arange(len(table)) // results.sizes["policy"]
    return table.iloc[np.lexsort((table["rank"], env_order))]
