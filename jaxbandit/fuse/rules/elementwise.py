"""Operations on matching elements."""

import operator
from collections.abc import Callable, Sequence
from functools import partial

from jax import lax

from jaxbandit.fuse import arithmetic, functions
from jaxbandit.fuse.arrays import Array, Index
from jaxbandit.fuse.instructions import LIBRARY_FUNCTIONS
from jaxbandit.fuse.program import Value
from jaxbandit.fuse.site import RULES, Site, UnsupportedError, rule


def _native(op: str) -> Callable[..., Value]:
    return lambda first, *rest: first.apply(op, *rest)


def _select(which: Value, *cases: Value) -> Value:
    result = cases[0]
    for option, case in enumerate(cases[1:], 1):
        result = (which if which.dtype.kind == "b" else which >= option).select(case, result)
    return result


_CHEAP: dict[str, Callable[..., Value]] = {
    **{op: _native(op) for op in ("sub", "and", "or", "xor", "eq", "ne", "lt", "le", "gt", "ge", "floor", "ceil")},
    "add": arithmetic.add,
    "add_any": arithmetic.add,
    "multiply_add": arithmetic.multiply_add,
    "mulhi": _native("mulhi"),
    "neg": operator.neg,
    "not": operator.invert,
    "abs": arithmetic.absolute,
    "sign": arithmetic.sign,
    "max": arithmetic.maximum,
    "min": arithmetic.minimum,
    "clamp": arithmetic.clamp,
    "square": lambda x: x * x,
    "one_minus_square": lambda x: (1 + x) * (1 - x),
    "lt_to": arithmetic.sorts_before,
    "le_to": lambda a, b: ~arithmetic.sorts_before(b, a),
    "is_finite": arithmetic.is_finite,
    "shift_left": arithmetic.shift_left,
    "shift_right_logical": arithmetic.shift_right_logical,
    "shift_right_arithmetic": arithmetic.shift_right_arithmetic,
    "select_n": _select,
}

_COSTLY: dict[str, Callable[..., Value]] = {
    **{name: _native(name) for name in LIBRARY_FUNCTIONS if name not in ("pow", "fmod")},
    **{name: getattr(functions, name) for name in ("exp", "expm1", "log", "log1p", "logistic", "tanh", "erf_inv")},
    "div": arithmetic.divide,
    "rem": arithmetic.remainder,
    "sqrt": _native("sqrt"),
    "rsqrt": lambda x: 1 / x.apply("sqrt"),
    "pow": functions.power,
    "exp2": lambda x: functions.power(x.like(2), x),
    "log2": functions.log2,
    "polynomial": lambda x, *coefficients: functions.polynomial(x, coefficients),
    "nextafter": arithmetic.next_after,
    "population_count": _native("popcount"),
    "clz": _native("clz"),
}


NAMES = frozenset({*_CHEAP, *_COSTLY, "mul", "integer_pow", "round", "convert_element_type", "stop_gradient"})


def mapped(function: Callable[..., Value], cost: int, site: Site, *operands: Array) -> Array:
    """Apply `function` to matching elements. Scalars, and axes of length 1, broadcast."""

    def element(index: Index) -> Value:
        return function(
            *(array[[0 if n == 1 else index[axis] for axis, n in enumerate(array.shape)]] for array in operands)
        )

    return site.result(element, cost + sum(array.cost for array in operands))


RULES.update({name: partial(mapped, function, 1) for name, function in _CHEAP.items()})
RULES.update({name: partial(mapped, function, 20) for name, function in _COSTLY.items()})


@rule("mul")
def _multiply(site: Site, a: Array, b: Array) -> Array:
    return mapped(
        lambda x, y: arithmetic.multiply(x.cast(site.dtype), y.cast(site.dtype)), 1, site, a, b
    )  # it may widen


@rule("integer_pow")
def _integer_power(site: Site, x: Array) -> Array:
    return mapped(partial(arithmetic.integer_power, exponent=site["y"]), 3, site, x)


@rule("round")
def _round(site: Site, x: Array) -> Array:
    to_even = site["rounding_method"] == lax.RoundingMethod.TO_NEAREST_EVEN
    return mapped(_native("roundeven" if to_even else "round"), 1, site, x)


@rule("convert_element_type")
def _convert(site: Site, x: Array) -> Array:
    return x if x.dtype == site.dtype else mapped(partial(arithmetic.convert, dtype=site.dtype), 1, site, x)


@rule("bitcast_convert_type")
def _bitcast(site: Site, x: Array) -> Array:
    if x.dtype.itemsize != site.dtype.itemsize:
        raise UnsupportedError("a bitcast between types of different sizes")
    return mapped(lambda value: value.view(site.dtype), 0, site, x)


@rule("copy", "stop_gradient", "optimization_barrier", "name", whole_keys=True)
def _identity(site: Site, *operands: Array) -> Sequence[Array]:
    return operands
