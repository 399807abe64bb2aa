"""Each row's visitors and results, from whichever columns hold them."""

from collections.abc import Mapping

import numpy as np

from jaxbandit.ab.counts import Counts
from jaxbandit.ab.data.options import Reading
from jaxbandit.core.errors import InputError
from jaxbandit.reading import numerals
from jaxbandit.reading.column import AMOUNT, COUNT, SHARE, Column, heading_key, numbers, option

_KINDS = dict.fromkeys(("visitors", "conversions", "failures"), COUNT) | dict.fromkeys(("rate", "share"), SHARE)
_KINDS |= dict.fromkeys(("value", "mean", "std", "variance"), AMOUNT)
_COUNTED = ("conversions", "totalconversions", "successes", "orders", "purchases", "clicks", "signups")


def numbers_in(columns: Mapping[str, Column], reading: Reading) -> dict[str, np.ndarray]:
    """Read the numeric roles. Blanks that are left count as 0."""
    flags = columns["conversions"].flags() if "conversions" in columns else None
    roles = [role for role in _KINDS if role in columns and (role != "conversions" or flags is None)]
    found = numbers([(columns[role], _KINDS[role]) for role in roles], reading.decimal or numerals.MARKS)
    values = dict(zip(roles, found, strict=True)) | ({} if flags is None else {"conversions": flags})
    for role in values:
        columns[role].refuse(np.abs(values[role]) > 1e15, "is too large: {}")
        columns[role].refuse((values[role] < 0) & (role not in ("value", "mean")), "cannot be negative, but is {}")
    return {role: np.nan_to_num(each) for role, each in values.items()}


def counts_outcomes(columns: Mapping[str, Column], values: Mapping[str, np.ndarray], cells: np.ndarray) -> bool:
    """Whether each row says how many visitors had one outcome. `cells` numbers the pairs of variant and day."""
    if not {"visitors", "conversions"} <= set(columns) or columns["conversions"].flags() is None:
        return False
    outcome, visitors = columns["conversions"], heading_key(columns["visitors"].heading)
    if heading_key(outcome.heading) in _COUNTED or "user" in columns or values["visitors"].max() <= 1:
        return False
    is_once_each = len(np.unique(2 * cells + values["conversions"])) == len(cells) > len(np.unique(cells))
    return is_once_each or visitors in ("count", "frequency", "freq")


def has_a_row_for_each_visitor(
    columns: Mapping[str, Column], values: Mapping[str, np.ndarray], cells: np.ndarray, reading: Reading
) -> bool:
    is_repeated = len(cells) > len(np.unique(cells))
    if "visitors" not in values and "failures" not in values:
        if "conversions" in values and (is_many := values["conversions"] > 1).any():
            row, text = columns["conversions"].at(is_many)
            raise InputError(
                f"row {row} has {text} conversions, but with no column of visitors each row is one visitor. Name that "
                f"column with {option('visitors_column')}, or a continuous metric with {option('value_column')}"
            )
        if not is_repeated and reading.rows != "visitors":
            raise InputError(
                f"it has one row for each variant{' and day' * ('day' in columns)}, but no column of visitors; name "
                f"that with {option('visitors_column')}, or if each row is one visitor, add --rows visitors"
            )
        return True
    is_said = reading.visitors_column is not None or reading.rows is not None
    if is_said or not is_repeated or "visitors" not in values or values.get("conversions", np.r_[2]).max() > 1:
        return False
    if values["visitors"].max() > 1:
        raise InputError(
            f"its conversions are all 0 or 1, as if each row were one visitor, but {columns['visitors'].heading!r} "
            f"could count visitors. If it does, name it with {option('visitors_column')}; if not, add "
            + option("rows", "visitors")
        )
    return True  # the column only says whether that visitor came to the site


def counts_by_row(columns: Mapping[str, Column], values: Mapping[str, np.ndarray]) -> Counts:
    """Read rows that each sum up many visitors."""
    visitors = values["visitors"] if "visitors" in values else values["conversions"] + values["failures"]
    if "mean" in values:
        variances = values["variance"] if "variance" in values else values["std"] ** 2
        return Counts(visitors, visitors * values["mean"], variances * np.maximum(visitors - 1, 0))
    if "rate" in values:
        return Counts(visitors, np.round(visitors * shares_in(columns["rate"], values["rate"])), None)
    if (too_many := values["conversions"] > visitors).any():
        found, among = (f"{each[too_many.argmax()]:,.0f}" for each in (values["conversions"], visitors))
        raise InputError(
            f"row {columns['conversions'].at(too_many)[0]} has more conversions ({found}) than visitors ({among})"
        )
    return Counts(visitors, values["conversions"], None)


def shares_in(column: Column, values: np.ndarray) -> np.ndarray:
    """Bare numbers are percentages if the heading says so, or if one is above 1."""
    has_sign = np.array(["%" in text for text in column.texts])[column.distinct.codes]
    if has_sign.any():
        column.refuse(~has_sign & (values != 0), "is {}, with no % sign, though other rows have one")
    elif "%" in column.heading or values.max() > 1:
        values = values / 100
    column.refuse(values > 1, "must be at most 100%, not {}")
    return values
