"""Keeps float32 division off a GPU's slow path, which it branches to when an operand is out of the usual range."""

from collections.abc import Callable

import numpy as np

from jaxbandit.fuse.arithmetic import multiply_add
from jaxbandit.fuse.passes.rewrite import Rewrite
from jaxbandit.fuse.program import Program, Statement, Value


def avoid_slow_division(program: Program) -> None:
    _Ratios(program).run()


class _Ratios(Rewrite):
    def statement(self, statement: Statement, begin: Callable[[], object] = tuple) -> None:
        if not (isinstance(statement, Value) and statement.op in ("div", "ratio") and statement.dtype == np.float32):
            super().statement(statement)
            return
        above, below = self.all_new(statement.args)
        if statement.op == "div":  # of such operands only 0 is common, as an arm's total reward
            quotient = above.equals(0).select(1, above) / below
            self.replace([statement], [above.equals(0).select(above * quotient, quotient)])
            return
        # A step of Newton's method on the reciprocal, and one on the quotient, round it correctly.
        rough = below.apply("rough_reciprocal")
        reciprocal = multiply_add(rough, multiply_add(-below, rough, 1), rough)
        quotient = above * reciprocal
        self.replace([statement], [multiply_add(reciprocal, multiply_add(-below, quotient, above), quotient)])
