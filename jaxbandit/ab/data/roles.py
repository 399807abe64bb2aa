"""Which column holds what, and so which shape a table has."""

import re

from jaxbandit.ab.data.options import Reading
from jaxbandit.core.errors import InputError
from jaxbandit.reading.column import Column, heading_key, listed, option
from jaxbandit.reading.days import holds_dates
from jaxbandit.reading.table import Table

#: The headings that each role is known by. Those after a bar count only if none before it is there.
_HEADINGS = {
    "variant": "variant | variants variantname variation variationname arm group testgroup treatment bucket version"
    " | variantid variationid variantkey abgroup experimentgroup groupname condition assignment cell headline",
    "visitors": "visitors | uniquevisitors totalvisitors users totalusers visits sessions participants impressions"
    " trials n | count frequency freq samplesize size exposures recipients sent views pageviews nusers",
    "conversions": "conversions | totalconversions conversion converted successes success orders purchases clicks"
    " clicked outcome | convert isconverted click purchase purchased signups response responded result",
    "failures": "failures nonconversions",
    "rate": "conversionrate rate cr cvr ctr convrate clickrate clickthroughrate successrate",
    "value": "value revenue spend spent amount sales ordervalue",
    "mean": "mean average avg",
    "std": "std sd stdev stddev standarddeviation",
    "variance": "variance var",
    "day": "day | date | timestamp datetime time dt ds createdat eventdate | batch period week",
    "user": "userid visitorid | user visitor uid customerid clientid anonymousid cookie personid auctionid | id",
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
  a column for each variant               a visitor's result in each cell; name the control with --control"""


def _key(column: Column) -> str:
    key = heading_key(re.sub(r"\(.{1,3}\)$", "", column.heading.removeprefix("#")))  # a unit, such as ($)
    return key if key == "conversion%" else key.replace("%", "")


def _candidates(table: Table, named: dict[str, str]) -> dict[str, list[Column]]:
    found = {role: [table.named(heading)] for role, heading in named.items()}
    free = [column for column in table.columns if [column] not in found.values()]
    for role, tiers in _HEADINGS.items():
        for tier in (tiers + " conversion%" * (role == "rate")).split("|"):
            if role not in found and (matching := [column for column in free if _key(column) in tier.split()]):
                found[role] = matching
    free = [column for column in free if not any(column in columns for columns in found.values())]
    if "day" not in found and (dated := [column for column in free if holds_dates(column)]):
        found["day"] = dated
    return found


def has_measures(table: Table, reading: Reading) -> bool:
    return not MEASURES.isdisjoint(_candidates(table, reading.named_columns))


def roles_in(table: Table, reading: Reading) -> dict[str, Column]:
    """Return the columns of the table's shape, with any for the day, the user and the planned share."""
    named = reading.named_columns
    found = _candidates(table, named)
    if reading.rows == "visitors":
        found.pop("visitors", None)
    if "variant" not in found and not MEASURES.isdisjoint(found):
        taken = [column for columns in found.values() for column in columns]
        labelled = [each for each in table.columns if each not in taken and not each.holds_numbers()]
        if len(labelled := [each for each in labelled if 1 < len(each.distinct.names) <= 200]) == 1:
            found["variant"] = labelled
    possible = [shape for shape in _SHAPES if MEASURES.intersection(named) <= set(shape)]
    if not possible:
        raise InputError(
            f"no shape has columns for {listed(sorted(MEASURES.intersection(named)))} together. {_ACCEPTED}"
        )
    if "value" in found and "visitors" in found and "value" not in named and "conversions" not in found:
        possible = possible[:-1]  # beside visitors it is a total, which says nothing of the spread
    nearest = max(possible, key=lambda shape: (set(shape) <= set(found), len(set(shape) & set(found))))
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
    if unsure:
        raise InputError(". And ".join(unsure))
    return {role: columns[0] for role, columns in used.items()}


def side_columns(table: Table, reading: Reading) -> list[Column]:
    """Return those for the day and the user, and any with no heading."""
    found = _candidates(table, reading.named_columns)
    return [*found.get("day", ()), *found.get("user", ()), *(each for each in table.columns if not each.heading)]


def day_column(table: Table, reading: Reading) -> Column | None:
    return next(iter(_candidates(table, reading.named_columns).get("day", ())), None)
