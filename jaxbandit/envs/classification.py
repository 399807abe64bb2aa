"""A labelled data set, played as a bandit."""

from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax import Array

from jaxbandit.core import draws
from jaxbandit.core.base import Environment, Observation
from jaxbandit.core.errors import InputError
from jaxbandit.envs.tables import DATA, checked_table


class Classification(Environment):
    """Each step shows a row drawn at random, with replacement. The arm for its label pays 1, and the others 0.

    Regret is therefore the number of mistakes.

    Args:
        features: Numbers, with shape ``(rows, features)``.
        labels: Whole numbers or text, one for each row. The distinct ones, sorted, are the arms; `classes` lists them.
    """

    features: np.ndarray = eqx.field(metadata={**DATA, "rank": 2})
    labels: np.ndarray = eqx.field(metadata={**DATA, "rank": 1})  # as arms
    classes: tuple[Any, ...] = eqx.field(static=True, init=False)
    always_shown: ClassVar = ("features",)
    reward_range: ClassVar = (0.0, 1.0)

    def __init__(self, features: npt.ArrayLike, labels: npt.ArrayLike) -> None:
        self.features = checked_table("Classification: features", features, "(rows, features)")
        classes, self.labels = _coded_labels(labels, len(self.features))
        self.classes = tuple(classes.tolist())

    def init(self, key: Array) -> Array:
        return draws.to_index(draws.words(key), len(self.features))

    def context(self, state: Array, t: Array) -> Array:
        return jnp.asarray(self.features)[state]

    def expected_rewards(self, state: Array, obs: Observation) -> Array:
        return jax.nn.one_hot(jnp.asarray(self.labels)[state], len(self.classes))

    def reward(self, key: Array, state: Array, obs: Observation, arm: Array) -> Array:
        return self.expected_rewards(state, obs)[arm]

    def advance(self, key: Array, state: Array, obs: Observation, arm: Array) -> Array:
        return self.init(key)


def _coded_labels(given: npt.ArrayLike, rows: int) -> tuple[np.ndarray, np.ndarray]:
    labels = np.asarray(given, object)
    if labels.shape != (rows,):
        raise InputError(
            f"Classification: features has {rows} rows, so labels must have shape ({rows},), not {labels.shape}"
        )
    is_text = isinstance(labels[0], str)
    for row, label in enumerate(labels):
        is_whole = (
            isinstance(label, int | float | np.number | np.bool_) and abs(float(label)) < 2**63 and label == int(label)
        )
        if not (isinstance(label, str) if is_text else is_whole):
            raise InputError(
                f"Classification: labels[{row}] is {label!r}, but labels must be all whole numbers or all text"
            )
    classes, arms = np.unique(labels.astype(str if is_text else int), return_inverse=True)
    return classes, arms.astype(np.int32)
