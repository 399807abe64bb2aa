"""Which column holds what, and so which shape a table has."""

import re

import pandas as pd

from jaxbandit.ab.data.options import Reading
from jaxbandit.core.errors import InputError
from jaxbandit.reading.column import Column, heading_key, label_key, listed, option
from jaxbandit.reading.days import holds_dates, holds_moments
from jaxbandit.reading.table import Table

#: These are taken for the day only if they hold dates, since "time" may be how long a visitor stayed.
_TIMES = "timestamp datetime time dt ds createdat eventdate"
#: The headings that each role is known by. Those after a bar count only if none before it is there.
_HEADINGS = {
    "variant": "variant | variants variantname variation variationname arm group testgroup treatment bucket version"
    " | variantid variationid variantkey abgroup experimentgroup groupname condition assignment cell headline"
    " | control iscontrol holdout isholdout test istest istreatment treated",
    "visitors": "visitors | uniquevisitors totalvisitors users totalusers visits sessions participants impressions"
    " trials n | count frequency freq samplesize size exposures recipients sent views pageviews nusers",
    "conversions": "conversions | totalconversions conversion converted successes success orders purchases clicks"
    " clicked outcome | convert isconverted click purchase purchased signups response responded result"
    " bought signup signedup subscribed retained donated",
    "failures": "failures nonconversions",
    "rate": "conversionrate rate cr cvr ctr convrate clickrate clickthroughrate successrate",
    "value": "value revenue spend spent amount sales ordervalue",
    "mean": "mean average avg",
    "std": "std sd stdev stddev standarddeviation",
    "variance": "variance var",
    "day": f"day | date | {_TIMES} | batch period week",
    "user": "userid visitorid | user visitor uid customer userpseudoid distinctid memberid accountid deviceid"
    " customerid clientid anonymousid cookie personid auctionid | id",
    "share": "plannedshare intendedshare targetshare",
}
KNOWN = frozenset(" ".join(_HEADINGS.values()).replace("|", "").split())

#: The columns that each shape needs beside the variant, in order of preference.
_SHAPES = (
    ("visitors", "conversions"),
    ("conversions", "failures"),
    ("visitors", "mean", "std"),
    ("visitors", "mean", "variance"),
    ("visitors", "rate"),
    ("conversions",),
    ("value",),
)
MEASURES = frozenset(role for shape in _SHAPES for role in shape)

_ACCEPTED = """These shapes are accepted, each with or without a column for the day:
  variant, visitors, conversions          counts
  variant, visitors, rate                 conversion rates
  variant, visitors, mean, std            a continuous metric; variance can stand for std
  variant, outcome, count                 a row for each outcome, such as click and no click
  variant, converted                      a row for each visitor, with 0 or 1
  variant, value                          a row for each visitor, with an amount
  variant, 0, 1                           a crosstab of outcomes
  A visitors, A conversions, B visitors   and so on, side by side
  a column for each variant               a visitor's result in each cell; name the control with --control"""


def _key(heading: str) -> str:
    key = heading_key(re.sub(r"\(.{1,3}\)$", "", heading))  # a unit, such as ($)
    return key if key == "conversion%" else key.replace("%", "")


def role_of(heading: str) -> str | None:
    key = _key(heading)
    return next((role for role, tiers in _HEADINGS.items() if key in tiers.split()), None)


def _candidates(table: Table, named: dict[str, str]) -> dict[str, list[Column]]:
    """A role that is named "none" gets no column."""
    switched_off = [role for role, heading in named.items() if heading == "none" and heading not in table.headings]
    found = {role: [table.named(heading)] for role, heading in named.items() if role not in switched_off}
    free = [column for column in table.columns if [column] not in found.values()]
    free = [column for column in free if _key(column.heading) not in _TIMES.split() or holds_moments(column)]
    for role, tiers in _HEADINGS.items():
        for tier in (tiers + " conversion%" * (role == "rate")).split("|") if role not in named else ():
            if role not in found and (matching := [column for column in free if _key(column.heading) in tier.split()]):
                found[role] = matching
    free = [column for column in free if not any(column in columns for columns in found.values())]
    so_far = found.get("variant", [])
    hinted = [column for column in free if re.search("variant|variation", _key(column.heading))]
    if hinted and "variant" not in named and not any("varia" in _key(each.heading) for each in so_far):
        found["variant"] = so_far + hinted  # such as ab_variant, beside an app's version
    outcomes = Column("", pd.Series([column.heading for column in free], dtype=object)).flags()
    if MEASURES.isdisjoint(found) and outcomes is not None and sorted(outcomes) == [0, 1]:  # a crosstab
        found |= {"failures": [free[outcomes.argmin()]], "conversions": [free[outcomes.argmax()]]}
    if "day" not in {*found, *named} and not {"visitors", "failures"}.isdisjoint(found):
        found |= {"day": dated[:1]} if (dated := [column for column in free if holds_dates(column)]) else {}
    return found


def has_measures(table: Table, reading: Reading) -> bool:
    return not MEASURES.isdisjoint(_candidates(table, reading.named_columns))


def _unusual_variant_column(free: list[Column]) -> dict[str, list[Column]]:
    """Take the only column of names, or else the only one in which a name is "control"."""
    labelled = [each for each in free if 1 < len(each.first_texts) <= 200 and not each.holds_numbers()]
    labelled = [each for each in labelled if not holds_dates(each)]
    if len(labelled) > 1:
        labelled = [each for each in labelled if "control" in map(label_key, each.first_texts)]
    return {"variant": labelled} if len(labelled) == 1 else {}


def roles_in(table: Table, reading: Reading) -> dict[str, Column]:
    """Return the columns of the table's shape, with any for the day, the user and the planned share."""
    found = _candidates(table, reading.named_columns)
    named = [role for role in reading.named_columns if role in found]
    if reading.rows == "visitors":
        found.pop("visitors", None)
    if "variant" not in found and not MEASURES.isdisjoint(found):
        taken = [column for columns in found.values() for column in columns]
        found |= _unusual_variant_column([column for column in table.columns if column not in taken])
    possible = [shape for shape in _SHAPES if MEASURES.intersection(named) <= set(shape)]
    if not possible:
        raise InputError(
            f"no shape has columns for {listed(sorted(MEASURES.intersection(named)))} together. {_ACCEPTED}"
        )
    if "value" in found and "visitors" in found and "value" not in named and "conversions" not in found:
        possible = possible[:-1]  # beside visitors it is a total, which says nothing of the spread
    nearest = max(possible, key=lambda shape: len(set(shape) & set(found)))
    nearest = next((shape for shape in possible if set(shape) <= set(found)), nearest)
    if missing := [role for role in ("variant", *nearest) if role not in found]:
        causes = "; ".join(f"no column for the {role}; name it with {option(f'{role}_column')}" for role in missing)
        raise InputError(f"there is {causes}. Its headings are {listed(table.headings, 20)[:300]}. {_ACCEPTED}")
    used = {role: columns for role, columns in found.items() if role in nearest or role not in MEASURES}
    unsure = [
        f"the {role} could be in {listed([repr(each.heading) for each in columns])}; name one with "
        + option(f"{role}_column")
        for role, columns in used.items()
        if len(columns) > 1 and (role != "user" or "visitors" not in nearest)
    ]
    if "rate" in found and "conversions" in used and MEASURES.isdisjoint(named):
        count, rate = used["conversions"][0].heading, found["rate"][0].heading
        if _key(count).startswith("click") and not _key(rate).startswith(("click", "ctr", "rate")):
            remedy = f"{option('conversions_column')} or --rate-column"
            unsure.append(f"the metric could be {count!r} or {rate!r}; name one with {remedy}")
    if unsure:
        raise InputError(". And ".join(unsure))
    return {role: columns[0] for role, columns in used.items()}


def side_columns(table: Table, reading: Reading) -> list[Column]:
    """Return those for the day and the user, and any that only number the rows."""
    found = _candidates(table, reading.named_columns)
    numbering = [column for column in table.columns if not column.heading and column.holds_numbers()]
    return [*found.get("day", ()), *found.get("user", ()), *numbering]


def day_column(table: Table, reading: Reading) -> Column | None:
    return next(iter(_candidates(table, reading.named_columns).get("day", ())), None)
