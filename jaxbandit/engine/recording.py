"""The function that the engines compile: one run, for one chunk of time."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandit.core import keys
from jaxbandit.core.platforms import by_engine
from jaxbandit.core.sums import Sum
from jaxbandit.engine import contract
from jaxbandit.engine.model import Model, is_bulky
from jaxbandit.engine.schedule import Chunk
from jaxbandit.engine.step import Run, States, capped
from jaxbandit.fuse.jaxprs import is_key

#: The columns of a recorded row. Regret is cumulative; the others are totals since the last recorded row.
CURVES = ("regret", "reward", "optimal")
#: What is kept of each run. The totals of the curves come first.
BY_RUN = ("final_regret", "total_reward", "optimal_pulls", "recommends_best")


class Numbers(NamedTuple):
    """The numeric settings of one policy and one environment."""

    policy: list[Any]
    env: list[Any]


class Fault(NamedTuple):
    """A run's first faulty step, or step 0 if it has had none."""

    step: Any
    arm: Any
    reward: Any


class Totals(NamedTuple):
    regret: Sum
    reward: Sum
    optimal: Array
    pulls: Array
    fault: Fault
    recommends_best: Array  # set when the run ends

    def by_run(self) -> list[Any]:
        """Return the values of `BY_RUN`."""
        return [self.regret.total, self.reward.total, self.optimal, self.recommends_best]

    def are_suspect(self) -> Any:
        """Return whether each run has had a fault, or has a total that is not finite. It takes NumPy's arrays too."""
        sizes = abs(self.regret.total), abs(self.reward.total), self.recommends_best
        return (self.fault.step != 0) | ~((sizes[0] < np.inf) & (sizes[1] < np.inf) & (sizes[2] < np.inf))

    def carries(self) -> list[Any]:
        """Return what rounding has left out of the first of those."""
        return [self.regret.carry, self.reward.carry]


class Progress(NamedTuple):
    """All there is to a run between chunks."""

    states: list[Array]  # flattened, with keys as plain words
    totals: Totals
    reward_when_recorded: Sum
    optimal_when_recorded: Array


def _first_progress(run: Run, states: States) -> Progress:
    count, total = jnp.zeros((), np.int32), Sum.full()
    pulls, fault = jnp.zeros(run.spec.arms, np.int32), Fault(count, count, total.total)
    totals = Totals(total, total, count, pulls, fault, total.total)
    return Progress(_flattened(states), totals, total, count)


def _counted(pulls: Array, arm: Array) -> Array:
    def by_index(pulls: Array, arm: Array) -> Array:
        return pulls.at[arm].add(1)

    def by_comparing(pulls: Array, arm: Array) -> Array:  # XLA's scatter is slower than this for a few
        return pulls + (arm == lax.iota(np.int32, pulls.size))

    return by_engine(pulls, arm, fused=by_index, xla=by_comparing if pulls.size <= 24 else by_index)


def _flattened(states: States) -> list[Array]:
    return [jax.random.key_data(leaf) if is_key(leaf) else leaf for leaf in jax.tree.leaves(states)]


def _restored(leaves: list[Array], like: States) -> States:
    def restore(leaf: Array, model: Array) -> Array:
        return jax.random.wrap_key_data(leaf, impl=jax.random.key_impl(model)) if is_key(model) else leaf

    return jax.tree.map(restore, jax.tree.unflatten(jax.tree.structure(like), leaves), like)


def _run(model: Model, numbers: Numbers, seed: Array, number: Array) -> Run:
    policy, env = model.policy.filled(numbers.policy), model.env.filled(numbers.env)
    run = Run(policy, env, keys.key_from_words(seed, number), model.spec)
    run.step = functools.partial(_stepper(model), numbers, seed, number)
    return run


@functools.lru_cache(maxsize=128)
def _stepper(model: Model) -> Any:
    """One jitted function serves all that look at a Model's step, so the user's code is traced once."""

    def step(numbers: Numbers, seed: Array, number: Array, states: States, t: Array) -> Any:
        return _run(model, numbers, seed, number).plain_step(states, t)

    return jax.jit(step)


class Types(NamedTuple):
    """The shapes and types of the arguments of `play_chunk`."""

    numbers: Numbers
    seed: Any
    chunk: Chunk
    run: Any
    progress: Progress

    @property
    def run_bytes(self) -> int:
        """The size of one run's state and settings."""
        small = [leaf for leaf in jax.tree.leaves(self.numbers) if not is_bulky(leaf)]
        return sum(leaf.size * leaf.dtype.itemsize for leaf in (*small, *jax.tree.leaves(self.progress)))


def types_of(model: Model) -> Types:
    """Trace the start of a run, which also shows up any breach of the contract in a step."""
    typed: Any = jax.ShapeDtypeStruct
    numbers, seed, number = Numbers(model.policy.types, model.env.types), typed((2,), np.uint32), typed((), np.uint32)

    def first_progress(numbers: Numbers, seed: Array, number: Array) -> Progress:
        run = _run(model, numbers, seed, number)
        return _first_progress(run, run.start())

    chunk = Chunk(typed((), np.int32), typed((model.rows,), np.int32), typed((model.rows,), bool))
    return Types(numbers, seed, chunk, number, jax.eval_shape(first_progress, numbers, seed, number))


def play_chunk(
    model: Model, numbers: Numbers, seed: Array, chunk: Chunk, number: Array, progress: Progress
) -> tuple[Progress, Array, Array | None]:
    """Take run `number` through `chunk`. In a chunk that starts at 0, the `progress` given is ignored.

    Returns:
        Its progress, its curves with shape ``(rows, len(CURVES))``, and their first column if the Model keeps that.
    """
    run = _run(model, numbers, seed, number)
    start = run.start()

    def one_step(played: Array, carry: tuple[States, Totals]) -> tuple[States, Totals]:
        (states, totals), t = carry, played + 1
        states, pull = run.step(states, t)

        def first_fault() -> Fault:
            this = Fault(t, pull.arm, pull.reward)
            return jax.tree.map(lambda new, old: jnp.where(totals.fault.step == 0, new, old), this, totals.fault)

        faulty = contract.is_faulty(run.policy, model.spec, pull.arm, pull.reward, pull.regret)
        return states, Totals(
            totals.regret.add(pull.regret),
            totals.reward.add(pull.reward),
            totals.optimal + pull.optimal,
            _counted(totals.pulls, capped(pull.arm, model.spec.arms)),
            lax.cond(faulty, first_fault, lambda: totals.fault),
            totals.recommends_best,
        )

    def one_row(carry: Any, row: tuple[Array, Array]) -> tuple[Any, Any]:
        (played, states, totals, marks), (stop, recorded) = carry, row
        states, totals = lax.fori_loop(played, stop, one_step, (states, totals))
        curves = [totals.regret.total, totals.reward.since(marks[0]), (totals.optimal - marks[1]).astype(float)]
        marks = jax.tree.map(lambda new, old: jnp.where(recorded, new, old), (totals.reward, totals.optimal), marks)
        return (stop, states, totals, marks), (jnp.stack(curves), curves[0] if model.keeps_regrets else None)

    leaves, totals, *marks = lax.cond(chunk.start == 0, lambda: _first_progress(run, start), lambda: progress)
    carry = (chunk.start, _restored(leaves, start), totals, tuple(marks))
    (played, states, totals, marks), (curves, regrets) = lax.scan(one_row, carry, (chunk.stops, chunk.recorded))
    totals = totals._replace(recommends_best=run.recommends_best(states, played, totals.pulls))
    return Progress(_flattened(states), totals, *marks), curves, regrets
