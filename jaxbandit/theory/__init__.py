"""Checks of the simulator against theory."""

from jaxbandit.theory.gradient_check import GradientCheckError, check_gradient
from jaxbandit.theory.report import GradientReport

__all__ = ["GradientCheckError", "GradientReport", "check_gradient"]
