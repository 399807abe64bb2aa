"""exp, log and their relatives as polynomials, so that they run in all lanes at once and need no maths library.

Subnormal numbers count as zero, as they do in XLA.
"""

import functools
import math
from collections.abc import Callable, Sequence
from statistics import NormalDist

import numpy as np
from numpy.polynomial import chebyshev

from jaxbandit.fuse.arithmetic import absolute, minimum, multiply_add, signed
from jaxbandit.fuse.program import Operand, Value

# ln 2 in two parts. The first has 9 bits, so its product with any exponent is exact.
_LN2_HEAD, _LN2_TAIL = 355 / 512, -2.121944400546905827679e-4


def polynomial(x: Value, coefficients: Sequence[Operand]) -> Value:
    """Use Horner's rule, after pairing the terms of a long polynomial (Estrin's scheme) to shorten its chain."""
    terms = [x.like(coefficient) for coefficient in coefficients]
    while len(terms) > 6:
        pairs = (terms[n : n + 2] for n in range(0, len(terms), 2))
        terms = [multiply_add(pair[1], x, pair[0]) if pair[1:] else pair[0] for pair in pairs]
        x = x * x
    return functools.reduce(lambda higher, term: multiply_add(higher, x, term), reversed(terms))


@functools.cache
def _coefficients(function: Callable[[float], float], low: float, high: float, dtype: np.dtype) -> list[float]:
    """Return the shortest Chebyshev fit that is as good as `dtype`, in powers of x − (low + high) / 2."""
    middle, radius = (low + high) / 2, (high - low) / 2
    nodes = 256  # far more than terms, to average away the rounding in `function`
    angles = np.pi * (np.arange(nodes) + 0.5) / nodes
    values = np.array([function(middle + radius * math.cos(angle)) for angle in angles])
    series = (np.fft.fft(np.r_[values, values[::-1]])[:nodes] * np.exp(-0.5j * np.pi * np.arange(nodes) / nodes)).real
    series /= np.r_[2 * nodes, np.full(nodes - 1, nodes)]
    negligible = np.abs(series) < np.finfo(dtype).eps / 4 * abs(series[0])
    length = np.flatnonzero(negligible[:-1] & negligible[1:])[0]
    return [float(term) / radius**power for power, term in enumerate(chebyshev.cheb2poly(series[:length]))]


def _fitted(function: Callable[[float], float], low: float, high: float, x: Value) -> Value:
    return polynomial(x - (low + high) / 2 if low != -high else x, _coefficients(function, low, high, x.dtype))


def _expm1_ratio(r: float) -> float:
    return math.expm1(r) / r


def exp(x: Value) -> Value:
    info = np.finfo(x.dtype)
    rounder = 1.5 * 2.0**info.nmant  # adding it leaves the nearest integer in the low bits
    shifted = multiply_add(x, math.log2(math.e), rounder)
    n = shifted - rounder
    r = multiply_add(n, -_LN2_TAIL, multiply_add(n, -_LN2_HEAD, x))
    mantissa = multiply_add(r, _fitted(_expm1_ratio, -0.35, 0.35, r), 1)
    scaled = (signed(mantissa) + (signed(shifted) << info.nmant)).view(x.dtype)
    return (x < math.log(info.max)).select((x > math.log(info.tiny)).select(scaled, 0), x + np.inf)


def expm1(x: Value) -> Value:
    return (absolute(x) < 0.35).select(x * _fitted(_expm1_ratio, -0.35, 0.35, x), exp(x) - 1)


def _atanh_excess(z: float) -> float:
    """(2 atanh(s) − 2s) / s³, for z = s²."""
    return sum(2 * z**power / (2 * power + 3) for power in range(16))


def _log_parts(x: Value) -> tuple[Value, Value]:
    """For a positive x = 2ⁿ · m, with m within √2 of 1, return n and ln m."""
    info = np.finfo(x.dtype)
    lowest_mantissa = signed(x.like(math.sqrt(0.5)))
    offset = signed(x) - lowest_mantissa
    f = ((offset & (1 << info.nmant) - 1) + lowest_mantissa).view(x.dtype) - 1
    s = f.apply("ratio", 2 + f)  # ln(1 + f) = 2 atanh(s)
    z = s * s
    exponent = (offset >> info.nmant).cast(np.int32).cast(x.dtype)
    return exponent, multiply_add(-s, multiply_add(-z, _fitted(_atanh_excess, -0.03, 0.03, z), f), f)


def _log_of_positive(x: Value) -> Value:
    exponent, rest = _log_parts(x)
    return multiply_add(exponent, math.log(2), rest)


def _with_edges(x: Value, logarithm: Value) -> Value:
    tiny = np.finfo(x.dtype).tiny
    below_range = (x > -tiny).select(x.like(-np.inf), np.nan)
    return (x < tiny).select(below_range, (x < np.inf).select(logarithm, x))


def log(x: Value) -> Value:
    return _with_edges(x, _log_of_positive(x))


def log2(x: Value) -> Value:
    exponent, rest = _log_parts(x)
    return _with_edges(x, multiply_add(rest, math.log2(math.e), exponent))


def log1p(x: Value) -> Value:
    rounded = 1 + x
    correction = (x - (rounded - 1)).apply("ratio", rounded)
    return (log(rounded) + correction.is_nan().select(0, correction)).apply("copysign", x)


def logistic(x: Value) -> Value:
    return 1 / (1 + exp(-x))


def tanh(x: Value) -> Value:
    grown = expm1(2 * minimum(absolute(x), 20))
    return (grown / (grown + 2)).apply("copysign", x)


def power(x: Value, y: Value) -> Value:
    y = y.cast(x.dtype)
    if y.constant is not None and y.constant == 2:
        return x * x
    if x.dtype == np.float64:
        return x.apply("pow", y)
    # The logarithm's rounding is multiplied by y, so it is taken in float64.
    size = exp(log(absolute(x).cast(np.float64)) * y.cast(np.float64)).cast(x.dtype)
    whole = y.apply("floor").equals(y)
    odd = whole & ~(y / 2).apply("floor").equals(y / 2)
    result = odd.select(size.apply("copysign", x), size)
    result = ((x < 0) & (x > -np.inf) & ~whole).select(np.nan, result)
    return (y.equals(0) | x.equals(1) | (x.equals(-1) & absolute(y).equals(np.inf))).select(1, result)


def _erf_inv_ratio(u: float) -> float:
    """erf⁻¹(x) / x, for u = 8 / (8 − ln(1 − x²)), in which one polynomial covers both the centre and the tails."""
    log_gap = 8 - 8 / u
    x = math.sqrt(-math.expm1(log_gap))
    y = -NormalDist().inv_cdf(math.exp(log_gap) / (1 + x) / 2) / math.sqrt(2)
    if x < 0.5:  # a probability near 1/2 holds few digits of x, and one Newton step brings them back
        y -= (math.erf(y) - x) * math.sqrt(math.pi) / 2 * math.exp(y * y)
    return y / x


def erf_inv(x: Value) -> Value:
    gap = (1 - x) * (1 + x)
    u = x.like(8).apply("ratio", 8 - _log_of_positive(gap))
    ratio = _fitted(_erf_inv_ratio, 8 / (8 - math.log(np.finfo(x.dtype).eps)), 1, u)
    return x * (gap > 0).select(ratio, gap.equals(0).select(x.like(np.inf), np.nan))
