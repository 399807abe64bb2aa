"""Sizes calls by the clock: short enough to answer Ctrl-C, and long enough to dwarf the cost of making one."""

from dataclasses import dataclass

CALL_SECONDS = 0.15
_FIRST_PULLS = 2**12


@dataclass
class Pace:
    #: What a call with no steps takes, or None if that may be much and has yet to be measured.
    fixed_seconds: float | None = 0.0
    pulls: float = _FIRST_PULLS

    def most_steps(self, width: int) -> int:
        return max(1, int(self.pulls / width))

    def learn_fixed_cost(self, seconds: float) -> None:
        """Take in the time of any call. The machine may have been busy, so the least one counts."""
        self.fixed_seconds = seconds if self.fixed_seconds is None else min(self.fixed_seconds, seconds)

    def learn(self, width: int, steps: int, seconds: float) -> None:
        self.learn_fixed_cost(seconds)
        fixed = self.fixed_seconds or 0
        wanted, taken = max(CALL_SECONDS, 4 * fixed) - fixed, seconds - fixed
        if steps >= self.most_steps(width) or taken > wanted:
            change = min(max(wanted / (taken + 1e-9), 0.25), 32)  # so that no one odd call counts for too much
            self.pulls = max(width * steps * change, min(16 * width, _FIRST_PULLS))
