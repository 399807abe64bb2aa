"""Turns the contents of an experiment file into objects. docs/experiments.md describes the format."""

import collections
import contextlib
import dataclasses
import difflib
import inspect
import re
import typing
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import optax

import jaxbandit as jb
from jaxbandit.core.checks import is_number, one_of
from jaxbandit.core.describing import brief, label, settings_of
from jaxbandit.core.errors import InputError, unknown_name
from jaxbandit.core.settings import Configured
from jaxbandit.results.schema import unique

_SIMULATE_KEYS = ("steps", "runs", "seed", "engine", "record", "quantiles")
_KEYS = ("title", *_SIMULATE_KEYS, "environments", "policies", "figures")
_FORMATS = ("png", "pdf", "svg")
_OPTIMIZERS = ("sgd", "adam", "adamw", "adagrad", "rmsprop", "lion")


@dataclass(frozen=True)
class Figure:
    file_name: str
    draw: Callable[..., Any]
    options: Mapping[str, Any]


@dataclass(frozen=True)
class Experiment:
    title: str
    policies: dict[str, Any]
    envs: dict[str, Any]
    #: The keyword arguments of `simulate`, which checks them.
    arguments: dict[str, Any]
    figures: list[Figure]


@contextlib.contextmanager
def within(place: object) -> Iterator[None]:
    """Say where an error lies."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def build(contents: Mapping[str, Any]) -> Experiment:
    for key in contents:
        one_of("key", key, _KEYS)
    policies = _objects(contents, "policies", _classes(jb, jb.Policy))
    envs = _objects(contents, "environments", _classes(jb.envs, jb.Environment))
    figures = _figures(contents, [*policies.values(), *envs.values()])
    for key in ("steps", "runs"):
        if key not in contents:
            raise InputError(f"{key} is missing; put '{key} = 1000' near the top of the file, or give --{key}")
    arguments = {key: contents[key] for key in _SIMULATE_KEYS if key in contents}
    return Experiment(str(contents.get("title", "")), policies, envs, arguments, figures)


def _classes(module: Any, base: type[Configured]) -> dict[str, type[Configured]]:
    found = {name: getattr(module, name) for name in module.__all__}
    return {
        name: kind
        for name, kind in found.items()
        if isinstance(kind, type)
        and issubclass(kind, base)
        and kind not in (base, jb.envs.Classification)  # its arrays come from Python
    }


def _tables(section: str, given: Any, kinds: Mapping[str, Any]) -> Iterator[tuple[str, str, dict[str, Any]]]:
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
            one_of("type", kind := table.pop("type"), kinds)
            if misplaced := [key for key in table if key in _KEYS]:
                raise InputError(f"{misplaced[0]} belongs at the top of the file, above the first [[table]]")
        yield place, kind, table


def _objects(contents: Mapping[str, Any], section: str, classes: Mapping[str, type[Configured]]) -> dict[str, Any]:
    labels, objects = [], []
    for place, kind, table in _tables(section, contents.get(section, []), classes):
        with within(place):
            for key in table:
                one_of("key", key, ["label", *(field.name for field in dataclasses.fields(classes[kind]))])
            if not isinstance(template := table.pop("label", ""), str):
                raise InputError(f'label must be one text, such as "c = {{c}}", not {template!r}')
            if "policy" in table:
                table["policy"] = list(_objects(table, "policy", classes).values())
            if "optimizer" in table:
                table["optimizer"] = _optimizers(table["optimizer"])
            for thing in jb.sweep(classes[kind], **table):
                labels.append(_filled(template, thing) if template else label(thing))
                objects.append(thing)
    if not objects:
        raise InputError(f"there are no {section}; add a [[{section}]] table")
    return dict(zip(unique(labels), objects, strict=True))


def _optimizers(given: Any) -> list[Any]:
    names = given if isinstance(given, list) else [given]
    for name in names:
        one_of("optimizer", name, _OPTIMIZERS)
    return [getattr(optax, name) for name in names]


def _filled(template: str, thing: Configured) -> str:
    """Replace each ``{setting}`` by its value."""
    settings = vars(getattr(thing, "policy", thing)) | vars(thing)

    def value(found: re.Match[str]) -> str:
        one_of("setting in label", found[1], settings)
        return brief(settings[found[1]])

    return re.sub(r"\{(\w+)\}", value, template)


def _figures(contents: Mapping[str, Any], things: list[Configured]) -> list[Figure]:
    """Check each figure now, so that no simulation ends in an error that could have been foreseen."""
    functions = {name: getattr(jb.plot, name) for name in jb.plot.__all__}
    things = [getattr(thing, "policy", thing) for thing in things]
    numeric = {name for thing in things for name, value in settings_of(thing).items() if is_number(value)}
    figures, counts = [], collections.Counter[str]()
    for place, kind, options in _tables("figures", contents.get("figures", "regret"), functions):
        with within(place):
            parameters = inspect.signature(functions[kind]).parameters.values()
            types = {each.name: each.annotation for each in parameters if each.kind is each.KEYWORD_ONLY}
            one_of("format", extension := options.pop("format", "png"), _FORMATS)
            for name, value in options.items():
                if name not in types:
                    raise InputError(unknown_name("key", name, ["format", *types]))
                if types[name] is not bool:
                    one_of(name, value, sorted(numeric) if name == "setting" else typing.get_args(types[name]))
                elif not isinstance(value, bool):
                    raise InputError(f"{name} must be true or false, not {value!r}")
            quantiles = contents.get("quantiles")
            if options.get("band") == "quantiles" and not (
                isinstance(quantiles, list) and any(share != quantiles[0] for share in quantiles)
            ):
                raise InputError("band = \"quantiles\" needs a line such as 'quantiles = [0.1, 0.9]' at the top")
        counts[name := f"{kind.replace('_', '-')}.{extension}"] += 1
        figures.append(
            Figure(name if counts[name] == 1 else name.replace(".", f"-{counts[name]}."), functions[kind], options)
        )
    return figures
