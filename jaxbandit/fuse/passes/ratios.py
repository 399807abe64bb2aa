"""Spells out float32 ratios for a GPU, whose own division branches to check the range of its operands."""

from collections.abc import Callable

import numpy as np

from jaxbandit.fuse.arithmetic import multiply_add
from jaxbandit.fuse.passes.rewrite import Rewrite
from jaxbandit.fuse.program import Program, Statement, Value


def divide_without_checks(program: Program) -> None:
    _Ratios(program).run()


class _Ratios(Rewrite):
    def statement(self, statement: Statement, begin: Callable[[], object] = tuple) -> None:
        if not (isinstance(statement, Value) and statement.op == "ratio" and statement.dtype == np.float32):
            super().statement(statement)
            return
        # A step of Newton's method on the reciprocal, and one on the quotient, round it correctly.
        above, below = self.all_new(statement.args)
        rough = below.apply("rough_reciprocal")
        reciprocal = multiply_add(rough, multiply_add(-below, rough, 1), rough)
        quotient = above * reciprocal
        self.replace([statement], [multiply_add(reciprocal, multiply_add(-below, quotient, above), quotient)])
