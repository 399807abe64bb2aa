"""A plan as one HTML page, which needs no other file."""

import base64
import html
import importlib.metadata
import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from matplotlib import pyplot

from jaxbandit.ab import advice, figures, wording
from jaxbandit.results.writing import write_file

if TYPE_CHECKING:
    from jaxbandit.ab.study import Study

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 58rem; margin: 2rem auto; padding: 0 1rem; color: #1c1c1c; }
table { border-collapse: collapse; margin: 1rem 0; font-variant-numeric: tabular-nums; }
th, td { padding: 0.25rem 0.7rem; border-bottom: 1px solid #ddd; text-align: left; vertical-align: top; }
img { max-width: 100%; }
"""
_CAPTIONS = {
    "trade-off.png": ("What each design loses, against its power", 640),
    "traffic.png": ("Each variant's share of the traffic over time", 960),
}
_CHANCES = {"wins": "Wins", "found_better": "Found better", "found_worse": "Found worse", "catches_harm": "Harm caught"}


def images(study: "Study") -> dict[str, bytes]:
    """Return the figures as PNG, by file name."""
    found = {}
    for name, figure in zip(_CAPTIONS, (figures.trade_off(study, None).figure, figures.traffic(study)), strict=True):
        try:
            figure.savefig(buffer := io.BytesIO(), format="png", dpi=150, pil_kwargs={"compress_level": 3})  # type: ignore[union-attr]
        finally:
            pyplot.close(figure)  # type: ignore[arg-type]
        found[name] = buffer.getvalue()
    return found


def _table(table: pd.DataFrame) -> str:
    flat = table.reset_index().rename(columns=str.capitalize)
    rows = [("th", flat.columns), *(("td", row) for row in flat.to_numpy())]
    lines = ("".join(f"<{tag}>{html.escape(str(cell))}</{tag}>" for cell in cells) for tag, cells in rows)
    return "<table>\n" + "".join(f"<tr>{line}</tr>\n" for line in lines) + "</table>"


def _inputs(study: "Study") -> pd.DataFrame:
    world, timeline = study.world, study.timeline

    def each(values: object) -> str:
        return ", ".join(f"{value:.6g}" for value in pd.Series(values))

    inputs = {
        "Variants": ". ".join(advice.variants(study)),
        "Past results": study.past and study.past.attrs.get("source"),
        "Better is": "more" if world.sign > 0 else "less",
        "Visitors": f"{timeline.visitors:,}",
        "Visitors a day": study.daily_visitors and f"{study.daily_visitors:,.0f}",
        "Batch": f"{timeline.batch:,}",
        "Delay in batches": f"{timeline.delay:,}",
        "Drift": each(world.drift[:, 0]),
        "Split": " / ".join(map(wording.percent, study.split)),
        "Floor": wording.percent(study.floor),
        "Control's share": study.control_share and wording.percent(study.control_share),
        "False-positive level": wording.percent(study.alpha),
        "Power wanted": study.power and wording.percent(study.power),
        "Simulated experiments": f"{study.runs:,}",
        "Seed": str(study.seed),
        "Version": f"jaxbandit {importlib.metadata.version('jaxbandit')}",
    }
    return pd.Series({name: text for name, text in inputs.items() if text}).rename_axis("Input").to_frame("Value")


def save(study: "Study", path: str | os.PathLike[str], pictures: Mapping[str, bytes], overwrite: bool) -> None:
    chances = study.findings[list(_CHANCES)].map(wording.probability)
    parts = [
        '<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width">',
        f"<title>Experiment plan</title>\n<style>{_STYLE}</style>\n<h1>Experiment plan</h1>",
        *(f"<p>{html.escape(paragraph)}</p>" for paragraph in advice.paragraphs(study)),
        f"<h2>Designs</h2>\n{_table(study.summary())}",
        f"<p>{html.escape(advice.key(study))}</p>",
        *(
            f'<p><img alt="{html.escape(caption)}" width="{width}" '
            f'src="data:image/png;base64,{base64.b64encode(pictures[name]).decode()}"></p>'
            for name, (caption, width) in _CAPTIONS.items()
        ),
        f"<h2>Decision rules</h2>\n{_table(study.rules.to_frame())}",
        f"<h2>Findings for each variant</h2>\n{_table(chances.rename(columns=_CHANCES))}",
        f"<h2>Inputs</h2>\n{_table(_inputs(study))}\n</html>\n",
    ]
    write_file(Path(os.path.expanduser(path)), "\n".join(parts).encode(), overwrite)
