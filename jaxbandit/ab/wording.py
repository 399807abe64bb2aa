"""Figures as they go into sentences."""

import math
from collections.abc import Sequence

import numpy as np

from jaxbandit.ab import split_check
from jaxbandit.reading.column import listed


def amount(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 10 or value == 0 else f"{value:.2g}"


def share(value: float) -> str:
    if math.isnan(value):
        return ""
    return ">99%" if 0.995 <= value < 1 else f"{value:.0%}" if value >= 0.095 or value == 0 else f"{value:.1%}"


def probability(value: float) -> str:
    """A simulated or integrated one is never certain."""
    return "<0.1%" if value < 0.0005 else share(0.999 if value > 0.999 else value)


def percent(value: float) -> str:
    return f"{100 * value:.4g}%"


def level(value: float, is_rate: bool) -> str:
    return percent(value) if is_rate else f"{value:,.6g}"


def difference(value: float, is_rate: bool) -> str:
    return f"{100 * value:+.3g} points" if is_rate else f"{value:+,.4g}"


def by_name(names: Sequence[object], texts: Sequence[str]) -> str:
    return listed([f"{name} {text}" for name, text in zip(names, texts, strict=True)], 12)


def wrong_split(visitors: np.ndarray, p_value: float, meant: str, remedy: str) -> list[str]:
    if p_value >= split_check.LEVEL:
        return []
    shares = " / ".join(f"{100 * each:.3g}%" for each in visitors / visitors.sum())
    evidence = f"p = {p_value:.1g}" if p_value > 1e-300 else "p < 1e-300"
    return [
        f"The visitors were not split {meant}: they went {shares} in all ({evidence}). A fault in assigning or logging "
        f"them can do that, and can bias the results. If that split was meant, {remedy}."
    ]
