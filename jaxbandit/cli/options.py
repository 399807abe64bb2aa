"""Kinds of option that several commands have."""

from pathlib import Path
from typing import Annotated, Any

import typer

from jaxbandit.reading import numerals

Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Where to write. By default, a new folder in results/.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier results in --out.")]


def _count(text: str) -> int:
    if (count := numerals.typed_count(text)) is None:
        raise typer.BadParameter(f"write a whole number as 1000000, 1,000,000 or 1e6, not {text!r}")
    return count


def counting(text: str, panel: str | None = None) -> Any:
    return typer.Option(parser=_count, metavar="N", help=text, rich_help_panel=panel)
