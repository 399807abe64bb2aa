"""A policy is known by what it is, in results, comparisons and checkpoints."""

import collections
import dataclasses
import enum
import functools
import json
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
import scipy.interpolate

import jaxbandit as jb
from jaxbandit.core.describing import key_of, settings_of
from tests.helpers import Stateless

ENV = jb.envs.Bernoulli([0.1, 0.5, 0.9])


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Registered:
    arm: int


@dataclasses.dataclass
class Unregistered:
    arm: int


class Plain:
    def __init__(self, arm):
        self.arm, self.itself = arm, self

    def chosen(self):
        return self.arm


class Slotted:
    __slots__ = ("arm",)

    def __init__(self, arm):
        self.arm = arm


class Calling(Plain):
    def __call__(self):
        return self.arm


class Named(NamedTuple):
    arm: int


class Module(eqx.Module):
    arm: int = eqx.field(static=True)


@dataclasses.dataclass(frozen=True)
class Derived:
    given: dataclasses.InitVar[int]

    def __post_init__(self, given):
        object.__setattr__(self, "arm", given)


Arm = enum.Enum("Arm", {"first": 0, "second": 1, "third": 2})
#: How to hold an arm in a setting, and how to read it back.
HOLDERS = {
    **{kind.__name__: (kind, lambda x: x.arm) for kind in (Registered, Unregistered, Plain, Slotted, Named, Module)},
    "deep": (lambda arm: {"a": [(Plain({"b": Registered(arm)}),)]}, lambda x: x["a"][0][0].arm["b"].arm),
    "enum": (Arm, lambda x: x.value),
    "set": (lambda arm: frozenset([arm]), min),
    "series": (lambda arm: Plain(pd.Series([arm])), lambda x: x.arm.item()),
    "Derived": (Derived, lambda x: x.arm),
    "index": (lambda arm: pd.Series([1], index=[arm]), lambda x: x.idxmax()),
    "kind of tuple": (
        lambda arm: Unregistered(collections.namedtuple(f"Arm{arm}", "x")(0)),
        lambda x: int(type(x.arm).__name__[-1]),
    ),
    "keyword default": (lambda arm: lambda *, chosen=arm: chosen, lambda x: x()),
    "jitted partial": (lambda arm: jax.jit(functools.partial(abs, arm)), lambda x: x()),
    "library's object": (lambda arm: scipy.interpolate.interp1d([0, 1], [arm, arm]), lambda x: x(0)),
    "large array": (lambda arm: np.r_[np.zeros(20_000, int), arm], lambda x: x[-1]),
    "closure": (lambda arm: lambda: arm, lambda x: x()),
    "default": (lambda arm: lambda chosen=arm: chosen, lambda x: x()),
    "code": (lambda arm: [lambda: 0, lambda: 1, lambda: 2][arm], lambda x: x()),
    "partial": (lambda arm: functools.partial(abs, arm), lambda x: x()),
    "jitted": (lambda arm: jax.jit(lambda: arm), lambda x: x()),
    "method": (lambda arm: Plain(arm).chosen, lambda x: x()),
    "callable": (Calling, lambda x: x()),
}


def holding(name):
    hold, read = HOLDERS[name]

    class Holding(Stateless):
        held: object

        def select(self, key, state, obs):
            return jnp.int32(read(self.held))

    return lambda arm: Holding(hold(arm))


@pytest.mark.parametrize("name", HOLDERS)
def test_a_value_counts_however_it_is_held(name, tmp_path):
    make, options = holding(name), {"steps": 3, "runs": 2, "checkpoint": tmp_path}
    results = jb.simulate([make(0), make(2)], ENV, **options)
    first, second = (entry["settings"] for entry in json.loads(results.attrs["specification"])["policies"])
    assert first != second
    assert jb.compare(results, baseline=make(2))["difference"].item() == pytest.approx(2.4)
    swapped = jb.simulate([make(2), make(0)], ENV, **options)
    assert swapped["pulls"][0].argmax("arm").values.tolist() == [2, 0]
    with pytest.raises(jb.CheckpointError, match="which this study lacks"):
        jb.simulate([make(1), make(2)], ENV, **options)
    jb.save(results, tmp_path / "results.nc")


@pytest.mark.parametrize(
    "make",
    [
        lambda x: jb.PolicyGradient(optimizer=lambda rate: optax.sgd(rate, momentum=x)),
        lambda x: jb.PolicyGradient(optimizer=functools.partial(optax.sgd, momentum=x)),
        lambda x: jb.EpsilonGreedy(optax.join_schedules([optax.constant_schedule(x)] * 2, [5])),
        lambda x: holding("Plain")(optax.chain(optax.clip(1.0), optax.adam(x))),
    ],
)
def test_so_does_one_inside_an_optimiser_or_a_schedule(make):
    keys = [key_of(policy, settings_of(policy)) for policy in map(make, (0.5, 0.5, 0.25))]
    assert keys[0] == keys[1] != keys[2]


def test_a_baseline_is_found_under_any_label_and_after_cutting_and_saving(tmp_path):
    policies = {"UCB(c=1)": jb.UCB(2), "mine": jb.UCB(1), "third": jb.UCB(0)}
    jb.save(jb.simulate(policies, ENV, steps=30, runs=9).isel(policy=[1, 0]), tmp_path / "results.nc")
    results = jb.load(tmp_path / "results.nc")
    assert jb.compare(results, baseline=jb.UCB(1))["baseline"].item() == "mine"
    with pytest.raises(jb.InputError, match="no policy in these results has the code and the settings"):
        jb.compare(results, baseline=jb.UCB(0))


def test_classes_of_one_name_are_told_apart():
    def version(arm):
        class Mine(Stateless):
            def select(self, key, state, obs):
                return arm

        return Mine()

    results = jb.simulate([version(0), version(2)], ENV, steps=3, runs=2)
    assert jb.compare(results, baseline=version(2))["baseline"].item() == "Mine #2"
    with pytest.raises(jb.InputError, match="has the code and the settings"):
        jb.compare(results, baseline=version(1))
