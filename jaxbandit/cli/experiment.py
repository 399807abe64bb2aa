"""Turns the contents of an experiment file into objects. docs/experiments.md describes the format."""

import contextlib
import difflib
import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import optax

import jaxbandit as jb
from jaxbandit.cli.classes import built_in, named_class
from jaxbandit.core.annotations import type_of
from jaxbandit.core.checks import MAX_RUNS, MAX_STEPS, one_of, whole_number
from jaxbandit.core.describing import brief, label
from jaxbandit.core.errors import InputError
from jaxbandit.core.settings import Configured, setting_fields
from jaxbandit.core.sweeps import check_sweep, sweep_choices
from jaxbandit.engine.limits import check_results
from jaxbandit.engine.schedule import recorded_steps
from jaxbandit.results.schema import unique
from jaxbandit.simulation.listing import checked_quantiles

_SIMULATE_KEYS = ("steps", "runs", "seed", "engine", "record", "quantiles", "warmup")
_KEYS = ("title", *_SIMULATE_KEYS, "baseline", "tables", "environments", "policies", "figures")
_OPTIMIZERS = ("sgd", "adam", "adamw", "adagrad", "rmsprop", "lion")


@dataclass(frozen=True)
class Experiment:
    title: str
    policies: dict[str, Any]
    envs: dict[str, Any]
    #: The keyword arguments of `simulate`, which checks them.
    arguments: dict[str, Any]


@contextlib.contextmanager
def within(place: object) -> Iterator[None]:
    """Say where an error lies."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def build(contents: Mapping[str, Any], folder: Path = Path()) -> Experiment:
    """`folder` is where the paths of users' classes start from."""
    for key in contents:
        one_of("key", key, _KEYS)
    policies = _grid(contents, "policies", jb.Policy, folder)
    envs = _grid(contents, "environments", jb.Environment, folder)
    arguments = {key: contents[key] for key in _SIMULATE_KEYS if key in contents}
    for key in ("steps", "runs"):
        if key not in contents:
            raise InputError(f"{key} is missing; put '{key} = 1000' near the top of the file, or give --{key}")
    steps, runs = (
        whole_number("steps", contents["steps"], 1, MAX_STEPS),
        whole_number("runs", contents["runs"], 1, MAX_RUNS),
    )
    records, quantiles = recorded_steps(steps, contents.get("record")), checked_quantiles(contents.get("quantiles", ()))
    check_results(policies.size * envs.size, runs, len(records), len(quantiles))
    return Experiment(str(contents.get("title", "")), policies.make(), envs.make(), arguments)


def typed_tables(section: str, given: Any, kinds: Collection[str]) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    """Yield where each table of a section is, its type, and its other keys. A bare name is a table with only a type."""
    for number, entry in enumerate(given if isinstance(given, list) else [given], 1):
        place = f"[[{section}]] number {number}"
        with within(place):
            if not isinstance(entry, str | dict):
                raise InputError(f"expected a table or a name, not {entry!r}")
            table = {"type": entry} if isinstance(entry, str) else dict(entry)
            if "type" not in table:
                for key in difflib.get_close_matches("type", table, n=1, cutoff=0.7):
                    one_of("key", key, ["type"])
                raise InputError(f'type is missing; add type = "..." with one of: {", ".join(kinds)}')
        yield place, table.pop("type"), table


def check_key(key: str, known: Collection[str]) -> None:
    if key in _KEYS and key not in known:
        raise InputError(f"{key} belongs at the top of the file, above the first [[table]]")
    one_of("key", key, known)


class _Grid(NamedTuple):
    """Objects by label, counted before they are made."""

    size: int
    make: Callable[[], dict[str, Any]]


def _grid(contents: Mapping[str, Any], section: str, base: type[Configured], folder: Path) -> _Grid:
    tables = typed_tables(section, contents.get(section, []), built_in(base))
    sweeps = [_sweep(place, name, table, base, folder) for place, name, table in tables]
    if not sweeps:
        raise InputError(f"there are no {section}; add a [[{section}]] table")

    def make() -> dict[str, Any]:
        labels, objects = zip(*(pair for _, labelled in sweeps for pair in labelled), strict=True)
        return dict(zip(unique(labels), objects, strict=True))

    return _Grid(sum(size for size, _ in sweeps), make)


def _sweep(
    place: str, name: Any, table: dict[str, Any], base: type[Configured], folder: Path
) -> tuple[int, Iterator[tuple[str, Any]]]:
    with within(place):
        kind = named_class(name, base, folder)
        fields = {field.name: field for field in setting_fields(kind)}
        for key in table:
            check_key(key, ["label", *fields])
        if not isinstance(template := table.pop("label", ""), str):
            raise InputError(f'label must be one text, such as "c = {{c}}", not {template!r}')
        if "optimizer" in table:
            table["optimizer"] = _optimizers(table["optimizer"])
        inner = {
            key: _grid(table, key, wrapped, folder) for key in table if (wrapped := _wrapped_base(type_of(kind, key)))
        }
        choices = sweep_choices(kind, table | dict.fromkeys(inner))
        size = math.prod(map(len, choices)) * math.prod(grid.size for grid in inner.values())
        check_sweep(kind, size)

    def labelled() -> Iterator[tuple[str, Any]]:
        with within(place):
            for thing in jb.sweep(kind, **table | {key: [*grid.make().values()] for key, grid in inner.items()}):
                yield _filled(template, thing) if template else label(thing), thing

    return size, labelled()


def _wrapped_base(annotation: Any) -> type[Configured] | None:
    return next((base for base in (jb.Policy, jb.Environment) if annotation is base), None)


def _optimizers(given: Any) -> list[Any]:
    names = given if isinstance(given, list) else [given]
    for name in names:
        one_of("optimizer", name, _OPTIMIZERS)
    return [getattr(optax, name) for name in names]


def _all_settings(thing: Configured) -> dict[str, Any]:
    """Return its settings, and those of what it wraps."""
    wrapped = [_all_settings(value) for value in vars(thing).values() if isinstance(value, Configured)]
    return {name: value for settings in (*wrapped, vars(thing)) for name, value in settings.items()}


def _filled(template: str, thing: Configured) -> str:
    """Replace each ``{setting}`` by its value."""
    settings = _all_settings(thing)

    def value(found: re.Match[str]) -> str:
        one_of("setting in label", found[1], settings)
        return brief(settings[found[1]])

    return re.sub(r"\{(\w+)\}", value, template)
