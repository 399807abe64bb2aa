"""Rewards drawn from a family of distributions, about whatever means an environment has."""

from dataclasses import KW_ONLY
from functools import partial

from jax import Array

from jaxbandit.core import draws
from jaxbandit.core.base import Environment, Observation, State
from jaxbandit.core.checks import FINITE, NON_NEGATIVE, PROBABILITY, Interval, one_of
from jaxbandit.core.families import FAMILIES
from jaxbandit.core.multiply_add import multiply_add
from jaxbandit.core.settings import setting

#: The means that each family can have.
MEANS = {
    "bernoulli": PROBABILITY,
    "gaussian": FINITE,
    "poisson": Interval(low=0, high=1e7),
    "exponential": NON_NEGATIVE,
}


class FamilyArms(Environment):
    """Pays a draw from its `reward_family`, about the pulled arm's mean."""

    @property
    def reward_range(self) -> tuple[float, float]:  # type: ignore[override]
        return FAMILIES[str(self.reward_family)]

    def known_noise_std(self) -> float | None:
        return vars(self)["std"] if self.reward_family == "gaussian" else None

    def reward(self, key: Array, state: State, obs: Observation, arm: Array) -> Array:
        mean = self.expected_rewards(state, obs)[arm]
        if self.reward_family == "bernoulli":
            return draws.bernoulli(key, mean).astype(float)
        if self.reward_family == "gaussian":
            return multiply_add(vars(self)["std"], draws.normal(key), mean)
        return draws.poisson(key, mean) if self.reward_family == "poisson" else mean * draws.exponential(key)


class ChosenFamily(FamilyArms):
    """Its family is a setting, and `std` is the noise if that is Gaussian."""

    _: KW_ONLY
    family: str = setting("bernoulli", partial(one_of, options=FAMILIES), static=True)
    std: float = setting(1.0, NON_NEGATIVE)

    @property
    def reward_family(self) -> str:  # type: ignore[override]
        return self.family
