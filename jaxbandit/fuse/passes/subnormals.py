"""Makes subnormal float64 numbers count as zero, as they do on a CPU. A GPU can do that only for float32."""

from collections.abc import Callable

import numpy as np

from jaxbandit.fuse.arithmetic import absolute
from jaxbandit.fuse.instructions import LIBRARY_FUNCTIONS
from jaxbandit.fuse.passes.rewrite import Rewrite
from jaxbandit.fuse.program import Program, Statement, Value

_TINY = np.finfo(np.float64).tiny
_CAN_UNDERFLOW = {"add", "sub", "mul", "div", "fma", "view", *LIBRARY_FUNCTIONS}


def flush_float64(program: Program) -> None:
    _Flush(program).run()


class _Flush(Rewrite):
    def new(self, value: Value) -> Value:
        is_subnormal = value.constant is not None and value.dtype == np.float64 and 0 < abs(value.constant) < _TINY
        return value.like(0 * value.constant) if is_subnormal else super().new(value)

    def statement(self, statement: Statement, begin: Callable[[], object] = tuple) -> None:
        super().statement(statement)
        if isinstance(statement, Value) and statement.dtype == np.float64:
            is_input = statement.buffer is not None and statement.buffer.kind in ("shared", "lane")
            if is_input or statement.op in _CAN_UNDERFLOW:
                self.replace([statement], [(absolute(statement) < _TINY).select(statement * 0, statement)])
