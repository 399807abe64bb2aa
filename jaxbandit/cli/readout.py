"""``jaxbandit readout``."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from jaxbandit import ab
from jaxbandit.ab import wording
from jaxbandit.cli import terminal
from jaxbandit.core.errors import InputError
from jaxbandit.results.tables import export, readable


def run_readout(
    file: Path, options: Mapping[str, Any], out: Path | None, overwrite: bool, lift_is_in_points: bool
) -> None:
    if out and (out := out.expanduser()).exists():
        if file.exists() and out.samefile(file):
            raise InputError(f"{out} holds the data; choose another --out")
        if not overwrite:
            raise InputError(f"{out} already exists; choose another --out, or add --overwrite")
    table = ab.readout(file, **options)
    if lift_is_in_points and "mean" in table:
        raise InputError("--lift is a difference in the metric's own units, and not a percentage")
    if out:
        export(table, out, overwrite=True)
    console = terminal.console()
    console.print(terminal.text_table(_texts(table), words=["Finding"]), "")
    terminal.print_paragraphs(console, table.attrs["findings"])


def _texts(table: pd.DataFrame) -> pd.DataFrame:
    is_rate = "rate" in table
    lifts = readable(table[["lift", "lift_low", "lift_high"]].iloc[1:] * (100 if is_rate else 1))["lift"]
    findings = ["better" * row.better + "harmful" * row.harmful for row in table.itertuples()]
    columns = {
        "Visitors": table["visitors"].map("{:,}".format),
        "Rate" if is_rate else "Mean": [wording.level(each, is_rate) for each in table["rate" if is_rate else "mean"]],
        "Lift in points" if is_rate else "Lift": ["", *lifts],
        "Finding": ["control", *findings[1:]],
        "Chance best": table["chance_best"].map(wording.probability),
        "Next share": table["next_share"].map("{:.1%}".format),
    }
    return pd.DataFrame(columns, table.index).rename_axis("Variant")
