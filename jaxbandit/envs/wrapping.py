"""What environments that hold another environment share."""

from typing import Any

from jax import Array

from jaxbandit.core.base import Environment, Feedback, Observation, State


class Wrapper(Environment):
    """Does whatever `env` does."""

    env: Environment

    @property
    def reward_range(self) -> tuple[float, float] | None:  # type: ignore[override]
        return self.env.reward_range

    @property
    def reward_family(self) -> str | None:  # type: ignore[override]
        return self.env.reward_family

    @property
    def one_hot_context(self) -> bool:  # type: ignore[override]
        return self.env.one_hot_context

    def init(self, key: Array) -> State:
        return self.env.init(key)

    def reward(self, key: Array, state: State, obs: Observation, arm: Array) -> Array:
        return self.env.reward(key, state, obs, arm)

    def context(self, state: State, t: Array) -> Array | None:
        return self.env.context(state, t)

    def expected_rewards(self, state: State, obs: Observation) -> Array:
        return self.env.expected_rewards(state, obs)

    def advance(self, key: Array, state: State, obs: Observation, arm: Array) -> State:
        return self.env.advance(key, state, obs, arm)

    def known_noise_std(self) -> Any:
        return self.env.known_noise_std()

    def stationary_means(self) -> Any:
        return self.env.stationary_means()

    def best_in_hindsight(self, steps: int) -> Array | None:
        return self.env.best_in_hindsight(steps)

    def feedback_schedule(self) -> Feedback | None:
        return self.env.feedback_schedule()
