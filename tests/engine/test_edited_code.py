"""What runs is the code as it stands at the call, and code that has not changed compiles nothing."""

import functools
import importlib
import os
import sys
import textwrap
import types

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from jax import lax

import jaxbandit as jb
from jaxbandit.engine import revisions, selection
from tests.helpers import KEY

ENV = jb.envs.Bernoulli([0.1, 0.5, 0.9])
PRELUDE = """
class Mine(jb.Policy):
    def init(self, key, spec):
        return None

    def update(self, key, state, obs, arm, reward):
        return state

    def select(self, key, state, obs):
        return jnp.int32({})
"""
#: A notebook's first cell, an expression that gives arm 0, and a later cell that makes it give arm 2.
EDITS = {
    "global": ("arm = 0", "arm", "arm = 2"),
    "helper": ("def pick(): return 0", "pick()", "def pick(): return 2"),
    "helper's global": ("arm = 0\npick = lambda: arm", "pick()", "arm = 2"),
    "helper's default": ("def pick(arm=0): return arm", "pick()", "pick.__defaults__ = (2,)"),
    "code swapped in place": ("def pick(): return 0", "pick()", "pick.__code__ = (lambda: 2).__code__"),
    "closure": ("pick = (lambda n: lambda: n)(0)", "pick()", "pick.__closure__[0].cell_contents = 2"),
    "array edited in place": ("table = np.zeros(50, int)", "jnp.asarray(table)[obs.t]", "table[:] = 2"),
    "float64 array": ("table = np.zeros(3)", "(obs.t * table).argmax()", "table[2] = 1"),
    "and a file": ("table = np.zeros(3)", "(obs.t * table).argmax() + len(os.listdir())", "table[2] = 1"),
    "nested containers": ("config = {'a': [{'arm': 0}]}", "config['a'][0]['arm']", "config['a'][0]['arm'] = 2"),
    "object": ("config = types.SimpleNamespace(arm=0)", "config.arm", "config.arm = 2"),
    "class attribute": ("class Config: arm = 0", "Config.arm", "Config.arm = 2"),
    "module": ("config = types.ModuleType('config'); config.arm = 0", "config.arm", "config.arm = 2"),
    "by name": ("config = types.ModuleType('config'); config.arm = 0", "getattr(config, 'arm')", "config.arm = 2"),
    "partial": ("pick = functools.partial(lambda *, arm: arm, arm=0)", "pick()", "pick.keywords['arm'] = 2"),
    "method": ("", "0", "Mine.select = lambda self, key, state, obs: 2"),
    "jitted helper": ("arm = 0\npick = jax.jit(lambda t: arm + 0 * t)", "pick(obs.t)", "arm = 2"),
    "loop body": ("arm = 0\ndef body(n, _): return arm", "lax.fori_loop(0, obs.t, body, 1)", "arm = 2"),
    "globals()": ("arm = 0", "globals()['arm']", "arm = 2"),
    "data frame": ("frame = pd.DataFrame({'arm': [0]})", "frame['arm'].item()", "frame.loc[0, 'arm'] = 2"),
    "variable of the process": ("os.environ['ARM'] = '0'", "int(os.getenv('ARM'))", "os.environ['ARM'] = '2'"),
    "mapped file": ("np.int8([0]).tofile('arm')", "np.memmap('arm')[0]", "np.int8([2]).tofile('arm')"),
    "bytes": ("table = bytearray([0])", "table[0]", "table[0] = 2"),
    "C array": ("import array; table = array.array('i', [0])", "table[0]", "table[0] = 2"),
    "kind of number": ("class Arm(int): pass\narm = Arm(0)", "int(arm)", "arm = Arm(2)"),
    "factory": (
        "import collections; table = collections.defaultdict(int)",
        "table.default_factory()",
        "table.default_factory = lambda: 2",
    ),
    "metaclass": ("class Meta(type): arm = 0\nclass Config(metaclass=Meta): pass", "Config.arm", "Meta.arm = 2"),
    "ufunc": ("arm = 0\npick = np.frompyfunc(lambda _: arm, 1, 1)", "pick(0)", "arm = 2"),
    "wrapper": (
        "pick = functools.wraps(int)(functools.partial(lambda *, arm: arm, arm=0))",
        "pick()",
        "pick.keywords['arm'] = 2",
    ),
    "derivative": (
        "pick = jax.custom_jvp(lambda x: x); pick.defjvps(lambda t, *_: 0 * t)",
        "jax.grad(pick)(1.0)",
        "pick.defjvps(lambda t, *_: 2 * t)",
    ),
    "beside much else": (
        "table, much = np.zeros(3), [[n] for n in range(30_000)]",
        "much[0][0] + (obs.t * table).argmax() + much[0][0]",
        "table[2] = 1",
    ),
    "file": ("np.savetxt('arm.txt', [0])", "np.loadtxt('arm.txt')", "np.savetxt('arm.txt', [2])"),
}


@pytest.fixture
def notebook(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ARM", "")
    modules = {"jb": jb, "jax": jax, "jnp": jnp, "lax": lax, "np": np, "pd": pd, "os": os, "types": types}
    return {"__name__": "__main__", "functools": functools, **modules}


def most_pulled(policy, env=ENV, **options):
    return jb.simulate(policy, env, steps=5, runs=2, **options)["pulls"].argmax("arm").item()


def engines_made():
    return selection._engine_for.cache_info().misses


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_is_seen_and_no_edit_compiles_nothing(name, notebook):
    first, expression, second = EDITS[name]
    exec(first + PRELUDE.format(expression), notebook)
    policy = notebook["Mine"]()
    assert most_pulled(policy) == 0
    made = engines_made()
    assert (most_pulled(policy), engines_made()) == (0, made)
    exec(second, notebook)
    assert most_pulled(policy) == 2


@pytest.mark.parametrize("name", ["global", "jitted helper", "loop body", "float64 array"])
def test_xla_and_rollout_see_it_too(name, notebook):
    first, expression, second = EDITS[name]
    for cell, arm in (first + PRELUDE.format(expression), 0), (second, 2):
        exec(cell, notebook)
        assert most_pulled(notebook["Mine"](), engine="xla") == arm
        assert jb.rollout(notebook["Mine"](), ENV, KEY, 2).arm.tolist() == [arm, arm]


def test_a_reloaded_module_of_helpers(tmp_path, monkeypatch, notebook):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "my_helpers.py").write_text("def pick(): return 0")
    exec("import my_helpers" + PRELUDE.format("my_helpers.pick()"), notebook)
    assert most_pulled(notebook["Mine"]()) == 0
    (tmp_path / "my_helpers.py").write_text("def pick(): return 1 + 1")
    importlib.reload(sys.modules["my_helpers"])
    assert most_pulled(notebook["Mine"]()) == 2
    del sys.modules["my_helpers"]


def test_an_environment_whose_arms_change_in_number(notebook):
    cell = """
    arms = 3
    class World(jb.Environment):
        def init(self, key): return jnp.arange(arms) / arms
        def reward(self, key, state, obs, arm): return state[arm]
    """
    for code, arms in (textwrap.dedent(cell), 3), ("arms = 30", 30):
        exec(code, notebook)
        assert jb.simulate(jb.UCB(), notebook["World"](), steps=5, runs=2).sizes["arm"] == arms


def test_a_schedule_that_has_gone_out_of_range_is_refused():
    policy = jb.EpsilonGreedy(lambda t: epsilon)
    epsilon = 0.5
    most_pulled(policy)
    epsilon = 1.5
    with pytest.raises(jb.InputError, match=r"gives 1\.5 at step 1"):
        most_pulled(policy)


def test_a_cell_that_is_run_again_as_it_was_compiles_nothing(notebook):
    counts = []
    for _ in range(2):
        exec(PRELUDE.format(1), notebook)
        assert most_pulled(notebook["Mine"]()) == 1
        counts.append(engines_made())
    assert counts[0] == counts[1]


@pytest.mark.parametrize(
    "name", ["jax.nn.relu", "jnp.add.reduce", "np.where", "eqx.filter_jit(jnp.sum)", "optax.adam(1.0)"]
)
def test_libraries_are_not_followed_inside(name):
    thing = eval(name, {"jax": jax, "jnp": jnp, "np": np, "eqx": eqx, "optax": optax})
    first, second = (revisions._Snapshot([thing]).marks for _ in range(2))
    assert (first == second, len(first) < 1000) == (True, True)
