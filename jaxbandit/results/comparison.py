"""Differences between policies, run by run."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import stdtr, stdtrit

from jaxbandit.core.base import Policy
from jaxbandit.core.checks import Interval, one_of
from jaxbandit.core.describing import key_of, label, settings_of
from jaxbandit.core.errors import InputError
from jaxbandit.results.checking import restored
from jaxbandit.results.summary import by_run, table_of

_LEVEL = Interval(low=0.5, high=0.999999)


def compare(
    results: xr.Dataset, baseline: str | int | Policy | None = None, *, metric: str = "regret", level: float = 0.95
) -> pd.DataFrame:
    """Compare each policy with a baseline, on the same problems and the same reward noise.

    The intervals hold all together with chance `level`, by Bonferroni's adjustment over all rows. Each is Student's,
    widened on the side where Hall's (1992) correction for skew reaches further, since regret often has a long tail.
    No interval can allow for a kind of run that is too rare to have occurred.

    Args:
        baseline: A policy's label, the policy itself, or its position. By default, the best in each environment. As
            that is picked from the same runs, the adjustment is then for all pairs of policies.
        metric: ``"regret"``, ``"reward"``, ``"optimal"`` or ``"recommends_best"``, as in `summary`.

    Returns:
        A row for each (env, policy) but the `baseline`, with the mean `difference` from it and an interval
        (`difference_low`, `difference_high`); the adjusted `p_value`; the share of runs that it `wins`, with ties as
        half; and the `verdict`: ``"better"``, ``"worse"`` or ``"unclear"``.

    >>> import jaxbandit as jb
    >>> results = jb.simulate([jb.UCB(), jb.KLUCB()], jb.envs.Bernoulli([0.05, 0.2]), steps=1000, runs=100)
    >>> jb.compare(results, baseline=jb.UCB())["verdict"].item()
    'better'
    """
    results = restored(results)
    _LEVEL("level", level)
    values, labels = by_run(results, metric), results["policy"].values
    (envs, policies, runs), gain = values.shape, -1 if metric == "regret" else 1
    if policies < 2 or runs < 2:
        raise InputError(f"compare needs at least 2 policies and 2 runs, not {policies} and {runs}")
    if baseline is None:
        chosen, comparisons = (gain * values.mean(axis=-1)).argmax(axis=1), envs * policies * (policies - 1) // 2
    else:
        chosen, comparisons = np.full(envs, _position(baseline, results, values)), envs * (policies - 1)
    differences = values - values[np.arange(envs), chosen, None]
    mean, low, high, p_value = _inference(differences, (1 - level) / comparisons)
    verdicts = np.array(["unclear", "better", "worse"])[gain * ((low > 0).astype(int) - (high < 0))]
    columns = {"baseline": labels[chosen].repeat(policies), "difference": mean}
    columns |= {"difference_low": low, "difference_high": high, "p_value": np.minimum(comparisons * p_value, 1)}
    columns |= {"wins": (1 + np.sign(gain * differences).mean(axis=-1)) / 2, "verdict": verdicts}
    return table_of(results, columns)[(np.arange(policies) != chosen[:, None]).ravel()]


def _found(policy: Policy, results: xr.Dataset, values: np.ndarray) -> int:
    """Find a policy by its settings and its code or, in results that were saved without that, by its settings alone."""
    wanted, labels = key_of(policy, settings_of(policy)), results["policy"].values
    keys = results.get("policy_key", xr.DataArray("")).broadcast_like(results["pulls"][:, :, 0]).values[0].astype(str)
    places = np.flatnonzero(np.isin(keys, [wanted, wanted.partition("-")[0] + "-"]))
    if not places.size:
        raise InputError(
            f"baseline: no policy in these results has the code and the settings of this {label(policy)}; give a label"
        )
    if (values[:, places] != values[:, places[:1]]).any():
        raise InputError(f"baseline: this {label(policy)} may be any of {', '.join(labels[places])}; give one label")
    return int(places[0])


def _position(baseline: Any, results: xr.Dataset, values: np.ndarray) -> int:
    labels = results["policy"].values.tolist()
    if isinstance(baseline, Policy):
        return _found(baseline, results, values)
    if isinstance(baseline, int | np.integer) and not isinstance(baseline, bool):
        if not -len(labels) <= int(baseline) < len(labels):
            raise InputError(f"baseline {baseline} is no position among {len(labels)} policies")
        return int(baseline) % len(labels)
    one_of("baseline", baseline, labels)
    return labels.index(baseline)


def _inference(differences: np.ndarray, risk: float) -> tuple[np.ndarray, ...]:
    """Return the mean along the last axis, an interval that misses with chance `risk`, and the p-value of a zero."""
    runs, mean = differences.shape[-1], differences.mean(axis=-1)
    spread = differences.std(axis=-1, ddof=1)
    scale, error = np.where(spread > 0, spread, 1), spread / np.sqrt(runs)
    skew = (((differences - mean[..., None]) / scale[..., None]) ** 3).mean(axis=-1) / np.sqrt(runs)

    def skewed(quantile: float) -> np.ndarray:
        root = np.cbrt(1 + skew * (quantile - skew / 6))
        return 3 * (quantile - skew / 6) / (root**2 + root + 1)

    reach = -stdtrit(runs - 1, risk / 2)
    low, high = mean - error * np.maximum(reach, skewed(reach)), mean - error * np.minimum(-reach, skewed(-reach))
    t = mean / scale * np.sqrt(runs)
    unskewed = t + skew * t**2 / 3 + skew**2 * t**3 / 27 + skew / 6
    evidence = np.clip(np.sign(t) * unskewed, 0, np.abs(t))
    # Differences that are all equal give no spread to judge by, so their signs alone must do.
    p_value = np.where(spread > 0, 2 * stdtr(runs - 1, -evidence), np.where(mean == 0, 1, 0.5 ** (runs - 1)))
    unknown = (spread == 0) & (mean != 0) & (p_value > risk)
    return mean, np.where(unknown, -np.inf, low), np.where(unknown, np.inf, high), p_value
