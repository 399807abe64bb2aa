"""Works out a study's Identity, from its settings and its code."""

import collections
import functools
import hashlib
import importlib.metadata
import inspect
import itertools
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxbandit.core.settings import Configured
from jaxbandit.engine.base import Engine
from jaxbandit.engine.identity import Code, Identity
from jaxbandit.engine.model import Model
from jaxbandit.results.schema import Entry
from jaxbandit.simulation.listing import Groups, Listed

VERSIONS = {name: importlib.metadata.version(name) for name in ("jaxbandit", "jax", "jaxlib", "llvmlite")}


def digest(*parts: str | bytes) -> str:
    return hashlib.sha256(b"\0".join(part.encode() if isinstance(part, str) else part for part in parts)).hexdigest()[
        :24
    ]


def _without_nones(settings: Any) -> Any:
    """A later version may add settings that are None by default, and must still know the object."""
    if not isinstance(settings, dict):
        return settings
    return {name: _without_nones(value) for name, value in settings.items() if value is not None}


def _keys_of(entries: Iterable[Entry]) -> list[str]:
    """Name each by its class and settings, so that labels and order may change. Twins are numbered."""
    seen: dict[str, Any] = collections.defaultdict(itertools.count)
    texts = (entry.kind + json.dumps(_without_nones(entry.settings), sort_keys=True) for entry in entries)
    return [digest(text, str(next(seen[text]))) for text in texts]


@functools.cache
def libraries() -> str:
    """Identify the code that is not the user's."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return digest(json.dumps(VERSIONS), *(path.read_bytes() for path in sources))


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
        behaviour = engine.traced.behaviour
        codes.append(Code(str(model), engine.name, engine.device, source, behaviour, [keys[place] for place in places]))
    labels = dict(zip(env_keys + policy_keys, (entry.label for entry in envs.entries + policies.entries), strict=True))
    return Identity(fixed, arguments["runs"], libraries(), labels, codes), keys
