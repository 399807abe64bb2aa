"""An earlier experiment, as the planner takes it."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxbandit.ab import split_check
from jaxbandit.ab.counts import Counts
from jaxbandit.ab.data import names, roles
from jaxbandit.ab.data.options import Reading
from jaxbandit.ab.data.records import Record, read_record
from jaxbandit.ab.distribution import Distribution
from jaxbandit.ab.posterior import Posterior, adjusted
from jaxbandit.reading.table import Source


def read_csv(path: Source, **options: Any) -> pd.DataFrame:
    """Read an experiment's results, from a CSV file or a DataFrame, as counts or with a row for each visitor.

    Args:
        options: How to read it, such as ``control="Old"``, ``where={"country": "FR"}``, ``value_column="spend"`` or
            ``encoding="windows-1252"``. docs/experiment-data.md lists them, and the shapes that are accepted.

    Returns:
        A row for each variant, the control first, with its `visitors` and either its `conversions` or its `mean` and
        `std`. Its `attrs` carry what else the planner uses, such as a metric's distribution. A row that is
        edited loses that.
    """
    record = read_record(path, Reading.of(options))
    whole = record.periods.summed(1)
    columns = {"visitors": whole.visitors.astype(int), "conversions": whole.totals.astype(int)}
    if whole.squares is not None:
        columns = {"visitors": columns["visitors"], "mean": whole.means, "std": np.sqrt(whole.variances)}
    table = pd.DataFrame({name: values[:, 0] for name, values in columns.items()}, record.names)
    fair = fair_counts(record)
    details = [
        {
            "row": row,
            "fair": [part if part is None else part.item() for part in fair.at(place)],
            "distribution": record.distributions and np.array(record.distributions[place]).tolist(),
        }
        for place, row in enumerate(table.to_numpy(float).tolist())
    ]
    table.attrs = {
        "variants": details,
        "notes": record.notes,
        "split_moves": split_check.moves(record.periods.visitors),
    }
    table.attrs["source"] = ", ".join(
        [
            "a DataFrame" if isinstance(path, pd.DataFrame) else Path(path).name,
            *(f"{k}={v!r}" for k, v in options.items()),
        ]
    )
    return table


def fair_counts(record: Record) -> Counts:
    """Sum the periods in a way that a moving split does not bias."""
    return adjusted(record.periods) if len(record.days) > 1 else record.periods.summed(1)


def posterior_after(seen: Counts, distributions: list[Distribution] | None) -> Posterior:
    return Posterior.after(
        seen, Distribution.mixture(distributions, seen.visitors[:, 0]).rarity if distributions else 0
    )


class Past(NamedTuple):
    names: pd.Index
    seen: Counts
    posterior: Posterior
    distributions: tuple[Distribution, ...] | None
    #: What `read_csv` noted of it.
    attrs: dict[str, Any]

    @classmethod
    def of(cls, source: Source) -> "Past":
        if isinstance(source, pd.DataFrame) and _has_a_row_for_each_variant(source):
            first = 0 if "variants" in source.attrs else names.control_by_name(source.index) or 0
            source = source.iloc[[first, *(place for place in range(len(source)) if place != first)]]
            plain = source[[name for name in ("visitors", "conversions", "mean", "std") if name in source]]
            labelled = plain.reset_index(drop=True).assign(variant=[f"row {n + 1}" for n in range(len(source))])
            table = read_csv(labelled, control="row 1").set_axis(source.index)
            known = {tuple(each["row"]): each for each in source.attrs.get("variants", ())}
            rows = zip(plain.to_numpy(float).tolist(), table.attrs["variants"], strict=True)
            details, attrs = [known.get(tuple(row), own) for row, own in rows], source.attrs
        else:
            table = read_csv(source)
            details, attrs = table.attrs["variants"], table.attrs
        visitors, totals, squares = (
            np.c_[list(part)] for part in zip(*(each["fair"] for each in details), strict=True)
        )
        fair = Counts(visitors, totals, squares if "mean" in table else None)
        visitors = table[["visitors"]].to_numpy(float)
        totals = visitors * table[["mean"]].to_numpy() if "mean" in table else table[["conversions"]].to_numpy(float)
        own = [Distribution(*np.array(each["distribution"])) for each in details if each["distribution"]]
        if len(own) < len(details):
            return cls(table.index, Counts(visitors, totals, None), posterior_after(fair, None), None, attrs)
        filled_in = _filled_in(own, visitors[:, 0])
        return cls(table.index, Counts(visitors, totals, None), posterior_after(fair, own), filled_in, attrs)


def _has_a_row_for_each_variant(table: pd.DataFrame) -> bool:
    has_measures = "visitors" in table and ("conversions" in table or {"mean", "std"} <= set(table))
    has_labels = any(roles.role_of(str(name)) in ("variant", "day") for name in table)
    is_all_numbers = all(map(pd.api.types.is_numeric_dtype, table.dtypes))
    return has_measures and is_all_numbers and not has_labels and table.index.is_unique and table.index.nlevels == 1


def _filled_in(distributions: list[Distribution], visitors: np.ndarray) -> tuple[Distribution, ...]:
    """A variant that has shown too little of its own distribution takes that of all together."""
    overall = Distribution.mixture(distributions, visitors)
    pairs = zip(distributions, visitors, strict=True)
    return tuple(each if each.std > 0 and count >= 10 * overall.rarity else overall for each, count in pairs)
