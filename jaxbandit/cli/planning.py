"""``jaxbandit ab``, from the options to the folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jaxbandit.ab import advice, page
from jaxbandit.ab.past import read_csv
from jaxbandit.ab.study import Study
from jaxbandit.cli import terminal
from jaxbandit.cli.folder import output_folder
from jaxbandit.core.errors import InputError
from jaxbandit.results.tables import export
from jaxbandit.results.writing import write_file

_FILES = "plan.html", "plan.csv", "findings.csv", "traffic.csv", "traffic.png", "trade-off.png"


def run_plan(
    options: Mapping[str, Any],
    source: Path | None,
    reading: Mapping[str, Any],
    out: Path | None,
    overwrite: bool,
    lift_is_in_points: bool,
) -> None:
    if source is None and reading:
        raise InputError(f"--{next(iter(reading)).replace('_', '-')} describes a file, so it needs --from")
    if (source is not None) + len(options.keys() & {"rates", "means", "baseline"}) != 1:
        raise InputError("give one of --rates, --means or --from, or a --baseline with a lift")
    past = None if source is None else read_csv(source, **reading)
    if lift_is_in_points and ("stds" in options or (past is not None and "mean" in past)):
        raise InputError("--lift is a difference in the metric's own units; for a percentage, use --relative-lift")

    with output_folder(out, "ab", _FILES, overwrite) as folder:
        with terminal.console(stderr=True).status("Simulating"):
            study = Study(past=past, **options)
            images = page.images(study)
        for name, table in ("plan", study.table), ("findings", study.findings), ("traffic", study.traffic):
            export(table, folder / f"{name}.csv", overwrite=True)
        for name, contents in images.items():
            write_file(folder / name, contents, overwrite=True)
        page.save(study, folder / _FILES[0], images, overwrite=True)

    console = terminal.console()
    console.print("\n".join(advice.variants(study)), soft_wrap=True)
    console.print("", terminal.text_table(study.summary(), words=["Rule"]), "")
    terminal.print_paragraphs(console, [advice.key(study), *advice.paragraphs(study)])
    console.print(f"\nWrote {', '.join(_FILES)} to {folder}", soft_wrap=True)
