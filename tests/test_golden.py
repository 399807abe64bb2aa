"""Pins the arms and rewards that a seed gives, for every built-in policy and environment.

After a change that is meant to alter them, say so in the changelog and run ``python -m tests.test_golden``.
"""

import json
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxbandit as jb
from jaxbandit import fuse
from tests.helpers import ALL_BUILT_INS, BUILT_INS

FILE = Path(__file__).parent / "data" / "golden.json"
SEED, RUNS, STEPS = 2**40 + 7, np.array([0, 1, 70_000], np.uint32), 48


def played(name, mapped=fuse.mapped):
    def arms_and_rewards(run):
        return jb.rollout(*ALL_BUILT_INS[name], jb.run_key(SEED, run), STEPS)[:2]

    return mapped(arms_and_rewards, RUNS[0])(RUNS)


def golden(name):
    stored = json.loads(FILE.read_text())
    return np.array(stored[f"{name}: arms"]), np.array(stored[f"{name}: rewards"], np.float32)


@pytest.mark.parametrize("name", ALL_BUILT_INS)
def test_the_fused_engine_plays_the_golden_runs(name):
    for found, expected in zip(played(name), golden(name), strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.slow
@pytest.mark.parametrize("name", BUILT_INS)
def test_xla_plays_them_but_for_rounding(name):
    (arms, rewards), expected = played(name, lambda function, _: jax.jit(jax.vmap(function))), golden(name)
    np.testing.assert_array_equal(arms, expected[0])
    np.testing.assert_allclose(rewards, expected[1], rtol=1e-5, atol=1e-5)


if __name__ == "__main__":
    lines = [
        f'"{name}: {part}": {json.dumps([[json.loads(str(x)) for x in run] for run in values], separators=",:")}'
        for name in ALL_BUILT_INS
        for part, values in zip(("arms", "rewards"), played(name), strict=True)
    ]
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
