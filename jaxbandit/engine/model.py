"""Parts a policy or environment into its numbers and the rest. Those with the same rest share one kernel."""

import dataclasses
import functools
import types
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np

from jaxbandit.core.annotations import holds_floats
from jaxbandit.core.base import Spec
from jaxbandit.core.errors import InputError
from jaxbandit.core.settings import Configured, as_floats
from jaxbandit.engine import contract
from jaxbandit.engine.revisions import Revision, are_alike, roots_of, tracing_afresh, watch_of
from jaxbandit.engine.schedule import rows_for
from jaxbandit.engine.step import spec_of


@dataclass(frozen=True)
class _Opaque:
    """A leaf such as a plain dataclass, whose own ``==`` may overlook some of what it holds."""

    value: Any

    def __hash__(self) -> int:
        return hash(type(self.value))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Opaque) and are_alike(self.value, other.value)


@dataclass(frozen=True)
class Skeleton:
    """What compiled code depends on. Each leaf is the type of a number, or else the value itself."""

    kind: type
    structure: Any
    leaves: tuple[Any, ...]
    x64: bool

    @property
    def types(self) -> list[jax.ShapeDtypeStruct]:
        return [leaf for leaf in self.leaves if isinstance(leaf, jax.ShapeDtypeStruct)]

    def revision(self) -> Revision:
        """Return that of its code as it stands now."""
        return watch_of(self).revision(roots_of(self.structure, self.leaves))

    def filled(self, numbers: list[Any]) -> Any:
        remaining = iter(numbers)
        leaves = [next(remaining) if isinstance(leaf, jax.ShapeDtypeStruct) else leaf for leaf in self.leaves]
        return jax.tree.unflatten(self.structure, [x.value if isinstance(x, _Opaque) else x for x in leaves])


class Parted(NamedTuple):
    original: Any
    skeleton: Skeleton
    numbers: list[np.ndarray]


def _is_declared_float(owner: Any, path: Sequence[Any]) -> bool:
    """Ask the innermost field on the way to a leaf."""
    name, deeper = path[0].name, path[1:] and isinstance(path[1], jax.tree_util.GetAttrKey)
    if deeper and dataclasses.is_dataclass(inner := getattr(owner, name)):
        return _is_declared_float(inner, path[1:])
    return holds_floats(owner.__class__, name)


def is_bulky(number: Any) -> bool:
    """Whether it is a data set or the like. Engines keep one copy of those, so they must not vary within a call."""
    return number.size > 4096


@functools.cache
def _float_type(dtype: np.dtype) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct((), dtype)


def parted(thing: Configured) -> Parted:
    paths_and_leaves, structure = jax.tree.flatten_with_path(thing)
    numbers, leaves, plain = [], list[Any](), _float_type(jax.dtypes.canonicalize_dtype(float))
    for path, leaf in paths_and_leaves:
        if type(leaf) is float:  # by far the commonest, and a sweep may have 100,000
            numbers.append(np.array(leaf, plain.dtype))
            leaves.append(plain)
            continue
        name = f"{type(thing).__name__}: {path[0].name}"
        if isinstance(leaf, jax.core.Tracer):
            raise InputError("simulate cannot run under jit, vmap or grad; use jb.rollout there")
        if isinstance(leaf, bool | np.bool_) or not eqx.is_array_like(leaf):
            leaves.append(leaf if type(leaf) in (str, bool, types.FunctionType) else _Opaque(leaf))
            continue
        if jax.dtypes.issubdtype(getattr(leaf, "dtype", float), jax.dtypes.prng_key):
            raise InputError(f"{name} is a random key; use the key that init is given")
        number = np.asarray(as_floats(leaf) if np.ndim(leaf) == 0 and _is_declared_float(thing, path) else leaf)
        narrowed = number.astype(jax.dtypes.canonicalize_dtype(number.dtype), order="C")
        if number.dtype.kind in "iu" and (narrowed != number).any():
            raise InputError(f"{name} does not fit in {narrowed.dtype}")
        numbers.append(narrowed)
        leaves.append(jax.ShapeDtypeStruct(narrowed.shape, narrowed.dtype))
    return Parted(thing, Skeleton(type(thing), structure, tuple(leaves), jax.config.jax_enable_x64), numbers)  # type: ignore[attr-defined]


@functools.lru_cache(maxsize=256)
def _spec_of(env: Skeleton, revision: Revision, steps: int) -> Spec:
    found = []
    with contract.explaining_tracers(env.kind.__name__), tracing_afresh(revision):
        jax.eval_shape(lambda numbers: found.append(spec_of(env.filled(numbers), steps)), env.types)
    watch_of(env).settle()
    return found[0]


@dataclass(frozen=True)
class Model:
    """All that decides a kernel. Setting values, the seed and the number of runs are not in it."""

    policy: Skeleton
    env: Skeleton
    revisions: tuple[Revision, Revision]
    spec: Spec
    rows: int
    keeps_regrets: bool  # each run's, at each row, for quantiles

    def __str__(self) -> str:
        return f"{self.policy.kind.__name__} on {self.env.kind.__name__}"


def model_for(policy: Parted, env: Parted, steps: int, records: int, keeps_regrets: bool = False) -> Model:
    contract.check_pair(policy.original, env.original)
    revisions = policy.skeleton.revision(), env.skeleton.revision()
    spec = _spec_of(env.skeleton, revisions[1], steps)
    return Model(policy.skeleton, env.skeleton, revisions, spec, rows_for(records), keeps_regrets)
