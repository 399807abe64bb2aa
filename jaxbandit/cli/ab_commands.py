"""The options of ``jaxbandit ab`` and ``jaxbandit readout``."""

import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from jaxbandit.cli.options import Out, Overwrite, counting
from jaxbandit.core.errors import InputError
from jaxbandit.reading import numerals

_VARIANTS, _LENGTH, _DESIGNS, _FILE = "The variants", "The length", "The designs", "Reading the file"

_COLUMNS = {
    "variant": "variants",
    "visitors": "visitors",
    "conversions": "conversions, or of each row's outcome",
    "value": "a continuous metric, for each visitor",
    "rate": "conversion rates",
    "mean": "means",
    "std": "standard deviations",
    "variance": "variances",
    "day": "days or other periods, or none",
    "user": "visitors' IDs",
    "share": "the share of that day's traffic that was planned",
}
_READING = {
    "control": ("NAME", "The variant that is the control."),
    "where": ("COLUMN=VALUE", "Keep only these rows. != < <= > >= also work. It can be repeated."),
    "add_over": ("HEADING", "This column's groups are different visitors in one experiment."),
    "rows": ("visitors|daily|running", "Each row is one visitor, one day's counts, or running totals."),
    "blanks": ("zero|drop", "What to do with blank cells."),
    "repeats": ("merge|keep", "What to do with a person who is in several rows."),
    "decimal": (".|,", "The decimal mark, if the file leaves it open."),
    "encoding": ("NAME", "Such as windows-1252. By default UTF-8."),
    **{f"{role}_column": ("HEADING", f"The column of {holds}.") for role, holds in _COLUMNS.items()},
}
_NUMBERS = (
    "rates", "means", "stds", "baseline", "lift", "relative_lift", "drift", "split", "floor",
    "control_share", "alpha", "power",
)  # fmt: skip
_NOT_OF_A_STUDY = "source", "out", "overwrite", "reading"


def _text(metavar: str, text: str, panel: str | None = None) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel=panel)


def _reading_a_file(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the options that the command takes as ``**reading``."""
    *own, _ = inspect.signature(command).parameters.values()
    for name, (metavar, text) in _READING.items():
        kind = list[str] | None if name in ("where", "add_over") else str | None
        annotation = Annotated[kind, _text(metavar, text, _FILE)]  # type: ignore[valid-type]
        own.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation))
    command.__signature__ = inspect.Signature(own)  # type: ignore[attr-defined]
    return command


def _given(options: dict[str, Any]) -> dict[str, Any]:
    """Leave out the options that were not given, and read the numbers."""
    given = {name: value for name, value in options.items() if value is not None and value != []}
    for name in (name for name in _NUMBERS if name in given and given[name] != "adaptive"):
        found = numerals.typed_numbers(given[name])
        if re.fullmatch(r"[1-9]\d{0,2},\d{3}", given[name]) and name not in ("rates", "split"):
            first, second = map(int, given[name].split(","))
            if name in ("baseline", "lift") or not 0.2 < second / first < 5:
                remedy = f"{1000 * first + second} for one, or {first}.0,{second}.0 for two"
                raise InputError(f"--{name} {given[name]} could be one number or two; write {remedy}")
        if found is None:
            raise InputError(
                f"--{name.replace('_', '-')} takes numbers such as 0.10,0.12 or 10%,12%, with a point for decimals; "
                f"not {given[name]!r}"
            )
        given[name] = found[0] if len(found) == 1 and name not in ("rates", "means") else found
    return given


Alpha = Annotated[str | None, _text("SHARE", "The false-positive level. By default 5%.", _DESIGNS)]
LessIsBetter = Annotated[bool, typer.Option("--less-is-better", help="For a metric such as errors or waiting time.")]


@_reading_a_file
def ab(
    rates: Annotated[str | None, _text("10%,12%", "Conversion rates, the control's first.", _VARIANTS)] = None,
    baseline: Annotated[str | None, _text("10%", "Or the control's rate or mean, with a lift.", _VARIANTS)] = None,
    source: Annotated[
        Path | None, typer.Option("--from", metavar="CSV", help="Or an earlier experiment.", rich_help_panel=_VARIANTS)
    ] = None,
    means: Annotated[str | None, _text("A,B", "Or the means of a continuous metric.", _VARIANTS)] = None,
    stds: Annotated[str | None, _text("A,B", "Its standard deviations.", _VARIANTS)] = None,
    lift: Annotated[str | None, _text("2%", "The least difference worth finding: 10% to 12%.", _VARIANTS)] = None,
    relative_lift: Annotated[str | None, _text("20%", "Or that as a share of the control's.", _VARIANTS)] = None,
    variants: Annotated[int | None, counting("With --baseline, how many there are. By default 2.", _VARIANTS)] = None,
    names: Annotated[str | None, _text("A,B", "The variants' names.", _VARIANTS)] = None,
    drift: Annotated[str | None, _text("A,B", "How far rates have moved by the end.", _VARIANTS)] = None,
    less_is_better: LessIsBetter = False,
    visitors: Annotated[int | None, counting("Visitors in all. By default, what a fixed test needs.", _LENGTH)] = None,
    daily_visitors: Annotated[int | None, counting("Visitors a day.", _LENGTH)] = None,
    days: Annotated[int | None, counting("Days in all.", _LENGTH)] = None,
    batch: Annotated[int | None, counting("Visitors between decisions. By default a day's.", _LENGTH)] = None,
    delay: Annotated[int | None, counting("Batches before conversions are known. By default 0.", _LENGTH)] = None,
    split: Annotated[str | None, _text("90,10", "The shares in designs that do not adapt.", _DESIGNS)] = None,
    test_visitors: Annotated[int | None, counting("How many test_then_serve tests on.", _DESIGNS)] = None,
    floor: Annotated[str | None, _text("SHARE", "The least share in thompson_floor.", _DESIGNS)] = None,
    control_share: Annotated[str | None, _text("SHARE", "Add thompson_control.", _DESIGNS)] = None,
    alpha: Alpha = None,
    power: Annotated[str | None, _text("SHARE", "The power wanted. By default 80%.", _DESIGNS)] = None,
    runs: Annotated[int | None, counting("Simulated experiments. By default 10,000.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The seed.")] = 0,
    out: Out = None,
    overwrite: Overwrite = False,
    **reading: Any,
) -> None:
    """A/B test or bandit? Simulate each design with your numbers, and say which to use."""
    options = _given({name: value for name, value in locals().items() if name not in _NOT_OF_A_STUDY})
    if names is not None:
        options["names"] = [name.strip() for name in names.split(",")]
    from jaxbandit.cli.planning import run_plan

    run_plan(options, source, _given(reading), out, overwrite, lift_is_in_points="%" in (lift or ""))


@_reading_a_file
def readout(
    file: Annotated[Path, typer.Argument(help="A CSV file with a row for each day and variant, or for each visitor.")],
    daily_looks: Annotated[
        bool, typer.Option("--daily-looks", help="Give intervals that let you stop any day.")
    ] = False,
    lift: Annotated[str | None, _text("2%", "The difference that those are tuned to find.", _DESIGNS)] = None,
    split: Annotated[
        str | None, _text("90,10|adaptive", "The shares that were meant. By default even.", _DESIGNS)
    ] = None,
    method: Annotated[str | None, _text("weighted|stratified", "How days are combined.", _DESIGNS)] = None,
    floor: Annotated[str | None, _text("SHARE", "The least share in the next split.", _DESIGNS)] = None,
    alpha: Alpha = None,
    less_is_better: LessIsBetter = False,
    out: Annotated[Path | None, _text("FILE", "Also write the table as .csv, .md or .tex.")] = None,
    overwrite: Overwrite = False,
    **reading: Any,
) -> None:
    """Read out a running or finished experiment: each variant's lift, any harm, and the next split."""
    options = {"daily_looks": daily_looks, "less_is_better": less_is_better, "method": method}
    options = _given({**options, "lift": lift, "split": split, "floor": floor, "alpha": alpha, **reading})
    from jaxbandit.cli.readout import run_readout

    run_readout(file, options, out, overwrite, lift_is_in_points="%" in (lift or ""))
