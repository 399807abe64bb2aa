"""Works out a study's Identity, from its settings and its code."""

import collections
import functools
import importlib.metadata
import inspect
import itertools
import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxbandit.core.describing import described, digest, settings_text
from jaxbandit.core.settings import Configured
from jaxbandit.engine.base import Engine
from jaxbandit.engine.identity import Code, Identity
from jaxbandit.engine.model import Model
from jaxbandit.results.schema import Entry
from jaxbandit.simulation.listing import Groups, Listed

VERSIONS = {name: importlib.metadata.version(name) for name in ("jaxbandit", "jax", "jaxlib", "llvmlite")}


def _keys_of(entries: Iterable[Entry]) -> list[str]:
    """Name each by its class and settings, so that labels and order may change. Twins are numbered."""
    seen: dict[str, Any] = collections.defaultdict(itertools.count)
    texts = (settings_text(entry.kind, entry.settings) for entry in entries)
    return [digest(text, str(next(seen[text]))) for text in texts]


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict):
        return "settings" in value and _is_plain([*value["settings"].values()])
    return not isinstance(value, list) or all(map(_is_plain, value))


def unsteady_keys(*listings: Listed) -> list[str]:
    """Return the keys that rest on how functions and objects are described, which can change with the libraries."""
    keyed = (pair for each in listings for pair in zip(_keys_of(each.entries), each.entries, strict=True))
    return [key for key, entry in keyed if not _is_plain([*entry.settings.values()])]


@functools.cache
def libraries() -> str:
    """Identify the code that is not the user's, by the release and a hash."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    everything = digest(json.dumps(VERSIONS), sys.implementation.cache_tag, *(path.read_bytes() for path in sources))
    return f"{VERSIONS['jaxbandit']} {everything}"


def _source_of(things: Iterable[Configured]) -> str:
    """Identify the text of the user's classes among `things`, and of those that they wrap or inherit from."""

    def texts(thing: Configured) -> Iterable[str]:
        for kind in type(thing).__mro__:
            if issubclass(kind, Configured) and not kind.__module__.startswith("jaxbandit."):
                for member in map(inspect.unwrap, filter(callable, vars(kind).values())):
                    yield from _text_of(getattr(member, "method", member))
        for inner in vars(thing).values():
            yield from texts(inner) if isinstance(inner, Configured) else ()

    return digest(*itertools.chain.from_iterable(map(texts, things)))


def _text_of(function: Any) -> list[str]:
    try:
        return inspect.getsource(function).split()
    except (OSError, TypeError):  # it was typed at a prompt, or is generated
        return []


def identified(
    arguments: Mapping[str, Any],
    envs: Listed,
    policies: Listed,
    groups: Groups,
    engines: Mapping[Model, Sequence[Engine]],
) -> tuple[Identity, dict[tuple[int, int], str]]:
    """Return the study's Identity, and the key of each (env, policy) position."""
    fixed = {name: value for name, value in arguments.items() if name != "runs"}
    fixed["record"] = digest(json.dumps(fixed["record"]))
    env_keys, policy_keys = _keys_of(envs.entries), _keys_of(policies.entries)
    keys = {
        (env, policy): f"{env_keys[env]}.{policy_keys[policy]}" for places in groups.values() for env, policy in places
    }
    codes = []
    for (model, _), places in groups.items():
        (env, policy), engine = places[0], engines[model][0]
        source = _source_of([policies.parts[policy].original, envs.parts[env].original])
        behaviour = digest(engine.traced.behaviour, json.dumps(described(engine.traced.callbacks)))
        codes.append(Code(str(model), engine.name, engine.device, source, behaviour, [keys[place] for place in places]))
    labels = dict(zip(env_keys + policy_keys, (entry.label for entry in envs.entries + policies.entries), strict=True))
    return Identity(fixed, arguments["runs"], libraries(), labels, codes), keys
